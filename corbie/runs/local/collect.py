"""Removing what has passed its `keep:`. Safe beside live runs, in this process or another."""

from corbie.base.limits import BLOB_GRACE_MS, RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.base.records import blobs_packed
from corbie.runs.local.store import Store
from corbie.runs.model import Collected, now_ms

_TREES_PER_COMMIT = 200
_RECOUNT = f"""
    UPDATE trees SET record_bytes =
        (SELECT total(length(fields) + {RECORD_ENTRY_BYTES}) FROM record WHERE root = ?1)
        + (SELECT count(*) * {RECORD_CHILD_BYTES} FROM runs WHERE root = ?1 AND id != root)
        + (SELECT total(length(output)) FROM runs WHERE root = ?1)
    WHERE root = ?1
"""


def collect(store: Store) -> Collected:
    now = now_ms()
    runs = _remove_trees(store, now) + _remove_children(store, now)
    _trim_live_trees(store, now)
    with store.transaction() as db:
        db.execute("DELETE FROM definitions WHERE hash NOT IN (SELECT definition FROM trees)")
        db.execute(
            "DELETE FROM holds WHERE at_ms < ? AND holder NOT IN (SELECT root FROM trees)",
            (now - BLOB_GRACE_MS,),
        )
    freed = _remove_blobs(store, now)
    store.query("PRAGMA incremental_vacuum")
    return Collected(runs, len(freed), sum(freed))


def _remove_trees(store: Store, now: int) -> int:
    roots = store.query("SELECT id FROM runs WHERE id = root AND ended_ms + keep_ms <= ?", now)
    for first in range(0, len(roots), _TREES_PER_COMMIT):
        with store.transaction() as db:
            some = roots[first : first + _TREES_PER_COMMIT]
            db.executemany("DELETE FROM trees WHERE root = ?", some)
            db.executemany("DELETE FROM holds WHERE holder = ?", some)
    return len(roots)


def _remove_children(store: Store, now: int) -> int:
    """Those that have passed their own `keep:` before their top run has, with all below them."""
    with store.transaction() as db:
        removed = db.execute(
            "WITH RECURSIVE old(id, tenant) AS ("
            " SELECT id, tenant FROM runs WHERE id != root AND ended_ms + keep_ms <= ?"
            " UNION SELECT runs.id, runs.tenant FROM runs, old"
            " WHERE runs.tenant = old.tenant AND parent = old.id)"
            " DELETE FROM runs WHERE id IN (SELECT id FROM old) RETURNING root",
            (now,),
        ).fetchall()
        db.executemany(
            "DELETE FROM record WHERE root = ?1"
            " AND run NOT IN (SELECT id FROM runs WHERE root = ?1)"
            " AND number < (SELECT max(number) FROM record WHERE root = ?1)",
            set(removed),
        )
        db.executemany(_RECOUNT, set(removed))
    return len(removed)


def _trim_live_trees(store: Store, now: int) -> None:
    """A run that never ends sheds its old entries, and the blobs that only they mentioned."""
    overdue = store.query(
        "SELECT root, ?1 - keep_ms FROM trees JOIN runs USING (root)"
        " WHERE is_live AND id = root AND"
        " (SELECT at_ms FROM record WHERE root = id ORDER BY number LIMIT 1) < ?1 - keep_ms",
        now,
    )
    for root, before_ms in overdue:
        with store.transaction() as db:
            # The last entry stays, so that numbers never repeat.
            db.execute(
                "DELETE FROM record WHERE root = ?1 AND at_ms < ?2"
                " AND number < (SELECT max(number) FROM record WHERE root = ?1)",
                (root, before_ms),
            )
            db.execute(_RECOUNT, (root,))
            sql = "SELECT hash FROM holds WHERE holder = ? AND at_ms < ?"
            old = {digest for (digest,) in db.execute(sql, (root, now - BLOB_GRACE_MS))}
            for (body,) in db.execute(_EVERY_VALUE_OF_A_TREE, (root,)) if old else ():
                old -= {blob.hash for blob in blobs_packed(body)}
            sql = "DELETE FROM holds WHERE holder = ? AND hash = ?"
            db.executemany(sql, [(root, digest) for digest in old])


_EVERY_VALUE_OF_A_TREE = """
    SELECT body FROM runs JOIN cells ON run = id WHERE root = ?1
    UNION ALL SELECT output FROM runs WHERE root = ?1 AND output IS NOT NULL
    UNION ALL SELECT body FROM orders WHERE root = ?1
    UNION ALL SELECT body FROM inbox WHERE root = ?1
    UNION ALL SELECT fields FROM record WHERE root = ?1
    UNION ALL SELECT fields FROM record WHERE root = (SELECT retry_of FROM orders WHERE root = ?1)
"""


def _remove_blobs(store: Store, now: int) -> list[int]:
    freed = []
    sql = "SELECT 1 FROM holds WHERE tenant = ? AND hash = ? LIMIT 1"
    for tenant in store.tenants_with_blobs():
        blobs = store.blobs(tenant)
        blobs.remove_partial(now - BLOB_GRACE_MS)
        for digest in blobs.hashes():
            if not store.query(sql, tenant, digest):
                with (
                    store.transaction() as db
                ):  # No hold is added between the look and the removal.
                    if not db.execute(sql, (tenant, digest)).fetchone():
                        freed.append(blobs.remove(digest))
    return freed
