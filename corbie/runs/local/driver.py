"""The loop that drives a store's runs: gather events, take steps, commit, and only then act.

It has a thread of its own. The methods under "From any thread" are its whole outside; everything
else runs on that thread.
"""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from corbie.base.errors import CorbieError, StoreError
from corbie.base.limits import UNCOMMITTED_JOBS_MAX
from corbie.base.records import unpack
from corbie.jobs.forker import Forker
from corbie.jobs.pool import Pool
from corbie.jobs.task import ComputeTask
from corbie.machines import messages
from corbie.machines.messages import Event, JobEnded, Request
from corbie.machines.step import outstanding
from corbie.runs.local.job import LocalJob
from corbie.runs.local.presence import Presence, is_alive
from corbie.runs.local.secrets import StoredSecrets
from corbie.runs.local.stepper import SEED_BYTES, Stepper
from corbie.runs.local.store import Store
from corbie.runs.local.timers import Timers
from corbie.runs.local.tree import LiveRun, Tree
from corbie.runs.model import Policy
from corbie.runs.vault import key_file_in

_GATHER_S = 0.02  # How long what nothing waits for may wait, so that many share one commit.
_UNCOMMITTED_ENTRIES_MAX = 2000


class Driver:
    """Drives the trees that it owns.

    Without a `forker` it takes steps but starts nothing, which is enough to cancel a run. With
    `adopts` it takes every unfinished run that has no driver, whatever the tenant.
    """

    def __init__(
        self,
        store: Store,
        forker: Forker | None,
        *,
        policy_of: Callable[[str], Policy],
        protected: Iterable[str] = (),
        adopts: bool = False,
    ) -> None:
        self.store = store
        self.secrets = StoredSecrets(store)
        self.faults: dict[str, CorbieError] = {}
        """Why this driver had to let go of a tree, by its root. The store holds its last step."""
        self._watchers: dict[str, list[Callable[[], None]]] = {}
        self._watchers_lock = threading.Lock()
        self._forker = forker
        self._policy_of = policy_of
        self._protected = [str(store.directory), str(key_file_in(store.directory)), *protected]
        self._adopts = adopts
        self._presence = Presence(store.directory, adopts=adopts)
        self.name = self._presence.name
        self._trees: dict[str, Tree] = {}
        self._pools: dict[str, Pool] = {}
        self._ready: dict[str, LiveRun] = {}
        self._unsaved: dict[str, Tree] = {}
        self._resumed: list[tuple[LiveRun, Request]] = []
        self._uncommitted_jobs = 0
        self._has_mail = False
        self._commit: asyncio.Handle | None = None
        self._commit_is_urgent = False
        self._loop = asyncio.SelectorEventLoop()
        self._timers = Timers(self._loop)
        self._loop.add_reader(self._presence.descriptor, self._on_wake)
        if adopts:
            self._loop.call_soon(self._on_wake)
        self._thread = threading.Thread(target=self._loop.run_forever, name="corbie", daemon=True)
        self._thread.start()

    # From any thread

    def take(self, root: str) -> None:
        """Drive a tree that names this driver as its owner."""
        self.faults.pop(root, None)
        self._loop.call_soon_threadsafe(self._load, root)

    def claim(self, root: str) -> None:
        """Become the owner of a live tree, unless another driver that is alive owns it."""
        for (owner,) in self.store.query("SELECT owner FROM trees WHERE root = ?", root):
            if owner == self.name or not is_alive(self.store.directory, owner):
                with self.store.transaction() as db:
                    sql = "UPDATE trees SET owner = ? WHERE root = ? AND is_live AND owner IS ?"
                    is_ours = db.execute(sql, (self.name, root, owner)).rowcount
                if is_ours:
                    self.take(root)

    @contextmanager
    def watching(self, run: str, on_end: Callable[[], None]) -> Iterator[None]:
        """In the block, the driver's thread calls `on_end` once the run's end is stored."""
        with self._watchers_lock:
            self._watchers.setdefault(run, []).append(on_end)
        try:
            yield
        finally:
            with self._watchers_lock:
                self._watchers[run].remove(on_end)
                if not self._watchers[run]:
                    del self._watchers[run]

    def is_stalled(self, root: str) -> bool:
        """Whether only an event or an answer from outside can move the tree."""

        async def look() -> bool:
            tree = self._trees.get(root)
            return bool(tree) and not any(
                run.events or len(run.requests) > len(run.children)
                for run in self._trees[root].runs.values()
            )

        return asyncio.run_coroutine_threadsafe(look(), self._loop).result()

    def close(self) -> None:
        """Commit what has finished and stop the rest, which a later driver runs again."""
        self._loop.call_soon_threadsafe(self._stop)
        self._thread.join()
        self._loop.close()
        self._presence.close()

    # Events

    def deliver(self, run: LiveRun, event: Event) -> None:
        run.events.append(event)
        self._ready[run.id] = run
        pool = self._pools.get(run.tree.tenant)
        can_wait = isinstance(event, messages.Emitted)
        if isinstance(event, JobEnded | messages.Evaluated | messages.TimerFired):
            run.requests.pop(event.id, None)
            run.cancels.pop(event.id, None)
        if isinstance(event, JobEnded):
            self._uncommitted_jobs += 1
            can_wait = (
                event.outcome.status == "ok"
                and self._uncommitted_jobs < UNCOMMITTED_JOBS_MAX
                and pool is not None
                and pool.has_backlog
            )
        self.save_soon(run.tree, urgent=not can_wait)

    def save_soon(self, tree: Tree, *, urgent: bool = False) -> None:
        self._unsaved[tree.root] = tree
        self._commit_soon(urgent or len(tree.new_entries) > _UNCOMMITTED_ENTRIES_MAX)

    def _commit_soon(self, urgent: bool) -> None:
        if urgent and not self._commit_is_urgent:
            if self._commit:
                self._commit.cancel()
            self._commit, self._commit_is_urgent = self._loop.call_soon(self._advance), True
        elif not self._commit:
            self._commit = self._loop.call_later(_GATHER_S, self._advance)

    def _on_wake(self) -> None:
        self._presence.drain()
        self._has_mail = True
        self._commit_soon(urgent=True)
        if self._adopts:
            self._adopt_orphans()

    def _adopt_orphans(self) -> None:
        directory = self.store.directory
        for (owner,) in self.store.query("SELECT DISTINCT owner FROM trees WHERE is_live"):
            if not is_alive(directory, owner):
                with self.store.transaction() as db:
                    sql = "UPDATE trees SET owner = ? WHERE is_live AND owner IS ? RETURNING root"
                    roots = db.execute(sql, (self.name, owner)).fetchall()
                for (root,) in roots:
                    self._load(root)

    def _load(self, root: str) -> None:
        if root in self._trees:
            return None
        try:
            tree = Tree(self.store, self.secrets.vault, root)
        except Exception as error:
            return self._let_go([root], error)
        if not tree.runs:
            return None
        self._trees[root] = tree
        self._has_mail = True
        self._commit_soon(urgent=True)
        for run in tree.runs.values():
            if run.step == 0:
                order = tree.order
                start = messages.Start(
                    run=root,
                    input=order.input,
                    values=order.values,
                    seed=os.urandom(SEED_BYTES),
                    timeout_ms=order.timeout_ms,
                )
                self.deliver(run, start)
            else:
                run.requests = {request.id: request for request in outstanding(run.state)}
                self._resumed += [(run, request) for request in run.requests.values()]

    def _read_mail(self, db: sqlite3.Connection) -> None:
        self._has_mail = False
        mail = db.execute(
            "SELECT number, root, run, body FROM inbox CROSS JOIN trees USING (root)"
            " WHERE owner = ? ORDER BY number",
            (self.name,),
        )
        for number, root, id, body in mail.fetchall():
            if tree := self._trees.get(root):
                db.execute("DELETE FROM inbox WHERE number = ?", (number,))
                if run := tree.runs.get(id):
                    self.deliver(run, unpack(body))

    # Steps

    def _advance(self) -> None:
        self._commit_is_urgent = True  # What arrives during this commit is part of it.
        stepper = None
        try:
            with self.store.transaction() as db:
                if self._has_mail:
                    self._read_mail(db)
                stepper = Stepper(db, self._ready.values())
                stepper.take_steps()
                for tree in self._unsaved.values():
                    tree.save(db)
        except Exception as error:
            self._recover(error, stepper.current if stepper else None)
            stepper = None
        resumed = self._resumed
        self._ready, self._unsaved, self._resumed = {}, {}, []
        self._uncommitted_jobs, self._commit, self._commit_is_urgent = 0, None, False
        for run, request in (*resumed, *(stepper.to_start if stepper else ())):
            if request.id in run.requests and self._forker:
                self._act(run, request)
        for id in stepper.ended if stepper else ():
            self._trees.pop(id, None)
            self._tell(id)

    def _act(self, run: LiveRun, request: Request) -> None:
        id = request.id
        match request:
            case messages.RunScript():
                policy = self._policy_of(run.tree.tenant)
                job = LocalJob(self, run, request, policy)
                if kept := run.tree.kept.get(job.fingerprint):
                    return job.repeat(kept)
                pool = self._pool(run.tree.tenant)
                run.cancels[id] = lambda: job.cancel(pool)
                pool.submit(job)
            case messages.Evaluate():
                task = ComputeTask(
                    request.task,
                    lambda computed: self.deliver(run, messages.Evaluated(id, computed)),
                )
                pool = self._pool(run.tree.tenant)
                run.cancels[id] = lambda: pool.cancel(task)
                pool.submit(task)
            case messages.SetTimer():
                run.cancels[id] = self._timers.set(
                    request.due_ms, lambda: self.deliver(run, messages.TimerFired(id))
                )

    def _pool(self, tenant: str) -> Pool:
        if tenant not in self._pools:
            assert self._forker
            policy = self._policy_of(tenant)
            self._pools[tenant] = Pool(
                self._forker,
                self._loop,
                protected=self._protected,
                workers_max=policy.workers_max,
                jobs_per_worker=policy.jobs_per_worker,
            )
        return self._pools[tenant]

    def _recover(self, error: Exception, culprit: Tree | None) -> None:
        """A transaction was rolled back, so the trees in it are ahead of the store: drop them.

        If one tree's step was at fault, the others are loaded again.
        """
        roots = list(self._unsaved)
        if culprit is None or isinstance(error, StoreError):
            return self._let_go(roots, error)
        self._let_go([culprit.root], error)
        for root in roots:
            if self._drop(root):
                self._loop.call_soon(self._load, root)

    def _let_go(self, roots: list[str], error: Exception) -> None:
        cause = error if isinstance(error, CorbieError) else f"Corbie itself failed: {error!r}"
        for root in roots:
            self._drop(root)
            advice = f"; the run keeps its finished work: corbie run resume {root}"
            self.faults[root] = StoreError(f"{cause}{advice if self.store.durable else ''}")
            self.faults[root].__cause__ = error
            self._tell(root)

    def _drop(self, root: str) -> bool:
        tree = self._trees.pop(root, None)
        for run in (*tree.runs.values(), *tree.changed.values()) if tree else ():
            run.requests.clear()
            while run.cancels:
                run.cancels.popitem()[1]()
        return tree is not None

    def _tell(self, run: str) -> None:
        with self._watchers_lock:
            for on_end in self._watchers.get(run, ()):
                on_end()

    def _stop(self) -> None:
        self._forker = None
        for pool in self._pools.values():
            pool.close()
        if self._unsaved:
            self._advance()
        self._loop.stop()
