"""A fan-out on Temporal. `benchmarks.temporal` has the two sides, and needs the SDK to load."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.model import Lead, Measure, Row, Sample, Side
from benchmarks.running import doubled_sum

_NEEDS = ("temporalio", "temporal")


def _fan_out(parent: Path, *, is_plain: bool) -> Iterator[Measure]:
    from benchmarks import temporal

    def measure(items: int) -> Sample:
        """On a new server each time, so that no round slows the next."""
        with (
            tempfile.TemporaryDirectory(dir=parent) as directory,
            temporal.temporal_server(Path(directory)) as address,
        ):
            side = temporal._plain if is_plain else temporal._corbie
            return side(address, Path(directory), items)

    yield measure


ROWS = [
    Row(
        name="temporal",
        title="Items on Temporal",
        unit="items/s",
        counts="items",
        size=20_000,
        quick_size=200,
        sides=[
            Side("Corbie", partial(_fan_out, is_plain=False), _NEEDS),
            Side("an activity for each", partial(_fan_out, is_plain=True), _NEEDS, share=0.1),
        ],
        targets=[Lead("an activity for each", 2)],
        rounds=2,
        expect=doubled_sum,
    )
]
