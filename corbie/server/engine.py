"""Where the runs live. The rest of the server knows only `Engine`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Protocol

from corbie.backends.runs import Runs
from corbie.backends.sqlite.collect import collect
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.uploads import load_in_worker
from corbie.backends.sqlite.usage import Usage, usage_of
from corbie.client import api
from corbie.core.values import Blob
from corbie.definitions.model import Definition
from corbie.engine.model import Collected
from corbie.jobs.model import LoadFiles
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy


class Engine(Protocol):
    """A tenant is given by its ID. All but `watching` and `load_files` may block."""

    tells_of_ends: bool
    """Whether `watching` does anything. If not, whoever waits must look often."""

    def runs(self, tenant: str) -> Runs:
        """For starting and steering runs."""

    def reader(self, tenant: str) -> Runs:
        """For reading on this thread, without holding up whatever drives the runs."""

    def watching(self, run: str, on_end: Callable[[], None]) -> AbstractContextManager[None]:
        """In the block, some thread may call `on_end` to say that the run has ended."""

    def run_with_key(self, tenant: str, idempotency_key: str) -> str | None: ...

    def blob(self, tenant: str, hash: str) -> Blob:
        """Raises `UnknownName`."""

    def load_files(self, tenant: str, files: LoadFiles) -> Future[Definition]: ...

    def usage(self, tenant: str) -> Usage: ...

    def jobs(self) -> tuple[int, int]:
        """How many are running and how many are queued, over all tenants."""

    def faults(self) -> dict[str, Exception]:
        """Why a run cannot be driven for now, by its ID."""

    def collect(self, tenants: list[str]) -> Collected:
        """Remove what has expired, of these tenants at least."""

    def remove_tenants(self, removed: set[str]) -> list[str]:
        """Remove what these tenants have outside the store; give the IDs of those that had any."""

    def drain(self, seconds: float) -> None: ...

    def close(self) -> None: ...


class LocalEngine:
    """Runs in the server's own store, driven by this process."""

    tells_of_ends = True

    def __init__(self, store: Store, forker: Forker, policy_of: Callable[[str], Policy]) -> None:
        self._store = store
        self._threads = threading.local()
        self._driver = Driver(
            store, forker, policy_of=policy_of, protected=api.own_paths(), adopts=True
        )

    def runs(self, tenant: str) -> Runs:
        return LocalRuns(self._store, self._driver, tenant)

    def reader(self, tenant: str) -> Runs:
        return LocalRuns(self._reading(), self._driver, tenant)

    def watching(self, run: str, on_end: Callable[[], None]) -> AbstractContextManager[None]:
        return self._driver.watching(run, on_end)

    def run_with_key(self, tenant: str, idempotency_key: str) -> str | None:
        sql = "SELECT root FROM trees WHERE tenant = ? AND idempotency_key = ?"
        rows = self._reading().query(sql, tenant, idempotency_key)
        return rows[0][0] if rows else None

    def blob(self, tenant: str, hash: str) -> Blob:
        return Blob(hash, self._store.blobs(tenant).size_of(hash), "")

    def load_files(self, tenant: str, files: LoadFiles) -> Future[Definition]:
        return load_in_worker(self._driver, tenant, files)

    def usage(self, tenant: str) -> Usage:
        return usage_of(self._reading(), tenant)

    def jobs(self) -> tuple[int, int]:
        loads = self._driver.load().values()
        return sum(running for running, _ in loads), sum(queued for _, queued in loads)

    def faults(self) -> dict[str, Exception]:
        return dict(self._driver.faults)

    def collect(self, tenants: list[str]) -> Collected:
        return collect(self._store)

    def remove_tenants(self, removed: set[str]) -> list[str]:
        return []

    def drain(self, seconds: float) -> None:
        self._driver.drain(seconds)

    def close(self) -> None:
        self._driver.close()

    def _reading(self) -> Store:
        """This thread's own connection, which neither waits for a commit nor delays one."""
        if not hasattr(self._threads, "store"):
            self._threads.store = Store(self._store.directory)
        store: Store = self._threads.store
        return store
