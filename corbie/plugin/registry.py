"""Finds plugins by name: the bundled ones, then those that other packages add."""

import importlib
from functools import cache
from typing import TYPE_CHECKING

from corbie.core.errors import Failed

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from corbie.plugin.declaring import Plugin

ENTRY_POINT_GROUP = "corbie.plugins"
BUNDLED = (
    *("blobs", "compress", "crypto", "env", "exec", "fs", "html"),
    *("http", "llm", "secrets", "time", "xml", "yaml"),
)

_loaded: dict[str, "Plugin"] = {}


def plugin_names() -> list[str]:
    """The name of every plugin, sorted. This scans the installed packages."""
    return sorted({*BUNDLED, *_installed()})


def plugin_named(name: str) -> "Plugin | None":
    """A plugin, imported on first use. `Failed` if another package's does not load."""
    if name not in _loaded:
        if name in BUNDLED:
            _loaded[name] = importlib.import_module(f"corbie_plugins.{name}").plugin
        elif name in _installed():
            _loaded[name] = _load(_installed()[name])
    return _loaded.get(name)


@cache
def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def _load(point: "EntryPoint") -> "Plugin":
    from corbie.plugin.declaring import Plugin

    try:
        plugin = point.load()
        for call in plugin.calls.values() if isinstance(plugin, Plugin) else ():
            call.check_declaration()  # Now that every type which it names must be defined.
    except Exception as error:
        raise Failed(f'the plugin "{point.name}" does not load: {error}') from None
    if not isinstance(plugin, Plugin) or plugin.name != point.name:
        raise Failed(f'the entry point {point.value} is not a Plugin named "{point.name}"')
    return plugin
