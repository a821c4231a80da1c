"""Counts one tenant's bytes in the shared store, which keeps no totals."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from corbie.backends.meter import BLOBS, StorageMeter
from corbie.backends.temporal.tenant_store import TenantStore

RUNS = "runs' inputs and records"
_FRESH_S = 60


class StoredBytes(StorageMeter):
    """What was measured in the last minute, plus what this process has added since."""

    def __init__(self, store: TenantStore) -> None:
        self._shared, self._home = store.store, store.home
        self._lock = threading.RLock()
        self._stale_s = -math.inf
        self._sizes = Counter[str]()

    def total(self) -> int:
        return self.by_kind().total()

    def by_kind(self) -> Counter[str]:
        with self._lock:
            if time.monotonic() > self._stale_s:
                sizes = Counter[str]()
                for folder in self._shared.folders(self._home):
                    kind = BLOBS if folder == "blobs" else RUNS
                    sizes[kind] += self._shared.size(f"{self._home}/{folder}")
                self._sizes, self._stale_s = sizes, time.monotonic() + _FRESH_S
            return self._sizes.copy()

    def invalidate(self) -> None:
        with self._lock:
            self._stale_s = -math.inf

    def add(self, bytes_max: int | None, size: int, kind: str) -> None:
        """Count bytes that are about to be stored, or raise `QuotaExceeded`."""
        with self._lock:
            self.check(bytes_max, size, kind)
            self._sizes[kind] += size

    def counted(self, chunks: Iterable[bytes], bytes_max: int | None) -> Iterator[bytes]:
        size = 0
        for chunk in super().counted(chunks, bytes_max):
            size += len(chunk)
            yield chunk
        self.add(bytes_max, size, BLOBS)
