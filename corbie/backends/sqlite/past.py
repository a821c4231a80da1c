"""The past jobs that a tree has inherited, and those that it leaves to its own retry."""

import sqlite3
from collections.abc import Iterable

from corbie.backends.sqlite.store import Store, stored_definition
from corbie.core.encoding import pack, unpack
from corbie.engine.model import Row, StartRequest
from corbie.engine.retry.history import History
from corbie.engine.retry.past import PastJob, past_jobs

ROW_COLUMNS = "number, run, step, at_ms, kind, fields, fingerprint"
_ARCHIVED = "gc"  # In place of a claim: the job is the tree's own, so the tree must not reuse it.

JobRow = tuple[str, str, str | None, bytes]


def load_history(store: Store, root: str, start: StartRequest) -> History:
    if start.retry_of and not start.origin:  # Format 1 stored only the link to the earlier run.
        return History(root, jobs_left_by(store, start.retry_of))
    jobs = _stored(store, root) if start.retry_of else []
    return History(start.origin or root, [job for job in jobs if job.claim != _ARCHIVED])


def jobs_left_by(store: Store, root: str) -> list[PastJob]:
    """What a retry of the tree inherits."""
    sql = "SELECT definition, body FROM trees JOIN orders USING (root) WHERE root = ?"
    if not (found := store.query(sql, root)):
        return []
    start: StartRequest = unpack(found[0][1])
    inherited = _stored(store, root)
    if start.retry_of and not start.origin:
        inherited = jobs_left_by(store, start.retry_of) + inherited
    sql = f"SELECT {ROW_COLUMNS} FROM record WHERE root = ? AND kind != 'log' ORDER BY number"
    rows = map(Row._make, store.query(sql, root))
    return past_jobs(root, stored_definition(store, found[0][0]), inherited, rows)


def rows_of(root: str, jobs: Iterable[PastJob]) -> list[JobRow]:
    return [(root, job.request, job.claim, pack(job)) for job in jobs]


def insert(db: sqlite3.Connection, rows: list[JobRow]) -> None:
    db.executemany(
        "INSERT INTO past_jobs VALUES (?, ?, ?, ?)"
        " ON CONFLICT (root, request) DO UPDATE SET body = excluded.body",
        rows,
    )


def save_claims(db: sqlite3.Connection, root: str, history: History) -> None:
    claims = [(job.claim, root, job.request) for job in history.unsaved_claims]
    db.executemany("UPDATE past_jobs SET claim = ? WHERE root = ? AND request = ?", claims)
    history.unsaved_claims = []


def archive(store: Store, db: sqlite3.Connection, root: str, rows: list[Row]) -> None:
    """Keep what a retry needs of entries that gc removes. `rows` has the start of every child too.

    A loop can run any number of jobs, so after its first round only their effects are counted.
    """
    ((digest,),) = store.query("SELECT definition FROM trees WHERE root = ?", root)
    jobs, removed = [], {}
    for job in past_jobs(root, stored_definition(store, digest), (), rows):
        job.claim = _ARCHIVED
        if "#" not in job.path:
            jobs.append(job)
        elif job.had_effect:
            if (request := f"removed {job.stage}") not in removed:
                sql = "SELECT body FROM past_jobs WHERE root = ? AND request = ?"
                counted = sum(unpack(body).count for (body,) in store.query(sql, root, request))
                removed[request] = PastJob(
                    request=request,
                    run="",
                    path=f"{job.stage}#",
                    status="removed",
                    used=job.used,
                    count=counted,
                    claim=_ARCHIVED,
                )
            removed[request].count += 1
    insert(db, rows_of(root, [*jobs, *removed.values()]))


def _stored(store: Store, root: str) -> list[PastJob]:
    jobs = []
    sql = "SELECT claim, body FROM past_jobs WHERE root = ? ORDER BY rowid"
    for claim, body in store.query(sql, root):
        jobs.append(unpack(body))
        jobs[-1].claim = claim
    return jobs
