"""Building values from templates, within bounds.

A template can repeat a value many times, and a statechart can feed a template its own result, so
a few lines could otherwise make a step take any time and memory.

The items of a stage fill the same templates again and again, often with the same large value. With
a `Memo`, what an item has in common with the item before it is not copied or measured again. It
still counts towards the size of each value that holds it, but only once a step towards the quota.
"""

import math
from collections.abc import Iterable, Iterator
from operator import is_
from typing import NamedTuple

from corbie.core.limits import EXPRESSION_MEMORY_BYTES, NESTING_MAX, SHARED_BYTES_MIN
from corbie.core.units import format_size
from corbie.core.values import Value
from corbie.definitions.model import Expression, Template, Text
from corbie.machines.exceptions import run_error
from corbie.machines.templates import as_text, expressions_in

ELEMENT_BYTES = 16  # What one element of a list or a map counts for, besides its text.
_FILLED = frozenset({Expression, Text, dict, list})
_SIZED = frozenset({dict, list, str})


class _OutOfBounds(Exception):
    pass


class _Measured(NamedTuple):
    value: Value  # Held so that no other object gets its `id`.
    size: int
    levels: int


class _Filled(NamedTuple):
    template: Template
    parts: list[Value]
    value: Value


class Memo:
    """What the latest item of a stage was built from. All is keyed by the `id` of an object."""

    def __init__(self) -> None:
        self.filled: dict[int, _Filled] = {}
        self.earlier: dict[int, _Measured] = {}
        self.current: dict[int, _Measured] = {}


class Builder:
    """Builds the values of one step. `bytes_max` bounds them all together."""

    def __init__(self, bytes_max: int | None) -> None:
        self.built_bytes = 0
        """The size of all values, with a shared part counted each time."""
        self._charged_bytes = 0
        self._bytes_max = math.inf if bytes_max is None else bytes_max
        self._value_start: int | None = None
        self._memo: Memo | None = None
        self._charged_memos: set[Memo] = set()

    def build(
        self, templates: list[Template], values: Iterable[Value], memo: Memo | None = None
    ) -> list[Value]:
        """Each of `templates`, with `values` in place of their expressions."""
        remaining = iter(values)
        built = []
        self._memo = memo
        for template in templates:
            self._value_start, kind = self.built_bytes, type(template)
            try:
                value = self._fill(template, remaining) if kind in _FILLED else template
                if (
                    kind is not Text and type(value) in _SIZED
                ):  # A Text was counted as it was joined.
                    self._measure(value, NESTING_MAX)
                built.append(value)
            except _OutOfBounds as fault:
                place = next((f"{found.place}: " for found in expressions_in(template)), "")
                raise run_error(f"{place}the value {fault}") from None
        self._value_start = None
        if memo:
            memo.earlier, memo.current = memo.current, {}
            self._charged_memos.add(memo)
        return built

    def count(self, size: int, *, is_shared: bool = False) -> None:
        """Add bytes to the totals. With `is_shared`, the previous item held the same object."""
        self.built_bytes += size
        if not is_shared or self._memo not in self._charged_memos:
            self._charged_bytes += size
        value_bytes = 0 if self._value_start is None else self.built_bytes - self._value_start
        if self._charged_bytes > self._bytes_max or value_bytes > self._bytes_max:
            most = format_size(int(self._bytes_max))
            advice = "pass large data as a blob"
            raise run_error(f"the values of one step exceeded the quota of {most}; {advice}")
        if value_bytes > EXPRESSION_MEMORY_BYTES:
            most = format_size(EXPRESSION_MEMORY_BYTES)
            raise _OutOfBounds(f"is larger than {most}; pass large data as a blob")

    def _fill(self, template: Template, values: Iterator[Value]) -> Value:
        kind = type(template)
        if kind is Expression:
            return next(values)
        written = (
            template.pieces if kind is Text else template.values() if kind is dict else template
        )
        parts = [self._fill(part, values) if type(part) in _FILLED else part for part in written]
        last = self._memo.filled.get(id(template)) if self._memo else None
        if last and all(map(is_, parts, last.parts)):
            if kind is Text:
                self.count(ELEMENT_BYTES * len(parts) + len(last.value), is_shared=True)
            return last.value
        value: Value = parts
        if kind is dict:
            value = dict(zip(template, parts, strict=True))
        elif kind is Text:
            value = self._join(parts)
        if self._memo:
            self._memo.filled[id(template)] = _Filled(template, parts, value)
        return value

    def _join(self, parts: list[Value]) -> str:
        pieces = []
        for part in parts:
            pieces.append(as_text(part))
            self.count(ELEMENT_BYTES + len(pieces[-1]))
        return "".join(pieces)

    def _measure(self, value: Value, levels_left: int) -> int:
        """Count a map, a list or a text, and give its levels of nesting."""
        kind, memo = type(value), self._memo
        if memo and (known := memo.earlier.get(id(value))) and known.levels <= levels_left:
            memo.current[id(value)] = known
            self.count(known.size, is_shared=True)
            return known.levels
        start, levels = self.built_bytes, 0
        if kind is str:
            self.count(len(value))
        elif not levels_left:
            raise _OutOfBounds(f"is nested deeper than {NESTING_MAX} levels")
        else:
            size = len(value) * ELEMENT_BYTES + (sum(map(len, value)) if kind is dict else 0)
            for child in value.values() if kind is dict else value:
                child_kind = type(child)
                if child_kind is str and len(child) < SHARED_BYTES_MIN:
                    size += len(child)
                elif child_kind in _SIZED:
                    levels = max(levels, self._measure(child, levels_left - 1))
            self.count(size)
            levels += 1
        if memo and (size := self.built_bytes - start) >= SHARED_BYTES_MIN:
            memo.current[id(value)] = _Measured(value, size, levels)
        return levels
