"""`corbie test --record` and `--replay`.

A recording is a zip file: `recording.cbor`, and under `blobs/` those that went in or came out of
jobs. Jobs are found again by their names and those of the jobs above them.
"""

import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cbor2
from blake3 import blake3
from msgspec.structs import replace

from corbie.base.errors import CorbieError, Failed, UsageError
from corbie.base.limits import MIB
from corbie.base.records import Record, blobs_packed, pack, unpack
from corbie.base.values import Blob, Value
from corbie.jobs.model import Computation, Computed, Expressions, Outcome
from corbie.jobs.tape import Tape
from corbie.jobs.wire import Job
from corbie.machines.messages import RunScript
from corbie.plugin.masking import Masker
from corbie.runs import orders
from corbie.runs.live import LiveRun
from corbie.runs.local.observer import Observer
from corbie.runs.local.runs import LocalRuns
from corbie.runs.model import Order, Source

FORMAT_VERSION = 1
_INDEX = "recording.cbor"
_READS_CLOCK_OR_CHANCE = r"\bDate\s*(?:\.\s*now|\(\s*\))|\bnew\s+Date\b(?!\s*\()|\brandom\b"


class RecordedJob(Record, kw_only=True):
    request: str
    instance: str
    tape: Tape
    used: list[str] = []


class Recording(Record, kw_only=True):
    version: int = FORMAT_VERSION
    ids: dict[str, str] = {}
    """Of the runs."""
    order: Order = Order()
    secret_names: list[str] = []
    jobs: dict[str, RecordedJob] = {}
    expressions: dict[str, Value] = {}
    """The values of those that read the clock or `Math.random`."""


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
    ) -> Iterator[tuple[str, list[Value], int]]:
        """For each value that another evaluation might not repeat: its key, row and index."""
        if isinstance(computation, Expressions) and computed.error is None:
            for index, source in enumerate(computation.sources):
                if re.search(_READS_CLOCK_OR_CHANCE, source):
                    for names, row in zip(computation.rows, computed.values, strict=True):
                        digest = blake3(pack([source, names])).hexdigest(12)
                        yield self._key(*run.setup.lineage, digest), row, index


class Recorder(_Keeper):
    """Attach it before the run starts, and `save` when the run is over."""

    def __init__(self, runs: LocalRuns, path: Path) -> None:
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise UsageError(f"cannot write {path}: it must be a file in a directory that exists")
        if path.exists() and not zipfile.is_zipfile(path) and path.stat().st_size:
            raise UsageError(f"{path} exists and is not a recording, so it will not be replaced")
        super().__init__(Recording())
        self._path = path
        self._runs = runs
        runs.observe(self)

    def child_id(self, lineage: list[str], fresh: str) -> str:
        self.recording.ids[self._key("", *lineage)] = fresh
        return fresh

    def beginning(self, run: LiveRun, job: Job) -> Job:
        tape = Tape(seed=int.from_bytes(os.urandom(8)), entries=[], ending=Outcome("cancelled"))
        recorded = RecordedJob(request=job.request, instance=job.instance, tape=tape)
        self.recording.jobs[self._key(*run.setup.lineage, job.name)] = recorded
        self._running[run.id, job.name] = recorded
        return replace(job, tape=pack(replace(tape, is_blank=True)))

    def taped(self, run: LiveRun, job: str, entry: bytes) -> None:
        self._running[run.id, job].tape.entries.append(entry)

    def ended(self, run: LiveRun, command: RunScript, outcome: Outcome, used: list[str]) -> None:
        if recorded := self._running.pop((run.id, command.name), None):
            recorded.used = used
            recorded.tape = replace(
                recorded.tape, ending=Outcome(outcome.status, None, outcome.error)
            )

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        for key, row, index in self._unsteady(run, computation, computed):
            self.recording.expressions[key] = row[index]
        return computed

    def save(self, id: str, secrets: dict[str, str]) -> None:
        """Write the file whole, or leave what was there."""
        recording, path = self.recording, self._path
        store = self._runs.store.blobs(self._runs.tenant)
        recording.ids[""] = id
        recording.secret_names = sorted(secrets)
        recording.order = self._runs.order_of(id)[1]
        if source := recording.order.source:  # The file is meant to be shared.
            recording.order = replace(recording.order, source=replace(source, path="", cwd=""))
        blobs = [Blob(digest, store.size_of(digest), "") for digest in store.hashes()]
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            masker = Masker(secrets, lambda _: iter(()))
            index = pack(_masked(recording, masker) if secrets else recording)
            with zipfile.ZipFile(draft, "x", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_INDEX, index)
                for blob in blobs:
                    if secrets:
                        masker.refuse_in(store.read(blob))
                    with archive.open(f"blobs/{blob.hash}", "w", force_zip64=True) as member:
                        member.writelines(store.read(blob))
            draft.replace(path)
        except Failed as error:
            raise CorbieError(f"{path} was not written: {error}") from None
        except OSError as error:
            raise CorbieError(f"cannot write {path}: {error.strerror}") from None
        finally:
            draft.unlink(missing_ok=True)


class Replayer(_Keeper):
    def __init__(self, runs: LocalRuns, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                recording = unpack(archive.read(_INDEX))
                if not isinstance(recording, Recording) or recording.version != FORMAT_VERSION:
                    raise UsageError(f"{path} was recorded by another version of Corbie")
                for name in archive.namelist():
                    if name.startswith("blobs/"):
                        with archive.open(name) as member:
                            runs.put_blob(iter(partial(member.read, MIB), b""), "")
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        except (zipfile.BadZipFile, zlib.error, KeyError, cbor2.CBORError):
            raise UsageError(f"{path} is not a recording, or is damaged") from None
        super().__init__(recording)
        self._runs = runs
        runs.observe(self)

    def start(self, path: str) -> str:
        """Run the files as they are now, with all else as it was recorded."""
        order = self.recording.order
        source = order.source or Source(path="", cwd="")
        order = replace(order, source=replace(source, path=path, cwd=os.getcwd()))
        assert order.source
        # No plugin runs, so a secret only has to exist.
        secrets = {name: os.urandom(16).hex() for name in self.recording.secret_names}
        definition = orders.load_source(order.source)
        return self._runs.submit(self.recording.ids[""], definition, order, secrets)

    def child_id(self, lineage: list[str], fresh: str) -> str:
        return self.recording.ids.get(self._key("", *lineage), fresh)

    def beginning(self, run: LiveRun, job: Job) -> Job:
        recorded = self.recording.jobs.get(self._key(*run.setup.lineage, job.name))
        if recorded is None:  # It is new, or the run was over before its turn came.
            return replace(job, tape=pack(Tape(seed=0, entries=[], ending=Outcome("ok"))))
        for entry in recorded.used:
            run.add_used(entry)
        blobs = [blob for entry in recorded.tape.entries for blob in blobs_packed(entry)]
        tape = pack(replace(recorded.tape, blobs=blobs))
        return replace(job, request=recorded.request, instance=recorded.instance, tape=tape)

    def differs(self, run: LiveRun, job: str, how: str) -> None:
        # No handler or restart may hide it.
        run.tree.fail(f"{': '.join([*run.setup.lineage, job])}: differs from the recording: {how}")

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        for key, row, index in self._unsteady(run, computation, computed):
            row[index] = self.recording.expressions.get(key, row[index])
        return computed


def _masked(value: Any, masker: Masker) -> Any:
    """A job's replies are masked only for its own secrets, and it may have read another's."""
    if isinstance(value, Tape):
        entries = [pack(_masked(unpack(entry), masker)) for entry in value.entries]
        return replace(value, entries=entries, ending=_masked(value.ending, masker))
    if isinstance(value, Record):
        fields = {name: _masked(getattr(value, name), masker) for name in value.__struct_fields__}
        return replace(value, **fields)
    if isinstance(value, list):
        return [_masked(item, masker) for item in value]
    if isinstance(value, dict):
        return {masker.text(key): _masked(item, masker) for key, item in value.items()}
    return masker.value(value)
