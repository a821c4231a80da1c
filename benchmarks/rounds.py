"""Measures a row: its sides take turns, and their answers are compared."""

import reprlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from benchmarks.machine import missing
from benchmarks.model import Measure, Measured, Result, Row, Side
from benchmarks.verdicts import judge

_WARM_UP_SHARE = 0.1


class SideFailed(Exception):
    """A side could not do its work."""


def measure_row(
    row: Row, start: Callable[[Side], AbstractContextManager[Measure]], *, size: int, rounds: int
) -> Result:
    """One small round that is thrown away, then `rounds` more, each begun by another side."""
    sides = {
        side.name: Measured(max(1, round(size * side.share)), missing=missing(side.needs))
        for side in row.sides
    }
    answers: list[tuple[str, int, Any]] = []
    with ExitStack() as stack:
        turns = [
            (side.name, stack.enter_context(start(side)))
            for side in row.sides
            if not sides[side.name].missing
        ]
        for number in range(-1, rounds):
            first = max(number, 0) % max(len(turns), 1)
            for name, measure in turns[first:] + turns[:first]:
                side = sides[name]
                try:
                    if side.error:
                        continue
                    if number < 0:
                        measure(max(1, round(side.size * _WARM_UP_SHARE)))
                        continue
                    sample = measure(side.size)
                except SideFailed as error:
                    sides[name] = Measured(side.size, error=str(error))
                    continue
                side.figures.append(sample.figure)
                for detail, value in sample.details.items():
                    side.details.setdefault(detail, []).append(value)
                answers.append((name, side.size, sample.answer))
    if mismatch := _mismatch(row, answers):
        # The times of different work say nothing.
        sides = {
            name: Measured(s.size, missing=s.missing, error=s.error) for name, s in sides.items()
        }
    return Result(
        name=row.name,
        title=row.title,
        unit=row.unit,
        counts=row.counts,
        sides=sides,
        verdicts=[judge(target, row.unit, sides) for target in row.targets],
        mismatch=mismatch,
    )


def _mismatch(row: Row, answers: list[tuple[str, int, Any]]) -> str | None:
    known: dict[int, tuple[str, Any]] = {}
    for name, size, answer in answers:
        if size not in known:
            known[size] = (
                ("it should be", row.expect(size)) if row.expect else (f"{name} gave", answer)
            )
        source, wanted = known[size]
        if answer != wanted:
            return f"{name} gave {reprlib.repr(answer)}, but {source} {reprlib.repr(wanted)}"
    return None
