"""A fan-out on Temporal's development server: Corbie, and one plain activity for each item.

Each side has one worker process, which is warmed up first. Corbie runs every item in its sandbox
and keeps a record; the plain activity is a line of Python.
"""

import asyncio
import sys
import tempfile
import uuid
from pathlib import Path

from temporalio.client import Client

import corbie
from benchmarks import temporal_plain
from benchmarks.model import Sample, timed
from tests.support.temporal import running, temporal_server, worker

ITEMS = 20_000
_WARM_UP_ITEMS = 20
_FLOW = """
flow: doubles
stages:
  double: { each: "${input.items}", job: { script: ./double.js, input: "${item}" } }
output: ${stages.double.output.reduce((sum, entry) => sum + entry.output, 0)}
"""


def measure(directory: Path, items: int = ITEMS) -> dict[str, Sample]:
    """Items a second on each side, against one server. Both answers are the sum of the results."""
    with temporal_server(directory) as address:
        return {
            "Corbie": _corbie(address, directory, items),
            "plain activities": _plain(address, directory, items),
        }


def _corbie(address: str, directory: Path, items: int) -> Sample:
    (directory / "double.js").write_text("return input * 2")
    (flow := directory / "doubles.yaml").write_text(_FLOW)
    store = directory / "store"
    with worker(address, store), corbie.open_temporal(address, store=store) as runs:
        runs.run(flow, input={"items": list(range(_WARM_UP_ITEMS))})
        seconds, run = timed(lambda: runs.run(flow, input={"items": list(range(items))}))
    return Sample(items / seconds, run.error or run.output)


def _plain(address: str, directory: Path, items: int) -> Sample:
    async def fan_out(count: int) -> int:
        client = await Client.connect(address)
        total: int = await client.execute_workflow(
            "FanOut", args=[0, count, 0], id=str(uuid.uuid4()), task_queue=temporal_plain.QUEUE
        )
        return total

    command = [sys.executable, "-m", temporal_plain.__name__, address]
    with running(command, directory / "plain.log", cwd=Path(__file__).parents[1]):
        asyncio.run(fan_out(_WARM_UP_ITEMS))
        seconds, total = timed(lambda: asyncio.run(fan_out(items)))
    return Sample(items / seconds, total)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for side, sample in measure(Path(scratch), *map(int, sys.argv[1:])).items():
            print(f"{side}: {sample.figure:,.0f} items/s, sum {sample.answer}")
