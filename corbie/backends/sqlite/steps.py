"""Steps inside one transaction: every command that needs nothing but the store is carried out here.

So a parent and its child always agree after a crash. What reaches outside (a job, a computation,
a timer) is only collected, for the driver to act on once the transaction has been committed.
"""

import os
import sqlite3
import time

from corbie.backends.sqlite.cells import INBOX
from corbie.backends.sqlite.tree import LocalRun, Tree, insert_run
from corbie.engine.model import Run, new_run_id, now_ms
from corbie.engine.observer import Observer
from corbie.engine.steps import Steps
from corbie.engine.summaries import SEED_BYTES
from corbie.engine.tree import LiveRun, Setup


class SqliteSteps(Steps[LocalRun]):
    def __init__(self, db: sqlite3.Connection, tree: Tree, observers: list[Observer]) -> None:
        super().__init__(now_ms(), tree.start.values, tree.policy)
        self._db = db
        self._observers = observers
        self._tree = tree

    def take_steps(self, until_s: float) -> None:
        """Until no run has events or time is up, since a parent and child can message for ever."""
        tree = self._tree
        while tree.ready:
            _, run = tree.ready.popitem(last=False)
            if run.held:
                sql = "DELETE FROM inbox WHERE root = ? AND is_held = 1 AND run = ?"
                self._db.execute(sql, (tree.root, run.id))
                tree.cells.remove(run.id, INBOX)
                run.held = 0
            self.step_run(run)
            if time.monotonic() > until_s:
                return

    def child_id(self, setup: Setup) -> str:
        id = new_run_id()
        for observer in self._observers:
            id = observer.child_id(setup.lineage, id)
        while self._db.execute("SELECT 1 FROM runs WHERE id = ?", (id,)).fetchone():
            id = new_run_id()
        return id

    def child_seed(self, id: str) -> bytes:
        return os.urandom(SEED_BYTES)

    def add_child(self, parent: LocalRun, setup: Setup, summary: Run) -> LocalRun:
        tree = self._tree
        child = LocalRun(tree, parent, setup, summary)
        insert_run(self._db, tree.root, tree.tenant, setup, summary, child.machine.keep_ms)
        return child

    def set_tickets(self, run: LiveRun, tickets: dict[str, str]) -> None:
        old, new = run.summary.tickets.items(), tickets.items()
        for _, value in old - new:
            self._db.execute("DELETE FROM tickets WHERE run = ? AND value = ?", (run.id, value))
        for name, value in new - old:
            sql = "INSERT INTO tickets (run, name, value) VALUES (?, ?, ?)"
            self._db.execute(sql, (run.id, name, value))
