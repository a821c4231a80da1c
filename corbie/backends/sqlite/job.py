"""One attempt of a script job, between its run and the pool."""

from collections.abc import Callable

from corbie.backends.sqlite.secrets import StoredSecrets
from corbie.backends.sqlite.tree import LocalRun, Tree
from corbie.core.errors import StoreError
from corbie.engine.exposures import secrets_to_mask
from corbie.engine.jobs import build_job
from corbie.engine.observer import Observer
from corbie.engine.tracker import JobTracker
from corbie.jobs.model import Outcome
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import JobTask
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Job, JobEvent
from corbie.machines.messages import RunScript
from corbie.permissions.layers import may_use_network


class LocalJob(JobTracker, JobTask):
    def __init__(
        self,
        run: LocalRun,
        command: RunScript,
        policy: Policy,
        stored_secrets: StoredSecrets,
        observers: list[Observer],
        save: Callable[[Tree, JobEvent], None],
    ) -> None:
        super().__init__(run, command, policy)
        self._stored_secrets, self._observers, self._save = stored_secrets, observers, save
        self._tree = self.storage = run.tree
        self._policy = policy
        self.lane = run.tree.root, run.setup.machine, command.node
        self.uses_network = bool(command.allow) and may_use_network(self.layers)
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
                stored_secret=lambda name: self._stored_secrets.get(tree.tenant, name),
            )
        except StoreError as error:
            return Outcome("error", error=tree.public_message(error))
        for observer in self._observers:
            job = observer.beginning(self.run, job) if isinstance(job, Job) else job
        return job

    def on_event(self, event: JobEvent) -> None:
        for observer in self._observers:
            observer.on_event(self, event)
        self.apply(event)
        self._save(self._tree, event)

    def withdraw(self, pool: Pool) -> None:
        pool.cancel(self)
        for observer in self._observers if self.began_ms is not None else ():
            observer.on_event(self, Outcome("cancelled"))
        self.cancel()
