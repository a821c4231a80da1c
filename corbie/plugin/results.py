"""Checks that what a plugin returns is something that a script can be given."""

from collections.abc import Mapping
from typing import Any

from corbie.core.errors import Failed
from corbie.core.jsontext import quote
from corbie.core.limits import NESTING_MAX
from corbie.core.values import Blob, Handle, HostObject, Value
from corbie.plugin.checking import Mismatch

_SCALARS = frozenset({str, int, float, bool, type(None), bytes, Blob})
_BYTES = (bytes, bytearray, memoryview)
_REFERENCES = (Blob, Handle, HostObject)
_PLACE_CHARACTERS_MAX = 200

RESULT_TYPES = (str, int, float, type(None), *_BYTES, *_REFERENCES, list, tuple, Mapping)
"""A result, and each part of it, is an instance of one of these."""


def checked_result(label: str, value: object) -> Value:
    """`value` in exactly the built-in types, which are all that masking and the sandbox know.

    Raises `Failed`, naming the call `label` and the place in its result.
    """
    if type(value) in _SCALARS or _is_plain(value, NESTING_MAX):
        return value
    try:
        return _plain(value, NESTING_MAX)
    except Mismatch as mismatch:
        place = mismatch.place.removeprefix(".")
        at = f" at {place}" if 0 < len(place) <= _PLACE_CHARACTERS_MAX else ""
        raise Failed(f"{label} failed: the plugin's result{at} {mismatch.text}") from None


def _is_plain(value: Any, levels: int) -> bool:
    """The usual case, which copies nothing. `value` is not a scalar."""
    kind = type(value)
    if kind is dict and levels:
        for key in value:
            if type(key) is not str:
                return False
        value = value.values()
    elif kind is not list or not levels:
        return isinstance(value, _REFERENCES)
    for item in value:
        if type(item) not in _SCALARS and not _is_plain(item, levels - 1):
            return False
    return True


def _plain(value: object, levels: int) -> Value:
    """A copy in which each instance of a subclass, such as an `IntEnum`, has its base's type."""
    if type(value) in _SCALARS or isinstance(value, _REFERENCES):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, _BYTES):
        return bytes(value)
    if not isinstance(value, list | tuple | Mapping):
        raise Mismatch(f"is of the type {type(value).__name__}, which is not plain data")
    if not levels:
        raise Mismatch(f"holds itself, or is nested deeper than {NESTING_MAX} levels")
    is_map, parts = isinstance(value, Mapping), {}
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if is_map and not isinstance(key, str):
            raise Mismatch(f"has a key of the type {type(key).__name__}; keys must be text")
        name = str.__str__(key) if is_map else key
        try:
            parts[name] = _plain(item, levels - 1)
        except Mismatch as mismatch:
            raise mismatch.within(_step(name)) from None
    return parts if is_map else list(parts.values())


def _step(key: str | int) -> str:
    """A key is shown whole or not at all, since a part of a secret would escape masking."""
    if isinstance(key, int):
        return f"[{key}]"
    if key.isidentifier():
        return f".{key}"
    return f'["{key}"]' if quote(key) == f'"{key}"' else "[...]"
