"""What a pool is handed: a job or a computation, with whoever waits for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from corbie.core.values import Blob
from corbie.jobs.model import Computation, Computed, Outcome
from corbie.jobs.protocol import Job, JobEvent


class ExposureStore(Protocol):
    """Where a run's jobs have sent its secrets. Both calls may block, and raise `CorbieError`."""

    def add(self, secret: str, place: str) -> None: ...

    def places(self, secret: str) -> list[str]: ...


class JobStorage(Protocol):
    """What answers a job's requests. Its calls may block, and raise `CorbieError`."""

    @property
    def exposures(self) -> ExposureStore: ...

    def open_blob(self, blob: Blob) -> int: ...

    def store_blob(self, chunks: Iterable[bytes]) -> tuple[str, int]: ...


class JobTask(ABC):
    """One attempt of a job. The pool calls these on its loop, and none after `cancel`."""

    lane: Hashable
    """Its queue. The pool serves lanes round-robin, and the jobs of one lane in order."""
    uses_network: bool
    storage: JobStorage

    @abstractmethod
    def build(self) -> Job | Outcome:
        """A worker is free: give the job, or how it ends without running."""

    @abstractmethod
    def on_event(self, event: JobEvent) -> None:
        """`Began` comes first, and an `Outcome` last."""


class ComputeTask:
    def __init__(self, computation: Computation, on_end: Callable[[Computed], None]) -> None:
        self.computation = computation
        self.on_end = on_end


Task = JobTask | ComputeTask
