"""Durable flows on one computer: many items, a long chain, and jobs that wait."""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import corbie
from benchmarks import dbos_peer, site
from benchmarks.engines import deno_command
from benchmarks.machine import CORES
from benchmarks.model import Bound, Lead, Measure, Ratio, Row, Sample, Side, median_ms, timed
from benchmarks.running import command, doubled_sum, output_of, printed_by, write, write_flow
from benchmarks.usage import PEAK, peak_of_children

_EACH = """flow: items
stages:
  each_one:
    each: ${input}
    job: { script: ./%s, input: "${item}", allow: [%s] }
output: "${stages.each_one.output.reduce((sum, entry) => sum + entry.output, 0)}"
"""
_CHAINS = 10


def _start(flow: Path, count: int) -> tuple[float, Any]:
    """A whole `corbie run start --wait` over `count` items, in a store that it has to make."""
    items, store = flow.with_name("items.json"), flow.with_name("store")
    write(items, json.dumps(list(range(count))))
    seconds, run = timed(lambda: command("run", "start", flow, "--input", f"@{items}", "--wait"))
    shutil.rmtree(store)
    return seconds, run["output"]


def _corbie_items(directory: Path) -> Iterator[Measure]:
    flow = write_flow(directory, _EACH % ("double.js", ""))

    def measure(count: int) -> Sample:
        seconds, answer = _start(flow, count)
        return Sample(count / seconds, answer)

    yield measure


def _dbos_items(directory: Path, *, is_tuned: bool = True) -> Iterator[Measure]:
    with dbos_peer.launched(directory, is_tuned=is_tuned) as workflows:

        def measure(count: int) -> Sample:
            seconds, answer = timed(lambda: workflows.items(count))
            return Sample(count / seconds, answer)

        yield measure


def _deno_items(directory: Path) -> Iterator[Measure]:
    script = write(directory / "job.js", "console.log(JSON.stringify(Deno.args[0] * 2))")
    job = partial(printed_by, *deno_command(directory), script)
    with ThreadPoolExecutor(CORES) as pool:

        def measure(count: int) -> Sample:
            seconds, answer = timed(lambda: sum(pool.map(job, range(count))))
            return Sample(count / seconds, answer)

        yield measure


def _corbie_scale(directory: Path) -> Iterator[Measure]:
    flow = write_flow(directory, _EACH % ("double.js", ""))

    def measure(count: int) -> Sample:
        with peak_of_children() as details:
            return Sample(*_start(flow, count), details)

    yield measure


def _corbie_waits(directory: Path) -> Iterator[Measure]:
    with site.serving() as address:
        script = f"return http.get('http://{address}/slow').status === 200 ? input * 2 : NaN"
        write(directory / "wait.js", script)
        flow = write_flow(directory, _EACH % ("wait.js", f'"net:{address}"'))
        yield lambda count: Sample(*_start(flow, count))


def _corbie_chain(directory: Path) -> Iterator[Measure]:
    write(directory / "increment.js", "return input + 1")
    with corbie.open_store() as runs:

        def measure(length: int) -> Sample:
            stages, last = {}, 0
            for number in range(length):
                stages[f"s{number}"] = {"job": {"script": "./increment.js", "input": last}}
                last = f"${{stages.s{number}.output}}"
            text = json.dumps({"flow": "chain", "stages": stages, "output": last})
            flow = corbie.load(write(directory / "chain.yaml", text))
            return median_ms(lambda: output_of(runs.run(flow)), _CHAINS)

        yield measure


def _dbos_chain(directory: Path, *, is_tuned: bool = True) -> Iterator[Measure]:
    with dbos_peer.launched(directory, is_tuned=is_tuned) as workflows:
        yield lambda length: median_ms(lambda: workflows.chain(length), _CHAINS)


ROWS = [
    Row(
        name="items",
        title="Durable items, whole command",
        unit="items/s",
        counts="items",
        size=10_000,
        quick_size=300,
        sides=[
            Side("Corbie", _corbie_items),
            Side("DBOS", _dbos_items, ("dbos",), share=0.2),
            Side("DBOS untuned", partial(_dbos_items, is_tuned=False), ("dbos",), share=0.05),
            Side("Deno for each job", _deno_items, ("deno",), share=0.02),
        ],
        targets=[Lead("DBOS", 5), Lead("DBOS untuned", 5), Lead("Deno for each job", 20)],
        rounds=3,
        expect=doubled_sum,
    ),
    Row(
        name="items-scale",
        title="Ten times the items",
        unit="s",
        counts="items",
        size=100_000,
        quick_size=1000,
        sides=[Side("Corbie", _corbie_scale), Side("a tenth", _corbie_scale, share=0.1)],
        targets=[Ratio("Corbie", "a tenth", 12), Bound(400, detail=PEAK)],
        rounds=2,
        expect=doubled_sum,
    ),
    Row(
        name="chain",
        title="Durable chain of stages, Python API",
        unit="ms",
        counts="stages",
        size=40,
        quick_size=4,
        sides=[
            Side("Corbie", _corbie_chain),
            Side("DBOS", _dbos_chain, ("dbos",)),
            Side("DBOS untuned", partial(_dbos_chain, is_tuned=False), ("dbos",)),
        ],
        targets=[Lead("DBOS", 2), Lead("DBOS untuned", 2)],
        expect=lambda length: length,
    ),
    Row(
        name="waits",
        title="Jobs that each wait a second on HTTP",
        unit="s",
        counts="jobs",
        size=200,
        quick_size=8,
        sides=[Side("Corbie", _corbie_waits)],
        targets=[Bound(6)],
        rounds=3,
        expect=doubled_sum,
    ),
]
