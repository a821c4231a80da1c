"""What all requests share."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

from corbie.backends.sqlite.store import Store
from corbie.hosting.machines import Machines
from corbie.hosting.policies import Policies
from corbie.hosting.schedules import Schedules
from corbie.hosting.tenants import Tenant, Tenants
from corbie.server.engine import Engine
from corbie.server.metrics import Metrics
from corbie.server.shares import Share

_THREADS_MAX = 32
_UPLOAD_THREADS_MAX = 256
_CONTENDED_S = 2


class ServerState:
    def __init__(self, store: Store, tenants: Tenants, policies: Policies, engine: Engine) -> None:
        self.tenants = tenants
        self.engine = engine
        self.machines = Machines(store)
        self.schedules = Schedules(store)
        self.metrics = Metrics()
        self.threads = ThreadPoolExecutor(_THREADS_MAX, "request")
        self.upload_threads = ThreadPoolExecutor(_UPLOAD_THREADS_MAX, "upload")
        """Apart from the rest, because these wait for their clients."""
        self.is_closing = False
        self._policies = policies
        self._shares: dict[str, Share] = {}
        self._last_starter = ""
        self._contended_until_s = 0.0
        self._waits: set[asyncio.Event] = set()

    def share_of(self, tenant: Tenant) -> Share:
        """For a tenant that has just been read, whose ceiling and quotas hold from now on."""
        self._policies.learn(tenant.id, tenant)
        if not (share := self._shares.get(tenant.id)):
            share = self._shares[tenant.id] = Share(tenant.quotas)
        share.quotas = tenant.quotas
        return share

    def turn_to_start(self, tenant: Tenant) -> AbstractAsyncContextManager[object]:
        """Starting is the costliest request. While several tenants do it, each has one under way,
        so they share the server evenly however many connections they open."""
        now_s = time.monotonic()
        if tenant.id != self._last_starter:
            self._last_starter, self._contended_until_s = tenant.id, now_s + _CONTENDED_S
        return (
            self._shares[tenant.id].starting if now_s < self._contended_until_s else nullcontext()
        )

    @contextmanager
    def watching(self, run: str) -> Iterator[asyncio.Event]:
        """An event that is set when the run may have ended, or the server is closing."""
        loop, event = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(event.set)

        self._waits.add(event)
        try:
            with self.engine.watching(run, wake):
                yield event
        finally:
            self._waits.remove(event)

    def end_waits(self) -> None:
        self.is_closing = True
        for event in self._waits:
            event.set()
