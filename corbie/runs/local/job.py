"""One attempt of a script job, between its run and the pool."""

from typing import TYPE_CHECKING

from corbie.base.errors import StoreError
from corbie.base.values import Value
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.policy import Policy
from corbie.jobs.pool import Pool
from corbie.jobs.task import JobTask
from corbie.jobs.wire import Job
from corbie.machines.messages import Emitted, JobEnded, RunScript
from corbie.permissions.layers import may_use_network
from corbie.runs import rules
from corbie.runs.local.tree import LocalRun

if TYPE_CHECKING:
    from corbie.runs.local.driver import Driver


class LocalJob(JobTask):
    def __init__(self, driver: "Driver", run: LocalRun, command: RunScript, policy: Policy) -> None:
        self._driver = driver
        self._run = run
        self._command = command
        self._policy = policy
        self._layers = rules.job_layers(run.machine, run.setup.layers, command, policy)
        self._secrets = run.tree.secrets if command.allow else {}
        self._used: list[str] = []
        self._emit_keys = rules.EmitKeys()
        self._has_begun = False
        self.fingerprint = rules.fingerprint(run.setup.lineage, command, self._layers)
        self.lane = run.tree.root, run.setup.machine, command.node
        self.timeout_ms = rules.least(command.timeout_ms, policy.timeout_ms_max) or 0
        self.uses_network = may_use_network(self._layers)
        self.blobs = run.tree
        self.exposures = run.tree.exposures

    def begin(self) -> Job | Outcome:
        run, tree = self._run, self._run.tree
        self._has_begun = True
        self._note("job_started", rules.job_started_fields(self._command))
        try:
            job = rules.build_job(
                self._command,
                run=run.id,
                definition=tree.definition,
                layers=self._layers,
                policy=self._policy,
                run_secrets=self._secrets,
                stored_secret=lambda name: self._driver.secrets.get(tree.tenant, name),
            )
        except StoreError as error:
            return Outcome("error", error=tree.told(error))
        for observer in self._driver.observers:
            job = observer.beginning(run, job) if isinstance(job, Job) else job
        return job

    def repeat(self, kept: rules.KeptJob) -> None:
        """Do what the job did in the run that this one retries, without running it."""
        self._note("job_started", {**rules.job_started_fields(self._command), "kept": True})
        for entry in kept.used:
            self.on_used(entry)
        for name, value in kept.emits:
            self.on_emit(name, value, None)
        self.on_end(Outcome("ok", kept.output), Cost())

    def on_used(self, entry: str) -> None:
        self._used.append(entry)
        self._run.add_used(entry)
        self._driver.save_soon(self._run.tree)

    def on_log(self, text: str) -> None:
        self._note("log", rules.log_fields(self._command, text))

    def on_progress(self, done: float, total: float | None) -> None:
        self._note("progress", rules.progress_fields(self._command, done, total))

    def on_emit(self, name: str, value: Value, key: str | None) -> None:
        command = self._command
        self._run.note("emit", rules.emit_fields(command, name, value))
        keyed = self._emit_keys.key_for(name, value, key)
        self._driver.deliver(self._run, Emitted(command.id, name, value, *keyed))

    def on_taped(self, entry: bytes) -> None:
        for observer in self._driver.observers:
            observer.taped(self._run, self._command.name, entry)

    def on_differs(self, how: str) -> None:
        for observer in self._driver.observers:
            observer.differs(self._run, self._command.name, how)

    def on_end(self, outcome: Outcome, cost: Cost) -> None:
        self._record_end(outcome, cost)
        self._driver.deliver(self._run, JobEnded(self._command.id, outcome))

    def cancel(self, pool: Pool) -> None:
        pool.cancel(self)
        if self._has_begun:
            self._record_end(Outcome("cancelled"), self.cost())

    def _record_end(self, outcome: Outcome, cost: Cost) -> None:
        for observer in self._driver.observers:
            observer.ended(self._run, self._command, outcome, self._used)
        self._run.note_job_ended(self._command, outcome, cost, self._used, self.fingerprint)

    def _note(self, kind: str, fields: dict[str, Value]) -> None:
        self._run.note(kind, fields)
        self._driver.save_soon(self._run.tree)
