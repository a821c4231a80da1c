"""One job, inside its worker: what the sandbox's requests mean."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from corbie.blobs.job import JobBlobs
from corbie.core import limits
from corbie.core.encoding import unpack
from corbie.core.errors import BadInput, CallError, Denied, Failed, JobStopped
from corbie.core.jsontext import quote
from corbie.core.media import BYTES_TYPE
from corbie.core.units import format_size
from corbie.core.values import Blob, LogLevel, Value
from corbie.jobs import protocol
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.worker.connection import PoolConnection
from corbie.jobs.worker.emits import EmitKeys
from corbie.jobs.worker.ledger import RunLedger
from corbie.jobs.worker.scratch import ScratchQuota, remove_scratch, scratch_in
from corbie.jobs.worker.taping import ReplayDiverged, TapePlayer, TapeRecorder
from corbie.modules.language import javascript_after_failure, javascript_of, with_naming_advice
from corbie.modules.resolving import Modules
from corbie.plugin.session import Session
from corbie.sandbox.host import Meter
from corbie.sandbox.script import ScriptError, run_script

_ERROR_TYPE_CHARACTERS_MAX = 100
_PROGRESS_BURST = 100  # After this many, a job's progress is reported at most once an interval.
_PROGRESS_INTERVAL_S = 0.05


class JobHost:
    """Implements `corbie.sandbox.host.Host`."""

    def __init__(
        self,
        job: protocol.Job,
        pool: PoolConnection,
        directory: str,
        config: protocol.WorkerConfig,
    ) -> None:
        self._job = job
        modules = Modules(job.script)
        self.resolve, self.load = modules.resolve, modules.load
        self._pool = pool
        self._scratch = scratch_in(directory)
        self._meter = Meter(job.memory, job.fuel)
        self._blobs = JobBlobs(directory, self._fetch)
        self._stored: set[str] = set()
        self._emit_keys = EmitKeys()
        self._logged_bytes = 0
        self._progress_count = 0
        self._progress_due_s = 0.0
        self._unsent_progress: protocol.Progressed | None = None
        self._session = session = Session(
            layers=job.layers,
            scratch=self._scratch,
            protected=config.protected,
            blobs=self._blobs,
            secrets=job.secrets,
            environ=job.environ,
            program_path=job.program_path,
            meter=self._meter,
            on_used=self._used,
            masked=job.masked,
            ledger=RunLedger(job.instance, pool),
            allows_unconfined_programs=config.policy.allows_unconfined_programs,
            idle=self._idle,
        )
        self.calls_of = session.calls_of
        self.usage_of = session.usage_of
        self.call: Callable[..., Value] = session.call
        self.invoke: Callable[..., Value] = session.invoke
        if (bytes_max := config.policy.scratch_bytes_max) is not None:
            quota = ScratchQuota(directory, bytes_max)
            self.call, session.check_disk = quota.guard(session.call), quota.check
        self.start: Callable[..., Value] = partial(session.start, self.call)
        self.cancel: Callable[[int], None] = session.cancel
        self.wait: Callable[[float | None], int | None] = session.wait
        self.result: Callable[[int], Value] = session.result
        self.now_ms: Callable[[], float] = _now_ms
        self._seed = int.from_bytes(os.urandom(8))
        self._on_return: Callable[[], None] | None = None
        if job.tape:
            self._record_or_play(job.tape)

    def _record_or_play(self, packed: bytes) -> None:
        tape = unpack(packed)
        self._seed = tape.seed
        if tape.is_blank:
            recorder = TapeRecorder(lambda entry: self._pool.send(protocol.Taped(entry)))
            self.call, self.invoke = recorder.through(self.call), recorder.through(self.invoke)
            self.start = recorder.through(self.start, is_start=True)
            self.wait, self.result = (
                partial(recorder.wait, self.wait),
                partial(recorder.result, self.result),
            )
            self.now_ms = recorder.now_ms
        else:
            player = TapePlayer(tape, self._session.sleep)
            self.call = self.invoke = player.play
            self.start = partial(player.play, is_start=True)
            self.wait, self.result, self.cancel = player.wait, player.result, player.cancel
            self.now_ms, self._on_return = player.now_ms, player.finish

    def run(self) -> Outcome:
        outcome = self._outcome()
        self._session.close()
        try:
            self._session.sync()
        except Failed as error:
            if outcome.status == "ok":
                outcome = Outcome("error", error=str(error))
        if self._unsent_progress:
            self._pool.send(self._unsent_progress)
        self._blobs.close()
        remove_scratch(self._scratch)
        cost = Cost(fuel=self._meter.fuel_used, memory_bytes=self._meter.peak_bytes)
        return msgspec.structs.replace(outcome, cost=cost)

    def _outcome(self) -> Outcome:
        blob = self._job.script.blob
        try:
            output = self._run_blob(blob) if blob else self._run_file(self._job.script.main)
            if self._on_return:
                self._on_return()
            return Outcome("ok", self._outgoing(output))
        except ScriptError as error:
            stack = error.stack and _truncate(error.stack)
            name = error.type and error.type[:_ERROR_TYPE_CHARACTERS_MAX]
            return Outcome("error", None, _truncate(error.message), stack, error_type=name)
        except Denied as denied:
            return Outcome("denied", error=str(denied), refusal=denied.refusal)
        except ReplayDiverged as error:
            if error.status == "differs":
                self._pool.send(protocol.Diverged(str(error)))
            return Outcome("timeout" if error.status == "timeout" else "error", error=str(error))
        except (JobStopped, CallError) as error:
            return Outcome("error", error=str(error))
        except Exception as error:
            self._pool.send(protocol.Retire())
            text = f"Corbie itself failed: {type(error).__name__}: {error}"
            return Outcome("error", error=_truncate(text))

    def _run(self, source: str) -> Value:
        job = self._job
        return run_script(
            source,
            job.script.main,
            input=job.input,
            job={
                "name": job.name,
                "attempt": job.attempt,
                "request": job.request,
                "instance": job.instance,
            },
            host=self,
            meter=self._meter,
            seed=self._seed,
        )

    def _run_file(self, path: str) -> Value:
        source = self._job.script.sources[path]
        try:
            return self._run(source)
        except ScriptError as error:
            raise with_naming_advice(error, source, path) from None

    def _run_blob(self, blob: Blob) -> Value:
        try:
            source = self._blobs.read(blob).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise BadInput("the blob given as the script is not UTF-8 text") from None
        source = javascript_of(source, blob.type)
        try:
            return self._run(source)
        except ScriptError as error:
            erased = error.type == "SyntaxError" and javascript_after_failure(source, blob.type)
            if not erased:
                raise
        return self._run(erased)

    # What a script asks for

    def emit(self, name: str, value: Value, key: str | None = None) -> None:
        if name in limits.RESERVED_EVENTS:
            raise BadInput(f"emit: the name {quote(name)} is kept for Corbie's own events")
        value = self._outgoing(value)
        self._pool.send(protocol.Emit(name, value, *self._emit_keys.key_for(name, value, key)))

    def log(self, text: str, level: LogLevel | None = None) -> None:
        if self._logged_bytes > limits.JOB_LOG_BYTES_MAX:
            return
        text = _truncate(text)
        self._logged_bytes += len(text) + limits.RECORD_ENTRY_BYTES
        if self._logged_bytes > limits.JOB_LOG_BYTES_MAX:
            most = format_size(limits.JOB_LOG_BYTES_MAX)
            text = f"(the log exceeded {most}; the rest is left out)"
        self._pool.send(protocol.Logged(text, level))

    def lingers(self) -> None:
        self._pool.send(protocol.Lingering())

    def progress(self, done: float, total: float | None) -> None:
        self._progress_count += 1
        self._unsent_progress = protocol.Progressed(done, total)
        now_s = time.monotonic()
        if self._progress_count <= _PROGRESS_BURST or now_s >= self._progress_due_s:
            self._pool.send(self._unsent_progress)
            self._unsent_progress = None
            self._progress_due_s = now_s + _PROGRESS_INTERVAL_S

    # What goes to and from the pool

    @contextmanager
    def _idle(self) -> Iterator[None]:
        self._pool.send(protocol.Waiting(True))
        try:
            yield
        finally:
            self._pool.send(protocol.Waiting(False))

    def _used(self, entry: str) -> None:
        self._pool.send(protocol.Used(entry))

    def _outgoing(self, value: Value) -> Value:
        """`value` with its bytes made blobs and all its blobs stored."""
        top = [value]
        pending: list[Value] = [top]
        while pending:
            parent = pending.pop()
            for key, item in parent.items() if type(parent) is dict else enumerate(parent):
                kind = type(item)
                if kind is dict or kind is list:
                    pending.append(item)
                elif kind is bytes:
                    parent[key] = self._store(self._blobs.make_bytes(item, BYTES_TYPE))
                elif kind is Blob:
                    self._store(item)
        return top[0]

    def _store(self, blob: Blob) -> Blob:
        if blob.hash not in self._stored and (made := self._blobs.export(blob)) is not None:
            if self._session.provenance:
                self._session.provenance.leaves_job(blob)
            if isinstance(made, bytes):
                id = self._pool.start(protocol.StoreBlob(blob.size, made))
            else:
                id = self._pool.start(protocol.StoreBlob(blob.size, None), made)
                os.close(made)
            self._pool.wait(id)
            self._stored.add(blob.hash)
        return blob

    def _fetch(self, blob: Blob) -> int:
        return self._pool.ask(protocol.OpenBlob(blob.hash))[1][0]


def _now_ms() -> float:
    return time.time() * 1000


def _truncate(text: str) -> str:
    most = limits.LOG_LINE_CHARACTERS_MAX
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"
