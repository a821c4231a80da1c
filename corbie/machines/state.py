"""A run's state: small cells of plain data, so that saving a step costs only what it changed."""

from typing import Any


class State:
    """Cells by key. A cell is never None, and is anything that `pack` can write.

    A cell that is changed in place must be `put` again.
    """

    def __init__(self, cells: dict[str, Any] | None = None) -> None:
        self.cells = cells or {}
        self._changed: set[str] = set()

    def get(self, key: str) -> Any:
        return self.cells.get(key)

    def put(self, key: str, cell: Any) -> None:
        self.cells[key] = cell
        self._changed.add(key)

    def pop(self, key: str) -> Any:
        cell = self.cells.pop(key, None)
        if cell is not None:
            self._changed.add(key)
        return cell

    def take_changes(self) -> dict[str, Any]:
        """The cells changed since the last call. One that was removed is None."""
        changes = {key: self.cells.get(key) for key in self._changed}
        self._changed = set()
        return changes
