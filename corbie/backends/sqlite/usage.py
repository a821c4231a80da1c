"""What a tenant has used, and the quota on what it stores. Triggers keep the count of bytes."""

from collections.abc import Iterable, Iterator

from corbie.backends.sqlite.store import Store
from corbie.core.encoding import Stored
from corbie.core.limits import RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.engine import quotas
from corbie.jobs.policy import Policy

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


class Usage(Stored, frozen=True):
    """`runs`, `jobs`, `time_ms` and `fuel` only grow. The other two are as of now."""

    runs: int = 0
    jobs: int = 0
    time_ms: float = 0
    fuel: float = 0
    stored_bytes: int = 0
    live_runs: int = 0


def usage_of(store: Store, tenant: str) -> Usage:
    sql = "SELECT runs, jobs, time_ms, fuel, stored_bytes, live_runs FROM usage WHERE tenant = ?"
    rows = store.query(sql, tenant)
    return Usage(*rows[0]) if rows else Usage()


def check_stored(store: Store, tenant: str, bytes_max: int | None, more_bytes: int = 0) -> None:
    """Raises `QuotaExceeded`. Inside a transaction, what it has written so far counts."""
    if bytes_max is not None and usage_of(store, tenant).stored_bytes + more_bytes > bytes_max:
        ((blobs, records, starts, states),) = store.query(_STORED_SIZES, tenant)
        sizes = {
            "blobs": blobs + more_bytes,
            "runs' records": records,
            "runs' inputs and definitions": starts,
            "live runs' state": states,
        }
        raise quotas.over_stored(bytes_max, {what: int(size) for what, size in sizes.items()})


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


def check_new_run(store: Store, tenant: str, policy: Policy) -> None:
    """Raises `QuotaExceeded`, inside the transaction that has added the run."""
    check_stored(store, tenant, policy.stored_bytes_max)
    most = policy.live_runs_max
    if most is not None and usage_of(store, tenant).live_runs > most:
        raise quotas.over_queued(most)


def put_blob(
    store: Store, tenant: str, holder: str, chunks: Iterable[bytes], bytes_max: int | None
) -> tuple[str, int]:
    """Store contents for as long as `holder` needs them, within the quota; give hash and size."""

    def within_quota() -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            size += len(chunk)
            check_stored(store, tenant, bytes_max, size)
            yield chunk

    def hold_now(digest: str, size: int) -> None:
        with store.transaction():
            store.hold(tenant, holder, digest, size)
            check_stored(store, tenant, bytes_max)

    return store.blobs(tenant).put(within_quota(), hold_now)
