"""The expressions in templates, and reading plain paths exactly as JavaScript would."""

import math

from corbie.core.jsontext import write_json
from corbie.core.values import Blob, Value
from corbie.definitions.model import Expression, Template, Text

UNKNOWN = object()
"""Stands for a value that only a worker can give."""

Scope = dict[str, Value]

_CONDITION_START, _CONDITION_END = "/* when */ !!(", "\n)"
_INDEX_DIGITS_MAX = 9
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "valueOf"}
    | {"toLocaleString", "toString", "__proto__"}
    | {"__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)


def expressions_in(template: Template) -> list[Expression]:
    """In the order in which `build` takes their values."""
    found: list[Expression] = []
    pending = [template]
    while pending:
        kind = type(part := pending.pop())
        if kind is Expression:
            found.append(part)
        elif kind is list:
            pending += reversed(part)
        elif kind is dict:
            pending += reversed(part.values())
        elif kind is Text:
            pending.append(part.pieces)
    return found


def as_text(value: Value) -> str:
    """How a value reads inside text."""
    if isinstance(value, str):
        return value
    return "" if value is None else write_json(value, sort_keys=True)


def holds(condition: Value) -> bool:
    """JavaScript's rule for what counts as true."""
    is_nan = type(condition) is float and math.isnan(condition)
    return not is_nan and condition not in (False, None, "")  # 0 equals False.


def as_condition(source: str) -> str:
    """JavaScript that gives a boolean, since a value such as NaN cannot leave the guest."""
    return f"{_CONDITION_START}{source}{_CONDITION_END}"


def without_condition(source: str) -> str:
    """Undoes `as_condition`, and leaves any other source as it is."""
    if not source.startswith(_CONDITION_START):
        return source
    return source.removeprefix(_CONDITION_START).removesuffix(_CONDITION_END)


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


def part_read(value: Value, paths: list[list[str]], *, cuts_lists: bool = False) -> Value:
    """`value` without the entries of its maps that none of `paths` leads to.

    With `cuts_lists`, a list of which only the length and fixed indexes are read becomes a map
    of those, in which the same paths find the same values.
    """
    if any(not path or path[0] in _INHERITED for path in paths):
        return value
    if cuts_lists and type(value) is list:
        indexes = {path[0] for path in paths} - {"length"}
        if all(map(_is_index, indexes)):
            entries = {key: value[int(key)] for key in indexes if int(key) < len(value)}
            value = entries | {"length": len(value)}
    if type(value) is not dict:
        return value
    below: dict[str, list[list[str]]] = {}
    for key, *rest in paths:
        if key in value:
            below.setdefault(key, []).append(rest)
    return {
        key: part_read(value[key], rests, cuts_lists=cuts_lists) for key, rests in below.items()
    }


def _is_index(key: str) -> bool:
    return key.isdecimal() and len(key) <= _INDEX_DIGITS_MAX and str(int(key)) == key
