"""An assistant's runs: each has a store of its own, a deadline, and a ceiling over its jobs."""

import re
import shlex
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from corbie import api
from corbie.base.errors import UsageError
from corbie.base.limits import GIB, MIB
from corbie.base.units import parse_duration
from corbie.base.values import Value
from corbie.jobs.policy import DEFAULT_CEILING, Policy
from corbie.jobs.walls import available_walls
from corbie.permissions.entries import parse_entry
from corbie.permissions.layers import Layer
from corbie.runs.base import Runs
from corbie.runs.model import Entry, Run
from corbie.runs.orders import is_script, load_source, order_for

_JOB_MEMORY_BYTES_MAX = GIB
_SCRATCH_BYTES_MAX = GIB
_RECORD_BYTES_MAX = 256 * MIB
_WORKERS_MAX = 16
_FIELD_CHARACTERS_MAX = 16_000
_LOG_LINE_CHARACTERS_MAX = 1000
_LOG_LINES_MAX = 40
_POLL_S = 0.05
_FIELD_START = re.compile(r"\n(?=  \S)")  # A field's own further lines are indented deeper.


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
    ) -> None:
        try:
            for entry in ceiling:
                parse_entry(entry)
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
        self._policy = Policy(
            ceiling=Layer(
                kind="ceiling",
                name="the ceiling of this MCP server",
                allow=[*DEFAULT_CEILING, *ceiling],
                widen=f"corbie mcp --allow test{flags} --ceiling {{entry}}",
            ),
            memory_max=_JOB_MEMORY_BYTES_MAX,
            scratch_bytes_max=_SCRATCH_BYTES_MAX,
            record_bytes_max=_RECORD_BYTES_MAX,
            workers_max=_WORKERS_MAX,
            walls=available_walls(),
        )

    def run(
        self, root: Path, path: str, input: Value, allow: list[str] | None, stop: threading.Event
    ) -> Result:
        """Run a file below `root` until it is over, or until `stop` is set."""
        order = order_for(path, {"allow": allow or None})
        assert order.source
        definition = load_source(order.source, root=root)
        with api.temporary_under(self._policy) as runs:
            id = runs.start(definition, input=input, allow=order.allow)
            # As the run's own deadline this would be a timer, and hide that the run has stalled.
            until_s = time.monotonic() + self._timeout_s
            while not api.is_over(runs, runs.wait(id, _POLL_S)):
                if stop.is_set():
                    return Result("cancelled", is_error=True)
                if time.monotonic() > until_s:
                    runs.cancel(id)
            run = runs.show(id)
            fields = _FIELD_START.split(self._run_text(run, is_script=is_script(path)))
            text = "\n".join(clipped(field, _FIELD_CHARACTERS_MAX) for field in fields)
            parts = (text, self._advice(run), *self._log(runs, id))
        return Result("\n".join(filter(None, parts)), is_error=run.status != "done")

    def _advice(self, run: Run) -> str:
        if run.is_live:
            return "It waits for an event or an answer, which nothing can send to a test run."
        if run.status == "cancelled":
            return f"It passed this server's time limit of {self.timeout} (corbie mcp --timeout)."
        if "--ceiling" in (run.fix or ""):
            return "Only the user can widen the ceiling, or run this with `corbie test`."
        return ""

    def _log(self, runs: Runs, id: str) -> list[str]:
        """What the scripts logged, and the jobs that failed: the last of them."""
        last: deque[Entry] = deque(maxlen=_LOG_LINES_MAX)
        count = 0
        for entry in runs.entries(id):
            if entry.kind == "log" or (entry.kind == "job_ended" and "error" in entry.fields):
                last.append(entry)
                count += 1
        head = "log:" if count == len(last) else f"log, the last {len(last)} of {count:,} lines:"
        lines = [f"  {clipped(self._entry_text(e, id), _LOG_LINE_CHARACTERS_MAX)}" for e in last]
        return [head, *lines] if lines else []


def clipped(text: str, characters_max: int) -> str:
    cut = len(text) - characters_max
    return text if cut <= 0 else f"{text[:characters_max]}... ({cut:,} more characters)"
