"""The values that pass between scripts, plugins and machines."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

Value: TypeAlias = Any
"""None, bool, int, float, str, bytes, a `Blob`, or a list or text-keyed dict of these.

Inside a job it may also be a `Handle` or a `HostObject`. Those two, and bytes, never leave it.
"""

LogLevel = Literal["debug", "info", "warn", "error"]
"""Of a line from that method of `console`. One from `log` or `console.log` has none."""


class Blob:
    """Contents of any size, named by their BLAKE3 hash (64 hex digits).

    Deliberately neither a mapping nor a struct: no library converts a user's map into one.
    """

    __slots__ = ("__weakref__", "hash", "size", "type")

    def __init__(self, hash: str, size: int, type: str) -> None:
        self.hash = hash
        self.size = size
        self.type = type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and (self.hash, self.type) == (other.hash, other.type)

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"Blob({self.hash!r}, {self.size}, {self.type!r})"


class Handle:
    """Stands for text that holds secrets. The guest sees a number and the names, never the text."""

    names: tuple[str, ...]


class HostObject:
    """Something that stays in the host while a script uses it: a document, an element, an iterator.

    The guest reads each of `properties` once, when the script first does, and calls each of
    `methods`, through the host. Both are the same for every object of one class.
    """

    properties: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    is_data: bool = False
    """It leaves the guest as a map of its properties. Otherwise it cannot be returned."""
    is_iterator: bool = False
    """The guest iterates by invoking `batch`, which gives a list of items, empty at the end."""


class SearchParams(list[list[str]]):
    """A URLSearchParams given to a call: its [name, value] pairs in order, and its `text`."""

    def __init__(self, text: str) -> None:
        from urllib.parse import parse_qsl

        super().__init__(map(list, parse_qsl(text, keep_blank_values=True)))
        self.text = text


class Arguments(list[Value]):
    """The arguments of a call in which a member was undefined, or a URLSearchParams was given.

    Recordings of format 1 hold a digest of another form of these, with null for undefined and
    text for the URLSearchParams. `in_format_1` computes that form.
    """

    def __init__(self, args: list[Value], in_format_1: Callable[[], list[Value]]) -> None:
        super().__init__(args)
        self.in_format_1 = in_format_1
