"""A run's state: small cells of plain data, so that saving a step costs only what it changed."""

from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


class State:
    """Cells by key. A cell is never None, and is anything that `pack` can write.

    A cell that is changed in place must be `put` again, or taken with `edit`.
    """

    def __init__(self, cells: dict[str, Any] | None = None) -> None:
        self.cells = cells or {}
        self._changed: dict[str, bool] = {}  # True for a cell that has never been saved.
        self._cache: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        return self.cells.get(key)

    def put(self, key: str, cell: Any) -> None:
        self._changed.setdefault(key, key not in self.cells)
        self.cells[key] = cell

    def edit(self, key: str) -> Any:
        """The cell, which exists and is about to be changed in place."""
        self._changed.setdefault(key, False)
        return self.cells[key]

    def pop(self, key: str) -> Any:
        cell = self.cells.pop(key, None)
        if cell is not None and self._changed.setdefault(key, False):
            del self._changed[key]
        return cell

    def cached(self, key: str, make: Callable[[], _T]) -> _T:
        """A derived value, kept between steps. It is never stored, so `make` must rebuild it."""
        if key not in self._cache:
            self._cache[key] = make()
        found: _T = self._cache[key]
        return found

    def uncache(self, key: str) -> None:
        self._cache.pop(key, None)

    def keep_only(self, prefix: str) -> None:
        """Remove every cell whose key does not start with `prefix`, and all that is cached."""
        for key in [key for key in self.cells if not key.startswith(prefix)]:
            self.pop(key)
        self._cache.clear()

    def take_changes(self) -> dict[str, Any]:
        """The cells changed since the last call. One that was removed is None."""
        changes = {key: self.cells.get(key) for key in self._changed}
        self._changed = {}
        return changes
