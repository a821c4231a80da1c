"""One tenant's share of the server process: its requests, and the time that they take."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from corbie.core.limits import MIB
from corbie.hosting.quotas import Quotas
from corbie.server.errors import Rejected

_BURST_S = 5
_THREADS_MAX = 8
_UNREAD_BYTES_MAX = 32 * MIB
_UNREAD_LOOK_S = 0.05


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
        self.starting = asyncio.Lock()
        """Held while a run is stored, if another tenant is at work too."""
        self.changing = threading.Lock()
        """Held from checking a quota to storing what it counts."""
        self.computing = Allowance(self)
        """Every request waits for it."""
        self.large_bodies = Allowance(self)
        """Only those wait for it."""
        self.unread_bytes = 0
        """Of the answers that are in memory until their clients take them."""
        self._requests = Allowance(self)
        self._open: Counter[str] = Counter()

    def admit(self) -> None:
        if self._requests.left() < 1:
            raise self._busy("rate")
        self._requests.charge(1)

    async def turn(self) -> None:
        """Wait until the tenant may have more work done."""
        await self.computing.repaid()
        while self.unread_bytes > _UNREAD_BYTES_MAX:
            await asyncio.sleep(_UNREAD_LOOK_S)

    @contextmanager
    def holding(self, quota: str, amount: int = 1) -> Iterator[Callable[[int], None]]:
        """Hold part of a quota of things at once. Gives a function that takes more of it."""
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

    def _busy(self, quota: str) -> Rejected:
        return Rejected(429, "busy", f"{self.quotas.passed(quota)}; try again shortly")
