"""One attempt of a script job, between its run and the pool."""

from typing import TYPE_CHECKING

from corbie.backends.sqlite.tree import LocalRun
from corbie.core.errors import StoreError
from corbie.engine.exposures import secrets_to_mask
from corbie.engine.jobs import build_job
from corbie.engine.tracker import JobTracker
from corbie.jobs.model import Outcome
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import JobTask
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Job, JobEvent
from corbie.machines.messages import RunScript
from corbie.permissions.layers import may_use_network

if TYPE_CHECKING:
    from corbie.backends.sqlite.driver import Driver


class LocalJob(JobTracker, JobTask):
    def __init__(self, driver: "Driver", run: LocalRun, command: RunScript, policy: Policy) -> None:
        super().__init__(run, command, policy)
        self._driver = driver
        self._tree = self.storage = run.tree
        self._policy = policy
        self.lane = run.tree.root, run.setup.machine, command.node
        self.uses_network = may_use_network(self.layers)
        needs_secrets = command.allow or secrets_to_mask(
            run.tree.definition, self.layers, command.input
        )
        self._secrets = run.tree.secrets if needs_secrets else {}

    def build(self) -> Job | Outcome:
        tree = self._tree
        try:
            job = build_job(
                self.command,
                run=self.run.id,
                definition=tree.definition,
                layers=self.layers,
                policy=self._policy,
                run_secrets=self._secrets,
                stored_secret=lambda name: self._driver.secrets.get(tree.tenant, name),
            )
        except StoreError as error:
            return Outcome("error", error=tree.public_message(error))
        for observer in self._driver.observers:
            job = observer.beginning(self.run, job) if isinstance(job, Job) else job
        return job

    def on_event(self, event: JobEvent) -> None:
        for observer in self._driver.observers:
            observer.on_event(self, event)
        self.apply(event)
        if isinstance(event, Outcome):
            self._driver.save_job_end(self._tree, event)
        else:
            self._driver.save_soon(self._tree)

    def withdraw(self, pool: Pool) -> None:
        pool.cancel(self)
        for observer in self._driver.observers if self.began_ms is not None else ():
            observer.on_event(self, Outcome("cancelled"))
        self.cancel()
