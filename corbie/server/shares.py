"""One tenant's share of the server process: its requests, and the time that they take."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from corbie.server.errors import Rejected
from corbie.server.quotas import Quotas

_BURST_S = 5
_THREADS_MAX = 4


class Allowance:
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
    """Used on the event loop, but for `changing`.

    All tenants share one interpreter, so what is costly for it is spread out in time. That delays
    the tenant's own requests and refuses none.
    """

    def __init__(self, quotas: Quotas) -> None:
        self.quotas = quotas
        self.threads = asyncio.Semaphore(_THREADS_MAX)
        self.changing = threading.Lock()
        """Held from checking a quota to storing what it counts."""
        self.computing = Allowance(self)
        """Every request waits for it."""
        self.large_bodies = Allowance(self)
        """Only those wait for it."""
        self._requests = Allowance(self)
        self._open: Counter[str] = Counter()

    def admit(self) -> None:
        if self._requests.left() < 1:
            raise self._busy("rate")
        self._requests.charge(1)

    @contextmanager
    def holding(self, quota: str) -> Iterator[None]:
        """One of the places that a quota of things at once gives."""
        if self._open[quota] >= getattr(self.quotas, quota):
            raise self._busy(quota)
        self._open[quota] += 1
        try:
            yield
        finally:
            self._open[quota] -= 1

    def _busy(self, quota: str) -> Rejected:
        return Rejected(429, "busy", f"{self.quotas.passed(quota)}; try again shortly")
