"""Turns a script job's events into entries of the record and events for its machine."""

from msgspec.structs import replace

from corbie.engine.layers import job_layers
from corbie.engine.retry.claims import claimed_by, request_of
from corbie.engine.retry.past import fingerprint
from corbie.engine.summaries import job_finished
from corbie.engine.tree import LiveRun
from corbie.jobs import protocol
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.policy import Policy
from corbie.machines import entries
from corbie.machines.messages import Emitted, JobEnded, RunScript


class JobTracker:
    """One attempt of a job, on either driver."""

    def __init__(self, run: LiveRun, command: RunScript, policy: Policy) -> None:
        request = request_of(run, command)
        self._inherited = request if request != command.request else None
        self._past = claimed_by(run, command)
        self.run = run
        self.command = replace(command, request=request) if self._inherited else command
        self.layers = job_layers(run.machine, run.setup.layers, command, policy.ceiling)
        self.began_ms: int | None = None
        self.used: list[str] = []
        self.emit_count = 0
        self.is_cancelled = False

    def take_past_result(self) -> bool:
        """If an earlier run finished this job, do what it did there without running it."""
        past = self._past
        if not past or past.status != "finished":
            return False
        self._begin(is_kept=True)
        for rule in past.used:
            self.apply(protocol.Used(rule))
        for key, (name, value) in past.emits.items():
            self.apply(protocol.Emit(name, value, key.decode()))
        self.apply(Outcome("ok", past.output))
        past.emits, past.output = {}, None
        return True

    def apply(self, event: protocol.JobEvent) -> None:
        """Of a job that has been cancelled, only the permissions that it used still count."""
        run, name = self.run, self.command.name
        match event:
            case protocol.Used():
                self.used.append(event.entry)
                run.add_used(event.entry)
            case _ if self.is_cancelled:
                pass
            case protocol.Began():
                self._begin(is_kept=False)
            case Outcome():
                self._record_end(event)
                run.receive(JobEnded(self.command.id, replace(event, cost=None)))
            case protocol.Logged():
                run.note(entries.JobLog(name, event.text, event.level))
            case protocol.Progressed():
                run.note(entries.JobProgress(name, event.done, event.total))
            case protocol.Emit():
                self._emit(event)

    def cancel(self) -> None:
        """Its machine has withdrawn it, and so waits for no event."""
        self.is_cancelled = True
        if self.began_ms is not None:
            cost = Cost(1, max(self.run.tree.now_ms() - self.began_ms, 0))
            self._record_end(Outcome("cancelled", cost=cost))

    def _begin(self, *, is_kept: bool) -> None:
        command = self.command
        self.began_ms, self.used, self.emit_count = self.run.tree.now_ms(), [], 0
        if not command.is_helper:
            started = entries.JobStarted(
                command.name, command.node, command.id, None, is_kept or None, self._inherited
            )
            self.run.note(started, fingerprint(command, self.layers))

    def _emit(self, emit: protocol.Emit) -> None:
        command, name, value = self.command, emit.name, emit.value
        if self._past and emit.position is None:  # The first value that had this key stands.
            name, value = self._past.emits.get(emit.key.encode(), (name, value))
        self.emit_count += 1
        self.run.note(entries.JobEmit(command.name, command.id, name, value), emit.key.encode())
        self.run.receive(Emitted(command.id, name, value, emit.key, emit.position))

    def _record_end(self, outcome: Outcome) -> None:
        cost = outcome.cost or Cost()
        if self.command.is_helper:  # Corbie's own job: only its cost is recorded.
            return self.run.add_cost(replace(cost, jobs=0))
        self.run.add_cost(cost)
        self.run.note(job_finished(self.command, outcome, self.used, self.emit_count))
