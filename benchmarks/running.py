"""Corbie as its users run it. A run that does not end well is an error, never a time."""

import json
import subprocess
from pathlib import Path
from typing import Any

import corbie
from benchmarks.machine import program

DOUBLE = "return input * 2"
ONE_STAGE = "flow: one\nstages: { a: { job: { script: ./double.js, input: 21 } } }"


def doubled_sum(count: int) -> int:
    """What `DOUBLE` gives for all of `range(count)`."""
    return count * (count - 1)


def write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def write_flow(directory: Path, text: str) -> Path:
    """A definition, with `double.js` beside it."""
    write(directory / "double.js", DOUBLE)
    return write(directory / "flow.yaml", text)


def output_of(run: "corbie.Run") -> Any:
    if run.status != "done":
        raise RuntimeError(f"the run is {run.status}: {run.error}")
    return run.output


def printed_by(*words: object) -> Any:
    """The JSON on the last line that a program prints."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {(done.stderr or done.stdout)[:500]}")
    return json.loads(done.stdout.splitlines()[-1])


def command(*words: object) -> Any:
    """The result of a whole `corbie` command."""
    return printed_by(program("corbie"), *words, "--json")
