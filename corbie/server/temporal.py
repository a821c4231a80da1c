"""Tenants' runs on a Temporal cluster, whose own workers drive them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

from msgspec.structs import astuple, replace

from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.uploads import load_in_worker
from corbie.backends.sqlite.usage import Usage
from corbie.backends.temporal.cluster import HEARTBEAT_S, recent_heartbeats
from corbie.backends.temporal.collect import remove_tenant, tenants_with_data
from corbie.backends.temporal.runs import TemporalRuns
from corbie.backends.temporal.tenant_store import at_once, key_of
from corbie.blobs.shared import blob_key
from corbie.client import api
from corbie.core.encoding import pack, unpack
from corbie.core.errors import StoreError, UnknownName
from corbie.core.values import Blob
from corbie.definitions.model import Definition
from corbie.engine import quotas
from corbie.engine.model import Collected, StartRequest
from corbie.hosting.tenants import CLUSTER_FILE
from corbie.jobs.model import Cost, LoadFiles
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy
from corbie.server.log import log_fault

_WATCH_S = 10
_REST_PER_WORK = 10  # With many live runs, watching them takes about a tenth of the time.
_MISSED_HEARTBEATS_MAX = 3


class TemporalEngine:
    """Only uploads are checked on this computer."""

    tells_of_ends = False

    def __init__(
        self,
        store: Store,
        forker: Forker,
        policy_of: Callable[[str], Policy],
        address: str,
        blobs: str | None,
    ) -> None:
        self._cluster = _MeteredRuns(address, store=store.directory, blobs=blobs)
        self._policy_of = policy_of
        self._checker = Driver(store, forker, policy_of=policy_of, protected=api.own_paths())
        self._tenants: dict[str, _MeteredRuns] = {}
        self._faults: dict[str, Exception] = {}
        self._queued_jobs = 0
        self._closed = threading.Event()
        with suppress(OSError):  # It only serves a notice of `corbie tenant rm`.
            (store.directory / CLUSTER_FILE).touch()
        threading.Thread(target=self._watch_runs, name="watcher", daemon=True).start()

    def runs(self, tenant: str) -> "_MeteredRuns":
        if not (runs := self._tenants.get(tenant)):
            runs = self._cluster.for_tenant(tenant, self._policy_of)
            runs.starting = threading.Lock()
            runs.measure()
            runs = self._tenants.setdefault(tenant, runs)
        return runs

    reader = runs

    def watching(self, run: str, on_end: Callable[[], None]) -> AbstractContextManager[None]:
        return nullcontext()

    def run_with_key(self, tenant: str, idempotency_key: str) -> str | None:
        return self.runs(tenant).run_with_key(idempotency_key)

    def blob(self, tenant: str, hash: str) -> Blob:
        return self.runs(tenant).blob(hash)

    def load_files(self, tenant: str, files: LoadFiles) -> Future[Definition]:
        return load_in_worker(self._checker, tenant, files)

    def usage(self, tenant: str) -> Usage:
        return self.runs(tenant).usage()

    def jobs(self) -> tuple[int, int]:
        running = self._cluster.running_jobs()
        ours = sum(count for tenant, count in running.items() if tenant in self._tenants)
        return ours, self._queued_jobs

    def faults(self) -> dict[str, Exception]:
        return self._faults

    def collect(self, tenants: list[str]) -> Collected:
        removed = [(0, 0, 0)]
        for runs in map(self.runs, tenants):
            removed.append(astuple(runs.collect()))
            runs.measure()
        return Collected(*map(sum, zip(*removed, strict=True)))

    def remove_tenants(self, removed: set[str]) -> list[str]:
        left = self._cluster.tenants_with_data(removed)
        for tenant in left:
            runs = self._tenants.get(tenant)
            with runs.starting if runs else nullcontext():
                self._cluster.remove_tenant(tenant)
        for tenant in removed:
            self._tenants.pop(tenant, None)
        return left

    def drain(self, seconds: float) -> None:
        """No job runs here."""

    def close(self) -> None:
        self._closed.set()
        self._checker.close()
        self._cluster.close()

    def _watch_runs(self) -> None:
        """Ask the cluster about each live run, again and again. After an error, the last answers
        stand."""
        suspects: dict[str, Exception] = {}
        pause_s: float = _WATCH_S
        while not self._closed.wait(pause_s):
            began_s = time.monotonic()
            try:
                found: dict[str, Exception] = {}
                queued = 0
                for runs in list(self._tenants.values()):
                    found |= runs.troubles()
                    queued += runs.queued_jobs()
                self._queued_jobs = queued
                # A run that is just starting or ending has no running workflow either.
                self._faults = {id: error for id, error in found.items() if id in suspects}
                suspects = found
            except Exception as error:
                if not self._closed.is_set():
                    log_fault(error)
            pause_s = max(_WATCH_S, (time.monotonic() - began_s) * _REST_PER_WORK)


class _MeteredRuns(TemporalRuns):
    """The shared store keeps no totals. They are measured at each collection, and what passes
    through the server in between is added."""

    starting: threading.Lock
    _counting = threading.Lock()
    _measured = Usage()

    def measure(self) -> None:
        store, home = self._shelf.store, self._shelf.home
        found = at_once(store.stat, [f"{home}/{name}" for name in store.names(home)])
        runs = self.ls()
        cost = sum((run.cost for run in runs), Cost())
        size = sum(stat.size for stat in found if stat)
        self._measured = Usage(len(runs), cost.jobs, cost.time_ms, cost.fuel, size)

    def usage(self) -> Usage:
        return replace(self._measured, live_runs=len(self._shelf.names("live")))

    def running_jobs(self) -> Counter[str]:
        """By tenant, over all workers."""
        store = self._shelf.store
        keys = list(recent_heartbeats(store, _MISSED_HEARTBEATS_MAX * HEARTBEAT_S))
        running = Counter[str]()
        for load in filter(None, at_once(store.read, keys)):
            running.update(unpack(load))
        return running

    def queued_jobs(self) -> int:
        views = at_once(self._shelf.get, [f"live/{id}" for id in self._shelf.names("live")])
        return sum(view.queued_jobs for view in views if view)

    def troubles(self) -> dict[str, Exception]:
        """Why a live run's workflow cannot go on, by the run's ID."""
        roots = self._shelf.names("live")
        troubles = at_once(partial(self._cluster.trouble, self.tenant), roots)
        # These are logged, so a worker's own error, which follows the colon, is left out.
        return {
            root: StoreError(f"the run cannot go on: {trouble.partition(':')[0]}")
            for root, trouble in zip(roots, troubles, strict=True)
            if trouble and not self._shelf.get(f"ended/{root}")
        }

    def tenants_with_data(self, tenants: set[str]) -> list[str]:
        return tenants_with_data(self._shelf.store, tenants)

    def remove_tenant(self, tenant: str) -> None:
        remove_tenant(self._shelf.store, self._cluster, tenant)

    def run_with_key(self, idempotency_key: str) -> str | None:
        id = self._shelf.get(f"keys/{key_of(idempotency_key)}")
        # A start that was cut off has no view yet, and the next `submit` finishes it.
        return self.resume(id)[0] if id and self._shelf.find(id) else None

    def blob(self, hash: str) -> Blob:
        if not (found := self._shelf.store.stat(blob_key(f"{self._shelf.home}/blobs", hash))):
            raise UnknownName(f"there is no blob {hash}")
        return Blob(hash, found.size, "")

    def submit(
        self,
        id: str,
        definition: Definition,
        order: StartRequest,
        secrets: dict[str, str],
        *,
        idempotency_key: str | None = None,
    ) -> str:
        most = self._policy_of(self.tenant).live_runs_max
        with self.starting:
            if idempotency_key and (earlier := self.run_with_key(idempotency_key)):
                return earlier
            if most is not None and self.usage().live_runs >= most:
                raise quotas.over_queued(most)
            self._count(len(pack((definition, order, secrets))), runs=1)
            return super().submit(id, definition, order, secrets, idempotency_key=idempotency_key)

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        size = 0

        def counted() -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                self._count(len(chunk))
                size += len(chunk)
                yield chunk

        try:
            return super().put_blob(counted(), type, holder=holder)
        except Exception:
            self._count(-size)
            raise

    def _count(self, size: int, runs: int = 0) -> None:
        most = self._policy_of(self.tenant).stored_bytes_max
        with self._counting:
            now = self._measured
            if most is not None and size > 0 and now.stored_bytes + size > most:
                raise quotas.over_stored(most)
            self._measured = replace(
                now, runs=now.runs + runs, stored_bytes=now.stored_bytes + size
            )
