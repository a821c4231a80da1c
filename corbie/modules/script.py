"""A script as a definition holds it and a worker is sent it."""

from corbie.core.encoding import Stored, tagged
from corbie.core.values import Blob, Value


@tagged("Script")
class Script(Stored, frozen=True):
    """A script and the files it may load, by their paths in the definition's context."""

    main: str
    sources: dict[str, str]
    """JavaScript, `main` included. A TypeScript file keeps its path, and has its types erased."""
    data: dict[str, Value] = {}
    """YAML and JSON files, already read."""
    blob: Blob | None = None
    """If set, the source of `main` is in here."""


def is_script(path: str) -> bool:
    return path.lower().endswith((".js", ".cjs", ".mjs")) or is_typescript(path)


def is_typescript(path: str) -> bool:
    return path.lower().endswith((".ts", ".cts", ".mts"))


def is_data(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml", ".json"))
