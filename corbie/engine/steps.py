"""Taking the steps of a tree's runs, and carrying out the commands that stay inside the tree.

What reaches outside (a job, a computation, a timer) is only collected, for a driver to act on.
"""

from abc import ABC, abstractmethod
from typing import Generic

from msgspec.structs import replace

from corbie.core.limits import RECORD_CHILD_BYTES
from corbie.engine.handled import handled_in, with_child
from corbie.engine.layers import child_layers
from corbie.engine.model import Run
from corbie.engine.quotas import step_bytes_max
from corbie.engine.retry.claims import assign_claims, claimed_by
from corbie.engine.retry.past import fingerprint, without_attempt
from corbie.engine.summaries import ended_run, job_finished, new_run, outcome_of
from corbie.engine.tree import R, Setup
from corbie.jobs.model import Outcome
from corbie.jobs.policy import Policy
from corbie.machines import entries, view
from corbie.machines.messages import (
    Cancel,
    CancelRun,
    Command,
    Describe,
    Emitted,
    End,
    JobEnded,
    Received,
    Request,
    Send,
    StartChild,
    StartRun,
)
from corbie.machines.step import step


class Steps(ABC, Generic[R]):
    """The steps taken at one time. A driver's subclass makes IDs and seeds, and stores children."""

    def __init__(self, now_ms: int, values: dict[str, str], policy: Policy) -> None:
        self.now_ms = now_ms
        self._values = values
        self._bytes_max = step_bytes_max(policy)
        self.to_start: list[tuple[R, Request]] = []
        self.ended: list[str] = []

    @abstractmethod
    def child_id(self, setup: Setup) -> str: ...

    @abstractmethod
    def child_seed(self, id: str) -> bytes: ...

    @abstractmethod
    def add_child(self, parent: R, setup: Setup, summary: Run) -> R: ...

    @abstractmethod
    def set_tickets(self, run: R, tickets: dict[str, str]) -> None:
        """Called while the run's summary still has the old ones."""

    def step_run(self, run: R) -> None:
        """One step, over all the events that the run has."""
        events, run.events = run.events, []
        if not events or run.ended_ms is not None:
            return
        run.step += 1
        run.tree.changed[run.id] = run
        if run.step == 1:
            run.summary = replace(run.summary, status="running", waiting_on=[])
            run.note(entries.RunStarted(run.machine.name))
        definition, machine = run.tree.definition, run.setup.machine
        commands = step(
            definition, machine, run.state, events, self.now_ms, bytes_max=self._bytes_max
        )
        assign_claims(run, commands)
        for command in commands:
            self._carry_out(run, command)

    def _carry_out(self, run: R, command: Command) -> None:
        match command:
            case Cancel():
                self._cancel(run, command.id)
            case entries.Details():
                run.note(command)
            case Describe():
                self._describe(run, command)
            case Send():
                self._send(run, command)
            case End():
                self._end(run, command)
            case StartChild():
                self._start_child(run, command)
            case _:
                run.requests[command.id] = command
                self.to_start.append((run, command))

    def _cancel(self, run: R, id: int) -> None:
        request = run.requests.pop(id, None)
        if cancel := run.cancels.pop(id, None):
            cancel()
        if (child := run.children.pop(id, None)) and isinstance(request, StartChild):
            run.note(job_finished(request, Outcome("cancelled")))
            child.receive(CancelRun())

    def _describe(self, run: R, command: Describe) -> None:
        self.set_tickets(run, command.tickets)
        run.summary = replace(
            run.summary,
            status="waiting" if command.waiting_on else "running",
            title=command.title,
            waiting_on=command.waiting_on,
            tickets=command.tickets,
        )

    def _send(self, run: R, send: Send) -> None:
        if send.child is not None:
            if child := run.children.get(send.child):
                child.receive(Received(send.name, "parent", send.data))
        elif run.parent and run.setup.request is not None:
            run.parent.receive(Emitted(run.setup.request, send.name, send.data))

    def _start_child(self, run: R, command: StartChild) -> None:
        tree = run.tree
        machine = tree.definition.machines[command.machine]
        setup = Setup(
            command.machine,
            child_layers(run.machine, run.setup.layers, command),
            command.id,
            [*run.setup.lineage, without_attempt(command.name)],
        )
        id = self.child_id(setup)
        summary = new_run(id, machine, self.now_ms, parent=run.id, labels={})
        child = tree.runs[id] = self.add_child(run, setup, summary)
        tree.new_bytes += RECORD_CHILD_BYTES
        run.requests[command.id] = command
        run.children[command.id] = child
        past = claimed_by(run, command)
        started = entries.JobStarted(
            command.name, command.node, command.id, child.id, request=past.request if past else None
        )
        run.note(started, fingerprint(command, []))
        start = StartRun(
            run=child.id,
            input=command.input,
            values=self._values,
            seed=self.child_seed(child.id),
            timeout_ms=command.timeout_ms,
            depth_left=command.depth_left,
        )
        child.receive(start)

    def _end(self, run: R, end: End) -> None:
        self.set_tickets(run, {})
        run.summary = ended_run(run.summary, end, self.now_ms)
        if end.status == "done":
            nodes = view.progress(run.tree.definition, run.setup.machine, run.state)
            if own := handled_in(run.machine, nodes):
                run.summary = replace(run.summary, handled=own + run.summary.handled)
        run.ended_ms = self.now_ms
        run.note(entries.RunEnded(end.status, end.failure, end.error or None))
        del run.tree.runs[run.id]
        self.ended.append(run.id)
        parent, id = run.parent, run.setup.request
        if parent and id is not None and parent.children.pop(id, None) and id in parent.requests:
            request, outcome = parent.requests.pop(id), outcome_of(end)
            assert isinstance(request, StartChild)
            parent.note(job_finished(request, replace(outcome, cost=run.cost)))
            parent.receive(JobEnded(id, outcome))
            if end.status == "done" and run.summary.handled:
                handled = with_child(parent.summary.handled, request.name, run.summary.handled)
                parent.summary = replace(parent.summary, handled=handled)
