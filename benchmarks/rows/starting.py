"""Fixed costs: starting the command, one trivial job through each interface, an idle worker."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

import corbie
from benchmarks.engines import deno_command
from benchmarks.machine import program
from benchmarks.model import Bound, Lead, Measure, Ratio, Row, Sample, Side, median_ms
from benchmarks.running import ONE_STAGE, command, output_of, printed_by, write, write_flow
from benchmarks.server import UNTHROTTLED, serving
from benchmarks.usage import MB

_IMPORTS = "import typer, wasmtime, yaml, cbor2, blake3; print(21 * 2)"
_PRINTING = "console.log(JSON.stringify(21 * 2))"


def _command(words: list[str], directory: Path) -> Iterator[Measure]:
    flow = write_flow(directory, ONE_STAGE)
    yield partial(median_ms, lambda: command(*words, flow)["output"])


def _imports(_: Path) -> Iterator[Measure]:
    yield partial(median_ms, lambda: printed_by(sys.executable, "-c", _IMPORTS))


def _deno(directory: Path) -> Iterator[Measure]:
    words = [*deno_command(directory), write(directory / "one.js", _PRINTING)]
    yield partial(median_ms, lambda: printed_by(*words))


def _node(directory: Path) -> Iterator[Measure]:
    words = [program("node"), write(directory / "one.js", _PRINTING)]
    yield partial(median_ms, lambda: printed_by(*words))


def _api(opener: Callable[[], "corbie.Runs"], directory: Path) -> Iterator[Measure]:
    flow = corbie.load(write_flow(directory, ONE_STAGE))
    with opener() as runs:
        yield partial(median_ms, lambda: output_of(runs.run(flow)))


def _server(directory: Path) -> Iterator[Measure]:
    with serving(directory) as server:
        tenant = server.tenant("one", UNTHROTTLED)

        def measure(times: int) -> Sample:
            with tenant.another() as client:
                return median_ms(lambda: client.double(21), times)

        yield measure


def _idle_worker(directory: Path) -> Iterator[Measure]:
    flow = corbie.load(write_flow(directory, ONE_STAGE))

    def measure(jobs: int) -> Sample:
        with corbie.open_temporary() as runs:
            answer = median_ms(lambda: output_of(runs.run(flow)), jobs).answer
            [keeper] = psutil.Process(os.getpid()).children()
            [template] = keeper.children()
            private = [worker.memory_full_info().uss for worker in template.children()]
        return Sample(max(private) / MB, answer)

    yield measure


ROWS = [
    Row(
        name="start",
        title="Whole `corbie test` of one stage",
        unit="ms",
        counts="starts",
        size=3,
        quick_size=1,
        sides=[
            Side("Corbie", partial(_command, ["test"])),
            Side("its imports", _imports),
            Side("Deno", _deno, ("deno",)),
            Side("Node", _node, ("node",)),
        ],
        targets=[Ratio("Corbie", "its imports", 1.3, is_of_peer=True), Lead("Deno"), Lead("Node")],
        rounds=9,
        expect=lambda _: 42,
    ),
    Row(
        name="interfaces",
        title="One trivial job",
        unit="ms",
        counts="runs",
        size=200,
        quick_size=10,
        sides=[
            Side("Python API, temporary", partial(_api, lambda: corbie.open_temporary())),
            Side("Python API, durable", partial(_api, lambda: corbie.open_store())),
            Side("server, durable", _server),
            Side("command, durable", partial(_command, ["run", "start", "--wait"]), share=0.015),
        ],
        expect=lambda _: 42,
    ),
    Row(
        name="worker",
        title="Private memory of an idle worker",
        unit="MB",
        counts="jobs before",
        size=200,
        quick_size=10,
        sides=[Side("Corbie", _idle_worker)],
        targets=[Bound(12)],
        rounds=3,
        expect=lambda _: 42,
    ),
]
