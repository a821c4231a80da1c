"""One attempt of a script job, between its run and the pool."""

from typing import TYPE_CHECKING

from corbie.base.errors import StoreError
from corbie.base.values import Value
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.policy import Policy
from corbie.jobs.pool import Pool
from corbie.jobs.task import JobTask
from corbie.jobs.wire import Job
from corbie.permissions.layers import may_use_network
from corbie.runs import rules
from corbie.runs.exposures import secrets_to_mask
from corbie.runs.local.tree import LocalRun
from corbie.runs.tracker import JobTracker

if TYPE_CHECKING:
    from corbie.runs.local.driver import Driver


class LocalJob(JobTask):
    def __init__(self, driver: "Driver", tracker: JobTracker, policy: Policy) -> None:
        run, command = tracker.run, tracker.command
        assert isinstance(run, LocalRun)
        self._driver = driver
        self._tracker = tracker
        self._run = run
        self._policy = policy
        needs_secrets = command.allow or secrets_to_mask(
            run.tree.definition, tracker.layers, command.input
        )
        self._secrets = run.tree.secrets if needs_secrets else {}
        self._emit_keys = rules.EmitKeys()
        self._has_begun = False
        self.lane = run.tree.root, run.setup.machine, command.node
        self.timeout_ms = rules.least(command.timeout_ms, policy.timeout_ms_max) or 0
        self.uses_network = may_use_network(tracker.layers)
        self.blobs = run.tree
        self.exposures = run.tree.exposures

    def begin(self) -> Job | Outcome:
        run, tree = self._run, self._run.tree
        self._has_begun = True
        self._tracker.on_begin()
        self._driver.save_soon(tree)
        try:
            job = rules.build_job(
                self._tracker.command,
                run=run.id,
                definition=tree.definition,
                layers=self._tracker.layers,
                policy=self._policy,
                run_secrets=self._secrets,
                stored_secret=lambda name: self._driver.secrets.get(tree.tenant, name),
            )
        except StoreError as error:
            return Outcome("error", error=tree.told(error))
        for observer in self._driver.observers:
            job = observer.beginning(run, job) if isinstance(job, Job) else job
        return job

    def on_used(self, entry: str) -> None:
        self._tracker.on_used(entry)
        self._driver.save_soon(self._run.tree)

    def on_log(self, text: str) -> None:
        self._tracker.on_log(text)
        self._driver.save_soon(self._run.tree)

    def on_progress(self, done: float, total: float | None) -> None:
        self._tracker.on_progress(done, total)
        self._driver.save_soon(self._run.tree)

    def on_emit(self, name: str, value: Value, key: str | None) -> None:
        self._tracker.on_emit(name, value, *self._emit_keys.key_for(name, value, key))
        self._driver.save_soon(self._run.tree)

    def on_taped(self, entry: bytes) -> None:
        for observer in self._driver.observers:
            observer.taped(self._run, self._tracker.command.name, entry)

    def on_differs(self, how: str) -> None:
        for observer in self._driver.observers:
            observer.differs(self._run, self._tracker.command.name, how)

    def on_end(self, outcome: Outcome, cost: Cost) -> None:
        self._tell_observers(outcome)
        self._tracker.on_end(outcome, cost)
        self._driver.save_job_end(self._run.tree, outcome)

    def cancel(self, pool: Pool) -> None:
        pool.cancel(self)
        if self._has_begun:
            self._tell_observers(outcome := Outcome("cancelled"))
            self._tracker.record_end(outcome, self.cost())

    def _tell_observers(self, outcome: Outcome) -> None:
        for observer in self._driver.observers:
            observer.ended(self._run, self._tracker.command, outcome, self._tracker.used)
