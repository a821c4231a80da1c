"""Turns a parameter's type into the function that checks a script's value against it.

The types: `str`, `bool`, `int` (a whole number), `float` (any finite number), `bytes`, `None`,
`Blob`, `Secret`, `Contents`, `Any`, `Literal`, `list[T]`, `dict[str, T]`, a `TypedDict`, a union of
these, and any of them `Annotated` with `Doc`, `Between` or `Via`.

A URLSearchParams is its list of [name, value] pairs, unless the type takes only text or `Contents`.
"""

import math
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from corbie.core.jsontext import quote
from corbie.core.values import Blob, Handle, HostObject, SearchParams, Value
from corbie.plugin.contents import Contents
from corbie.plugin.context import Context
from corbie.plugin.secrets.handles import Secret

Check = Callable[[Context, Value], Any]

FORM_TYPE = "application/x-www-form-urlencoded"
"""The `type` of the `Contents` that a URLSearchParams gives."""

_WORDS: dict[Any, str] = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    bytes: "bytes",
    list: "a list",
    dict: "a map",
    NoneType: "null",
    Blob: "a blob",
    Secret: "a handle to a secret",
    Contents: "text, bytes, a blob or data",
    SearchParams: "a URLSearchParams",
    Any: "any value",
}


class Doc(msgspec.Struct, frozen=True):
    """What a parameter, a field or a result means, for the manual."""

    text: str


class Between(msgspec.Struct, frozen=True):
    """The least and the greatest that a number may be."""

    least: float
    most: float = math.inf


class Via(msgspec.Struct, frozen=True):
    """The script writes the type `accepts`, and the body gets what `convert` makes of the value.

    With `needs`, the entry as the manual shows it, `convert` makes a permission check. It then runs
    only after every argument has been validated, and only a parameter itself may have it.
    """

    accepts: Any
    convert: Check
    needs: str = ""


class Mismatch(Exception):
    """A value is not of its type. `place` leads from the argument to it, as in `.tags[2]`."""

    def __init__(self, text: str, *, is_wrong_kind: bool = False) -> None:
        self.text = text
        self.is_wrong_kind = is_wrong_kind
        self.place = ""

    def within(self, step: str) -> "Mismatch":
        self.place = step + self.place
        self.is_wrong_kind = False
        return self


def marks_of(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type without its `Annotated` or `NotRequired`, and what it was annotated with."""
    origin = get_origin(annotation)
    if origin is Annotated or origin is Required or origin is NotRequired:
        inner, *marks = get_args(annotation)
        bare, inner_marks = marks_of(inner)
        return bare, (*inner_marks, *marks)
    return (NoneType if annotation is None else annotation), ()


def as_written(annotation: Any) -> Any:
    """The type of what a script writes for a parameter of this type."""
    bare, marks = marks_of(annotation)
    return next((as_written(mark.accepts) for mark in marks if isinstance(mark, Via)), bare)


def describe(annotation: Any) -> str:
    """A type in a script author's words."""
    written = as_written(annotation)
    origin = get_origin(written)
    if origin is Literal:
        return _either([quote(v) if isinstance(v, str) else str(v) for v in get_args(written)])
    if origin is Union or origin is UnionType:
        return _either([describe(member) for member in get_args(written) if member is not NoneType])
    return "a map" if is_typeddict(written) else _WORDS.get(origin or written) or written.__name__


def check_for(annotation: Any) -> Check:
    """The function that validates and converts a value, or raises `Mismatch`."""
    _, marks = marks_of(annotation)
    check = _check_bare(as_written(annotation))
    for mark in marks:
        if isinstance(mark, Between):
            check = _then(check, _check_range(mark))
        elif isinstance(mark, Via) and not mark.needs:
            check = _then(check, mark.convert)
    return check


def grant_of(annotation: Any) -> Via | None:
    """The permission check of a parameter whose type is `T` or `T | None`."""
    bare, marks = marks_of(annotation)
    if get_origin(bare) is Union and len(members := get_args(bare)) == 2 and NoneType in members:
        return grant_of(members[members[0] is NoneType])
    return next((mark for mark in marks if isinstance(mark, Via) and mark.needs), None)


def kind_of(job: Context, value: Value) -> str:
    """A value as a message names it."""
    if isinstance(value, str):
        return quote(job.masker.text(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 128):
        return str(value)
    return _WORDS.get(type(value), "a document or an iterator")


def _check_bare(expected: Any) -> Check:
    origin, arguments = get_origin(expected), get_args(expected)
    if expected is Any or expected is object:
        return lambda _, value: list(value) if type(value) is SearchParams else value
    if origin is Union or origin is UnionType:
        return _check_union(expected)
    if is_typeddict(expected):
        return _check_fields(expected)
    if origin is list or origin is dict:
        return _check_items(origin, check_for(arguments[-1] if arguments else Any))
    if origin is Literal:
        return _check_that(expected, lambda value: type(value) is not bool and value in arguments)
    if expected is Contents:
        return _check_contents
    if expected is int:
        return _then(_check_that(expected, _is_whole), lambda _, value: int(value))
    if expected is float:
        return _check_that(expected, _is_number)
    if not isinstance(expected, type):
        raise TypeError(f"a script cannot give a value of the type {expected!r}")

    def check(job: Context, value: Value) -> Value:
        if isinstance(value, expected):
            return value
        if expected is str and type(value) is SearchParams:
            return value.text
        raise _wrong_kind(job, expected, value)

    return check


def _check_contents(job: Context, value: Value) -> Contents:
    if isinstance(value, Handle | HostObject):
        raise _wrong_kind(job, Contents, value)
    if type(value) is not SearchParams:
        return Contents(job, value)
    contents = Contents(job, value.text)
    contents.type = FORM_TYPE
    return contents


def _check_that(expected: Any, test: Callable[[Value], bool]) -> Check:
    def check(job: Context, value: Value) -> Value:
        if test(value):
            return value
        raise _wrong_kind(job, expected, value)

    return check


def _check_range(bounds: Between) -> Check:
    def check(job: Context, value: Value) -> Value:
        if value is None or bounds.least <= value <= bounds.most:
            return value
        is_open = bounds.most == math.inf
        span = f"{bounds.least} or more" if is_open else f"from {bounds.least} to {bounds.most}"
        raise Mismatch(f"must be {span}, not {kind_of(job, value)}")

    return check


def _check_union(expected: Any) -> Check:
    members = sorted(get_args(expected), key=lambda member: as_written(member) is Contents)
    exact = {member for member in members if member in (str, bool, bytes, NoneType, Blob, Secret)}
    checks = [check_for(member) for member in members if member not in exact]

    def check(job: Context, value: Value) -> Value:
        if type(value) in exact:
            return value
        closest = None
        for member in checks:
            try:
                return member(job, value)
            except Mismatch as mismatch:
                if not mismatch.is_wrong_kind:
                    closest = closest or mismatch
        if str in exact and type(value) is SearchParams:
            return value.text
        raise closest or _wrong_kind(job, expected, value)

    return check


def _check_items(container: Any, check_item: Check) -> Check:
    def check(job: Context, value: Value) -> Value:
        if not isinstance(value, container):
            raise _wrong_kind(job, container, value)
        checked = {}
        for key, item in value.items() if container is dict else enumerate(value):
            try:
                checked[key] = check_item(job, item)
            except Mismatch as mismatch:
                raise mismatch.within(f"[{kind_of(job, key)}]") from None
        return checked if container is dict else list(checked.values())

    return check


def _check_fields(expected: Any) -> Check:
    @cache  # Put off until first use, since a map's fields may hold its own type.
    def fields() -> dict[str, Check]:
        hints = get_type_hints(expected, include_extras=True)
        return {name: check_for(hint) for name, hint in hints.items()}

    def check(job: Context, value: Value) -> Value:
        if type(value) is not dict:
            raise _wrong_kind(job, expected, value)
        checks, checked = fields(), {}
        for name, item in value.items():
            if name not in checks:
                raise Mismatch(f"has no field {kind_of(job, name)}; it takes {', '.join(checks)}")
            if item is not None or name in expected.__required_keys__:
                try:
                    checked[name] = checks[name](job, item)
                except Mismatch as mismatch:
                    raise mismatch.within(f".{name}") from None
        if missing := expected.__required_keys__ - checked.keys():
            raise Mismatch(f"needs the field {quote(min(missing))}")
        return checked

    return check


def _then(first: Check, second: Check) -> Check:
    return lambda job, value: second(job, first(job, value))


def _is_number(value: Value) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_whole(value: Value) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _wrong_kind(job: Context, expected: Any, value: Value) -> Mismatch:
    return Mismatch(f"must be {describe(expected)}, not {kind_of(job, value)}", is_wrong_kind=True)


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
