"""Lets a server cache tokens and tenants, and yet never act on one that has been changed.

A cached value is a lease: it holds for `LEASE_S` from before it was read. Whoever changes a tenant
or revokes a token waits that long after the commit, and only then reports success.
"""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

LEASE_S = 0.1
_T = TypeVar("_T")


class LeasedCache(Generic[_T]):
    """For any thread. None is not cached, so unknown keys take no memory."""

    def __init__(self, read: Callable[[str], _T]) -> None:
        self._read = read
        self._leases: dict[str, tuple[float, _T]] = {}

    def peek(self, key: str) -> _T | None:
        """The value if its lease holds. It never reads."""
        lease = self._leases.get(key)
        return lease[1] if lease and time.monotonic() < lease[0] else None

    def get(self, key: str) -> _T:
        if (cached := self.peek(key)) is not None:
            return cached
        expires_s = time.monotonic() + LEASE_S
        if (value := self._read(key)) is not None:
            self._leases[key] = expires_s, value
        return value
