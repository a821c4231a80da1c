"""A worker as its pool sees it: the task it runs, its deadline, and the blobs it may touch."""

import asyncio
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cbor2
import msgspec

from corbie.base.errors import CorbieError, Refusal
from corbie.base.processes import wants_processor
from corbie.base.records import blobs_packed, pack
from corbie.base.units import format_duration
from corbie.base.values import Blob
from corbie.blobs.store import chunks_of
from corbie.jobs import crashes, wire
from corbie.jobs.crashes import Crash
from corbie.jobs.deadline import LIMIT, Countdown
from corbie.jobs.footprint import SizeLimit, footprint
from corbie.jobs.forker import OUT_OF_TIME, Forker
from corbie.jobs.link import Link
from corbie.jobs.model import Computed, Outcome, Script
from corbie.jobs.policy import Policy
from corbie.jobs.task import ComputeTask, JobTask, Task

_BRIEF_S = 0.1
_FOOTPRINT_PACE_S = 4  # A job may send its size limit's worth of values in this time.
_LAST_FRAME_S = 2  # For the rest of a frame that is arriving when the time is up.
_CAUSE_POLL_S = 0.005
_CAUSE_POLLS_MAX = 1000


class RemoteWorker:
    """`on_free` is called when a task is over, or when the worker is lost while idle."""

    def __init__(
        self,
        forker: Forker,
        protected: list[str],
        policy: Policy,
        loop: asyncio.AbstractEventLoop,
        on_free: Callable[["RemoteWorker", Task | None], None],
    ) -> None:
        self._forker = forker
        self._loop = loop
        self._on_free = on_free
        self._child = forker.fork(protected, policy)
        self.policy = policy
        self._sizes = SizeLimit(policy)
        self._link = Link(
            self._child.connection,
            loop,
            self._on_frame,
            self._on_lost,
            partial(self._fail, "error", self._sizes.refusal(in_memory=False)),
            self._sizes.frame_bytes,
        )
        self._script: Script | None = None
        self._given: object = None
        self._reachable: dict[str, Blob] | None = None
        self._deadline: Countdown | asyncio.TimerHandle | None = None
        self._is_overdue = False
        self._is_demoted = False
        self._paid_until_s = 0.0
        self.pid: int | None = None
        self.task: Task | None = None
        self.tasks_run = 0
        self.since_s = time.monotonic()
        """When it took its task, or became idle."""

    @property
    def is_alive(self) -> bool:
        return self._link.is_open

    @property
    def has_directory(self) -> bool:
        return self._forker.has_directory(self._child)

    def run_job(self, task: JobTask, job: wire.Job) -> None:
        self._given = [job.input, job.script and job.script.blob]
        if job.tape:
            self._given = [self._given, blobs_packed(job.tape)]
        if job.script is self._script:
            job = msgspec.structs.replace(job, script=None)
        else:
            self._script = job.script
        self._start(task, job)

    def run_computation(self, task: ComputeTask) -> None:
        self._given = task.computation
        self._start(task, task.computation)

    def kill(self) -> None:
        """End the process. Its task is told nothing."""
        self._link.close()
        self._forker.kill(self._child)
        if self._deadline:
            self._deadline.cancel()

    def _start(self, task: Task, message: Any) -> None:
        self.task = task
        self.tasks_run += 1
        self._reachable = None
        self._paid_until_s = 0
        self._is_overdue = False
        try:
            self._link.send(LIMIT.pack(task.timeout_ms / 1000) + wire.frame(message))
        except (OverflowError, ValueError, cbor2.CBORError) as error:
            self._deadline = self._loop.call_later(0, self._fail, "error", str(error))
        else:
            self._start_clock()

    def _start_clock(self) -> None:
        """A task's time counts once its worker is up: the first start may have to compile."""
        self.since_s = time.monotonic()
        if self.pid is not None and self.task is not None:
            if isinstance(self.task, JobTask):
                self.task.started_s = self.since_s
            self._deadline = Countdown(self._loop, self.task.timeout_ms / 1000, self._on_late)
            if "limits" in self.policy.walls:
                self._loop.call_later(_BRIEF_S, self._demote_if_computing, self.tasks_run)

    def _demote_if_computing(self, number: int) -> None:
        """On a shared computer a long computation gives way at once to anyone's brief job."""
        if self.task is None or number != self.tasks_run or not (self.is_alive and self.pid):
            return
        if wants_processor(self.pid):
            self._is_demoted = True  # Only root could undo it, so the worker is not used again.
            with suppress(OSError):
                os.sched_setscheduler(self.pid, os.SCHED_IDLE, os.sched_param(0))
        else:
            self._loop.call_later(2 * _BRIEF_S, self._demote_if_computing, number)

    def _finish(self, *, retire: bool) -> Task | None:
        task, self.task, self._given = self.task, None, None
        if self._deadline:
            self._deadline.cancel()
        if retire or self._is_demoted:
            self.kill()
        self.since_s = time.monotonic()
        return task

    def _fail(self, status: Any, error: str) -> None:
        task = self._finish(retire=True)
        if isinstance(task, JobTask):
            task.on_end(Outcome(status, error=error), task.cost())
        elif task:
            task.on_end(Computed(error=error))
        self._on_free(self, task)

    def _on_late(self) -> None:
        """The task's end may have been sent in time, and still be on its way."""
        number = self.tasks_run
        is_in_frame = self._link.catch_up()
        if self.task and self.tasks_run == number and self.is_alive:
            self._is_overdue = True
            if is_in_frame:
                self._deadline = Countdown(self._loop, _LAST_FRAME_S, self._time_out)
            else:
                self._time_out()

    def _time_out(self) -> None:
        assert self.task
        self._fail("timeout", f"the time limit of {format_duration(self.task.timeout_ms)} ran out")

    def _on_lost(self, polls_left: int = _CAUSE_POLLS_MAX) -> None:
        """The worker has hung up. Its task fails once the template has said why."""
        self._link.close()
        if self._deadline:
            self._deadline.cancel()
        cause = self._forker.cause_of_death(self._child)
        if cause is OUT_OF_TIME and self.task:
            self._time_out()
        elif cause or not polls_left or not self.task:
            self._on_crash(cause or Crash("the worker process closed its connection"))
        else:
            self._deadline = self._loop.call_later(_CAUSE_POLL_S, self._on_lost, polls_left - 1)

    def _on_crash(self, crash: Crash) -> None:
        self._fail("error", crash.told(self.policy) if self.task else "")

    def _pace(self, cost_s: float) -> None:
        """A job may send a second's worth of messages at once. Then each takes its `cost_s`."""
        now_s = time.monotonic()
        self._paid_until_s = max(self._paid_until_s, now_s - 1) + cost_s
        if self._paid_until_s > now_s:
            self._link.rest(self._paid_until_s - now_s)

    def _on_frame(self, payload: bytes) -> None:
        if crash := crashes.read_report(payload):
            return self._on_crash(crash)
        most = self._sizes.footprint_bytes
        try:
            share = footprint(payload, most) / most if most else 0
            if share > 1:
                return self._fail("error", self._sizes.refusal(in_memory=True))
            report = wire.read_report(payload, self._admit)
        except ValueError as error:
            return self._fail("error", f"the worker process sent a malformed message: {error}")
        if per_s := self.policy.messages_per_s_max:
            # Large emits must not pile up faster than the driver checks them against the quotas.
            weight_s = share * _FOOTPRINT_PACE_S if isinstance(report, wire.Emit) else 0
            self._pace(max(1 / per_s, weight_s))
        if self._is_overdue and self.task and not isinstance(report, wire.Ended | wire.Answered):
            return self._time_out()
        self._take(report)

    def _take(self, report: wire.Report) -> None:
        match self.task, report:
            case JobTask() as task, wire.Ended():
                self._finish(retire=report.has_grown)
                refusal = Refusal(*report.refusal) if report.refusal else None
                if report.status == "differs":
                    task.on_differs(report.error or "")
                status = "error" if report.status == "differs" else report.status
                outcome = Outcome(status, report.output, report.error, report.stack, refusal)
                task.on_end(outcome, task.cost(report.fuel, report.peak_bytes))
                self._on_free(self, task)
            case JobTask() as task, wire.Emit():
                task.on_emit(report.name, report.value, report.key)
            case JobTask() as task, wire.Used():
                task.on_used(report.entry)
            case JobTask() as task, wire.Logged():
                task.on_log(report.text)
            case JobTask() as task, wire.Progressed():
                task.on_progress(report.done, report.total)
            case JobTask() as task, wire.Taped():
                task.on_taped(report.entry)
            case JobTask() as task, wire.BlobWanted() if report.hash in self._blobs():
                blob = self._blobs()[report.hash]
                self._aside(lambda: task.blobs.open(blob))
            case JobTask() as task, wire.BlobMade() if self._holds_contents(report):
                self._keep(task, report)
            case JobTask() as task, wire.Exposing():
                self._aside(partial(task.exposures.add, report.secret, report.place))
            case JobTask() as task, wire.PlacesWanted():
                self._aside(partial(task.exposures.places, report.secret))
            case ComputeTask() as computation, wire.Answered():
                self._finish(retire=report.has_grown)
                computation.on_end(Computed(report.values, report.error, report.row, report.source))
                self._on_free(self, computation)
            case _, wire.Hello() if self.pid is None:
                self.pid = report.pid
                self._start_clock()
            case _:
                self._fail("error", f"the worker process sent {type(report).__name__} out of turn")

    # Blobs

    def _blobs(self) -> dict[str, Blob]:
        """Those that the task was given or has made. Knowing another's hash opens nothing."""
        if self._reachable is None:
            self._reachable = {blob.hash: blob for blob in blobs_packed(pack(self._given))}
        return self._reachable

    def _admit(self, blob: Blob) -> None:
        known = self._blobs().get(blob.hash)
        if known is None or known.size != blob.size:
            raise ValueError("it names a blob that the job neither made nor was given")

    def _holds_contents(self, made: wire.BlobMade) -> bool:
        if made.contents is not None:
            return True
        if not self._link.descriptors:
            return False
        file = os.fstat(self._link.descriptors[0])
        return stat.S_ISREG(file.st_mode) and file.st_size >= made.size

    def _keep(self, task: JobTask, made: wire.BlobMade) -> None:
        reachable = self._blobs()
        descriptor = self._link.descriptors.pop(0) if made.contents is None else None

        def keep() -> None:
            try:
                digest, size = task.blobs.keep(
                    [made.contents or b""]
                    if descriptor is None
                    else chunks_of(descriptor, made.size)
                )
                reachable[digest] = Blob(digest, size, "")
            finally:
                if descriptor is not None:
                    os.close(descriptor)

        self._aside(keep)

    def _aside(self, work: Callable[[], int | list[str] | None]) -> None:
        """Do blocking work on a thread, then answer the worker with its descriptor or places."""

        def answer(done: asyncio.Future[int | list[str] | None]) -> None:
            result, error = None, None
            try:
                result = done.result()
            except (CorbieError, OSError) as fault:
                error = str(fault)
            descriptor = result if isinstance(result, int) else None
            if self.is_alive:
                reply = wire.Reply(error, result if isinstance(result, list) else [])
                self._link.send(wire.frame(reply), descriptor)
            if descriptor is not None:
                os.close(descriptor)

        self._loop.run_in_executor(None, work).add_done_callback(answer)
