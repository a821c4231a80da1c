"""What a row of the benchmarks is, and what measuring it gives."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct


class Sample(Struct):
    """One measurement. `figure` is in the row's unit, and `answer` is what the work computed."""

    figure: float
    answer: Any
    details: dict[str, float] = {}


Measure = Callable[[int], Sample]
"""Does the work once, at the given size."""


class Side(Struct, frozen=True):
    """One way to do a row's work."""

    name: str
    open: Callable[[Path], Iterator[Measure]]
    """Sets up in an empty directory, yields once, and cleans up."""
    needs: tuple[str, ...] = ()
    """Names in `benchmarks.machine.PEERS`."""
    share: float = 1
    """Its size, as a multiple of the row's."""


class Lead(Struct, frozen=True):
    """How many times as fast `ours` is as `peer`."""

    peer: str
    at_least: float | None = None
    ours: str = "Corbie"


class Ratio(Struct, frozen=True):
    """The figure of one side over that of another."""

    of: str
    to: str
    at_most: float | None = None
    or_under: float | None = None
    """A figure that meets the target whatever the ratio."""
    is_of_peer: bool = False
    """Whether `to` is a peer, so that the chart shows it."""


class Bound(Struct, frozen=True):
    """A ceiling on a side's figure, or on one of its details."""

    at_most: float
    of: str = "Corbie"
    detail: str | None = None


Target = Lead | Ratio | Bound


class Row(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    unit: str
    """Lower is better, but for a rate, which ends in `/s`."""
    counts: str
    """What a size is a number of."""
    size: int
    quick_size: int
    sides: list[Side]
    targets: list[Target] = []
    rounds: int = 5
    expect: Callable[[int], Any] | None = None
    """The right answer at a size. Without it, sides of one size are only held to each other."""
    is_long: bool = False
    """It runs only when it is named."""


class Measured(Struct):
    """What became of one side."""

    size: int
    figures: list[float] = []
    details: dict[str, list[float]] = {}
    missing: str | None = None
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.figures)

    def detail(self, name: str) -> float:
        return statistics.median(self.details[name])


class Verdict(Struct):
    """A target beside what was measured. `lead` is our speed over a peer's, for the chart."""

    label: str
    value: float | None
    unit: str
    target: str
    status: Literal["met", "short", "shown", "not measured"]
    peer: str = ""
    lead: float | None = None
    lead_wanted: float | None = None


class Result(Struct, kw_only=True):
    name: str
    title: str
    unit: str
    counts: str
    sides: dict[str, Measured]
    verdicts: list[Verdict]
    mismatch: str | None = None
    machine: str = ""

    @property
    def has_failed(self) -> bool:
        return bool(self.mismatch or any(side.error for side in self.sides.values()))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that `work` took, and its result."""
    start_s = time.perf_counter()
    answer = work()
    return time.perf_counter() - start_s, answer


def median_ms(work: Callable[[], Any], times: int) -> Sample:
    """The median time of `work`, whose answer must be the same each time."""
    seconds, answers = zip(*(timed(work) for _ in range(times)), strict=True)
    if any(answer != answers[0] for answer in answers):
        raise RuntimeError("the answer changed from one time to the next")
    return Sample(statistics.median(seconds) * 1000, answers[0])
