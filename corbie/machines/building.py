"""Building values from templates, within bounds.

A template can repeat a value many times, and a statechart can feed a template its own result, so
a few lines could otherwise make a step take any time and memory.
"""

import math
from collections.abc import Iterable, Iterator

from corbie.base.limits import EXPRESSION_MEMORY_BYTES, NESTING_MAX
from corbie.base.units import format_size
from corbie.base.values import Value
from corbie.definitions.model import Expression, Template, Text
from corbie.machines.stops import run_error
from corbie.machines.templates import as_text, expressions_in

ELEMENT_BYTES = 16  # What one element of a list or a map counts for, besides its text.


class _OutOfBounds(Exception):
    pass


class Builder:
    """Builds the values of one step. `bytes_max` bounds them all together."""

    def __init__(self, bytes_max: int | None) -> None:
        self.built_bytes = 0
        self._bytes_max = bytes_max
        self._value_end = math.inf

    def build(self, templates: list[Template], values: Iterable[Value]) -> list[Value]:
        """Each of `templates`, with `values` in place of their expressions."""
        remaining = iter(values)
        built = []
        for template in templates:
            self._value_end = self.built_bytes + EXPRESSION_MEMORY_BYTES
            try:
                built.append(self._fill(template, remaining))
                if type(template) is not Text:  # That was counted piece by piece.
                    self._measure(built[-1])
            except _OutOfBounds as fault:
                place = next((f"{found.place}: " for found in expressions_in(template)), "")
                raise run_error(f"{place}the value {fault}") from None
        self._value_end = math.inf
        return built

    def count(self, size: int) -> None:
        self.built_bytes += size
        if self._bytes_max is not None and self.built_bytes > self._bytes_max:
            raise run_error(
                f"the values of one step passed the quota of {format_size(self._bytes_max)};"
                " pass large data as a blob"
            )
        if self.built_bytes > self._value_end:
            most = format_size(EXPRESSION_MEMORY_BYTES)
            raise _OutOfBounds(f"is larger than {most}; pass large data as a blob")

    def _fill(self, template: Template, values: Iterator[Value]) -> Value:
        kind = type(template)
        if kind is Expression:
            return next(values)
        if kind is dict:
            return {key: self._fill(part, values) for key, part in template.items()}
        if kind is list:
            return [self._fill(part, values) for part in template]
        if kind is Text:
            pieces = []
            for piece in template.pieces:
                pieces.append(as_text(self._fill(piece, values)))
                self.count(ELEMENT_BYTES + len(pieces[-1]))
            return "".join(pieces)
        return template

    def _measure(self, value: Value) -> None:
        if type(value) is not dict and type(value) is not list:
            return self.count(len(value) if type(value) is str else 0)
        level: list[Value] = [value]
        for _ in range(NESTING_MAX):
            below = []
            for parent in level:
                size = len(parent) * ELEMENT_BYTES
                if type(parent) is dict:
                    size += sum(map(len, parent))
                    parent = parent.values()
                for child in parent:
                    kind = type(child)
                    if kind is str:
                        size += len(child)
                    elif kind is dict or kind is list:
                        below.append(child)
                self.count(size)
            if not below:
                return None
            level = below
        raise _OutOfBounds(f"is nested deeper than {NESTING_MAX} levels")
