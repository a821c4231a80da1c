"""Tags for units of work. A unit that waits for a worker is stored as its tag and arguments."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

_F = TypeVar("_F", bound=Callable[..., None])

_tags: dict[object, str] = {}


def unit(tag: str) -> Callable[[_F], _F]:
    """Lets a stepper schedule a method. The method can be renamed; `tag` is the store's format."""

    def register(method: _F) -> _F:
        _tags[method] = tag
        return method

    return register


def tag_of(method: Callable[..., None]) -> str:
    """The tag of a bound method."""
    return _tags[method.__func__]  # type: ignore[attr-defined]


@cache
def units_of(stepper: type) -> dict[str, Callable[..., None]]:
    """A stepper class's units, by tag."""
    members = (member for base in reversed(stepper.__mro__) for member in vars(base).values())
    return {_tags[member]: member for member in members if callable(member) and member in _tags}


def unit_tagged(stepper: type, tag: str) -> Callable[..., None]:
    return units_of(stepper)[tag.removeprefix("_")]  # Format 1 wrote most with an underscore.
