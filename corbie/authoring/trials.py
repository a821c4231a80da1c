"""An assistant's runs: each has a store of its own, a deadline, and a ceiling over its jobs."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from corbie.authoring.printing import entry_text, run_fields
from corbie.authoring.review import written
from corbie.backends.runs import Runs
from corbie.client import api
from corbie.core.errors import UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import GIB, MIB
from corbie.core.units import parse_duration
from corbie.definitions.files import DiskFiles, Unreadable
from corbie.definitions.model import Definition, jobs_of
from corbie.engine.model import Entry, Run, new_run_id
from corbie.engine.starting import Options, load_source, request_for, with_input
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import DEFAULT_CEILING
from corbie.machines.entries import JobEmit, JobFinished, JobLog
from corbie.modules.script import is_script
from corbie.permissions.hindsight import is_allowed
from corbie.permissions.rules import check_rules, parse_rule

_JOB_MEMORY_BYTES_MAX = GIB
_SCRATCH_BYTES_MAX = GIB
_RECORD_BYTES_MAX = 256 * MIB
_WORKERS_MAX = 16
_FIELD_CHARACTERS_MAX = 16_000
_LOG_LINE_CHARACTERS_MAX = 1000
_LOG_LINES_MAX = 40


class Result(NamedTuple):
    text: str
    is_error: bool


class Trials:
    def __init__(self, ceiling: list[str], timeout: str, without: Sequence[str] = ()) -> None:
        check_rules(ceiling)
        try:
            for entry in ceiling:
                _check_widens(entry)
            self._timeout_s = parse_duration(timeout) / 1000
            if not self._timeout_s:
                raise ValueError("the timeout must be more than 0")
        except ValueError as error:
            raise UsageError(str(error)) from None
        self.widened = ceiling
        self.timeout = timeout
        command = "corbie mcp --allow test"
        self._ceiling = api.flag_ceiling("this MCP server", command, ceiling, DEFAULT_CEILING)
        self._policy = replace(
            api.policy_for(_WORKERS_MAX, without=without),
            ceiling=self._ceiling,
            memory_max=_JOB_MEMORY_BYTES_MAX,
            scratch_bytes_max=_SCRATCH_BYTES_MAX,
            record_bytes_max=_RECORD_BYTES_MAX,
            confinement=available_confinement(),
        )

    def run(self, root: Path, path: str, options: Options, stop: threading.Event) -> Result:
        """Run a file below `root` until it is over, or until `stop` is set."""
        request = request_for(path, options)
        assert request.source
        definition = load_source(request.source, root=root)
        for file in options["input_files"].values():
            _check_below(root, Path(file))
        with api.temporary_under(self._policy) as runs:
            id = new_run_id()
            runs.submit(id, definition, with_input(request, options, runs.put_blob), {})
            # Not the run's own timeout: a run with a pending timer never counts as stalled.
            until_s = time.monotonic() + self._timeout_s
            waited_on: list[str] = []
            for run in runs.watch(id):
                if not run.is_live or runs.is_stalled(run):
                    break
                if stop.is_set():
                    return Result("cancelled", is_error=True)
                if time.monotonic() > until_s:
                    waited_on = waited_on or run.waiting_on
                    runs.cancel(id)
            run = runs.show(id)
            fields = [clipped(field, _FIELD_CHARACTERS_MAX) for field in run_fields(runs, run)]
            advice = self._advice(run, waited_on) or "\n".join(_hints(run, definition))
            parts = (*fields, advice, *_log(runs, id))
        return Result("\n".join(filter(None, parts)), is_error=run.status != "done")

    def _advice(self, run: Run, waited_on: list[str]) -> str:
        if run.is_live:
            return "It waits for an event or an answer, which nothing can send to a test run."
        if run.status == "cancelled":
            limit = f"this server's time limit of {self.timeout} (corbie mcp --timeout)"
            waiting = f", waiting on {', '.join(waited_on)}" if waited_on else ""
            return clipped(f"It exceeded {limit}{waiting}.", _LOG_LINE_CHARACTERS_MAX)
        if run.status == "done" and run.output is None:
            return "It gave no output: a script needs a `return`, and a definition an `output:`."
        if run.refused and not is_allowed([self._ceiling], run.refused):
            return "Only the user can widen the ceiling, or run this with `corbie test`."
        return ""


def _hints(run: Run, definition: Definition) -> Iterator[str]:
    """For a run that ended in an error: how runs here differ, in the features that it uses."""
    if run.failure != "error":
        return
    jobs = [job for machine in definition.machines.values() for _, job in jobs_of(machine)]
    if any(written(rule).startswith("secret:") for job in jobs for rule in job.allow or ()):
        yield "A run here has no secrets. Give the user the `corbie test` command."
    if any(re.match(r"fs\.read:[^/]", rule) for rule in run.used):
        yield "A relative path is in the job's scratch directory, which starts empty."
    if run.cost.jobs:
        yield "A script is not a Node.js program. The manual's page `scripts` lists what it has."
    flag, argument = ("--file", "files") if is_script(definition.top) else ("--value", "values")
    yield f"Here {flag} is the argument `{argument}`, and `input_files` makes a blob of a file."


def _log(runs: Runs, id: str) -> list[str]:
    """The last of what the scripts logged and emitted, and of the jobs that failed."""
    last: deque[Entry] = deque(maxlen=_LOG_LINES_MAX)
    count = 0
    for entry in runs.entries(id):
        match entry.details:
            case JobLog() | JobEmit() | JobFinished(error=str()):
                last.append(entry)
                count += 1
    head = "log:" if count == len(last) else f"log, the last {len(last)} of {count:,} lines:"
    lines = [f"  {clipped(entry_text(entry, id), _LOG_LINE_CHARACTERS_MAX)}" for entry in last]
    return [head, *lines] if lines else []


def _check_widens(text: str) -> None:
    entry = parse_rule(text)
    if entry.kinds == ("secret",):
        raise ValueError(f"--ceiling {quote(text)} has no effect: a run here has no secrets")
    if entry.kinds[0].startswith("fs.") and entry.scope and not entry.scope.startswith("/"):
        raise ValueError(
            f"--ceiling {quote(text)} is relative to a job's scratch directory; write the full path"
        )


def _check_below(root: Path, path: Path) -> None:
    files = DiskFiles(path, Path(), root, is_script=False)
    try:
        files.read(files.main, 1)
    except Unreadable as error:
        raise UsageError(f"{path}: the file {error}") from None


def clipped(text: str, characters_max: int) -> str:
    cut = len(text) - characters_max
    return text if cut <= 0 else f"{text[:characters_max]}... ({cut:,} more characters)"
