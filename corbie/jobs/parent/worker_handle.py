"""A worker as its pool sees it: the task that it runs, its deadline, and its messages."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import cbor2
import msgspec

from corbie.core.encoding import Stored, blobs_packed
from corbie.core.errors import CorbieError
from corbie.core.limits import EXPRESSION_TIMEOUT_MS
from corbie.core.units import format_duration
from corbie.core.values import Value
from corbie.jobs import protocol
from corbie.jobs.model import Computed, Cost, Outcome, Status
from corbie.jobs.parent import crashes
from corbie.jobs.parent.connection import WorkerConnection
from corbie.jobs.parent.countdown import Countdown
from corbie.jobs.parent.crashes import Crash
from corbie.jobs.parent.footprint import SizeLimit, footprint
from corbie.jobs.parent.forker import OUT_OF_TIME, Forker
from corbie.jobs.parent.requests import ReachableBlobs, handler_for
from corbie.jobs.parent.tasks import ComputeTask, JobTask, Task
from corbie.jobs.policy import Policy
from corbie.platform.resources import is_computing, run_only_when_idle

_BRIEF_S = 0.1  # A job that computes for longer loses its priority.
_FULL_EMIT_COST_S = 4  # What an emit of the largest size takes from the token bucket.
_LAST_FRAME_S = 2  # For the rest of a frame that is arriving when the time is up.
_CAUSE_POLL_S = 0.005
_CAUSE_POLLS_MAX = 1000
_OPEN_REQUESTS_MAX = 64
_FORWARDED = (
    protocol.Used,
    protocol.Logged,
    protocol.Progressed,
    protocol.Emit,
    protocol.Taped,
    protocol.Diverged,
)
_ENDINGS = (Outcome, Computed, protocol.Retire, protocol.Waiting, protocol.Lingering)
_LINGERED = (
    " after the script had returned; a pending timer keeps a job alive, "
    "so call clearInterval or clearTimeout on one that is no longer needed"
)
_NOTHING = ReachableBlobs(None)
_M = TypeVar("_M")


class WorkerHandle:
    """`on_free` is called when a task is over, or when the worker is lost while idle.

    `on_waiting` is called when its job begins or ceases to wait.
    """

    def __init__(
        self,
        forker: Forker,
        protected: list[str],
        policy: Policy,
        loop: asyncio.AbstractEventLoop,
        on_free: Callable[["WorkerHandle", Task | None], None],
        on_waiting: Callable[["WorkerHandle", bool], None],
    ) -> None:
        self._forker = forker
        self._loop = loop
        self._on_free = on_free
        self._on_waiting = on_waiting
        self._child = forker.fork(protected, policy)
        self.policy = policy
        self._sizes = SizeLimit(policy)
        self._connection = WorkerConnection(
            self._child.connection,
            loop,
            self._on_frame,
            self._on_lost,
            partial(self._fail, "error", self._sizes.refusal(in_memory=False)),
            self._sizes.frame_bytes,
        )
        self._jobs = protocol.JobCodec()
        self._reachable = _NOTHING
        self._timeout_ms = 0
        self._open_requests = 0
        self._countdown = Countdown(loop)
        self._is_overdue = False
        self._is_lingering = False
        self._is_retiring = False
        self._bucket_empty_at_s = 0.0
        self.pid: int | None = None
        self.task: Task | None = None
        self.tasks_run = 0
        self.since_s = time.monotonic()
        """When it took its task, or became idle."""

    @property
    def is_alive(self) -> bool:
        return self._connection.is_open

    @property
    def has_directory(self) -> bool:
        return self._forker.has_directory(self._child)

    def run_job(self, task: JobTask, job: protocol.Job) -> None:
        given = [job.input, job.script.blob, job.tape and blobs_packed(job.tape)]
        self._start(task, self._jobs.frame, job, given, job.timeout_ms)

    def run_computation(self, task: ComputeTask) -> None:
        work = task.computation
        self._start(task, protocol.frame_for_worker, work, work, EXPRESSION_TIMEOUT_MS)

    def kill(self) -> None:
        """End the process. Its task is not notified."""
        self._connection.close()
        self._forker.kill(self._child)
        self._countdown.cancel_tick()

    def _start(
        self, task: Task, frame: Callable[[_M], bytes], message: _M, given: object, timeout_ms: int
    ) -> None:
        self.task = task
        self.tasks_run += 1
        self._reachable, self._timeout_ms = ReachableBlobs(given), timeout_ms
        self._bucket_empty_at_s = 0
        self._is_overdue = self._is_lingering = False
        try:
            self._connection.send(frame(message))
        except (OverflowError, ValueError, cbor2.CBORError) as error:
            self._countdown.start(0, partial(self._fail, "error", str(error)))
        else:
            self._start_clock()

    def _start_clock(self) -> None:
        """A task's time counts once its worker is up: the first start may have to compile."""
        self.since_s = time.monotonic()
        if self.pid is not None and self.task is not None:
            self._countdown.start(self._timeout_ms / 1000, self._on_deadline)
            if "limits" in self.policy.confinement:
                self._loop.call_later(_BRIEF_S, self._demote_if_computing, self.tasks_run)

    def _demote_if_computing(self, number: int) -> None:
        """On a shared computer, let any tenant's brief job preempt a long computation."""
        if self.task is None or number != self.tasks_run or not (self.is_alive and self.pid):
            return
        if is_computing(self.pid):
            self._is_retiring = True  # Only root could undo it, so the worker is not used again.
            run_only_when_idle(self.pid)
        else:
            self._loop.call_later(2 * _BRIEF_S, self._demote_if_computing, number)

    def _finish(self) -> None:
        self.task, self._reachable = None, _NOTHING
        self._countdown.stop()
        if self._is_retiring:
            self.kill()
        self.since_s = time.monotonic()

    def _end(self, task: JobTask, outcome: Outcome, fuel: int = 0, memory_bytes: int = 0) -> None:
        """The job's time is measured here, but its fuel and memory are as the worker reports."""
        took_ms = round((time.monotonic() - self.since_s) * 1000, 3)
        cost = None if self.pid is None else Cost(1, took_ms, fuel, memory_bytes)
        self._finish()
        task.on_event(msgspec.structs.replace(outcome, cost=cost))
        self._on_free(self, task)

    def _fail(self, status: Status, error: str) -> None:
        task, self._is_retiring = self.task, True
        if isinstance(task, JobTask):
            return self._end(task, Outcome(status, error=error))
        self._finish()
        if task:
            task.on_end(Computed(error=error))
        self._on_free(self, task)

    def _on_deadline(self) -> None:
        """The task's end may have been sent in time, and still be on its way."""
        number = self.tasks_run
        is_in_frame = self._connection.drain()
        if self.task and self.tasks_run == number and self.is_alive:
            self._is_overdue = True
            if is_in_frame:
                self._countdown.start(_LAST_FRAME_S, self._time_out)
            else:
                self._time_out()

    def _time_out(self) -> None:
        error = f"the time limit of {format_duration(self._timeout_ms)} ran out"
        self._fail("timeout", error + _LINGERED if self._is_lingering else error)

    def _on_lost(self, polls_left: int = _CAUSE_POLLS_MAX) -> None:
        """The worker has hung up. Its task fails once the template has said why."""
        self._connection.close()
        self._countdown.stop()
        cause = self._forker.cause_of_death(self._child)
        if cause is OUT_OF_TIME and self.task:
            self._time_out()
        elif cause or not polls_left or not self.task:
            self._on_crash(cause or Crash("the worker process closed its connection"))
        else:
            self._countdown.start(_CAUSE_POLL_S, partial(self._on_lost, polls_left - 1))

    def _on_crash(self, crash: Crash) -> None:
        self._fail("error", crash.public_message(self.policy) if self.task else "")

    def _throttle(self, cost_s: float) -> None:
        """A token bucket whose tokens are seconds: it holds one, and a message takes `cost_s`."""
        now_s = time.monotonic()
        self._bucket_empty_at_s = max(self._bucket_empty_at_s, now_s - 1) + cost_s
        if self._bucket_empty_at_s > now_s:
            self._connection.pause_reading(self._bucket_empty_at_s - now_s)

    def _on_frame(self, payload: bytes) -> None:
        if crash := crashes.read_report(payload):
            return self._on_crash(crash)
        most = self._sizes.footprint_bytes
        try:
            share = footprint(payload, most) / most if most else 0
            if share > 1:
                return self._fail("error", self._sizes.refusal(in_memory=True))
            message = protocol.read_from_worker(payload, self._reachable.admit)
        except ValueError as error:
            return self._fail("error", f"the worker process sent a malformed message: {error}")
        if per_s := self.policy.messages_per_s_max:
            # Large emits must not pile up faster than the driver checks them against the quotas.
            weight_s = share * _FULL_EMIT_COST_S if isinstance(message, protocol.Emit) else 0
            self._throttle(max(1 / per_s, weight_s))
        if self._is_overdue and self.task and not isinstance(message, _ENDINGS):
            return self._time_out()
        self._handle(message)

    def _handle(self, message: Stored) -> None:
        job = None if isinstance(self.task, ComputeTask) else self.task
        match self.task, message:
            case _, Outcome() as outcome if job and outcome.status != "cancelled":
                claimed = outcome.cost or Cost()
                self._end(job, outcome, claimed.fuel, claimed.memory_bytes)
            case _, event if job and isinstance(event, _FORWARDED):
                job.on_event(event)
            case _, protocol.Request() as request if job and self._serve(job, request):
                pass
            case ComputeTask() as computation, Computed() as computed:
                self._finish()
                computation.on_end(computed)
                self._on_free(self, computation)
            case _, protocol.Waiting() as waiting if job:
                self._on_waiting(self, waiting.is_waiting)
            case _, protocol.Lingering() if job:
                self._is_lingering = True
            case _, protocol.Retire():
                self._is_retiring = True
            case _, protocol.Hello() as hello if self.pid is None:
                self.pid = hello.pid
                self._start_clock()
            case _:
                self._fail("error", f"the worker process sent {type(message).__name__} out of turn")

    def _serve(self, task: JobTask, request: protocol.Request) -> bool:
        """Answer a request from a thread, so that others overlap it. False if it is refused."""
        if self._open_requests >= _OPEN_REQUESTS_MAX:
            return False
        handler = handler_for(request, task.storage, self._reachable, self._connection.descriptors)
        if not handler:
            return False

        def reply(done: asyncio.Future[tuple[Value, int | None]]) -> None:
            self._open_requests -= 1
            value, descriptor, error = None, None, None
            try:
                value, descriptor = done.result()
            except (CorbieError, OSError) as fault:
                error = str(fault)
            if self.is_alive and self.task is task:
                self._connection.send(
                    protocol.frame_for_worker(protocol.Reply(request.id, value, error)), descriptor
                )
            elif descriptor is not None:
                os.close(descriptor)

        self._open_requests += 1
        self._loop.run_in_executor(None, handler).add_done_callback(reply)
        return True
