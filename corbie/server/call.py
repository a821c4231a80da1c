"""Work on behalf of one tenant, within its share of the server."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from starlette.requests import Request

from corbie.backends.runs import Runs
from corbie.hosting.tenants import Tenant
from corbie.server.errors import Rejected
from corbie.server.host import ServerState

_FREE_CPU_S = 0.002  # Of each request.
_REQUEST_CPU_S = 0.0005  # Beyond that, what costs as much as one request.
_TOKEN_FRESH_S = 0.1
_T = TypeVar("_T")


class TenantContext:
    def __init__(self, host: ServerState, tenant: Tenant) -> None:
        self.host = host
        self.tenant = tenant
        self.share = host.share_of(tenant)
        self._cpu_s = -_FREE_CPU_S  # Not yet charged.

    @property
    def runs(self) -> Runs:
        return self.host.engine.runs(self.tenant.id)

    @property
    def reader(self) -> Runs:
        """It may block, so as a rule it is used within `aside`."""
        return self.host.engine.reader(self.tenant.id)

    async def run_in_thread(self, action: Callable[[], _T]) -> _T:
        """Do something that may block, on one of the few threads that a tenant gets at once."""

        def timed() -> _T:
            with self.timing():
                return action()

        async with self.share.threads:
            await self.share.turn()
            self.check_token()
            try:
                return await asyncio.get_running_loop().run_in_executor(self.host.threads, timed)
            finally:
                self.settle()

    def check_token(self) -> None:
        """Raises if the work was asked for with a token that has since been revoked."""

    @contextmanager
    def timing(self) -> Iterator[None]:
        began_s = time.thread_time()
        try:
            yield
        finally:
            self._cpu_s += time.thread_time() - began_s

    def settle(self) -> None:
        """Charge the tenant for what has been timed."""
        if self._cpu_s > 0:
            self.share.computing.charge(self._cpu_s / _REQUEST_CPU_S)
            self._cpu_s = 0


class ApiCall(TenantContext):
    """One request with a good token."""

    def __init__(self, host: ServerState, request: Request) -> None:
        self.request = request
        self._checked_s = time.monotonic()
        super().__init__(host, _tenant_of(host, request))

    def check_token(self) -> None:
        if (now_s := time.monotonic()) - self._checked_s > _TOKEN_FRESH_S:
            _tenant_of(self.host, self.request)
            self._checked_s = now_s


async def pause(event: asyncio.Event, seconds: float) -> bool:
    """Wait for an event, and clear it. Gives whether it came in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    has_come = event.is_set()
    event.clear()
    return has_come


def _tenant_of(host: ServerState, request: Request) -> Tenant:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Rejected(401, "unauthorised", "send a token in the header Authorization: Bearer")
    if not (tenant := host.tenants.with_token(token.strip())):
        raise Rejected(401, "unauthorised", "the server does not know this token, or revoked it")
    return tenant
