"""A batch of jobs, from its worker's side: running them, and buffering their events."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from corbie.backends.temporal.exposures import SharedExposures
from corbie.backends.temporal.messages import Assignment, BatchUpdate, PollBatch
from corbie.backends.temporal.meter import StoredBytes
from corbie.backends.temporal.tenant_store import TenantStore
from corbie.core.encoding import pack
from corbie.core.limits import MIB
from corbie.core.values import Blob
from corbie.jobs.model import Outcome
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import JobTask
from corbie.jobs.protocol import Began, Emit, Job, JobEvent, Used
from corbie.permissions.layers import may_use_network

_FIRST_START_S = 1  # If no job finds a process in this time, the batch goes back to the queue.
_OTHER_STARTS_S = 0.25  # The jobs that find none in this further time are handed back.
_GATHER_S = 0.05  # How long an emit or a result waits to be sent together with others.
_GATHER_LOGS_S = 0.4  # The same for a log line or progress.
_UPDATE_EVENTS_MAX = 4000
_UPDATE_BYTES_MAX = 4 * MIB


class _BufferedEvent(NamedTuple):
    job: int
    outlasts_cancel: bool
    packed: bytes


class Batch:
    """Also the `JobStorage` of its jobs."""

    def __init__(
        self,
        assignment: Assignment,
        store: TenantStore,
        meter: StoredBytes,
        pool: Pool,
        worker: str,
    ) -> None:
        self.key = os.urandom(8).hex()
        self.asked_s = time.monotonic()
        """When its workflow was last known to want its events."""
        self.is_drained = False
        """Whether its last update has been fetched."""
        self._bytes_max = assignment.context.policy.stored_bytes_max
        self._meter = meter
        self._tenant, self._root = assignment.tenant, assignment.root
        self._store = store
        self.exposures = SharedExposures(store, assignment.root)
        self._pool = pool
        self._worker = worker
        self._tasks: dict[int, _Task] = {}
        """Those that have not ended."""
        self._queued: set[int] = set()
        self._events: list[_BufferedEvent] = []
        self._cursor = 0
        self._urgent_until = 0
        self._changed = asyncio.Event()

    def open_blob(self, blob: Blob) -> int:
        return self._store.open_blob(blob.hash)

    def store_blob(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        return self._store.put_blob(self._root, self._meter.counted(chunks, self._bytes_max))

    async def start(self, lane: object, jobs: list[Job | Outcome]) -> BatchUpdate | None:
        """Start as many as find a process soon. None if not even one did."""
        self._tasks = {
            number: _Task(self, number, (self._root, lane), job) for number, job in enumerate(jobs)
        }
        self._queued = set(self._tasks)
        for task in list(self._tasks.values()):
            self._pool.submit(task)
        await self._until(lambda: bool(self._events), _FIRST_START_S)
        if self._events:
            await self._until(lambda: not self._queued, _OTHER_STARTS_S)
        self._stop(set(self._queued))
        await self._until(lambda: False, _GATHER_S)
        return self._update() if self._events else None

    async def follow(self, poll: PollBatch) -> BatchUpdate:
        cursor, cancelled = poll.cursor, poll.cancelled
        if cursor > self._cursor:
            del self._events[: cursor - self._cursor]
            self._cursor = cursor
        if cancelled:
            self._stop(self._tasks.keys() & cancelled)
            self._events = [e for e in self._events if e.outlasts_cancel or e.job not in cancelled]
        if not poll.is_urgent:
            await self._until(lambda: bool(self._events), None)
            await self._until(lambda: self._urgent_until > self._cursor, _GATHER_LOGS_S)
            await self._until(lambda: len(self._events) >= _UPDATE_EVENTS_MAX, _GATHER_S)
        return self._update()

    def note_asked(self) -> None:
        self.asked_s = time.monotonic()

    def abandon(self) -> None:
        self._stop(set(self._tasks))

    def add_event(self, number: int, event: JobEvent) -> None:
        self._events.append(_BufferedEvent(number, isinstance(event, Used), pack([number, event])))
        if isinstance(event, Began):
            self._queued.discard(number)
        elif isinstance(event, Emit | Outcome):
            self._urgent_until = self._cursor + len(self._events)
        if isinstance(event, Outcome):
            del self._tasks[number]
        self._changed.set()

    def _stop(self, numbers: set[int]) -> None:
        for number in numbers:
            self._pool.cancel(self._tasks.pop(number))
        self._queued -= numbers
        self._changed.set()

    async def _until(self, condition: Callable[[], bool], seconds: float | None) -> None:
        """Wait until `condition` holds, the time is up or no job is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks and not condition():
                    self._changed.clear()
                    await self._changed.wait()

    def _update(self) -> BatchUpdate:
        events, size = [], 0
        for *_, packed in self._events[:_UPDATE_EVENTS_MAX]:
            events.append(packed)
            if (size := size + len(packed)) >= _UPDATE_BYTES_MAX:
                break
        held = sorted(self._tasks.keys() | {later.job for later in self._events[len(events) :]})
        self.is_drained = not held
        return BatchUpdate(
            self._tenant, self._root, worker=self._worker, key=self.key, events=events, held=held
        )


class _Task(JobTask):
    def __init__(self, batch: Batch, number: int, lane: object, job: Job | Outcome) -> None:
        self._number = number
        self._job = job
        self._batch = self.storage = batch
        self.lane = lane
        self.uses_network = isinstance(job, Job) and may_use_network(job.layers)

    def build(self) -> Job | Outcome:
        return self._job

    def on_event(self, event: JobEvent) -> None:
        self._batch.add_event(self._number, event)
