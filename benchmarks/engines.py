"""One script on each JavaScript engine, in a fresh instance every time.

An engine yields `run(source, input)`, which gives the seconds taken and the script's result.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import corbie
from benchmarks.machine import program
from benchmarks.model import Measure, Side, timed
from benchmarks.running import output_of, printed_by, write

Run = Callable[[str, Any], tuple[float, Any]]
Engine = Callable[[Path], Iterator[Run]]

MEMORY_BYTES = 2**30
FUEL = 10**13
TIMEOUT_S = 300
_STACK_BYTES = 4 * 2**20
_SELF_TIMED = """const start = performance.now()
const text = (0, eval)(%s)
console.log(JSON.stringify([(performance.now() - start) / 1000, JSON.parse(text)]))
"""


def side(name: str, measure_with: Callable[[Run], Measure]) -> Side:
    engine, needs = _ENGINES[name]
    return Side(name, lambda directory: (measure_with(run) for run in engine(directory)), needs)


def expression(source: str, input: Any) -> str:
    """The script as Corbie runs it, the body of a strict function, with its result as JSON."""
    argument = f"JSON.parse({json.dumps(json.dumps(input))})"
    return f'JSON.stringify((function (input) {{ "use strict"; {source}\n}})({argument}) ?? null)'


def deno_command(directory: Path) -> list[object]:
    os.environ.update(DENO_DIR=str(directory / "deno"), DENO_NO_UPDATE_CHECK="1")
    return [program("deno"), "run", "--no-config", "--no-remote", "--no-npm", "--no-prompt"]


def _corbie_run(directory: Path) -> Iterator[Run]:
    """A whole run through the public API, from reading the script to the result."""
    with corbie.open_temporary() as runs:

        def run(source: str, input: Any) -> tuple[float, Any]:
            path = write(directory / "script.js", source)
            return timed(
                lambda: output_of(runs.run(path, input=input, memory=MEMORY_BYTES, fuel=FUEL))
            )

        yield run


def _corbie_job(directory: Path) -> Iterator[Run]:
    """All that a worker does for a job, in this process. No instance is made ahead of the clock."""
    from corbie.jobs import protocol
    from corbie.jobs.policy import Policy
    from corbie.jobs.worker.host import JobHost
    from corbie.modules.script import Script
    from corbie.permissions.layers import Layer

    config = protocol.WorkerConfig(0, [], Policy())
    layers = [Layer(kind="script", name="script", allow=[])]

    class NoPool:
        def send(self, report: object, descriptor: int | None = None) -> None:
            raise RuntimeError("the script must be plain JavaScript, which all the peers can run")

    def run(source: str, input: Any) -> Any:
        script = Script("script.js", {"script.js": source})
        job = protocol.Job(
            name="script",
            attempt=1,
            request="request",
            instance="instance",
            script=script,
            input=input,
            layers=layers,
            timeout_ms=0,  # A worker's own loop keeps the time.
            memory=MEMORY_BYTES,
            fuel=FUEL,
        )
        ended = JobHost(job, NoPool(), str(directory), config).run()
        if ended.status != "ok":
            raise RuntimeError(ended.error)
        return ended.output

    yield lambda source, input: timed(partial(run, source, input))


def _embedded(evaluate: Callable[[str], str]) -> Run:
    def run(source: str, input: Any) -> tuple[float, Any]:
        seconds, text = timed(partial(evaluate, expression(source, input)))
        return seconds, json.loads(text)

    return run


def _quickjs_rs(_: Path) -> Iterator[Run]:
    from quickjs_rs import Runtime

    def evaluate(code: str) -> str:
        with (
            Runtime(memory_limit=MEMORY_BYTES) as runtime,
            runtime.new_context(timeout=TIMEOUT_S) as context,
        ):
            return context.eval(code)

    yield _embedded(evaluate)


def _native(_: Path) -> Iterator[Run]:
    import quickjs

    def evaluate(code: str) -> str:
        context = quickjs.Context()
        context.set_max_stack_size(_STACK_BYTES)
        return context.eval(code)

    yield _embedded(evaluate)


def _self_timed(words: list[object], directory: Path) -> Run:
    """A new process that reads its own clock, so that its start is left out."""

    def run(source: str, input: Any) -> tuple[float, Any]:
        path = write(directory / "timed.js", _SELF_TIMED % json.dumps(expression(source, input)))
        seconds, answer = printed_by(*words, path)
        return seconds, answer

    return run


def _node(directory: Path) -> Iterator[Run]:
    yield _self_timed([program("node")], directory)


def _deno(directory: Path) -> Iterator[Run]:
    yield _self_timed(deno_command(directory), directory)


_ENGINES: dict[str, tuple[Engine, tuple[str, ...]]] = {
    "Corbie": (_corbie_job, ()),
    "Corbie, whole run": (_corbie_run, ()),
    "quickjs-rs": (_quickjs_rs, ("quickjs-rs",)),
    "native QuickJS": (_native, ("quickjs-ng",)),
    "Node": (_node, ("node",)),
    "Deno": (_deno, ("deno",)),
}
