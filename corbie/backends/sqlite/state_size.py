"""What a live tree's state takes of the driver's memory, to count it as stored bytes.

Packed size will not do: a list of empty maps is seventy times as large in memory.
"""

from msgspec.structs import astuple

from corbie.core.encoding import Stored
from corbie.core.limits import KIB

_SMALL_CELL_BYTES = KIB // 4  # Not weighed: each has an entry in the record, which is counted.
_CONTAINER_BYTES = 64
_ITEM_BYTES = 16


class StateSizeEstimate:
    def __init__(self) -> None:
        self.total_bytes = 0
        self._cells: dict[tuple[str, str], int] = {}

    def has(self, run: str, key: str) -> bool:
        return (run, key) in self._cells

    def set(self, run: str, key: str, cell: object, packed_bytes: int) -> None:
        """A cell has been written, loaded or, with a size of 0, removed."""
        self.total_bytes -= self._cells.pop((run, key), 0)
        if packed_bytes > _SMALL_CELL_BYTES:
            self._cells[run, key] = weight = packed_bytes + _overhead(cell)
            self.total_bytes += weight


def _overhead(cell: object) -> int:
    containers, parts = 0, [cell]
    for part in parts:
        if isinstance(part, list | dict | Stored):
            containers += 1
            if isinstance(part, Stored):
                parts += astuple(part)
            else:
                parts += part.values() if isinstance(part, dict) else part
    return containers * _CONTAINER_BYTES + len(parts) * _ITEM_BYTES
