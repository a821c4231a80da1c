"""A batch of jobs, from its worker's side: running them, and keeping their news."""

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

_ROOM_S = 1  # For a batch's first job to find a process, before another worker may have it.
_HOLD_S = 0.25  # For its other jobs.
_GATHER_S = 0.05  # How long an emit or a result waits for others to travel with.
_CHATTER_S = 0.4  # And a log line or progress.
_BULLETIN_NEWS_MAX = 4000
_BULLETIN_BYTES_MAX = 4 * MIB


class _News(NamedTuple):
    job: int
    outlasts_cancel: bool
    packed: bytes


class Batch:
    """Also the `JobStorage` of its jobs."""

    def __init__(
        self,
        assignment: Assignment,
        shelf: TenantStore,
        meter: StoredBytes,
        pool: Pool,
        worker: str,
    ) -> None:
        self.key = os.urandom(8).hex()
        self.asked_s = time.monotonic()
        """When its workflow was last known to want its news."""
        self.is_told = False
        """Whether its last bulletin has been given."""
        self._bytes_max = assignment.charter.policy.stored_bytes_max
        self._meter = meter
        self._tenant, self._root = assignment.tenant, assignment.root
        self._shelf = shelf
        self.exposures = SharedExposures(shelf, assignment.root)
        self._pool = pool
        self._worker = worker
        self._tasks: dict[int, _Task] = {}
        """Those that have not ended."""
        self._queued: set[int] = set()
        self._news: list[_News] = []
        self._cursor = 0
        self._urgent_until = 0
        self._changed = asyncio.Event()

    def open_blob(self, blob: Blob) -> int:
        return self._shelf.open_blob(blob.hash)

    def store_blob(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        return self._shelf.put_blob(self._root, self._meter.counted(chunks, self._bytes_max))

    async def start(self, lane: object, jobs: list[Job | Outcome]) -> BatchUpdate | None:
        """Start as many as find a process soon. None if not even one did."""
        self._tasks = {
            number: _Task(self, number, (self._root, lane), job) for number, job in enumerate(jobs)
        }
        self._queued = set(self._tasks)
        for task in list(self._tasks.values()):
            self._pool.submit(task)
        await self._until(lambda: bool(self._news), _ROOM_S)
        if self._news:
            await self._until(lambda: not self._queued, _HOLD_S)
        self._stop(set(self._queued))
        await self._until(lambda: False, _GATHER_S)
        return self._bulletin() if self._news else None

    async def follow(self, inquiry: PollBatch) -> BatchUpdate:
        cursor, cancelled = inquiry.cursor, inquiry.cancelled
        if cursor > self._cursor:
            del self._news[: cursor - self._cursor]
            self._cursor = cursor
        if cancelled:
            self._stop(self._tasks.keys() & cancelled)
            self._news = [
                news for news in self._news if news.outlasts_cancel or news.job not in cancelled
            ]
        if not inquiry.is_urgent:
            await self._until(lambda: bool(self._news), None)
            await self._until(lambda: self._urgent_until > self._cursor, _CHATTER_S)
            await self._until(lambda: len(self._news) >= _BULLETIN_NEWS_MAX, _GATHER_S)
        return self._bulletin()

    def note_asked(self) -> None:
        self.asked_s = time.monotonic()

    def abandon(self) -> None:
        self._stop(set(self._tasks))

    def add_event(self, number: int, event: JobEvent) -> None:
        self._news.append(_News(number, isinstance(event, Used), pack([number, event])))
        if isinstance(event, Began):
            self._queued.discard(number)
        elif isinstance(event, Emit | Outcome):
            self._urgent_until = self._cursor + len(self._news)
        if isinstance(event, Outcome):
            del self._tasks[number]
        self._changed.set()

    def _stop(self, numbers: set[int]) -> None:
        for number in numbers:
            self._pool.cancel(self._tasks.pop(number))
        self._queued -= numbers
        self._changed.set()

    async def _until(self, condition: Callable[[], bool], seconds: float | None) -> None:
        """Or until no job is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks and not condition():
                    self._changed.clear()
                    await self._changed.wait()

    def _bulletin(self) -> BatchUpdate:
        news, size = [], 0
        for *_, packed in self._news[:_BULLETIN_NEWS_MAX]:
            news.append(packed)
            if (size := size + len(packed)) >= _BULLETIN_BYTES_MAX:
                break
        held = sorted(self._tasks.keys() | {later.job for later in self._news[len(news) :]})
        self.is_told = not held
        return BatchUpdate(
            self._tenant, self._root, worker=self._worker, key=self.key, news=news, held=held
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
