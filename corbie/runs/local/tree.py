"""A top run and its live descendants, in a driver's memory: loading them, and saving changes."""

import sqlite3
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from corbie.base.records import Record, pack, unpack
from corbie.base.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.jobs.model import Cost
from corbie.machines.messages import Event, Request
from corbie.machines.state import State
from corbie.permissions.layers import Layer
from corbie.runs.local.kept import KeptJobs
from corbie.runs.local.store import Store
from corbie.runs.model import Order, Run, now_ms
from corbie.runs.vault import Vault


class Setup(Record, frozen=True):
    """What is fixed about a run when it starts."""

    machine: str
    layers: list[Layer]
    request: int | None = None
    """The parent's request that it answers."""
    lineage: list[str] = []
    """The jobs that lead from the top run down to it."""


class LiveRun:
    def __init__(self, tree: "Tree", parent: "LiveRun | None", setup: Setup, summary: Run) -> None:
        self.id = summary.id
        self.tree = tree
        self.parent = parent
        self.setup = setup
        self.machine = tree.definition.machines[setup.machine]
        self.summary = summary
        self.cost = summary.cost
        self.state = State()
        self.step = 0
        self.ended_ms: int | None = None
        self.events: list[Event] = []
        """Those that have arrived since its last step."""
        self.requests: dict[int, Request] = {}
        self.cancels: dict[int, Callable[[], None]] = {}
        """For each request that has been acted on, how to take it back."""
        self.children: dict[int, LiveRun] = {}
        self._used: set[str] = set()

    def note(self, kind: str, fields: dict[str, Value], fingerprint: bytes | None = None) -> None:
        """Add an entry to the record."""
        tree = self.tree
        tree.entry_count += 1
        tree.new_entries.append(
            (
                tree.root,
                tree.entry_count,
                self.id,
                self.step,
                now_ms(),
                kind,
                pack(fields),
                fingerprint,
            )
        )

    def add_used(self, entry: str) -> None:
        if entry not in self._used:
            self._used.add(entry)
            self.tree.new_used.append((self.id, entry))
            if self.parent:
                self.parent.add_used(entry)

    def add_cost(self, cost: Cost) -> None:
        self.cost += cost
        self.tree.changed[self.id] = self
        if self.parent:
            self.parent.add_cost(cost)


class Tree:
    """Also the `BlobKeeper` of its jobs."""

    def __init__(self, store: Store, vault: Vault, root: str) -> None:
        self.root = root
        self._store = store
        self.tenant, definition, sealed, order, last_entry = store.query(
            "SELECT tenant, definition, secrets, orders.body,"
            " (SELECT max(number) FROM record WHERE root = ?1)"
            " FROM trees JOIN orders USING (root) WHERE root = ?1",
            root,
        )[0]
        self.definition = stored_definition(store, definition)
        self.order: Order = unpack(order)
        self.secrets = vault.open(sealed, root) if sealed else {}
        self.kept = KeptJobs(store, self.order.retry_of)
        self.entry_count: int = last_entry or 0
        self.new_entries: list[tuple[object, ...]] = []
        self.new_used: list[tuple[str, str]] = []
        self.changed: dict[str, LiveRun] = {}
        self.runs: dict[str, LiveRun] = {}
        self._load_runs()

    def open(self, blob: Blob) -> int:
        return self._store.blobs(self.tenant).open(blob.hash)

    def keep(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        return self._store.put_blob(self.tenant, self.root, chunks)

    def save(self, db: sqlite3.Connection) -> None:
        """Write what changed since the last call."""
        db.executemany("INSERT INTO record VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self.new_entries)
        if self.new_used:
            db.executemany("INSERT OR IGNORE INTO used VALUES (?, ?)", self.new_used)
        for run in self.changed.values():
            _save_run(db, run)
        if self.root not in self.runs:
            db.execute(
                "UPDATE trees SET is_live = 0, owner = NULL, secrets = NULL WHERE root = ?",
                (self.root,),
            )
        self.new_entries, self.new_used, self.changed = [], [], {}

    def _load_runs(self) -> None:
        rows = self._store.query(
            "SELECT step, setup, summary FROM runs WHERE root = ? AND ended_ms IS NULL"
            " ORDER BY rowid",
            self.root,
        )
        for step, setup, packed in rows:
            summary = unpack(packed)
            run = LiveRun(self, self.runs.get(summary.parent), unpack(setup), summary)
            run.step = step
            if step:
                cells = self._store.query("SELECT key, body FROM cells WHERE run = ?", run.id)
                run.state = State({key: unpack(body) for key, body in cells})
            if run.parent and run.setup.request is not None:
                run.parent.children[run.setup.request] = run
            self.runs[run.id] = run


def insert_run(
    db: sqlite3.Connection, root: str, tenant: str, setup: Setup, run: Run, keep_ms: int
) -> None:
    db.execute(
        "INSERT INTO runs (id, root, tenant, parent, status, keep_ms, setup, summary)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (run.id, root, tenant, run.parent, run.status, keep_ms, pack(setup), pack(run)),
    )


@lru_cache(maxsize=64)
def stored_definition(store: Store, digest: str) -> Definition:
    definition: Definition = unpack(
        store.query("SELECT body FROM definitions WHERE hash = ?", digest)[0][0]
    )
    return definition


def _save_run(db: sqlite3.Connection, run: LiveRun) -> None:
    changes = run.state.take_changes().items()
    db.executemany(
        "INSERT INTO cells VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
        [(run.id, key, pack(cell)) for key, cell in changes if cell is not None],
    )
    db.executemany(
        "DELETE FROM cells WHERE run = ? AND key = ?",
        [(run.id, key) for key, cell in changes if cell is None],
    )
    summary = replace(run.summary, cost=run.cost)
    db.execute(
        "UPDATE runs SET status = ?, step = ?, ended_ms = ?, summary = ? WHERE id = ?",
        (summary.status, run.step, run.ended_ms, pack(summary), run.id),
    )
