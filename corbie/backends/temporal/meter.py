"""A worker's count of the bytes that one tenant has in the shared store, which keeps no totals."""

import math
import threading
import time
from collections.abc import Iterable, Iterator

from corbie.backends.temporal.tenant_store import TenantStore
from corbie.engine import quotas

_FRESH_S = 60


class StoredBytes:
    """What was measured lately, and what this worker has added since. For any thread."""

    def __init__(self, shelf: TenantStore) -> None:
        self._shelf = shelf
        self._lock = threading.Lock()
        self._measured_s = -math.inf
        self._bytes = 0

    def counted(self, chunks: Iterable[bytes], bytes_max: int | None) -> Iterator[bytes]:
        """The chunks of a new blob, until they pass the quota: then it raises `QuotaExceeded`."""
        size = 0
        for chunk in chunks:
            if bytes_max is not None and not self._add(len(chunk), bytes_max):
                self._add(-size, math.inf)
                raise quotas.over_stored(bytes_max)
            size += len(chunk)
            yield chunk

    def _add(self, size: int, bytes_max: float) -> bool:
        with self._lock:
            if size > 0 and time.monotonic() - self._measured_s > _FRESH_S:
                self._bytes = self._shelf.store.size(self._shelf.home)
                self._measured_s = time.monotonic()
            if fits := self._bytes + size <= bytes_max:
                self._bytes += size
            return fits
