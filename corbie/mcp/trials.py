"""An assistant's runs: each has a store of its own, a deadline, and a ceiling over its jobs."""

import re
import shlex
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from corbie.backends.runs import Runs
from corbie.client import api
from corbie.core.errors import UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import GIB, MIB
from corbie.core.units import parse_duration
from corbie.definitions.files import DiskFiles, Unreadable
from corbie.definitions.scripts import is_script
from corbie.engine.model import Entry, Run
from corbie.engine.starting import Options, load_source, request_for
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import DEFAULT_CEILING
from corbie.permissions.layers import Layer
from corbie.permissions.rules import check_rules, parse_rule

_JOB_MEMORY_BYTES_MAX = GIB
_SCRATCH_BYTES_MAX = GIB
_RECORD_BYTES_MAX = 256 * MIB
_WORKERS_MAX = 16
_FIELD_CHARACTERS_MAX = 16_000
_LOG_LINE_CHARACTERS_MAX = 1000
_LOG_LINES_MAX = 40
_POLL_S = 0.05
_FIELD_START = re.compile(r"\n(?=  \S)")  # A field's own further lines are indented deeper.
_ADVICE = (
    (r"--secret-env", "A run here has no secrets. Give the user the `corbie test` command."),
    (r"--value ", "Here, pass it in the argument `values`."),
    (r"--file\b", "Here, name it in the argument `files`."),
    (r"expected a blob", "To make a blob of a file, name it in the argument `input_files`."),
    (
        r'"[^/"][^"]*": no such file',
        "A relative path is in the job's scratch directory, which starts empty."
        " To hand it a file, use the argument `input_files`.",
    ),
    (
        r"\b(fetch|process|setTimeout|Buffer|Intl) is not defined|no plugin is named",
        "A script is not a Node.js program. The manual's page `scripts` lists what it can use.",
    ),
)


class RunText(Protocol):
    def __call__(self, run: Run, *, is_script: bool) -> str: ...


class Result(NamedTuple):
    text: str
    is_error: bool


class Trials:
    """`run_text` and `entry_text` are the command line's, so that a run reads the same here."""

    def __init__(
        self,
        ceiling: list[str],
        timeout: str,
        run_text: RunText,
        entry_text: Callable[[Entry, str], str],
        without: Sequence[str] = (),
    ) -> None:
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
        self._run_text = run_text
        self._entry_text = entry_text
        flags = "".join(f" --ceiling {shlex.quote(entry)}" for entry in ceiling)
        self._policy = replace(
            api.policy_for(_WORKERS_MAX, without=without),
            ceiling=Layer(
                kind="ceiling",
                name="the ceiling of this MCP server",
                allow=[*DEFAULT_CEILING, *ceiling],
                widen=f"corbie mcp --allow test{flags} --ceiling {{entry}}",
            ),
            memory_max=_JOB_MEMORY_BYTES_MAX,
            scratch_bytes_max=_SCRATCH_BYTES_MAX,
            record_bytes_max=_RECORD_BYTES_MAX,
            confinement=available_confinement(),
        )

    def run(self, root: Path, path: str, options: Options, stop: threading.Event) -> Result:
        """Run a file below `root` until it is over, or until `stop` is set."""
        order = request_for(path, options)
        assert order.source
        definition = load_source(order.source, root=root)
        for file in options["input_files"].values():
            _check_below(root, Path(file))
        with api.temporary_under(self._policy) as runs:
            id = runs.start(definition, **(options | {"allow": order.allow, "files": ()}))
            # As the run's own deadline this would be a timer, and hide that the run has stalled.
            until_s = time.monotonic() + self._timeout_s
            waited_on: list[str] = []
            while not api.is_over(runs, run := runs.wait(id, _POLL_S)):
                if stop.is_set():
                    return Result("cancelled", is_error=True)
                if time.monotonic() > until_s:
                    waited_on = waited_on or run.waiting_on
                    runs.cancel(id)
            run = runs.show(id)
            fields = _FIELD_START.split(self._run_text(run, is_script=is_script(path)))
            text = "\n".join(clipped(field, _FIELD_CHARACTERS_MAX) for field in fields)
            parts = (text, self._advice(run, waited_on), *self._log(runs, id))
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
        if "--ceiling" in (run.fix or ""):
            return "Only the user can widen the ceiling, or run this with `corbie test`."
        return next((text for sign, text in _ADVICE if re.search(sign, run.error or "")), "")

    def _log(self, runs: Runs, id: str) -> list[str]:
        """What the scripts logged and emitted, and the jobs that failed: the last of them."""
        last: deque[Entry] = deque(maxlen=_LOG_LINES_MAX)
        count = 0
        for entry in runs.entries(id):
            has_failed = entry.kind == "job_ended" and "error" in entry.fields
            if has_failed or entry.kind in ("log", "emit"):
                last.append(entry)
                count += 1
        head = "log:" if count == len(last) else f"log, the last {len(last)} of {count:,} lines:"
        lines = [f"  {clipped(self._entry_text(e, id), _LOG_LINE_CHARACTERS_MAX)}" for e in last]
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
