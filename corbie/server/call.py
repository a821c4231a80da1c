"""Work on behalf of one tenant, within its share of the server."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from starlette.requests import Request

from corbie.backends.storage import Storage
from corbie.hosting.tenants import Tenant
from corbie.server.errors import Rejected
from corbie.server.host import ServerState

_FREE_CPU_S = 0.002  # A request is not charged for this much of its CPU time.
_REQUEST_CPU_S = 0.0005  # Beyond that, this much is charged as one more request.
_T = TypeVar("_T")


class TenantContext:
    def __init__(self, host: ServerState, tenant: Tenant) -> None:
        self.host = host
        self.tenant = tenant
        self.share = host.shares.of(tenant)
        self.runs: Storage = host.storage.for_tenant(tenant.id)
        """Its methods may block, so call them through `run_in_thread`."""
        self._cpu_s = -_FREE_CPU_S  # Not yet charged.

    async def run_in_thread(self, action: Callable[[], _T]) -> _T:
        """Do something that may block, on one of the few threads that a tenant gets at once."""

        def timed() -> _T:
            with self.timing():
                return action()

        async with self.share.threads:
            await self.share.turn()
            await self.check_token()
            try:
                return await asyncio.get_running_loop().run_in_executor(self.host.threads, timed)
            finally:
                self.settle()

    async def check_token(self) -> None:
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

    def __init__(self, host: ServerState, tenant: Tenant, request: Request) -> None:
        super().__init__(host, tenant)
        self.request = request

    async def check_token(self) -> None:
        await authenticate(self.host, self.request)


async def pause(event: asyncio.Event, seconds: float) -> None:
    """Wait up to `seconds` for an event, and clear it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


async def authenticate(host: ServerState, request: Request) -> Tenant:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Rejected(401, "unauthorised", "send a token in the header Authorization: Bearer")
    cache, token = host.hosting.tenant_by_token, token.strip()
    tenant = cache.peek(token) or await asyncio.get_running_loop().run_in_executor(
        host.token_thread, cache.get, token
    )
    if not tenant:
        raise Rejected(401, "unauthorised", "the server does not know this token, or revoked it")
    return tenant
