"""The sandbox: a fresh instance, a call to the host, and JavaScript itself."""

import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import corbie
from benchmarks import engines
from benchmarks.model import Lead, Measure, Row, Sample, Side, timed
from benchmarks.running import DOUBLE, output_of, write

WORKLOADS = sorted((Path(__file__).parents[1] / "workloads").glob("*.js"))
_CALLING = "let sum = 0; for (let i = 0; i < input; i++) sum += %s; return sum"


def _repeated(source: str, input: Any, run: engines.Run) -> Measure:
    def measure(times: int) -> Sample:
        seconds, answers = zip(*(run(source, input) for _ in range(times)), strict=True)
        return Sample(statistics.mean(seconds) * 1000, list(answers))

    return measure


def _workloads(run: engines.Run) -> Measure:
    def measure(count: int) -> Sample:
        times_ms, answers = {}, {}
        for path in WORKLOADS[:count]:
            seconds, answers[path.stem] = run(path.read_text(), None)
            times_ms[f"{path.stem} ms"] = seconds * 1000
        return Sample(statistics.geometric_mean(times_ms.values()), answers, times_ms)

    return measure


def _prepare_calls(directory: Path) -> dict[str, str]:
    os.environ["COLOUR"] = "teal"
    return {"FILE": str(write(directory / "colour.txt", "teal"))}


def _corbie_calls(call: str, entry: str, directory: Path) -> Iterator[Measure]:
    names = _prepare_calls(directory)
    script = corbie.load(
        write(directory / "calls.js", _CALLING % call.format(**names)),
        allow=[entry.format(**names)],
        memory=engines.MEMORY_BYTES,
        fuel=engines.FUEL,
    )
    with corbie.open_temporary() as runs:

        def measure(calls: int) -> Sample:
            seconds, run = timed(lambda: runs.run(script, input=calls))
            return Sample(seconds / calls * 1e6, output_of(run))

        yield measure


def _peer_calls(call: str, directory: Path) -> Iterator[Measure]:
    """The same calls as bare host functions, which check nothing."""
    from quickjs_rs import Runtime

    source = _CALLING % call.format(**_prepare_calls(directory))
    with Runtime() as runtime, runtime.new_context(timeout=engines.TIMEOUT_S) as context:
        context.register("get", lambda name: os.environ[name])
        context.register("read", lambda path: Path(path).read_text())
        context.eval("var env = { get }, fs = { read }")

        def measure(calls: int) -> Sample:
            seconds, text = timed(lambda: context.eval(engines.expression(source, calls)))
            return Sample(seconds / calls * 1e6, int(text))

        yield measure


def _calls_row(name: str, title: str, call: str, entry: str, at_least: float | None) -> Row:
    return Row(
        name=name,
        title=title,
        unit="µs",
        counts="calls",
        size=10_000,
        quick_size=200,
        sides=[
            Side("Corbie", partial(_corbie_calls, call, entry)),
            Side("quickjs-rs", partial(_peer_calls, call), ("quickjs-rs",), share=0.3),
        ],
        targets=[Lead("quickjs-rs", at_least)],
        expect=lambda calls: calls * len("teal"),
    )


def script_row(path: Path, input: Any) -> Row:
    """A user's own script."""
    peers = ["quickjs-rs", "native QuickJS", "Node", "Deno"]
    measure_with = partial(_repeated, path.read_text(encoding="utf-8-sig"), input)
    return Row(
        name="script",
        title=path.name,
        unit="ms",
        counts="times",
        size=1,
        quick_size=1,
        sides=[
            engines.side(name, measure_with) for name in ("Corbie", "Corbie, whole run", *peers)
        ],
        targets=[Lead(peer) for peer in peers],
    )


ROWS = [
    Row(
        name="instance",
        title="Fresh instance, trivial script",
        unit="ms",
        counts="instances",
        size=300,
        quick_size=20,
        sides=[
            engines.side(name, partial(_repeated, DOUBLE, 21))
            for name in ("Corbie", "quickjs-rs", "native QuickJS")
        ],
        targets=[Lead("quickjs-rs", 4), Lead("native QuickJS")],
        rounds=7,
        expect=lambda times: [42] * times,
    ),
    _calls_row("call", "Checked plugin call", "env.get('COLOUR').length", "env:COLOUR", 5),
    _calls_row(
        "call-fs",
        "Checked read of a small file",
        "fs.read('{FILE}').length",
        "fs.read:{FILE}",
        None,
    ),
    Row(
        name="javascript",
        title="JavaScript, geometric mean",
        unit="ms",
        counts="workloads",
        size=len(WORKLOADS),
        quick_size=1,
        sides=[
            engines.side(name, _workloads)
            for name in ("Corbie", "quickjs-rs", "native QuickJS", "Node")
        ],
        targets=[Lead("quickjs-rs", 1.5), Lead("native QuickJS"), Lead("Node")],
    ),
]
