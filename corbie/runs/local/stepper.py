"""Steps inside one transaction: every command that needs nothing but the store is carried out here.

So a parent and its child always agree after a crash. What reaches outside (a job, a computation,
a timer) is only collected, for the driver to act on once the transaction has been committed.
"""

import os
import sqlite3
import time

from msgspec.structs import replace

from corbie.base.limits import RECORD_CHILD_BYTES
from corbie.jobs.model import Cost, Outcome
from corbie.machines.messages import (
    Cancel,
    CancelRun,
    Command,
    Describe,
    Emitted,
    End,
    JobEnded,
    Note,
    Received,
    Request,
    Send,
    Start,
    StartChild,
)
from corbie.machines.step import step
from corbie.runs import rules
from corbie.runs.local.observer import Observer
from corbie.runs.local.tree import LiveRun, Setup, Tree, insert_run
from corbie.runs.model import new_run_id, now_ms

SEED_BYTES = 32


class Stepper:
    def __init__(self, db: sqlite3.Connection, tree: Tree, observers: list[Observer]) -> None:
        self._db = db
        self._observers = observers
        self._tree = tree
        self.now_ms = now_ms()
        self.to_start: list[tuple[LiveRun, Request]] = []
        self.ended: list[str] = []

    def take_steps(self, until_s: float) -> None:
        """Until no run has events, or time is up: parents and children can talk without end."""
        tree = self._tree
        while tree.ready:
            _, run = tree.ready.popitem(last=False)
            events, run.events = run.events, []
            if run.held:
                sql = "DELETE FROM inbox WHERE root = ? AND is_held = 1 AND run = ?"
                self._db.execute(sql, (tree.root, run.id))
                run.held = 0
            if not events or run.ended_ms is not None:
                continue
            run.step += 1
            tree.changed[run.id] = run
            if run.step == 1:
                run.summary = replace(run.summary, status="running", waiting_on=[])
                run.note("run_started", {"machine": run.machine.name})
            machine, bytes_max = run.setup.machine, tree.policy.record_bytes_max
            for command in step(
                tree.definition, machine, run.state, events, self.now_ms, bytes_max=bytes_max
            ):
                self._carry_out(run, command)
            if time.monotonic() > until_s:
                return

    def _carry_out(self, run: LiveRun, command: Command) -> None:
        match command:
            case Cancel():
                self._cancel(run, command.id)
            case Note():
                run.note(command.kind, command.fields)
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

    def _cancel(self, run: LiveRun, id: int) -> None:
        request = run.requests.pop(id, None)
        if cancel := run.cancels.pop(id, None):
            cancel()
        if (child := run.children.pop(id, None)) and isinstance(request, StartChild):
            run.note("job_ended", rules.job_ended_fields(request, Outcome("cancelled"), Cost(), []))
            child.receive(CancelRun())

    def _describe(self, run: LiveRun, command: Describe) -> None:
        self._set_tickets(run, command.tickets)
        run.summary = replace(
            run.summary,
            status="waiting" if command.waiting_on else "running",
            title=command.title,
            waiting_on=command.waiting_on,
            tickets=command.tickets,
        )

    def _set_tickets(self, run: LiveRun, tickets: dict[str, str]) -> None:
        old, new = run.summary.tickets.items(), tickets.items()
        for _, value in old - new:
            self._db.execute("DELETE FROM tickets WHERE run = ? AND value = ?", (run.id, value))
        for name, value in new - old:
            sql = "INSERT INTO tickets (run, name, value) VALUES (?, ?, ?)"
            self._db.execute(sql, (run.id, name, value))

    def _send(self, run: LiveRun, send: Send) -> None:
        if send.child is not None:
            if child := run.children.get(send.child):
                child.receive(Received(send.name, "parent", send.data))
        elif run.parent and run.setup.request is not None:
            run.parent.receive(Emitted(run.setup.request, send.name, send.data))

    def _start_child(self, run: LiveRun, command: StartChild) -> None:
        tree = run.tree
        machine = tree.definition.machines[command.machine]
        setup = Setup(
            command.machine,
            rules.child_layers(run.machine, run.setup.layers, command),
            command.id,
            [*run.setup.lineage, rules.without_attempt(command.name)],
        )
        id = new_run_id()
        for observer in self._observers:
            id = observer.child_id(setup.lineage, id)
        summary = rules.new_run(id, machine, self.now_ms, parent=run.id, labels={})
        while self._db.execute("SELECT 1 FROM runs WHERE id = ?", (summary.id,)).fetchone():
            summary = replace(summary, id=new_run_id())
        insert_run(self._db, tree.root, tree.tenant, setup, summary, machine.keep_ms)
        child = tree.runs[summary.id] = LiveRun(tree, run, setup, summary)
        tree.new_bytes += RECORD_CHILD_BYTES
        run.requests[command.id] = command
        run.children[command.id] = child
        run.note("job_started", {**rules.job_started_fields(command), "child": child.id})
        start = Start(
            run=child.id,
            input=command.input,
            values=tree.order.values,
            seed=os.urandom(SEED_BYTES),
            timeout_ms=command.timeout_ms,
            depth_left=command.depth_left,
        )
        child.receive(start)

    def _end(self, run: LiveRun, end: End) -> None:
        self._set_tickets(run, {})
        run.summary = rules.ended_run(run.summary, end, self.now_ms)
        run.ended_ms = self.now_ms
        run.note("run_ended", rules.run_ended_fields(end))
        del run.tree.runs[run.id]
        self.ended.append(run.id)
        parent, id = run.parent, run.setup.request
        if parent and id is not None and parent.children.pop(id, None):
            request, outcome = parent.requests.pop(id), rules.outcome_of(end)
            assert isinstance(request, StartChild)
            parent.note("job_ended", rules.job_ended_fields(request, outcome, run.cost, []))
            parent.receive(JobEnded(id, outcome))
