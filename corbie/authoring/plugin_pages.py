"""A plugin's page of the manual, made from its declarations.

`python -m corbie.authoring.plugin_pages DIRECTORY` writes the bundled plugins' pages there.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from corbie.authoring import declared
from corbie.plugin.checking import as_written, describe
from corbie.plugin.declaring import Call, Parameter, Plugin
from corbie.plugin.registry import BUNDLED, plugin_named

_OPTIONS_SHOWN_MAX = 5  # More would not fit in a table of calls.


def plugin_page(plugin: Plugin) -> str:
    opening, _, prose = inspect.cleandoc(plugin.doc).partition("\n\n")
    calls = {f"{plugin.name}.{name}": call for name, call in plugin.calls.items()}
    sections = [f"# {plugin.name}", opening, _calls_table(calls), prose]
    details = list(_details(calls))
    for type in declared.named_types(plugin):
        name = declared.name_of(type)
        methods = {f"{name.lower()}.{m}": call for m, call in declared.methods_of(type).items()}
        fields = [
            (f"`{m.name}`", _words(m.type) + ", optional" * (not m.is_required), m.doc)
            for m in declared.members_of(type)
        ]
        details += (
            f"### {name}",
            declared.own_doc(type),
            _table(("Field", "Type", "Meaning"), fields),
        )
        details += _calls_table(methods), *_details(methods)
        calls |= methods
    sections += "## Reference", *details, _needs(calls), _errors(calls)
    return "\n\n".join(filter(None, sections)) + "\n"


def bundled_pages() -> dict[str, str]:
    """Each bundled plugin's page, by its file name in docs/plugins."""
    return {f"{p.name}.md": plugin_page(p) for p in map(plugin_named, BUNDLED) if p}


def _calls_table(calls: dict[str, Call]) -> str:
    rows = [
        (
            f"`{call.usage(name, _OPTIONS_SHOWN_MAX)}`",
            _result(call),
            inspect.cleandoc(call.doc).partition("\n\n")[0],
        )
        for name, call in calls.items()
    ]
    return _table(("Call", "Gives", "Meaning"), rows)


def _result(call: Call) -> str:
    return "a promise of " * call.overlaps + _value(call)


def _value(call: Call) -> str:
    result = call.signature.result
    if "as" in call.signature.options and as_written(result) is Any:
        return "what `as` asks for"
    return declared.doc_mark(result) or _words(result)


def _details(calls: dict[str, Call]) -> Iterator[str]:
    """Each call's arguments, unless it takes only a text. Calls that agree share one section."""
    sections: dict[str, list[str]] = {}
    for name, call in calls.items():
        parameters, first = declared.parameters_of(call), call.signature.first
        is_plain = all(p is first and as_written(p.type) is str and not p.doc for p in parameters)
        rows = [] if is_plain else [_row(p, p is first) for p in parameters]
        if call.overlaps:
            rows.append(("`{ signal }`", "an `AbortSignal`", "", "cancels the call"))
        table = _table(("Argument", "Type", "Default", "Meaning"), rows)
        more = inspect.cleandoc(call.doc).partition("\n\n")[2]
        if text := f"{more}\n\n{table}".strip():
            sections.setdefault(text, []).append(name)
    for text, names in sections.items():
        yield f"### {', '.join(names)}\n\n{text}"


def _row(parameter: Parameter, is_first: bool) -> tuple[str, ...]:
    default = declared.default_of(parameter)
    return (
        f"`{parameter.name}`" if is_first else f"`{{ {parameter.name} }}`",
        _words(parameter.type).removesuffix(" or null"),
        "required" if parameter.is_required else default and f"`{default}`",
        parameter.doc,
    )


def _words(annotation: Any) -> str:
    written = as_written(annotation)
    origin, arguments = get_origin(written), get_args(written)
    if declared.is_named(written):
        return declared.name_of(written)
    if origin is Union or origin is UnionType:
        return " or ".join(dict.fromkeys(map(_words, arguments)))
    if (origin is list or origin is dict) and as_written(arguments[-1]) is not Any:
        items = _words(arguments[-1])
        return f"{describe(written)} of {f'({items})' if ' ' in items else items}"
    return "null" if written is NoneType else describe(written)


def _needs(calls: dict[str, Call]) -> str:
    rows = _grouped(calls, [(f"`{e}`", name) for name, c in calls.items() for e in c.needs])
    return f"## Permissions\n\n{_table(('Entry', 'Calls'), rows) or 'No call needs an entry.'}"


def _errors(calls: dict[str, Call]) -> str:
    found = [
        (f"`{error.code}`", when, name)
        for name, call in calls.items()
        for error, when in call.errors.items()
    ]
    rows = _grouped(calls, sorted(found, key=lambda row: row[0]))
    always = "Any call throws `bad_input` for an unknown option or an argument of the wrong type."
    return f"## Errors\n\n{always}\n\n{_table(('Code', 'When', 'Calls'), rows)}".strip()


def _grouped(calls: dict[str, Call], rows: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Merge the rows that differ only in their last cell, which is a call's name."""
    names: dict[tuple[str, ...], list[str]] = {}
    for row in rows:
        names.setdefault(row[:-1], []).append(f"`{row[-1]}`")
    return [
        (*cells, "all" if 1 < len(its) == len(calls) else ", ".join(its))
        for cells, its in names.items()
    ]


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    body = list(map(line, rows))
    return "\n".join([line(head), "|---" * len(head) + "|", *body]) if body else ""


if __name__ == "__main__":
    for file, page in bundled_pages().items():
        Path(sys.argv[1], file).write_text(page, encoding="utf-8")
