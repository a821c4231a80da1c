"""Removing what is older than its `keep:`. Safe beside live runs, in this process or another."""

import sqlite3

from corbie.backends.sqlite import past
from corbie.backends.sqlite.store import Store
from corbie.core.encoding import blobs_packed, unpack
from corbie.core.limits import BLOB_GRACE_MS, RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.engine.model import Collected, Row, Run, now_ms

_TREES_PER_COMMIT = 200
# A retry of format 1 has no past jobs of its own, and reads those of the run before it.
_EXPIRED_TREES = """
    SELECT id FROM runs WHERE id = root AND ended_ms + keep_ms <= ?1 AND id NOT IN (
        SELECT retry_of FROM orders JOIN runs ON id = orders.root
        WHERE retry_of IS NOT NULL AND (ended_ms IS NULL OR ended_ms + keep_ms > ?1)
        AND NOT EXISTS (SELECT 1 FROM past_jobs WHERE past_jobs.root = orders.root)
    )
"""
_EXPIRED_CHILDREN = """
    WITH RECURSIVE old(id, tenant) AS (
        SELECT id, tenant FROM runs WHERE root = ?1 AND id != root AND ended_ms + keep_ms <= ?2
        UNION SELECT runs.id, runs.tenant FROM runs, old
        WHERE runs.tenant = old.tenant AND parent = old.id
    )
    SELECT id FROM old
"""
_DELETE_UNUSED_DEFINITIONS = (
    "DELETE FROM definitions WHERE hash NOT IN (SELECT definition FROM trees)"
)
_RECOUNT = f"""
    UPDATE trees SET record_bytes =
        (SELECT total(length(fields) + {RECORD_ENTRY_BYTES}) FROM record WHERE root = ?1)
        + (SELECT count(*) * {RECORD_CHILD_BYTES} FROM runs WHERE root = ?1 AND id != root)
        + (SELECT total(length(body)) FROM past_jobs WHERE root = ?1 AND claim = 'gc')
        + (SELECT total(length(output)) FROM runs WHERE root = ?1)
    WHERE root = ?1
"""


def collect(store: Store) -> Collected:
    now = now_ms()
    roots = store.query(_EXPIRED_TREES, now)
    remove_trees(store, [root for (root,) in roots])
    children = _remove_children(store, now)
    _trim_live_trees(store, now)
    freed = remove_unused(store)
    store.give_back_space()
    return Collected(len(roots) + children, len(freed), sum(freed))


def remove_trees(store: Store, roots: list[str]) -> None:
    for first in range(0, len(roots), _TREES_PER_COMMIT):
        with store.transaction() as db:
            some = [(root,) for root in roots[first : first + _TREES_PER_COMMIT]]
            # Whoever retries an older run of the chain must still come to the latest.
            db.executemany(
                "UPDATE orders SET retry_of = (SELECT retry_of FROM orders WHERE root = ?1)"
                " WHERE retry_of = ?1",
                some,
            )
            db.executemany("DELETE FROM trees WHERE root = ?", some)
            db.executemany("DELETE FROM holds WHERE holder = ?", some)


def remove_tenant(store: Store, tenant: str) -> None:
    """Remove the data of a tenant that has no live runs."""
    with store.transaction() as db:
        for table in ("trees", "holds", "secrets", "usage"):
            db.execute(f"DELETE FROM {table} WHERE tenant = ?", (tenant,))
        db.execute(_DELETE_UNUSED_DEFINITIONS)
    store.blobs(tenant).remove_all()


def remove_unused(store: Store) -> list[int]:
    """Remove the definitions and blobs that no tree needs; give the size of each blob."""
    now = now_ms()
    with store.transaction() as db:
        db.execute(_DELETE_UNUSED_DEFINITIONS)
        db.execute(
            "DELETE FROM holds WHERE at_ms < ? AND holder NOT IN (SELECT root FROM trees)",
            (now - BLOB_GRACE_MS,),
        )
    return _remove_blobs(store, now)


def _remove_children(store: Store, now: int) -> int:
    """Remove children whose own `keep:` expired before their top run's, and all below them."""
    sql = "SELECT DISTINCT root FROM runs WHERE id != root AND ended_ms + keep_ms <= ?"
    count = 0
    for (root,) in store.query(sql, now):
        with store.transaction() as db:
            ids = db.execute(_EXPIRED_CHILDREN, (root, now)).fetchall()
            count += len(ids)
            db.executemany("DELETE FROM runs WHERE id = ?", ids)
            _remove_entries(store, db, root, "run NOT IN (SELECT id FROM runs WHERE root = ?1)")
    return count


def _remove_entries(
    store: Store, db: sqlite3.Connection, root: str, condition: str, *parameters: object
) -> None:
    """Remove entries of a tree that stays, and keep what its retry would need of them."""
    # The last entry stays, so that numbers never repeat.
    old = f"({condition}) AND number < (SELECT max(number) FROM record WHERE root = ?1)"
    sql = (
        f"SELECT {past.ROW_COLUMNS}, {old} FROM record WHERE root = ?1"
        f" AND (kind = 'job_started' OR (kind != 'log' AND {old})) ORDER BY number"
    )
    rows, starts = [], {}
    for *columns, is_old in db.execute(sql, (root, *parameters)):
        row = Row(*columns)
        fields = unpack(row.fields) if row.kind in ("job_started", "job_ended") else {}
        if is_old or "child" in fields:
            rows.append(row)
        if is_old and row.kind == "job_started":
            starts[row.run, fields["id"]] = row
        elif row.kind == "job_ended":
            starts.pop((row.run, fields["id"]), None)
    top: Run = unpack(store.query("SELECT summary FROM runs WHERE id = ?", root)[0][0])
    if top.status != "done" or top.handled:
        past.archive(store, db, root, rows)
    db.execute(f"DELETE FROM record WHERE root = ?1 AND {old}", (root, *parameters))
    # The start of a job stays for as long as its end does, or is yet to come.
    sql = "INSERT INTO record SELECT ?, ?, ?, ?, ?, ?, ?, ? FROM runs WHERE id = ?3"
    db.executemany(sql, [(root, *row) for row in starts.values()])
    db.execute(_RECOUNT, (root,))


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
            _remove_entries(store, db, root, "at_ms < ?2", before_ms)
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
    UNION ALL SELECT body FROM parts WHERE root = ?1
    UNION ALL SELECT body FROM past_jobs WHERE root = ?1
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
                with store.transaction() as db:  # So that no hold is added meanwhile.
                    if not db.execute(sql, (tenant, digest)).fetchone():
                        freed.append(blobs.remove(digest))
    return freed
