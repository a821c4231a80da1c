"""A statechart: one chain of active states, moved by one event at a time.

An event runs to completion, with every `done` that it sets off, before a deferred event is
offered, and those go before the inbox. Jobs and timers carry the number of their state's visit,
by which whatever comes from an earlier visit is recognised.

    chart           `ChartWork`
    event           the event being handled; absent for `start`
    protected       the names that only the chart itself may raise
    output:<state>  its latest output, in a list of one
    part:<job>      the output of one of `jobs`, in a list of one
    held            `entry` sends that wait until the children being entered have started
"""

from collections.abc import Iterator

from msgspec.structs import asdict

from corbie.core.clock import due_ms, parse_timer
from corbie.core.limits import RESERVED_EVENTS, TRANSITIONS_PER_EVENT_MAX
from corbie.core.values import Value
from corbie.definitions.model import ChartState, SendBlock, Statechart, Transition
from corbie.jobs.model import Outcome
from corbie.machines import entries
from corbie.machines.cells import ChartWork, Owner, Signal, Visit
from corbie.machines.exceptions import RunOver, error_of, run_error, unhandled
from corbie.machines.jobs import job_templates
from corbie.machines.messages import End, Received, Replied, Send, StartChild
from corbie.machines.statechart.deferrals import defer, take_deferred
from corbie.machines.stepper import STEP_BYTES, Stepper
from corbie.machines.templates import Scope, expressions_in
from corbie.machines.units import unit

_TICKET_BYTES = 18
_STEP_DEFERRED_MAX = 256  # After this many deferred events, the next step offers the rest.
_PAUSE = "pause:"  # The handle of the timer that brings that step.


class ChartStepper(Stepper[Statechart]):
    _deferred_taken = 0

    @unit("begin")
    def begin(self) -> None:
        protected = list(RESERVED_EVENTS)
        for state in self.machine.states.values():
            protected += [*state.timers, state.ticket] if state.ticket else state.timers
        self.state.put("protected", dict.fromkeys(protected))
        self.state.put("chart", ChartWork())
        self._enter_down_to(self.machine.initial, below=None)

    def find_work(self) -> bool:
        chart = self._chart
        if chart.finished:
            owner = chart.finished.pop(0)
            if self._visit_of(owner):
                self._offer_done(owner.node)
        elif self._is_paused():
            return False
        elif event := take_deferred(self.state, chart, self._is_deferred):
            self._deferred_taken += 1
            chart.transitions = 0
            self._offer(event, self._outward_from(chart.active[-1].state))
        elif signal := self.inbox.take():
            if signal.kind != "unstarted":
                chart.transitions = 0
            self._handle(signal)
        else:
            self.state.pop("event")
            return False
        return True

    def _is_paused(self) -> bool:
        """Ends a step that has offered enough deferred events. The inbox waits behind the rest."""
        if self.requests.by_handle(_PAUSE):
            return True
        taken = self._deferred_taken
        if taken >= _STEP_DEFERRED_MAX or (taken and self.builder.built_bytes > STEP_BYTES):
            self.requests.set_timer(self.now_ms, Owner("", "", handle=_PAUSE))
            return True
        return False

    def uses_emits(self, owner: Owner) -> bool:
        return True

    def add_to_scope(self, scope: Scope, reads: list[list[str]]) -> None:
        start = {"name": "start", "from": None, "data": scope["input"]}
        scope["event"] = self.state.get("event") or start
        scope["tickets"] = self._tickets(self._active)
        scope["states"] = {}
        for root, *path in reads:
            if root == "states":
                for name in path[:1] or self.machine.states:
                    output = self.state.get(f"output:{name}")
                    scope["states"][name] = {"output": output[0]} if output else {}

    def receive(self, event: Received | Replied) -> None:
        if isinstance(event, Received):
            self.inbox.add(Signal("sent", Owner("", event.sender), event.name, event.data))
            return
        for visit in self._active:
            if visit.ticket == event.ticket and not visit.is_answered:
                self.state.edit("chart")
                visit.is_answered = True
                (name,) = self._tickets([visit])
                owner = Owner(visit.state, visit.state, visit.number)
                self.inbox.add(Signal("ticket", owner, name, event.answer))

    def awaited(self) -> list[str]:
        if self.requests.by_handle(_PAUSE):
            return []
        awaited = [f"ticket {name}" for name in self.open_tickets()]
        protected = self.state.get("protected")
        for visit in reversed(self._active):
            state = self.machine.states[visit.state]
            for name in state.timers:
                if self.requests.by_handle(f"{visit.state}.{name}"):
                    awaited.append(f"timer {name}")
            awaited += [f"event {name}" for name in state.on if name not in protected]
        if awaited or self.state.get("tally").in_backoff:
            return list(dict.fromkeys(awaited))
        return [f"nothing: no event can move the state {self._active[-1].state}"]

    def open_tickets(self) -> dict[str, str]:
        return self._tickets([visit for visit in self._active if not visit.is_answered])

    # From signals to events.

    def _handle(self, signal: Signal) -> None:
        owner = signal.owner
        visit = self._visit_of(owner)
        if signal.kind == "sent" or (visit and signal.kind == "emitted"):
            if signal.name in self.state.get("protected"):
                reason = "only the chart's own timer or ticket can raise it"
                self.requests.give(entries.EventDropped(event=signal.name, reason=reason))
            else:
                event = _event(signal.name, owner.name, signal.value)
                self._offer(event, self._outward_from(self._active[-1].state), may_defer=True)
        elif visit and signal.kind in ("timer", "ticket"):
            event = _event(signal.name, owner.node, signal.value)
            self._offer(event, self._outward_from(owner.node))
        elif visit:
            self._job_ended(visit, owner.name, signal.value)

    def _job_ended(self, visit: Visit, job: str, outcome: Outcome) -> None:
        jobs = self.machine.states[visit.state].jobs
        if jobs:
            self.node(job).status = "done" if outcome.status == "ok" else "failed"
        self._count_end(job, has_failed=outcome.status != "ok")
        if visit.has_failed:
            return
        if outcome.status != "ok":
            visit.has_failed = True
            event = _event("failed", job, _failure_data(outcome))
            self._offer(event, self._outward_from(visit.state), end=unhandled(job, outcome).end)
            return
        self.state.put(f"part:{job}", [outcome.output])
        visit.jobs_left -= 1
        if not visit.jobs_left:
            parts = {name: self.state.pop(f"part:{name}")[0] for name in jobs or [job]}
            self._finish(visit, parts if jobs else parts[job])

    def _count_end(self, job: str, *, has_failed: bool) -> None:
        """Once a job has failed, show counts of its runs, so a later success does not hide it."""
        node = self.node(job)
        node.failed += has_failed
        if node.failed:
            total: int = self.state.get(f"count:{job}")
            node.total, node.done = total, total - node.failed

    def _finish(self, visit: Visit, output: Value) -> None:
        self.state.put(f"output:{visit.state}", [output])
        self._chart.finished.append(Owner(visit.state, visit.state, visit.number))

    def _offer_done(self, name: str) -> None:
        self._offer(_event("done", name, *self.state.get(f"output:{name}")), [name])

    def _is_deferred(self, name: str) -> bool:
        return any(name in self.machine.states[visit.state].defer for visit in self._active)

    # Choosing a transition.

    def _offer(
        self, event: Value, states: list[str], may_defer: bool = False, end: End | None = None
    ) -> None:
        """Offer `event` to `states` in turn. If none takes it, `end`, if given, ends the run."""
        self.state.put("event", event)
        self.then(self._try, states, 0, may_defer, end)

    @unit("try")
    def _try(self, states: list[str], index: int, may_defer: bool, end: End | None) -> None:
        """One guard at a time, so that those after the first that holds are never evaluated."""
        event = self.state.get("event")
        name = event["name"]
        if not states:
            if end:
                raise RunOver(end)
            if may_defer and self._is_deferred(name):
                defer(self.state, self._chart, event)
                self.requests.give(entries.EventDeferred(event=name))
            elif name != "done":
                self.requests.give(entries.EventDropped(event=name, reason="no rule takes it"))
            return
        rule = self.machine.states[states[0]].on.get(name, [])
        if index == len(rule):
            self.then(self._try, states[1:], 0, may_defer, end)
        elif self.which_hold([rule[index].when]) == [True]:
            self._take_transition(states[0], name, index)
        else:
            self.then(self._try, states, index + 1, may_defer, end)

    def _take_transition(self, holder: str, event: str, index: int) -> None:
        chart = self._chart
        chart.transitions += 1
        if chart.transitions > TRANSITIONS_PER_EVENT_MAX:
            raise run_error(
                f"one event set off more than {TRANSITIONS_PER_EVENT_MAX} transitions; "
                f"the loop through the state {holder} needs a job, a timer or a way out"
            )
        target = self._transition(holder, event, index).go
        if target is None:
            self.then(self._send_for_transition, holder, event, index)
            return
        self.requests.give(
            entries.StateChanged(event=event, state=chart.active[-1].state, to=target)
        )
        containers = self._outward_from(target)[1:]
        kept = next((name for name in self._outward_from(holder) if name in containers), None)
        for visit in reversed(chart.active):
            if visit.state == kept:
                break
            self.then(self._exit)
        self.then(self._send_for_transition, holder, event, index)
        self._enter_down_to(target, below=kept)

    # Moving.

    @unit("exit")
    def _exit(self) -> None:
        name = self._active[-1].state
        state = self.machine.states[name]
        self._send_all(state.exit)
        timers = (f"{name}.{timer}" for timer in state.timers)
        for handle in (*state.jobs_by_name(name), *timers):
            if request := self.requests.by_handle(handle):
                self.requests.cancel(request.id)
        for job in state.jobs:
            self.state.pop(f"part:{job}")
            if self.node(job).status == "running":
                self.node(job).status = "cancelled"
        self.node(name).status = "failed" if self._chart.active.pop().has_failed else "done"

    @unit("send_for_transition")
    def _send_for_transition(self, holder: str, event: str, index: int) -> None:
        self._send_all(self._transition(holder, event, index).sends)

    def _enter_down_to(self, target: str, below: str | None) -> None:
        path = self._outward_from(target)[::-1]
        while initial := self.machine.states[path[-1]].initial:
            path.append(initial)
        for name in path[path.index(below) + 1 if below else 0 :]:
            self.then(self._activate, name)
            self.then(self._enter)
        self.then(self._send_held)

    @unit("activate")
    def _activate(self, name: str) -> None:
        """A separate unit from `_enter`, whose expressions may read the ticket made here."""
        chart = self._chart
        chart.visits += 1
        visit = Visit(name, chart.visits)
        if self.machine.states[name].ticket:
            visit.ticket = self.secret(f"ticket {visit.number}", _TICKET_BYTES).hex()
        chart.active.append(visit)
        self.node(name).status = "active"

    @unit("enter")
    def _enter(self) -> None:
        visit = self._chart.active[-1]
        state = self.machine.states[visit.state]
        jobs = state.jobs_by_name(visit.state)
        templates = [state.output, *(send.data for send in state.entry), *state.timers.values()]
        templates += [template for block in jobs.values() for template in job_templates(block)]
        values = iter(self.evaluate(templates))
        output = next(values)
        for send in state.entry:
            if send.to == "parent":
                self._send(send.to, send.event, next(values))
            else:
                held = self.state.get("held") or []
                self.state.put("held", [*held, [send.to, send.event, next(values)]])
        self._set_timers(visit, state, values)
        visit.jobs_left = len(jobs)
        for name, block in jobs.items():
            owner = Owner(visit.state, name, visit.number, handle=name)
            self.jobs.start(block, owner, values, self.jobs.next_serial(name))
        for name in state.jobs:
            self.node(name).status = "running"
        if state.end:
            self._reach_final(visit.state, state, output)
        elif state.has_output:
            self._finish(visit, output)

    def _set_timers(self, visit: Visit, state: ChartState, values: Iterator[Value]) -> None:
        for name, written in state.timers.items():
            try:
                timer = parse_timer(next(values))
            except ValueError as error:
                raise run_error(f"{expressions_in(written)[0].place}: {error}") from None
            owner = Owner(visit.state, name, visit.number, handle=f"{visit.state}.{name}")
            self.requests.set_timer(due_ms(timer, self.now_ms), owner)

    def _reach_final(self, name: str, state: ChartState, output: Value) -> None:
        if state.end == "failed":
            error = f"the chart reached the state {name}, which ends it as failed"
            raise RunOver(End(status="failed", failure="error", error=error, output=output))
        self.node(name).status = "done"
        if state.parent is None:
            for event, queue in self._chart.queues.items():
                reason = f"the chart ended with {queue.end - queue.first} still deferred"
                self.requests.give(entries.EventDropped(event=event, reason=reason))
            raise RunOver(End(status="done", output=output))
        self.state.put(f"output:{name}", [output])
        self._finish(self._active[-2], output)

    # Sending.

    def _send_all(self, sends: list[SendBlock]) -> None:
        for send, data in zip(sends, self.evaluate([send.data for send in sends]), strict=True):
            self._send(send.to, send.event, data)

    @unit("send_held")
    def _send_held(self) -> None:
        for send in self.state.pop("held") or []:
            self._send(*send)

    def _send(self, to: str, event: str, data: Value) -> None:
        if to == "parent":
            self.requests.give(Send(None, event, data))
        elif isinstance(child := self.requests.by_handle(to), StartChild):
            self.requests.give(Send(child.id, event, data))
        else:
            self.requests.give(entries.EventUndelivered(to=to, event=event, data=data))
            return
        self.requests.give(entries.EventSent(to=to, event=event, data=data))

    # Looking things up.

    @property
    def _chart(self) -> ChartWork:
        chart: ChartWork = self.state.edit("chart")
        return chart

    @property
    def _active(self) -> list[Visit]:
        chart: ChartWork | None = self.state.get("chart")
        return chart.active if chart else []

    def _visit_of(self, owner: Owner) -> Visit | None:
        return next((visit for visit in self._active if visit.number == owner.slot), None)

    def _outward_from(self, name: str) -> list[str]:
        chain = [name]
        while parent := self.machine.states[chain[-1]].parent:
            chain.append(parent)
        return chain

    def _transition(self, holder: str, event: str, index: int) -> Transition:
        return self.machine.states[holder].on[event][index]

    def _tickets(self, visits: list[Visit]) -> dict[str, str]:
        named = ((self.machine.states[visit.state].ticket, visit.ticket) for visit in visits)
        return {name: ticket for name, ticket in named if name and ticket}


def _event(name: str, sender: str, data: Value) -> dict[str, Value]:
    return {"name": name, "from": sender, "data": data}


def _failure_data(outcome: Outcome) -> dict[str, Value]:
    data: dict[str, Value] = {"status": outcome.status, "error": error_of(outcome)}
    if outcome.output is not None:
        data["output"] = outcome.output
    return data | asdict(outcome.refusal) if outcome.refusal else data
