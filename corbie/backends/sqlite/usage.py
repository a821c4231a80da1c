"""What a tenant and its runs have used. Triggers keep the totals, inside each transaction."""

from collections import Counter
from collections.abc import Iterable

from corbie.backends.meter import BLOBS, StorageMeter, Usage
from corbie.backends.sqlite.store import Store
from corbie.core.limits import RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.engine import quotas

_KINDS = BLOBS, "runs' records", "runs' inputs and definitions", "live runs' state"
_STORED_SIZES = """
    SELECT (SELECT total(size) FROM
               (SELECT max(size, 4096) AS size FROM holds WHERE tenant = ?1 GROUP BY hash)),
           total(record_bytes), total(start_bytes), total(state_bytes)
    FROM trees WHERE tenant = ?1
"""
_ENTRY_SIZES = f"""
    SELECT kind, length(fields) > {quotas.LARGE_ENTRY_BYTES} AS is_large,
           count(*), sum(length(fields) + {RECORD_ENTRY_BYTES})
    FROM record WHERE root = ? GROUP BY kind, is_large
"""
_RUN_SIZES = "SELECT count(*) - 1, count(output), total(length(output)) FROM runs WHERE root = ?"


class SqliteMeter(StorageMeter):
    def __init__(self, store: Store, tenant: str) -> None:
        self._store = store
        self._tenant = tenant

    def usage(self) -> Usage:
        columns = "runs, jobs, time_ms, fuel, stored_bytes, live_runs"
        rows = self._store.query(f"SELECT {columns} FROM usage WHERE tenant = ?", self._tenant)
        return Usage(*rows[0]) if rows else Usage()

    def total(self) -> int:
        return self.usage().stored_bytes

    def by_kind(self) -> Counter[str]:
        (sizes,) = self._store.query(_STORED_SIZES, self._tenant)
        return Counter(dict(zip(_KINDS, map(int, sizes), strict=True)))

    def put_blob(
        self, holder: str, chunks: Iterable[bytes], bytes_max: int | None
    ) -> tuple[str, int]:
        """Store contents within the quota, for as long as `holder` is kept; give hash and size."""

        def hold(digest: str, size: int) -> None:
            with self._store.transaction():
                self._store.hold(self._tenant, holder, digest, size)
                self.check(bytes_max)

        return self._store.blobs(self._tenant).put(self.counted(chunks, bytes_max), hold)


def check_record(store: Store, root: str, bytes_max: int | None) -> None:
    """Raises `QuotaExceeded`. Inside a transaction, what it has written so far counts."""
    sql = "SELECT record_bytes FROM trees WHERE root = ?"
    if bytes_max is None or store.query(sql, root)[0][0] <= bytes_max:
        return
    use: quotas.RecordUse = {}
    for kind, is_large, count, size in store.query(_ENTRY_SIZES, root):
        quotas.add_use(use, quotas.filler_of(kind, is_large), count, size)
    ((children, outputs, output_bytes),) = store.query(_RUN_SIZES, root)
    quotas.add_use(use, quotas.CHILDREN, children, children * RECORD_CHILD_BYTES)
    quotas.add_use(use, quotas.OUTPUTS, outputs, int(output_bytes))
    raise quotas.over_record(bytes_max, use)
