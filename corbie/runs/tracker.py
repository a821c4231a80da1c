"""Turns what a script job does into entries of the record and events for its machine."""

from msgspec.structs import replace

from corbie.base.values import Value
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.policy import Policy
from corbie.machines.messages import Emitted, JobEnded, RunScript
from corbie.runs import rules
from corbie.runs.live import LiveRun
from corbie.runs.retry.past import fingerprint


class JobTracker:
    """One attempt of a job, on either driver."""

    def __init__(self, run: LiveRun, command: RunScript, policy: Policy) -> None:
        history = run.tree.history
        request = history.request_of(run, command)
        self._inherits_request = request != command.request
        self._past = history.claimed_by(run, command)
        self.run = run
        self.command = replace(command, request=request) if self._inherits_request else command
        self.layers = rules.job_layers(run.machine, run.setup.layers, command, policy.ceiling)
        self.used: list[str] = []
        self.emit_count = 0

    def take_past_result(self) -> bool:
        """If an earlier run finished this job, do what it did there without running it."""
        past = self._past
        if not past or past.status != "finished":
            return False
        self.on_begin(kept=True)
        for entry in past.used:
            self.on_used(entry)
        for key, (name, value) in past.emits.items():
            self.on_emit(name, value, key.decode(), None)
        self.on_end(Outcome("ok", past.output), Cost())
        past.emits, past.output = {}, None
        return True

    def on_begin(self, **fields: Value) -> None:
        self.used, self.emit_count = [], 0
        if self.command.is_helper:
            return
        fields = rules.job_started_fields(self.command) | fields
        if self._inherits_request:
            fields["request"] = self.command.request
        self.run.note("job_started", fields, fingerprint(self.command, self.layers))

    def on_used(self, entry: str) -> None:
        self.used.append(entry)
        self.run.add_used(entry)

    def on_log(self, text: str) -> None:
        self.run.note("log", {"job": self.command.name, "text": text})

    def on_progress(self, done: float, total: float | None) -> None:
        self.run.note("progress", {"job": self.command.name, "done": done, "total": total})

    def on_emit(self, name: str, value: Value, key: str, position: int | None) -> None:
        """`key` and `position` are as in `Emitted`."""
        command = self.command
        if self._past and position is None:  # The first value that had this key stands.
            name, value = self._past.emits.get(key.encode(), (name, value))
        self.emit_count += 1
        fields = {"job": command.name, "id": command.id, "name": name, "value": value}
        self.run.note("emit", fields, key.encode())
        self.run.receive(Emitted(command.id, name, value, key, position))

    def on_end(self, outcome: Outcome, cost: Cost) -> None:
        self.record_end(outcome, cost)
        self.run.receive(JobEnded(self.command.id, outcome))

    def record_end(self, outcome: Outcome, cost: Cost) -> None:
        """Alone for a job that was cancelled, whose machine waits for no event."""
        if self.command.is_helper:  # Its rows would fill the record. Its failure is its stage's.
            self.run.add_cost(replace(cost, jobs=0))
            return
        self.run.add_cost(cost)
        fields = rules.job_ended_fields(self.command, outcome, cost, self.used)
        if self.emit_count:
            fields["emits"] = self.emit_count
        self.run.note("job_ended", fields)
