"""One tenant's share of the server process: its requests, and the time that they take."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from corbie.server.errors import Rejected
from corbie.server.quotas import Quotas

REQUEST_CPU_S = 0.002  # A request that computes for longer counts as several.

_BURST_S = 5
_THREADS_MAX = 3


class Share:
    """Used on the event loop, but for `changing`."""

    def __init__(self, quotas: Quotas) -> None:
        self.quotas = quotas
        self.threads = asyncio.Semaphore(_THREADS_MAX)
        self.changing = threading.Lock()
        """Held from checking a quota to storing what it counts."""
        self._open: Counter[str] = Counter()
        self._spent = 0.0
        self._spent_at_s = time.monotonic()

    def admit(self) -> None:
        if self._left() < 1:
            raise self._busy("rate")
        self._spent += 1

    def charge(self, cpu_s: float) -> None:
        self._spent += cpu_s / REQUEST_CPU_S

    async def repay(self) -> None:
        """Hold back a request that is under way, while those before it have taken too much."""
        while (left := self._left()) < 0:
            await asyncio.sleep(min(-left / self.quotas.rate, 1))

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

    def _left(self) -> float:
        now_s = time.monotonic()
        self._spent = max(self._spent - (now_s - self._spent_at_s) * self.quotas.rate, 0)
        self._spent_at_s = now_s
        return self.quotas.rate * _BURST_S - self._spent

    def _busy(self, quota: str) -> Rejected:
        return Rejected(429, "busy", f"{self.quotas.passed(quota)}; try again shortly")
