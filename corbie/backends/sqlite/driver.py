"""The loop that drives a store's runs: gather events, take steps, commit, and only then act.

It has a thread of its own. Other threads call only the methods under "From any thread".
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from corbie.backends.sqlite.job import LocalJob
from corbie.backends.sqlite.pools import Pools
from corbie.backends.sqlite.presence import Presence, is_alive
from corbie.backends.sqlite.secrets import StoredSecrets
from corbie.backends.sqlite.steps import SqliteSteps
from corbie.backends.sqlite.store import CLOSED, Store, savepoint
from corbie.backends.sqlite.time_slices import TenantTimeSlices
from corbie.backends.sqlite.timers import Timers
from corbie.backends.sqlite.tree import LocalRun, Tree
from corbie.backends.vault import key_file_in
from corbie.core.errors import CorbieError, StoreError, UsageError
from corbie.core.limits import UNCOMMITTED_JOBS_MAX
from corbie.engine.observer import Observer
from corbie.engine.summaries import start_event
from corbie.jobs.model import Computation, Computed, Outcome
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.tasks import ComputeTask
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import JobEvent
from corbie.machines import messages
from corbie.machines.messages import Event, Request

_GROUP_COMMIT_S = 0.02  # A change that is not urgent waits this long for others to share its sync.
_UNCOMMITTED_ENTRIES_MAX = 1000
_RETRY_S = 15  # How long a server's driver waits before it reloads a tree that had a fault.
_T = TypeVar("_T")

Write = Callable[[sqlite3.Connection], str]


class _Admission(NamedTuple):
    root: str
    write: Write
    stored: Future[str]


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
        self.policy_of = policy_of
        self.secrets = StoredSecrets(store)
        self.observers: list[Observer] = []
        self.faults: dict[str, CorbieError] = {}
        """Why this driver stopped driving a tree, by its root. The store has its last good step."""
        self._loop = asyncio.SelectorEventLoop()
        ours = [str(store.directory), str(key_file_in(store.directory)), *protected]
        self._pools = Pools(forker, self._loop, policy_of, ours) if forker else None
        self._timers = Timers(self._loop)
        self._time_slices = TenantTimeSlices()
        self._adopts = adopts
        self._presence = Presence(store.directory, adopts=adopts)
        self.name = self._presence.name
        self._watchers: dict[str, list[Callable[[], None]]] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        self._trees: dict[str, Tree] = {}
        self._unsaved: dict[str, Tree] = {}
        self._admissions: list[_Admission] = []
        self._uncommitted_jobs = 0
        self._commit: asyncio.Handle | None = None
        self._commit_is_urgent = False
        self._loop.add_reader(self._presence.descriptor, self._on_wake)
        if adopts:
            self._loop.call_soon(self._on_wake)
        self._thread = threading.Thread(target=self._loop.run_forever, name="corbie", daemon=True)
        self._thread.start()

    # From any thread

    def admit(self, root: str, write: Write) -> Future[str]:
        """Store a new tree in the next commit, with its first step and whatever else is due.

        `write` gives `root`, or the ID of an earlier run if it wrote nothing. So does the result.
        """
        admission = _Admission(root, write, Future())
        admission.stored.set_running_or_notify_cancel()
        self._call(self._queue_admission, admission)
        return admission.stored

    def claim(self, root: str) -> None:
        """Become the owner of a live tree, unless another driver that is alive owns it."""
        for (owner,) in self.store.query("SELECT owner FROM trees WHERE root = ?", root):
            if owner == self.name or not is_alive(self.store.directory, owner):
                with self.store.transaction() as db:
                    sql = "UPDATE trees SET owner = ? WHERE root = ? AND is_live AND owner IS ?"
                    is_ours = db.execute(sql, (self.name, root, owner)).rowcount
                if is_ours:
                    self.faults.pop(root, None)
                    self._call(self._load, root)

    @contextmanager
    def watching(self, run: str, on_end: Callable[[], None]) -> Iterator[None]:
        """In the block, the driver's thread calls `on_end` once the run's end is stored."""
        with self._lock:
            self._watchers.setdefault(run, []).append(on_end)
        try:
            yield
        finally:
            with self._lock:
                self._watchers[run].remove(on_end)
                if not self._watchers[run]:
                    del self._watchers[run]

    def is_stalled(self, root: str) -> bool:
        """Whether only an event or an answer from outside can move the tree."""
        return self._ask(lambda: root in self._trees and self._trees[root].is_stalled())

    def job_counts(self) -> tuple[int, int]:
        """How many jobs are running, and how many are queued."""
        return self._ask(lambda: self._pools.job_counts() if self._pools else (0, 0))

    def compute(self, tenant: str, computation: Computation) -> Future[Computed]:
        """Have a worker of the tenant's compute something, which never runs a script."""
        assert self._pools
        pools, answer = self._pools, Future[Computed]()
        answer.set_running_or_notify_cancel()
        task = ComputeTask(computation, answer.set_result)
        self._call(lambda: pools.script_free_pool(tenant).submit(task))
        return answer

    def drain(self, seconds: float) -> None:
        """Start no more jobs, and wait a while for those that are running."""
        assert self._pools
        pools = self._pools
        self._ask(pools.pause)
        until_s = time.monotonic() + seconds
        while time.monotonic() < until_s and self._ask(
            lambda: bool(self._unsaved or pools.job_counts()[0])
        ):
            time.sleep(_GROUP_COMMIT_S)

    def close(self) -> None:
        """Commit what has finished and stop the rest, which a later driver runs again."""
        self._call(self._stop, is_last=True)
        self._thread.join()
        self._loop.close()
        self._presence.close()

    def _ask(self, question: Callable[[], _T]) -> _T:
        """Call `question` on the driver's thread, and give its result or raise its error."""
        answer: Future[_T] = Future()

        def settle() -> None:
            try:
                answer.set_result(question())
            except Exception as error:
                answer.set_exception(error)

        self._call(settle)
        return answer.result()

    def _call(self, action: Callable[..., object], *args: object, is_last: bool = False) -> None:
        """Have the driver's thread do something. Nothing is queued behind its last action."""
        self.store.check_open()
        with self._lock:
            if self._is_closed:
                raise UsageError(CLOSED)
            self._is_closed = is_last
            self._loop.call_soon_threadsafe(action, *args)

    # Events

    def _deliver(self, run: LocalRun, event: Event) -> None:
        run.receive(event)
        self._save_soon(run.tree, urgent=True)

    def _save_job_event(self, tree: Tree, event: JobEvent) -> None:
        """Group commit: while other jobs are queued, one that ended well waits to share a sync."""
        if not isinstance(event, Outcome):
            return self._save_soon(tree)
        self._uncommitted_jobs += 1
        can_wait = (
            event.status == "ok"
            and self._uncommitted_jobs < UNCOMMITTED_JOBS_MAX
            and self._pools is not None
            and self._pools.of(tree.tenant).has_backlog
        )
        self._save_soon(tree, urgent=not can_wait)

    def _save_soon(self, tree: Tree, *, urgent: bool = False) -> None:
        self._unsaved[tree.root] = tree
        self._commit_soon(urgent or len(tree.rows) > _UNCOMMITTED_ENTRIES_MAX)

    def _queue_admission(self, admission: _Admission) -> None:
        self._admissions.append(admission)
        self._commit_soon(urgent=True)

    def _commit_soon(self, urgent: bool) -> None:
        if urgent:
            if self._commit and not self._commit_is_urgent:
                self._commit.cancel()
            if not self._commit_is_urgent:
                self._commit, self._commit_is_urgent = self._loop.call_soon(self._advance), True
        elif not self._commit:
            self._commit = self._loop.call_later(_GROUP_COMMIT_S, self._advance)

    def _on_wake(self) -> None:
        self._presence.drain()
        for (root,) in self.store.query("SELECT DISTINCT root FROM inbox WHERE NOT is_held"):
            if tree := self._trees.get(root):
                tree.has_mail = True
                self._save_soon(tree, urgent=True)
            elif self._adopts and root in self.faults:
                self._load(root)
        if self._adopts:
            self._adopt_orphans()

    def _adopt_orphans(self) -> None:
        for (owner,) in self.store.query("SELECT DISTINCT owner FROM trees WHERE is_live"):
            if not is_alive(self.store.directory, owner):
                with self.store.transaction() as db:
                    orphans = "WHERE is_live AND owner IS ?"
                    roots = db.execute(f"SELECT root FROM trees {orphans}", (owner,)).fetchall()
                    db.execute(f"UPDATE trees SET owner = ? {orphans}", (self.name, owner))
                for (root,) in roots:
                    self._loop.call_soon(self._load, root)

    def _load(self, root: str, failure: str | None = None) -> None:
        """Pick a tree up from the store. With a `failure`, only in order to end it."""
        if root in self._trees:
            return None
        self.faults.pop(root, None)
        try:
            tree = Tree(self.store, self.secrets.vault, root, self.policy_of)
        except Exception as error:
            return self._release_after_fault(root, error)
        if not (top := tree.runs.get(root)):
            return None
        self._trees[root] = tree
        if failure:
            tree.fail(failure)
        elif top.step == 0:
            top.receive(start_event(root, tree.start))
        self._save_soon(tree, urgent=True)

    # Steps

    def _advance(self) -> None:
        self._commit_is_urgent = True  # Changes made during this commit must not schedule another.
        admissions, self._admissions, stepped = self._admissions, [], []
        try:
            with self.store.transaction() as db:
                ids = [self._admit(db, admission) for admission in admissions]
                for tree in list(self._unsaved.values()):
                    if until_s := self._time_slices.begin(tree.tenant):
                        if stepper := self._step_tree(db, tree, until_s):
                            stepped.append((tree, stepper))
                        self._time_slices.end(
                            tree.tenant, is_hosted=tree.policy.ceiling is not None
                        )
        except Exception as error:
            stepped.clear()
            ids = [error] * len(admissions)
            for admission in admissions:
                self._drop(admission.root)
            for root in list(self._unsaved):
                self._release_after_fault(root, error)
        self._uncommitted_jobs, self._commit, self._commit_is_urgent = 0, None, False
        for tree, _ in stepped:
            del self._unsaved[tree.root]
        self._time_slices.next_commit()
        if self._unsaved:
            self._commit_soon(urgent=bool(stepped))
        for tree, stepper in stepped:
            try:
                self._act_on(tree, stepper)
            except Exception as error:
                self._release_after_fault(tree.root, error)
        for admission, id in zip(admissions, ids, strict=True):
            if isinstance(id, str):
                admission.stored.set_result(id)
            else:
                admission.stored.set_exception(id)

    def _admit(self, db: sqlite3.Connection, admission: _Admission) -> str | Exception:
        try:
            with savepoint(db):
                id = admission.write(db)
        except (sqlite3.OperationalError, StoreError):
            raise
        except Exception as error:
            return error
        if id == admission.root:
            self._load(id)
        return id

    def _step_tree(self, db: sqlite3.Connection, tree: Tree, until_s: float) -> SqliteSteps | None:
        """One tree's part of a transaction. If it goes wrong, no other tree suffers."""
        try:
            with savepoint(db):
                stepper = SqliteSteps(db, tree, self.observers)
                if tree.has_mail:
                    tree.read_mail(db)
                stepper.take_steps(until_s)
                tree.save(db)
        except (sqlite3.OperationalError, StoreError):
            raise
        except Exception as error:
            if tree.is_failing:
                self._release_after_fault(tree.root, error)
            else:
                self._drop(tree.root)
                self._loop.call_soon(self._load, tree.root, _cause(error))
            return None
        return stepper

    def _act_on(self, tree: Tree, stepper: SqliteSteps) -> None:
        resumed, tree.resumed = tree.resumed, []
        for run, request in (*resumed, *stepper.to_start):
            if request.id in run.requests and self._pools and not tree.is_failing:
                self._act(run, request, self._pools)
        if not tree.runs:
            del self._trees[tree.root]
            self._notify_watchers(tree.root)
        elif tree.ready or tree.rows:
            self._save_soon(tree, urgent=bool(tree.ready))
        for id in stepper.ended:
            self._notify_watchers(id)

    def _act(self, run: LocalRun, request: Request, pools: Pools) -> None:
        id = request.id
        match request:
            case messages.RunScript():
                pool = pools.of(run.tree.tenant)
                job = LocalJob(
                    run, request, pool.policy, self.secrets, self.observers, self._save_job_event
                )
                if job.take_past_result():
                    return self._save_soon(run.tree, urgent=True)
                run.cancels[id] = lambda: job.withdraw(pool)
                pool.submit(job)
            case messages.Evaluate(task=computation):

                def answer(computed: Computed) -> None:
                    for observer in self.observers:
                        computed = observer.evaluated(run, computation, computed)
                    self._deliver(run, messages.Evaluated(id, computed))

                pool, task = pools.of(run.tree.tenant), ComputeTask(computation, answer)
                run.cancels[id] = lambda: pool.cancel(task)
                pool.submit(task)
            case messages.SetTimer():
                run.cancels[id] = self._timers.set(
                    request.due_ms, lambda: self._deliver(run, messages.TimerFired(id))
                )

    def _release_after_fault(self, root: str, error: Exception) -> None:
        self._drop(root)
        advice = f"; the run keeps its finished work: corbie run resume {root}"
        self.faults[root] = StoreError(_cause(error) + (advice if self.store.durable else ""))
        self.faults[root].__cause__ = error
        self._notify_watchers(root)
        if self._adopts:
            self._loop.call_later(_RETRY_S, self._load, root)
        else:
            self._loop.call_soon(self._disown, root)

    def _disown(self, root: str) -> None:
        """So that another process can resume or cancel it while this one lives."""
        sql = "UPDATE trees SET owner = NULL WHERE root = ? AND owner = ?"
        if root in self.faults:
            with suppress(StoreError), self.store.transaction() as db:
                db.execute(sql, (root, self.name))

    def _drop(self, root: str) -> None:
        """Forget a tree whose memory is ahead of the store, and stop all that it has going."""
        self._unsaved.pop(root, None)
        if tree := self._trees.pop(root, None):
            for run in (*tree.runs.values(), *tree.changed.values()):
                while run.cancels:
                    run.cancels.popitem()[1]()

    def _notify_watchers(self, run: str) -> None:
        with self._lock:
            for on_end in self._watchers.get(run, ()):
                on_end()

    def _stop(self) -> None:
        if self._pools:
            self._pools.close()
            self._pools = None
        if self._admissions:
            self._advance()
        for _ in range(len(self._unsaved)):  # Each commit saves at least one more tree.
            if any(tree.rows for tree in self._unsaved.values()):
                self._advance()
        if self._commit:
            self._commit.cancel()
        self._loop.stop()


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CorbieError) else f"Corbie itself failed: {error!r}"
