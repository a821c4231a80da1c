"""The jobs of earlier runs, as read from their records.

A retry inherits the past jobs of the run that it retries, together with those that this run had
inherited. So a chain of retries forgets nothing, and no retry depends on an older run being kept.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Literal

from blake3 import blake3

from corbie.core.encoding import Stored, pack, tagged
from corbie.core.values import Value
from corbie.definitions.model import Agent, Definition, JobBlock, Machine, jobs_of
from corbie.engine.model import Row
from corbie.jobs.protocol import OWN_KEY_PREFIX
from corbie.machines.entries import JobEmit, JobFinished, JobStarted, RetryStopped
from corbie.machines.messages import RunScript, StartChild
from corbie.permissions.layers import Layer

DIGEST_BYTES = 16
_KINDS_READ = ("job_started", "emit", "job_ended", "retry_stopped")


@tagged("PastJob")
class PastJob(Stored, kw_only=True):
    request: str
    """Its `job.request` or, for a child, the ID that the child first had. No two share one."""
    run: str
    """The `request` of the child that it ran in. Empty in the top run."""
    path: str
    """Its name after those of the jobs above it, as in `order.3/charge`."""
    status: Literal["unfinished", "finished", "removed", "discarded", "child"] = "unfinished"
    """`removed`: it finished, but gc has taken its result. `discarded`: by `--redo`."""
    script: str | None = None
    """Its key in the definition."""
    fingerprint: bytes = b""
    """See `fingerprint`. Format 1 wrote a shorter one, and only for a finished job."""
    emits: dict[bytes, tuple[str, Value]] = {}
    """Names and values, by their keys."""
    output: Value = None
    used: list[str] = []
    count: int = 1
    """How many removed jobs it stands for."""
    is_disputed: bool = False
    """A retry has stopped because a job of this stage was given another input."""
    keep: Literal["", "input", "name"] = ""
    """Set by `--keep`: what a job must share with this one to take its result."""
    claim: str | None = None
    """The job of the present run that has taken its place."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stage(self) -> str:
        """Its path without suffixes, as in `order/charge`."""
        return stage_of(self.path)

    @property
    def had_effect(self) -> bool:
        return self.status in ("finished", "removed") and bool(self.used)

    @property
    def input_digest(self) -> bytes | None:
        return self.fingerprint[:DIGEST_BYTES] if len(self.fingerprint) > DIGEST_BYTES else None


def stage_of(path: str) -> str:
    return re.sub(r"[.#@][^/]*", "", path)


def without_attempt(job: str) -> str:
    return job.partition("@")[0]


def is_item(name: str) -> bool:
    """Whether a job's name is only its position in a list, which another run may not repeat."""
    return "." in name


def fingerprint(command: RunScript | StartChild, layers: list[Layer]) -> bytes:
    """A digest of a job's input, followed by one of its script and permissions."""
    if isinstance(command, StartChild):
        return digest(command.input) + bytes(DIGEST_BYTES)
    return digest(command.input) + digest((command.script, command.files, _lists(layers)))


def format_1_fingerprint(lineage: list[str], command: RunScript, layers: list[Layer]) -> bytes:
    name = without_attempt(command.name)
    return digest((lineage, name, command.script, command.files, command.input, _lists(layers)))


def _lists(layers: list[Layer]) -> list[object]:
    return [(layer.allow, layer.deny) for layer in layers if layer.kind != "ceiling"]


def digest(value: object) -> bytes:
    return blake3(pack(value)).digest(DIGEST_BYTES)


def block_at(definition: Definition, stage: str) -> JobBlock | None:
    """The job block that a path such as `order/charge` leads to, if there is one."""
    key: str | None = definition.top
    block = None
    for name in stage.split("/"):
        if key is None or not (block := blocks_of(definition.machines[key]).get(name)):
            return None
        key = block.machine
    return block


def blocks_of(machine: Machine) -> dict[str, JobBlock]:
    """The job blocks that a machine's author wrote, by the names of their jobs."""
    turn = machine.turn if isinstance(machine, Agent) else None
    return {name: job for name, job in jobs_of(machine) if job is not turn}


def script_at(definition: Definition, stage: str) -> str | None:
    block = block_at(definition, stage)
    return block.script if block and isinstance(block.script, str) else None


def past_jobs(
    root: str, definition: Definition, inherited: Iterable[PastJob], rows: Iterable[Row]
) -> list[PastJob]:
    """`inherited`, brought up to date with the record of the tree `root`. Oldest first."""
    reader = _Reader(root, cache(partial(script_at, definition)), inherited)
    for row in rows:
        if row.kind in _KINDS_READ:
            reader.read(row)
    return reader.result()


class _Reader:
    def __init__(
        self, root: str, script_at: Callable[[str], str | None], inherited: Iterable[PastJob]
    ) -> None:
        self._script_at = script_at
        self._jobs = {job.request: job for job in inherited}
        self._children = {job.path: job for job in self._jobs.values() if job.status == "child"}
        self._runs = {root: ("", "")}  # By ID: its jobs' `run`, and the prefix of their `path`.
        self._open: dict[tuple[str, int], PastJob] = {}
        self._emit_counts: dict[tuple[str, int], int] = {}
        self._disputed: set[str] = set()

    def result(self) -> list[PastJob]:
        for job in self._jobs.values():
            job.claim = None
            job.is_disputed |= bool(self._disputed) and job.stage in self._disputed
        return list(self._jobs.values())

    def read(self, row: Row) -> None:
        match entry := row.details:
            case RetryStopped():
                self._disputed.add(entry.stage)
            case JobStarted() if row.run in self._runs:
                self._started(row, entry)
            case JobEmit() if job := self._open.get(key := (row.run, entry.id)):
                self._emit_counts[key] += 1
                emit_key = row.fingerprint or b"%d" % self._emit_counts[key]  # Format 1 kept none.
                job.emits.setdefault(emit_key, (entry.name, entry.value))
            case JobFinished() if job := self._open.pop(key := (row.run, entry.id), None):
                emit_count = self._emit_counts.pop(key)
                if entry.status == "ok":
                    job.fingerprint, job.used = row.fingerprint or job.fingerprint, entry.used or []
                    if emit_count < (entry.emits or 0):
                        job.status, job.emits = "removed", {}
                    else:
                        job.status, job.output = "finished", entry.output

    def _started(self, row: Row, entry: JobStarted) -> None:
        run, above = self._runs[row.run]
        name = without_attempt(entry.job)
        job = PastJob(
            request=entry.request or entry.child or f"{row.run}/{name}",
            run=run,
            path=above + name,
            fingerprint=row.fingerprint or b"",
        )
        if entry.child:
            if not row.fingerprint and job.path in self._children:  # Format 1 did not link them.
                job.request = self._children[job.path].request
            job.status = "child"
            self._children[job.path] = job
            self._runs[entry.child] = job.request, f"{job.path}/"
        else:
            job.script = self._script_at(job.stage)
            self._open[row.run, entry.id], self._emit_counts[row.run, entry.id] = job, 0
        earlier = self._jobs.pop(job.request, None)
        if earlier and row.fingerprint:  # It runs again, and an emit with a key is not repeated.
            own = OWN_KEY_PREFIX.encode()
            job.emits = {key: emit for key, emit in earlier.emits.items() if key.startswith(own)}
        self._jobs[job.request] = job
