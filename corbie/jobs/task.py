"""What a pool is handed: a job or a computation, with whoever waits for it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from corbie.base.limits import EXPRESSION_TIMEOUT_MS
from corbie.base.values import Blob, Value
from corbie.jobs.model import Computation, Computed, Cost, Outcome
from corbie.jobs.wire import Job


class BlobKeeper(Protocol):
    """Where a job's blobs come from and go to. Both calls may block, and raise `CorbieError`."""

    def open(self, blob: Blob) -> int: ...

    def keep(self, chunks: Iterable[bytes]) -> tuple[str, int]: ...


class Exposures(Protocol):
    """Where a run's jobs have sent its secrets. Both calls may block, and raise `CorbieError`."""

    def add(self, secret: str, place: str) -> None: ...

    def places(self, secret: str) -> list[str]: ...


class JobTask(ABC):
    """One attempt of a job. The pool calls these on its loop, and none after `cancel`."""

    lane: Hashable
    """Lanes take turns at the workers; the jobs of one lane start in order."""
    timeout_ms: int
    uses_network: bool
    blobs: BlobKeeper
    exposures: Exposures
    started_s: float | None = None

    @abstractmethod
    def begin(self) -> Job | Outcome:
        """A worker is free: give the job, or how it ends without running."""

    @abstractmethod
    def on_used(self, entry: str) -> None: ...

    @abstractmethod
    def on_log(self, text: str) -> None: ...

    @abstractmethod
    def on_progress(self, done: float, total: float | None) -> None: ...

    @abstractmethod
    def on_emit(self, name: str, value: Value, key: str | None) -> None: ...

    @abstractmethod
    def on_end(self, outcome: Outcome, cost: Cost) -> None: ...

    def on_taped(self, entry: bytes) -> None:  # noqa: B027 - only a job with a tape needs these.
        """A job that is being recorded has added to its tape."""

    def on_differs(self, how: str) -> None:  # noqa: B027
        """A job that is being replayed is about to end, because it strayed from its tape."""

    def cost(self, fuel: int = 0, peak_bytes: int = 0) -> Cost:
        """Of this attempt so far."""
        if self.started_s is None:
            return Cost()
        return Cost(1, round((time.monotonic() - self.started_s) * 1000, 3), fuel, peak_bytes)


class ComputeTask:
    timeout_ms = EXPRESSION_TIMEOUT_MS

    def __init__(self, computation: Computation, on_end: Callable[[Computed], None]) -> None:
        self.computation = computation
        self.on_end = on_end


Task = JobTask | ComputeTask
