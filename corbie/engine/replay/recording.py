"""`corbie test --record` and `--replay`.

Jobs are found again by their names and those of the jobs above them.
"""

import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from blake3 import blake3
from msgspec.structs import replace

from corbie.backends.sqlite.runs import LocalRuns
from corbie.core.encoding import blobs_packed, pack, unpack
from corbie.core.errors import CorbieError
from corbie.core.values import Blob, Value
from corbie.definitions import javascript
from corbie.definitions.model import Statechart
from corbie.definitions.reader import READER_SCRIPT
from corbie.engine import starting
from corbie.engine.model import Source
from corbie.engine.observer import Observer
from corbie.engine.replay.file import (
    RecordedJob,
    Recording,
    check_writable,
    read_recording,
    write_recording,
)
from corbie.engine.tracker import JobTracker
from corbie.engine.tree import LiveRun
from corbie.jobs.model import Computation, Computed, Expressions, Outcome
from corbie.jobs.protocol import Diverged, Job, JobEvent, Taped
from corbie.jobs.tape import Tape, TapedCall
from corbie.machines.templates import part_read, without_condition
from corbie.permissions.hindsight import is_allowed
from corbie.permissions.layers import Layer

_UNSTEADY_GLOBALS = ("Date", "Math")  # An expression has no other way to a clock or to chance.
_DIFFERS = "differs from the recording"


class _Keeper(Observer):
    """Gives jobs, runs and expressions names that are the same in a run and in its replay."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._counts: Counter[str] = Counter()
        self._running: dict[tuple[str, str], RecordedJob] = {}

    def _key(self, *parts: str) -> str:
        key = "/".join(parts)
        self._counts[key] += 1
        return f"{key} {self._counts[key]}"

    def _unsteady(
        self, run: LiveRun, computation: Computation, computed: Computed
    ) -> Iterator[tuple[list[str], list[Value], int]]:
        """For each value that another evaluation might not repeat: its keys, row and index.

        The first key covers the source and all the data that it reads. So if the expression only
        names `Date` or `Math` and is in fact steady, the recorded value is still the right one.
        The second key leaves out the scope, and is the one that format 1 wrote.
        """
        if not isinstance(computation, Expressions) or computed.error is not None:
            return
        for index, source in enumerate(map(without_condition, computation.sources)):
            reads = _reads_of(source)
            if not any(path[0] in _UNSTEADY_GLOBALS for path in reads):
                continue
            reads = [path for path in reads if path[0] != "values"]  # A replay cannot change them.
            scope = _digest(part_read(computation.scope, reads, cuts_lists=True))
            for names, row in zip(computation.rows, computed.values, strict=True):
                digests = _digest([source, names, scope]), _digest([source, names])
                yield [self._key(*run.setup.lineage, digest) for digest in digests], row, index


def _is_reader(job: Job) -> bool:
    """The jobs that read `each: { blob }` need no tape: the recording holds their blob."""
    return job.script == READER_SCRIPT


@lru_cache(maxsize=1024)
def _reads_of(source: str) -> list[list[str]]:
    tree = javascript.parse_expression(source)
    return javascript.free_reads(tree) if tree else []


def _digest(value: Value) -> str:
    return blake3(pack(value)).hexdigest(12)


class Recorder(_Keeper):
    """Attach it before the run starts, and `save` when the run is over."""

    def __init__(self, runs: LocalRuns, path: Path) -> None:
        check_writable(path)
        super().__init__(Recording())
        self._path = path
        self._runs = runs
        runs.observe(self)

    def child_id(self, lineage: list[str], fresh: str) -> str:
        self.recording.ids[self._key("", *lineage)] = fresh
        return fresh

    def beginning(self, run: LiveRun, job: Job) -> Job:
        if _is_reader(job):
            return job
        tape = Tape(seed=int.from_bytes(os.urandom(8)), entries=[], ending=Outcome("cancelled"))
        recorded = RecordedJob(
            request=job.request, instance=job.instance, tape=tape, layers=job.layers
        )
        self.recording.jobs[self._key(*run.setup.lineage, job.name)] = recorded
        self._running[run.id, job.name] = recorded
        return replace(job, tape=pack(replace(tape, is_blank=True)))

    def on_event(self, job: JobTracker, event: JobEvent) -> None:
        key = job.run.id, job.command.name
        if isinstance(event, Taped):
            self._running[key].tape.entries.append(event.entry)
        elif isinstance(outcome := event, Outcome) and (recorded := self._running.pop(key, None)):
            recorded.used = job.used
            ending = Outcome(outcome.status, error=outcome.error, refusal=outcome.refusal)
            recorded.tape = replace(recorded.tape, ending=ending)

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        for keys, row, index in self._unsteady(run, computation, computed):
            self.recording.expressions[keys[0]] = row[index]
        return computed

    def save(self, id: str, secrets: dict[str, str]) -> None:
        recording, store = self.recording, self._runs.store.blobs(self._runs.tenant)
        recording.ids[""] = id
        recording.secret_names = sorted(secrets)
        recording.has_failed = self._runs.show(id).status == "failed"
        definition, recording.order = self._runs.request_of(id)
        recording.definition = blake3(pack(definition)).digest()
        if source := recording.order.source:  # The file is meant to be shared.
            recording.order = replace(recording.order, source=replace(source, path="", cwd=""))
        blobs = [Blob(digest, store.size_of(digest), "") for digest in store.hashes()]
        readers = {blob.hash: partial(store.read, blob) for blob in blobs}
        write_recording(self._path, recording, readers, secrets)


class Replayer(_Keeper):
    """`start` the run, and `finish` when it is over."""

    def __init__(self, runs: LocalRuns, path: Path) -> None:
        super().__init__(read_recording(path, lambda chunks: runs.put_blob(chunks, "")))
        self._runs = runs
        self._is_paced = self._will_fail = False
        runs.observe(self)

    def start(self, path: str) -> str:
        """Run the files as they are now, with all else as it was recorded."""
        order = self.recording.order
        source = order.source or Source(path="", cwd="")
        order = replace(order, source=replace(source, path=path, cwd=os.getcwd()))
        assert order.source
        # No plugin runs, so a secret only has to exist.
        secrets = {name: os.urandom(16).hex() for name in self.recording.secret_names}
        definition = starting.load_source(order.source)
        machines = definition.machines.values()
        self._is_paced = any(isinstance(machine, Statechart) for machine in machines)
        is_unchanged = blake3(pack(definition)).digest() == self.recording.definition
        self._will_fail = self.recording.has_failed and is_unchanged
        return self._runs.submit(self.recording.ids[""], definition, order, secrets)

    def finish(self, id: str) -> None:
        """Raise if the run is done, but has left out a job that made calls."""
        if self._runs.show(id).status != "done":
            return
        for key, job in self.recording.jobs.items():
            entries = map(unpack, job.tape.entries if job.tape.ending.status != "cancelled" else ())
            if call := next((entry for entry in entries if isinstance(entry, TapedCall)), None):
                name = key.rpartition(" ")[0].replace("/", ": ")
                raise CorbieError(f"{name}: {_DIFFERS}: it did not run, but called {call.shown}")

    def child_id(self, lineage: list[str], fresh: str) -> str:
        return self.recording.ids.get(self._key("", *lineage), fresh)

    def beginning(self, run: LiveRun, job: Job) -> Job:
        recorded = self.recording.jobs.pop(self._key(*run.setup.lineage, job.name), None)
        if _is_reader(job):
            return job
        if recorded is None:
            # It is new, or else the run had failed before its turn came, and is about to again.
            ending = Outcome("cancelled" if self._will_fail else "ok")
            return replace(job, tape=pack(Tape(seed=0, entries=[], ending=ending)))
        if job.layers != recorded.layers and (how := _change_in_lists(recorded, job.layers)):
            self._diverge(run, job.name, how)
        for entry in recorded.used:
            run.add_used(entry)
        blobs = [blob for entry in recorded.tape.entries for blob in blobs_packed(entry)]
        tape = pack(replace(recorded.tape, blobs=blobs, is_paced=self._is_paced))
        return replace(job, request=recorded.request, instance=recorded.instance, tape=tape)

    def on_event(self, job: JobTracker, event: JobEvent) -> None:
        if isinstance(event, Diverged):
            self._diverge(job.run, job.command.name, event.how)

    def _diverge(self, run: LiveRun, job: str, how: str) -> None:
        # No handler or restart may hide it.
        run.tree.fail(f"{': '.join([*run.setup.lineage, job])}: {_DIFFERS}: {how}")

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        recorded = self.recording.expressions
        for keys, row, index in self._unsteady(run, computation, computed):
            row[index] = next((recorded[key] for key in keys if key in recorded), row[index])
        return computed


def _change_in_lists(recorded: RecordedJob, layers: list[Layer]) -> str | None:
    """How a job's calls would be judged differently now. No plugin runs, so no guard will ask."""
    for entry in recorded.used:
        if is_allowed(recorded.layers, entry) and not is_allowed(layers, entry):
            return f"it used {entry}, which its lists no longer allow"
    refusal = recorded.tape.ending.refusal
    if (
        refusal
        and is_allowed(layers, refusal.refused)
        and not is_allowed(recorded.layers, refusal.refused)
    ):
        return f"it was refused {refused}, which its lists now allow; record it again"
    return None
