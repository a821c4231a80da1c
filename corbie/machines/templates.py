"""Building values from templates, and reading plain paths exactly as JavaScript would."""

from collections.abc import Iterable, Iterator

from corbie.base.jsontext import write_json
from corbie.base.limits import EXPRESSION_MEMORY_BYTES, NESTING_MAX
from corbie.base.units import format_size
from corbie.base.values import Blob, Value
from corbie.definitions.model import Expression, Template, Text
from corbie.machines.stops import run_error

UNKNOWN = object()
"""Stands for a value that only a worker can give."""

Scope = dict[str, Value]

_ELEMENT_BYTES = 16  # What one element of a list or a map counts for, besides its text.
_INDEX_DIGITS_MAX = 9
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "valueOf"}
    | {"toLocaleString", "toString", "__proto__"}
    | {"__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)


class _TooLarge(Exception):
    def __str__(self) -> str:
        return f"is larger than {format_size(EXPRESSION_MEMORY_BYTES)}; pass large data as a blob"


class _TooDeep(Exception):
    def __str__(self) -> str:
        return f"is nested deeper than {NESTING_MAX} levels"


def expressions_in(template: Template) -> Iterator[Expression]:
    """In the order in which `build` takes their values."""
    kind = type(template)
    if kind is Expression:
        yield template
    elif kind is Text:
        yield from expressions_in(template.pieces)
    elif kind is list or kind is dict:
        for part in template.values() if kind is dict else template:
            yield from expressions_in(part)


def build(templates: list[Template], values: Iterable[Value]) -> list[Value]:
    """Each of `templates`, with `values` in place of their expressions."""
    remaining = iter(values)
    built = []
    for template in templates:
        try:
            value = _fill(template, remaining)
            if type(value) is dict or type(value) is list:
                _check_bounds(value)
        except (_TooLarge, _TooDeep) as fault:
            place = next((f"{found.place}: " for found in expressions_in(template)), "")
            raise run_error(f"{place}the value {fault}") from None
        built.append(value)
    return built


def as_text(value: Value) -> str:
    """How a value reads inside text."""
    if isinstance(value, str):
        return value
    return "" if value is None else write_json(value, sort_keys=True)


def holds(condition: Value) -> bool:
    return condition not in (False, None, "")  # 0 equals False.


def look_up(expression: Expression, scope: Scope) -> Value:
    """The value of a plain path. UNKNOWN for any other expression, and for a path in any doubt."""
    if not expression.is_path:
        return UNKNOWN
    path = expression.reads[0]
    value: Value = scope
    for key in path:
        kind = type(value)
        if kind is dict:
            if key not in value and (key in _INHERITED or path[0] == "values"):
                return UNKNOWN
            value = value.get(key)
        elif key == "length" and (kind is list or (kind is str and value.isascii())):
            value = len(value)
        elif kind is list and _is_index(key):
            value = value[int(key)] if int(key) < len(value) else None
        elif kind is Blob and key in ("size", "type"):
            value = getattr(value, key)
        else:
            return UNKNOWN
    return value


def source_for_worker(expression: Expression, values: dict[str, str]) -> str:
    """The expression's JavaScript, made to throw if it comes to read a value that is not set."""
    unset = {path[1] for path in expression.reads if path[0] == "values"} - values.keys()
    if not unset:
        return expression.source
    getters = ""
    for name in sorted(unset):
        error = write_json(f"the value {name} is not set; pass --value {name}=TEXT")
        getters += f"get {write_json(name)}() {{ throw new Error({error}) }},"
    return f"((values) => ({expression.source}\n))({{ {getters} ...values }})"


def part_read(value: Value, paths: list[list[str]]) -> Value:
    """`value` without the entries of its maps that none of `paths` leads to."""
    if type(value) is not dict or any(not path or path[0] in _INHERITED for path in paths):
        return value
    below: dict[str, list[list[str]]] = {}
    for key, *rest in paths:
        if key in value:
            below.setdefault(key, []).append(rest)
    return {key: part_read(value[key], rests) for key, rests in below.items()}


def _is_index(key: str) -> bool:
    return key.isdecimal() and len(key) <= _INDEX_DIGITS_MAX and str(int(key)) == key


def _fill(template: Template, values: Iterator[Value]) -> Value:
    kind = type(template)
    if kind is Expression:
        return next(values)
    if kind is dict:
        return {key: _fill(part, values) for key, part in template.items()}
    if kind is list:
        return [_fill(part, values) for part in template]
    if kind is Text:
        pieces, size = [], 0
        for piece in template.pieces:
            pieces.append(as_text(_fill(piece, values)))
            if (size := size + len(pieces[-1])) > EXPRESSION_MEMORY_BYTES:
                raise _TooLarge
        return "".join(pieces)
    return template


def _check_bounds(value: Value) -> None:
    """A statechart can feed a template its own result, which would grow without end."""
    level, size = [value], 0
    for _ in range(NESTING_MAX):
        below = []
        for parent in level:
            size += len(parent) * _ELEMENT_BYTES
            if type(parent) is dict:
                size += sum(map(len, parent))
                parent = parent.values()
            for child in parent:
                kind = type(child)
                if kind is str:
                    size += len(child)
                elif kind is dict or kind is list:
                    below.append(child)
            if size > EXPRESSION_MEMORY_BYTES:
                raise _TooLarge
        if not below:
            return
        level = below
    raise _TooDeep
