"""Bounds the memory that a worker's message would take once decoded, without decoding it.

Its length says little: an empty map is one byte, and over seventy in Python.
"""

import re

from corbie.core.limits import MIB
from corbie.core.units import format_size
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import FRAME_BYTES_MAX

_FRAME_BYTES_MIN = 16 * MIB  # However small the quotas, a loaded definition has to fit.
_MEMORY_TO_FRAME = 8  # The driver makes several copies of a value as it stores it.
_FOOTPRINT_TO_FRAME = 5  # Rows of a table take about this many times their packed size in memory.

_UNSIGNED, _NEGATIVE, _BYTES, _TEXT, _ARRAY, _MAP, _TAG, _SIMPLE = range(8)
_SLOT_BYTES = 16  # For each item of a list, and each key and value of a map.
_OBJECT_BYTES = (0, 32, 40, 56, 64, 64, 64, 0)  # By major type.
_NUMBER_BYTES = 32  # Python shares only small integers.
_TABLE_BYTES = 96  # A map that is not empty has a hash table.
_INLINE_MAX = 23  # The greatest argument that fits in an item's first byte.
_KEYS_REMEMBERED = 4096
# One emoji makes Python hold a whole text at four bytes a character, and encoding it takes as much.
_WIDE = re.compile(rb"[\xf0-\xf4][\x80-\xbf]{3}")
_WIDE_TEXT_FACTOR = 8
_LONG_TEXT_BYTES = 1024


class SizeLimit:
    """How large one message from a worker may be, packed and in memory, under a policy."""

    def __init__(self, policy: Policy) -> None:
        self.frame_bytes = FRAME_BYTES_MAX
        self.footprint_bytes: int | None = None
        self._source = ""
        if record := policy.record_bytes_max:
            most, quota = record, f"record ({format_size(record)})"
            if (memory := policy.memory_max) and memory // _MEMORY_TO_FRAME < record:
                most, quota = memory // _MEMORY_TO_FRAME, f"memory ({format_size(memory)})"
            self.frame_bytes = min(max(most, _FRAME_BYTES_MIN), FRAME_BYTES_MAX)
            self.footprint_bytes = _FOOTPRINT_TO_FRAME * self.frame_bytes
            self._source = f", which the quota {quota} sets"

    def refusal(self, *, in_memory: bool) -> str:
        most = format_size(self.frame_bytes)
        if in_memory:
            most = f"{format_size(self.footprint_bytes or 0)} in the server's memory"
        return f"a value exceeded the limit of {most}{self._source}; use a blob"


def _item(major: int, argument: int) -> tuple[int, int, int]:
    """An item's own memory, the length of its contents, and how many items are inside it."""
    own = _OBJECT_BYTES[major]
    if major in (_BYTES, _TEXT):
        return (own + argument if argument > 1 else 0), argument, 0
    if major == _ARRAY:
        return own + argument * _SLOT_BYTES, 0, argument
    if major == _MAP:
        return own + (_TABLE_BYTES + 2 * argument * _SLOT_BYTES if argument else 0), 0, 2 * argument
    if major == _TAG:
        return own, 0, 1
    return (_NUMBER_BYTES if argument > 255 else own), 0, 0


_INLINE = [_item(head >> 5, head & 31) if head & 31 <= _INLINE_MAX else None for head in range(256)]


def footprint(data: bytes, bytes_max: int) -> int:
    """About how much memory the CBOR takes decoded, or any number over `bytes_max` once it is over.

    Raises ValueError for an item of indefinite length, which Corbie never writes.
    """
    total, at, end = 0, 0, len(data)
    left, is_map = 1, False  # Of the innermost container: the items to come, and its kind.
    outer: list[tuple[int, bool]] = []
    keys: set[bytes] = set()  # The decoder makes one string for all equal keys.
    while left and at < end and total <= bytes_max:
        start, head = at, data[at]
        if not (item := _INLINE[head]):
            width = 1 << ((head & 31) - _INLINE_MAX - 1)
            if width > 8:
                raise ValueError("an item has no length")
            item = _item(head >> 5, int.from_bytes(data[at + 1 : at + 1 + width]))
            at += width
        size, length, inside = item
        at += 1 + length
        left -= 1
        if is_map and left & 1 and head >> 5 == _TEXT:
            if (key := data[start:at]) in keys:
                continue
            if len(keys) < _KEYS_REMEMBERED:
                keys.add(key)
        if length > _LONG_TEXT_BYTES and head >> 5 == _TEXT and _WIDE.search(data, start, at):
            size *= _WIDE_TEXT_FACTOR
        total += size
        if inside:
            if left:
                outer.append((left, is_map))
            left, is_map = inside, head >> 5 == _MAP
        elif not left and outer:
            left, is_map = outer.pop()
    return total
