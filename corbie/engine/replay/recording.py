"""`corbie test --record` and `--replay`.

A replay matches a job to its recording by its name and the names of the jobs above it.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path

from blake3 import blake3
from msgspec.structs import replace

from corbie.blobs.store import BlobStore
from corbie.core.encoding import blobs_packed, pack, unpack
from corbie.core.errors import CorbieError
from corbie.core.values import Blob, Value
from corbie.definitions import javascript
from corbie.definitions.model import Definition, Statechart
from corbie.definitions.reader import READER_SCRIPT
from corbie.engine import starting
from corbie.engine.model import Run, Source, StartRequest
from corbie.engine.observer import Observer
from corbie.engine.replay.file import (
    RecordedJob,
    Recording,
    check_writable,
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

_NONDETERMINISTIC_GLOBALS = ("Date", "Math")  # An expression's only sources of time and randomness.
_DIFFERS = "differs from the recording"


class _StableKeys(Observer):
    """Gives jobs, runs and expressions names that are the same in a run and in its replay."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._counts: Counter[str] = Counter()
        self._running: dict[tuple[str, str], RecordedJob] = {}

    def _key(self, *parts: str) -> str:
        key = "/".join(parts)
        self._counts[key] += 1
        return f"{key} {self._counts[key]}"

    def _nondeterministic(
        self, run: LiveRun, computation: Computation, computed: Computed
    ) -> Iterator[tuple[list[str], list[Value], int]]:
        """For each value that another evaluation might not repeat: its keys, row and index.

        The first key covers the source and all the data that it reads. So if the expression only
        names `Date` or `Math` and is in fact deterministic, the recorded value is still right.
        The second key leaves out the scope, and is the one that format 1 wrote.
        """
        if not isinstance(computation, Expressions) or computed.error is not None:
            return
        for index, source in enumerate(map(without_condition, computation.sources)):
            reads = _reads_of(source)
            if not any(path[0] in _NONDETERMINISTIC_GLOBALS for path in reads):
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


class Recorder(_StableKeys):
    """Attach it before the run starts, and `save` when the run is over."""

    def __init__(self, path: Path) -> None:
        check_writable(path)
        super().__init__(Recording())
        self._path = path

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
        for keys, row, index in self._nondeterministic(run, computation, computed):
            self.recording.expressions[keys[0]] = row[index]
        return computed

    def save(
        self,
        run: Run,
        definition: Definition,
        request: StartRequest,
        store: BlobStore,
        secrets: Mapping[str, str],
    ) -> None:
        recording = self.recording
        recording.ids[""], recording.order = run.id, request
        recording.secret_names = sorted(secrets)
        recording.has_failed = run.status == "failed"
        recording.definition = blake3(pack(definition)).digest()
        if source := request.source:  # The file may be shared, so it holds no local path.
            recording.order = replace(request, source=replace(source, path="", cwd=""))
        blobs = [Blob(digest, store.size_of(digest), "") for digest in store.hashes()]
        readers = {blob.hash: partial(store.read, blob) for blob in blobs}
        write_recording(self._path, recording, readers, secrets)


class Replayer(_StableKeys):
    """Submit what `prepare` gives, and call `finish` when the run is over."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._is_paced = self._will_fail = False

    def prepare(self, path: str) -> tuple[str, Definition, StartRequest, dict[str, str]]:
        """What to submit: the files as they are now, with all else as it was recorded."""
        request = self.recording.order
        source = replace(request.source or Source(path="", cwd=""), path=path, cwd=os.getcwd())
        # No plugin runs, so a secret only has to exist.
        secrets = {name: os.urandom(16).hex() for name in self.recording.secret_names}
        definition = starting.load_source(source)
        machines = definition.machines.values()
        self._is_paced = any(isinstance(machine, Statechart) for machine in machines)
        is_unchanged = blake3(pack(definition)).digest() == self.recording.definition
        self._will_fail = self.recording.has_failed and is_unchanged
        return self.recording.ids[""], definition, replace(request, source=source), secrets

    def finish(self, run: Run) -> None:
        """Raise if the run is done, but has left out a job that made calls."""
        if run.status != "done":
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
            # The job is new, or the recorded run failed before starting it, as this one will.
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
        # The whole tree fails, so that no handler or restart can hide the difference.
        run.tree.fail(f"{': '.join([*run.setup.lineage, job])}: {_DIFFERS}: {how}")

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        recorded = self.recording.expressions
        for keys, row, index in self._nondeterministic(run, computation, computed):
            row[index] = next((recorded[key] for key in keys if key in recorded), row[index])
        return computed


def _change_in_lists(recorded: RecordedJob, layers: list[Layer]) -> str | None:
    """How a job's calls would be judged differently now. No plugin runs, so no guard will ask."""
    for entry in recorded.used:
        if is_allowed(recorded.layers, entry) and not is_allowed(layers, entry):
            return f"it used {entry}, which its lists no longer allow"
    refusal = recorded.tape.ending.refusal
    refused = refusal.refused if refusal else None
    if refused and is_allowed(layers, refused) and not is_allowed(recorded.layers, refused):
        return f"it was refused {refused}, which its lists now allow; record it again"
    return None
