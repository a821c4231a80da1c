"""A fan-out on Temporal: Corbie, and one plain activity for each item.

Each side has one worker process and a development server, both started alike. Corbie runs every
item in its sandbox and keeps a record; the plain activity is a line of Python.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import corbie
from benchmarks.model import Lead, Measure, Row, Sample, Side, timed
from benchmarks.running import doubled_sum, output_of, write_flow

_NEEDS = ("temporalio", "temporal")
_FLOW = """
flow: doubles
stages:
  double: { each: "${input.items}", job: { script: ./double.js, input: "${item}" } }
output: ${stages.double.output.reduce((sum, entry) => sum + entry.output, 0)}
"""


def _corbie(directory: Path) -> Iterator[Measure]:
    from tests.support.temporal import temporal_server, worker

    flow, store = write_flow(directory, _FLOW), directory / "store"
    with (
        temporal_server(directory) as address,
        worker(address, store),
        corbie.open_temporal(address, store=store) as runs,
    ):

        def measure(items: int) -> Sample:
            seconds, run = timed(lambda: runs.run(flow, input={"items": list(range(items))}))
            return Sample(items / seconds, output_of(run))

        yield measure


def _plain(directory: Path) -> Iterator[Measure]:
    from benchmarks import temporal_plain
    from tests.support.temporal import running, temporal_server

    with temporal_server(directory) as address:

        def measure(items: int) -> Sample:
            seconds, total = timed(lambda: temporal_plain.fan_out(address, items))
            return Sample(items / seconds, total)

        command = [sys.executable, "-m", temporal_plain.__name__, address]
        root = Path(__file__).parents[2]
        with running(command, directory / "plain.log", cwd=root, stdout=subprocess.DEVNULL):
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
            Side("Corbie", _corbie, _NEEDS),
            Side("an activity for each", _plain, _NEEDS, share=0.1),
        ],
        targets=[Lead("an activity for each", 2)],
        rounds=2,
        expect=doubled_sum,
    )
]
