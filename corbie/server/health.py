"""The answer to `/health`."""

import asyncio
import time

from corbie.hosting.tenants import Tenant
from corbie.jobs.parent.crashes import Crash
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.probe import start_failure
from corbie.jobs.policy import DEFAULT_CEILING
from corbie.server.log import log_crash

_FRESH_S = 0.25  # /health needs no token and starts a worker, so its answer is cached.


class Health:
    def __init__(self, forker: Forker, confinement: list[str]) -> None:
        self._forker = forker
        self._policy = Tenant("", "", DEFAULT_CEILING).policy(confinement)
        self._probing = asyncio.Lock()
        self._failure: Crash | None = None
        self._stale_s = 0.0

    async def can_start_jobs(self) -> bool:
        """If not, the cause is logged, once for each new cause."""
        async with self._probing:
            if time.monotonic() > self._stale_s:
                failure = await asyncio.to_thread(start_failure, self._forker, self._policy)
                if failure and failure != self._failure:
                    log_crash(failure)
                self._failure, self._stale_s = failure, time.monotonic() + _FRESH_S
            return self._failure is None
