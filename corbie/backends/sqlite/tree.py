"""Loading a tree of runs from the store, and saving its changes."""

import logging
import math
import sqlite3
from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec.structs import replace

from corbie.backends.sqlite import past, usage
from corbie.backends.sqlite.cells import INBOX, CellPacker
from corbie.backends.sqlite.exposures import StoredExposures
from corbie.backends.sqlite.store import Store, stored_definition
from corbie.backends.vault import Vault
from corbie.core.encoding import pack, unpack
from corbie.core.errors import QuotaExceeded, StoreError
from corbie.core.limits import KIB
from corbie.core.units import format_size
from corbie.core.values import Blob
from corbie.engine import quotas
from corbie.engine.model import Run, StartRequest, now_ms
from corbie.engine.retry.claims import assign_claims
from corbie.engine.tree import LiveRun, LiveTree, Setup
from corbie.jobs.model import Cost
from corbie.jobs.policy import Policy
from corbie.machines.messages import Request
from corbie.machines.state import State
from corbie.machines.step import outstanding

# Updating the usage totals at every step would add pages to each commit, so they may lag by this
# much. The slack also lets a run record its end, such as a cancel, when a quota is used up.
_UNCOUNTED_BYTES_MAX = 16 * KIB
_COMMIT_TO_STEP = 4  # The limit on the state in one commit, as a multiple of `step_bytes_max`.


class LocalRun(LiveRun):
    tree: "Tree"
    held = 0
    """How many of `events` are in the store's inbox too."""


class Tree(LiveTree[LocalRun]):
    """Also the `JobStorage` of its jobs."""

    def __init__(
        self, store: Store, vault: Vault, root: str, policy_of: Callable[[str], Policy]
    ) -> None:
        self._store = store
        self._policy_of = policy_of
        tenant, definition, sealed, start, last_entry = store.query(
            "SELECT tenant, definition, secrets, orders.body,"
            " (SELECT max(number) FROM record WHERE root = ?1)"
            " FROM trees JOIN orders USING (root) WHERE root = ?1",
            root,
        )[0]
        self.start: StartRequest = unpack(start)
        super().__init__(
            root,
            tenant,
            stored_definition(store, definition),
            last_entry or 0,
            past.load_history(store, root, self.start),
            now_ms,
        )
        self._vault, self._sealed = vault, sealed
        self._meter = usage.SqliteMeter(store, tenant)
        self.exposures = StoredExposures(store, root)
        self.resumed: list[tuple[LocalRun, Request]] = []
        """The jobs, computations and timers that were unfinished, for the driver to start again."""
        self.has_mail = True
        self.cells = CellPacker(store, root, is_weighed=self.policy.stored_bytes_max is not None)
        self._counted_weight = 0
        self._load_runs()

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Opened when a job needs them, so that a run can be cancelled without the key."""
        return self._vault.open(self._sealed, self.root) if self._sealed else {}

    @property
    def policy(self) -> Policy:
        return self._policy_of(self.tenant)

    def open_blob(self, blob: Blob) -> int:
        return self._store.blobs(self.tenant).open(blob.hash)

    def store_blob(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        try:
            return self._meter.put_blob(self.root, chunks, self.policy.stored_bytes_max)
        except StoreError as error:
            raise StoreError(self.public_message(error)) from None

    def public_message(self, error: StoreError) -> str:
        """The text for a job's error. A tenant gets no details, which go to the operator's log."""
        if self.policy.ceiling is None:
            return str(error)
        logging.getLogger("corbie").error("the store failed", exc_info=error)
        return "the server's store failed; tell its operator"

    def is_stalled(self) -> bool:
        runs = self.runs.values()
        return not self.ready and all(len(run.requests) == len(run.children) for run in runs)

    def read_mail(self, db: sqlite3.Connection) -> None:
        """Take in the events from outside. They leave the inbox with this transaction."""
        self.has_mail = False
        unread = "FROM inbox WHERE root = ? AND is_held = 0"
        mail = db.execute(f"SELECT run, body {unread} ORDER BY number", (self.root,)).fetchall()
        if mail:
            db.execute(f"DELETE {unread}", (self.root,))
        for id, body in mail:
            if run := self.runs.get(id):
                run.receive(unpack(body))

    def save(self, db: sqlite3.Connection) -> None:
        """Write what changed since the last call, or raise `QuotaExceeded` if it is too much."""
        policy = self.policy
        entries = [(self.root, *row) for row in self.rows]
        db.executemany("INSERT INTO record VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries)
        if self.new_used:
            db.executemany("INSERT OR IGNORE INTO used VALUES (?, ?)", self.new_used)
        if self.history.unsaved_claims:
            past.save_claims(db, self.root, self.history)
        count = _bounded(quotas.step_bytes_max(policy))
        for run in self.changed.values():
            self._save_run(db, run, count)
        for run in self.ready.values():
            for event in run.events[run.held :]:
                count(len(body := self.cells.pack(run.id, INBOX, event)))
                sql = "INSERT INTO inbox (root, run, body, is_held) VALUES (?, ?, ?, 1)"
                db.execute(sql, (self.root, run.id, body))
            run.held = len(run.events)
        count(self.cells.save_parts(db))
        self.rows, self.new_used, self.changed = [], [], {}
        top = self.runs.get(self.root)
        uncounted = self.new_bytes + abs(self.cells.weights.total_bytes - self._counted_weight)
        if not top or top.summary.status == "waiting" or uncounted > _UNCOUNTED_BYTES_MAX:
            self._count_usage(db, policy)

    def _save_run(
        self, db: sqlite3.Connection, run: LocalRun, count: Callable[[int], None]
    ) -> None:
        written, removed = [], []
        for key, cell in run.state.take_changes().items():
            if cell is None:
                self.cells.remove(run.id, key)
                removed.append((run.id, key))
            else:
                written.append((run.id, key, body := self.cells.pack(run.id, key, cell)))
                count(len(body))
        sql = (
            "INSERT INTO cells VALUES (?, ?, ?)"
            " ON CONFLICT (run, key) DO UPDATE SET body = excluded.body"
        )
        db.executemany(sql, written)
        db.executemany("DELETE FROM cells WHERE run = ? AND key = ?", removed)
        summary = replace(run.summary, cost=run.cost, output=None)
        output = None if run.summary.output is None else pack(run.summary.output)
        self.new_bytes += len(output or b"")
        db.execute(
            "UPDATE runs SET status = ?, step = ?, ended_ms = ?, summary = ?, output = ?"
            " WHERE id = ?",
            (summary.status, run.step, run.ended_ms, pack(summary), output, run.id),
        )

    def _count_usage(self, db: sqlite3.Connection, policy: Policy) -> None:
        if (cost := self.new_cost).time_ms:
            db.execute(
                "UPDATE usage SET jobs = jobs + ?, time_ms = time_ms + ?, fuel = fuel + ?"
                " WHERE tenant = ?",
                (cost.jobs, cost.time_ms, float(cost.fuel), self.tenant),
            )
        sql = "UPDATE trees SET record_bytes = record_bytes + ?, state_bytes = ?"
        if not self.runs:
            sql += ", is_live = 0, owner = NULL, secrets = NULL"
        self._counted_weight = weight = self.cells.weights.total_bytes
        db.execute(f"{sql} WHERE root = ?", (self.new_bytes, weight, self.root))
        new_bytes, self.new_bytes, self.new_cost = self.new_bytes, 0, Cost()
        try:
            usage.check_record(self._store, self.root, policy.record_bytes_max)
            self._meter.check(policy.stored_bytes_max)
        except QuotaExceeded as error:
            if not self.runs and not self.is_failing and new_bytes > _UNCOUNTED_BYTES_MAX:
                raise  # Its end is undone, so that one last step cannot store any amount.
            self.fail(str(error))

    def _load_runs(self) -> None:
        rows = self._store.query(
            "SELECT step, setup, summary FROM runs WHERE root = ? AND ended_ms IS NULL"
            " ORDER BY rowid",
            self.root,
        )
        for step, setup, packed in rows:
            summary = unpack(packed)
            run = LocalRun(self, self.runs.get(summary.parent), unpack(setup), summary)
            run.step = step
            if step:
                cells = self._store.query("SELECT key, body FROM cells WHERE run = ?", run.id)
                run.state = State(
                    {key: self.cells.unpack(run.id, key, body) for key, body in cells}
                )
                run.requests = {request.id: request for request in outstanding(run.state)}
                self.resumed += [(run, request) for request in run.requests.values()]
            self.add(run)
            if self.start.retry_of and not self.start.origin:  # Format 1 stored no claims.
                assign_claims(run, run.requests.values())
        sql = "SELECT run, body FROM inbox WHERE root = ? AND is_held = 1 ORDER BY number"
        for id, body in self._store.query(sql, self.root) if self.entry_count else ():
            if id in self.runs:
                self.runs[id].receive(self.cells.unpack(id, INBOX, body))
                self.runs[id].held += 1


def insert_run(
    db: sqlite3.Connection, root: str, tenant: str, setup: Setup, run: Run, keep_ms: int
) -> None:
    db.execute(
        "INSERT INTO runs (id, root, tenant, parent, status, keep_ms, setup, summary)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (run.id, root, tenant, run.parent, run.status, keep_ms, pack(setup), pack(run)),
    )


def _bounded(bytes_max: int | None) -> Callable[[int], None]:
    """Counts the state that one commit writes: a step can copy one value into many cells."""
    bytes_left = _COMMIT_TO_STEP * bytes_max if bytes_max else math.inf

    def count(size: int) -> None:
        nonlocal bytes_left
        if (bytes_left := bytes_left - size) < 0:
            assert bytes_max
            raise QuotaExceeded(
                f"the state that one step wrote exceeded the quota of"
                f" {format_size(_COMMIT_TO_STEP * bytes_max)}; pass large data as blobs"
            )

    return count
