"""Reads plugins' declarations for the manual and for the TypeScript types."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args, get_type_hints, is_typeddict

from corbie.core.errors import Failed
from corbie.core.jsontext import write_json
from corbie.plugin.checking import Doc, as_written, marks_of
from corbie.plugin.declaring import Call, Exposed, Parameter, Plugin
from corbie.plugin.registry import plugin_named, plugin_names


class Member(NamedTuple):
    """A field of a map, or a property of an object."""

    name: str
    type: Any
    doc: str
    is_required: bool


def working_plugins() -> Iterator[Plugin]:
    """Another package's plugin that does not load is left out; using it says why."""
    for name in plugin_names():
        try:
            if plugin := plugin_named(name):
                yield plugin
        except Failed:
            continue


def is_object(type: Any) -> bool:
    return inspect.isclass(type) and issubclass(type, Exposed)


def is_named(type: Any) -> bool:
    return is_typeddict(type) or is_object(type)


def name_of(type: Any) -> str:
    return str(type.__name__).lstrip("_")


def own_doc(type: Any) -> str:
    return inspect.cleandoc(vars(type).get("__doc__") or "")


def doc_mark(annotation: Any) -> str:
    marks = reversed(marks_of(annotation)[1])
    return next((mark.text for mark in marks if isinstance(mark, Doc)), "")


def members_of(type: Any) -> list[Member]:
    if is_typeddict(type):
        return [
            Member(name, hint, doc_mark(hint), name in type.__required_keys__)
            for name, hint in get_type_hints(type, include_extras=True).items()
        ]
    getters = {name: getattr(type, name).fget for name in type.properties}
    return [
        Member(name, hint, inspect.getdoc(getter) or doc_mark(hint), True)
        for name, getter in getters.items()
        for hint in [get_type_hints(getter, include_extras=True).get("return", Any)]
    ]


def methods_of(type: Any) -> dict[str, Call]:
    return {name: type.calls[name] for name in type.methods} if is_object(type) else {}


def parameters_of(call: Call) -> list[Parameter]:
    first = call.signature.first
    return [*([first] if first else []), *call.signature.options.values()]


def default_of(parameter: Parameter) -> str:
    """As a script would write it, or nothing if there is none to show."""
    default = parameter.default
    if parameter.name == "mode" and type(default) is int:
        return oct(default)
    return write_json(default) if isinstance(default, str | int | float | list | dict) else ""


def named_types(plugin: Plugin) -> list[Any]:
    """The maps with named fields, and the objects, that a plugin's calls take or give."""

    def annotations(calls: dict[str, Call]) -> list[Any]:
        return [
            annotation
            for call in calls.values()
            for annotation in (*(p.type for p in parameters_of(call)), call.signature.result)
        ]

    found: list[Any] = []
    queue = annotations(plugin.calls)
    for annotation in queue:
        written = as_written(annotation)
        if not is_named(written):
            queue += get_args(written)
        elif written not in found:
            found.append(written)
            queue += [member.type for member in members_of(written)]
            queue += annotations(methods_of(written))
    return found
