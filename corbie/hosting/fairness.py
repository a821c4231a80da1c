"""How tenants share one server. Each thing that they compete for has one mechanism:

the interpreter     `Share`: token buckets for requests, for CPU time and for parsing large bodies
request threads     `Share.threads`: a few at once for each tenant
starting runs       `Shares.turn_to_start`: one at a time for each tenant, while several start runs
the driver's thread `backends.sqlite.time_slices`: a time slice of each commit
worker processes    `jobs.parent.capacity`: a free place goes to the tenant with the fewest jobs
the processors      a worker lowers its own priority once its job has computed for a while
a job's messages    its worker is read no faster than the quota `messages`

The first three are here, and the rest lie beside what they ration. Only the quotas `rate`,
`open_requests` and `uploads`, and `stored` for blobs in transit, refuse a request. All else delays
the tenant that is over its share.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

from corbie.core.errors import QuotaExceeded
from corbie.core.limits import MIB
from corbie.hosting.quotas import Quotas
from corbie.hosting.tenants import Tenant

_BURST_S = 5
_THREADS_MAX = 8
_UNREAD_BYTES_MAX = 32 * MIB
_UNREAD_POLL_S = 0.05
_CONTENDED_S = 2


class Busy(QuotaExceeded):
    """A request is refused for now, and may succeed if it is sent again shortly."""


class TokenBucket:
    """Refills at the tenant's `rate`. Costs are in requests, and may be charged after the fact."""

    def __init__(self, share: "Share") -> None:
        self._share = share
        self._spent = 0.0
        self._spent_at_s = time.monotonic()

    def left(self) -> float:
        now_s, rate = time.monotonic(), self._share.quotas.rate
        self._spent = max(self._spent - (now_s - self._spent_at_s) * rate, 0)
        self._spent_at_s = now_s
        return rate * _BURST_S - self._spent

    def charge(self, cost: float) -> None:
        self.left()
        self._spent += cost

    async def repaid(self) -> None:
        while (left := self.left()) < 0:
            await asyncio.sleep(min(-left / self._share.quotas.rate, 1))


class Share:
    """One tenant's share. All but `changing` is for the event loop only."""

    def __init__(self, quotas: Quotas) -> None:
        self.quotas = quotas
        self.threads = asyncio.Semaphore(_THREADS_MAX)
        self.starting = asyncio.Lock()
        self.changing = threading.Lock()
        """Held from checking a quota to storing what it counts."""
        self.computing = TokenBucket(self)
        """CPU time. While it is in debt, all of the tenant's requests wait."""
        self.large_bodies = TokenBucket(self)
        """The cost of parsing. While it is in debt, only requests with large bodies wait."""
        self.unread_bytes = 0
        """The size of the responses that are in memory until their clients read them."""
        self._requests = TokenBucket(self)
        self._open: Counter[str] = Counter()

    def admit(self) -> None:
        if self._requests.left() < 1:
            raise self._busy("rate")
        self._requests.charge(1)

    async def turn(self) -> None:
        """Wait until the tenant may have more work done."""
        await self.computing.repaid()
        while self.unread_bytes > _UNREAD_BYTES_MAX:
            await asyncio.sleep(_UNREAD_POLL_S)

    @contextmanager
    def holding(self, quota: str, amount: int = 1) -> Iterator[Callable[[int], None]]:
        """Take `amount` of a quota until the block ends. Gives a function that takes more."""
        held = 0

        def take(more: int) -> None:
            nonlocal held
            if self._open[quota] + more > getattr(self.quotas, quota):
                raise self._busy(quota)
            self._open[quota] += more
            held += more

        take(amount)
        try:
            yield take
        finally:
            self._open[quota] -= held

    def _busy(self, quota: str) -> Busy:
        return Busy(f"{self.quotas.exceeded(quota)}; try again shortly")


class Shares:
    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}
        self._last_starter: Share | None = None
        self._contended_until_s = 0.0

    def of(self, tenant: Tenant) -> Share:
        """The tenant's share, which follows its quotas as they are given here."""
        if not (share := self._shares.get(tenant.id)):
            share = self._shares[tenant.id] = Share(tenant.quotas)
        share.quotas = tenant.quotas
        return share

    def turn_to_start(self, share: Share) -> AbstractAsyncContextManager[object]:
        """Starting a run is the costliest request. While several tenants do it, each has one start
        under way, so they share the server evenly however many connections they open."""
        now_s = time.monotonic()
        if share is not self._last_starter:
            self._last_starter, self._contended_until_s = share, now_s + _CONTENDED_S
        return share.starting if now_s < self._contended_until_s else nullcontext()
