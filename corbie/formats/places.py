"""How a message names a place in a value, and the kind of thing found there."""

from collections.abc import Iterable

from corbie.core.values import Blob, Value

Fault = tuple[list[str | int], str]
"""The path to something wrong in a value, and what is wrong."""

_KEY_CHARACTERS_MAX = 200

_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a map",
    Blob: "a blob",
}


def below(place: str, step: str | int) -> str:
    """The place of a key or an index inside `place`."""
    if isinstance(step, int):
        return f"{place}[{step}]"
    key = step[:_KEY_CHARACTERS_MAX]
    return f"{place}.{key}" if place else key


def place_of(steps: Iterable[str | int], start: str = "") -> str:
    """A path written like `rows[2].name`."""
    for step in steps:
        start = below(start, step)
    return start


def kind_of(value: Value) -> str:
    """Such as `a list`."""
    return _KINDS.get(type(value), "something else")
