"""What all types of machine share: taking events in, evaluating, starting and ending.

`step` runs no JavaScript, yet most decisions need the value of an expression. So a type of machine
does its work in small *units*: methods that it schedules with `then`. A unit asks for values at
most once, before it changes anything. If that takes a worker, an `Evaluate` goes out and the unit
stays on the agenda; when the answer comes the unit runs again from its top, and this time it gets
its values. Until then signals wait in the inbox, so the unit finds everything as it left it.

A unit's tag and arguments are saved in a cell, which makes them part of the store's format.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from blake3 import blake3

from corbie.core.limits import MIB, TITLE_CHARACTERS_MAX
from corbie.core.units import format_duration
from corbie.core.values import Value
from corbie.definitions.model import Common, Expression, Machine, Shape, Template
from corbie.formats.schema.shapes import fit_short, is_json_schema
from corbie.jobs.model import Computed, Expressions, Fit
from corbie.machines.building import Builder
from corbie.machines.cells import NodeProgress, OpenRequest, Owner, RunFacts, Signal, Tally
from corbie.machines.emits import difference_error, judge_emit
from corbie.machines.exceptions import Pending, RunOver, run_error
from corbie.machines.jobs import JobLauncher, duration_of
from corbie.machines.messages import (
    CancelRun,
    Command,
    Describe,
    Emitted,
    End,
    Evaluate,
    Evaluated,
    Event,
    FailRun,
    JobEnded,
    Received,
    Replied,
    SetTimer,
    StartRun,
    TimerFired,
)
from corbie.machines.requests import Agenda, Inbox, Requests, open_requests
from corbie.machines.state import State
from corbie.machines.templates import (
    UNKNOWN,
    Scope,
    as_condition,
    as_text,
    expressions_in,
    holds,
    look_up,
    part_read,
    source_for_worker,
)
from corbie.machines.units import tag_of, unit, unit_tagged

M = TypeVar("M", bound=Common)
P = ParamSpec("P")

STEP_BYTES = 4 * MIB
"""Once a step has built this much, it leaves what can wait to the next step."""

_UNDESCRIBED = Describe(title=None, waiting_on=[], tickets={})
_SOURCE_CHARACTERS_MAX = 200  # How much of an expression an error quotes.


class Stepper(Generic[M]):
    """One step of one run. A subclass supplies what is particular to its type of machine."""

    def __init__(
        self, machine: M, machines: dict[str, Machine], state: State, now_ms: int, builder: Builder
    ) -> None:
        self.builder = builder
        self.machines = machines
        self.machine = machine
        self.state = state
        self.now_ms = now_ms
        self._tally: Tally = state.get("tally") or Tally()
        state.put("tally", self._tally)
        self.requests = Requests(state, self._tally)
        self.inbox = Inbox(state, self._tally)
        self.jobs = JobLauncher(state, self.requests, self.inbox, machine.jobs_max, now_ms)
        self._agenda = Agenda(state, self._tally)
        self._scheduled: list[list[Any]] = []
        self._answer: Computed | None = None

    # What a type of machine supplies.

    def begin(self) -> None:
        """The first unit of the type, once the input has been checked."""
        raise NotImplementedError

    def find_work(self) -> bool:
        """With the agenda empty, take signals and schedule units. False if there is no work."""
        raise NotImplementedError

    def add_to_scope(self, scope: Scope, reads: list[list[str]]) -> None:
        """Add the type's own names, as far as `reads` needs them."""

    def receive(self, event: Received | Replied) -> None:
        """Called as soon as an event arrives from a client or the parent."""

    def uses_emits(self, owner: Owner) -> bool:
        """Whether a job's emits can have any effect. If not, it does not matter what they hold."""
        return False

    def backoff_began(self, owner: Owner) -> None:
        """A job has begun to wait for its first restart."""

    def awaited(self) -> list[str]:
        """The events, timers and tickets that the run waits for while no job runs."""
        return []

    def open_tickets(self) -> dict[str, str]:
        return {}

    # What a type of machine uses.

    def then(self, work: Callable[P, None], *args: P.args, **_: P.kwargs) -> None:
        """Run a unit of this object next, after any scheduled earlier by the same unit."""
        self._scheduled.append([tag_of(work), *args])

    def evaluate(self, templates: list[Template], **names: Value) -> list[Value]:
        return self.builder.build(templates, self.values_in(templates, names))

    def values_in(
        self, templates: list[Template], names: Scope | None = None, *, as_conditions: bool = False
    ) -> list[Value]:
        """The value of each expression in `templates`. The builder has yet to measure them."""
        expressions = expressions_in(templates)
        scope = self.scope(expressions) | (names or {})
        values = [look_up(expression, scope) for expression in expressions]
        if unknown := [at for at, value in enumerate(values) if value is UNKNOWN]:
            asked = [expressions[at] for at in unknown]
            (row,) = self.compute(asked, scope, [{}], as_conditions=as_conditions)
            for at, value in zip(unknown, row, strict=True):
                values[at] = value
        return values

    def which_hold(self, conditions: list[Expression | None]) -> list[bool]:
        """An absent condition holds."""
        values = iter(self.values_in(conditions, as_conditions=True))
        return [when is None or holds(next(values)) for when in conditions]

    def scope(self, expressions: list[Expression]) -> Scope:
        facts: RunFacts = self.state.get("facts")
        (input,) = self.state.get("input")
        scope = {"input": input, "run": {"id": facts.id}, "values": facts.values}
        self.add_to_scope(scope, [path for found in expressions for path in found.reads])
        return scope

    def compute(
        self,
        expressions: list[Expression],
        scope: Scope,
        rows: list[Scope],
        indexes: Sequence[int] = (),
        *,
        as_conditions: bool = False,
    ) -> list[list[Value]]:
        """A worker's values of `expressions` for each row. It is handed only what they read.

        `indexes` holds the index of each row's item, for an error to name.
        """

        def task() -> Expressions:
            reads = [path for expression in expressions for path in expression.reads]
            sources = [source_for_worker(found, scope["values"]) for found in expressions]
            return Expressions(
                sources=list(map(as_condition, sources)) if as_conditions else sources,
                scope=part_read(scope, reads, cuts_lists=True),
                rows=[part_read(row, reads) for row in rows],
                now_ms=self.now_ms,
                seed=int.from_bytes(self.secret(f"random {self._tally.last_id}", 6)),
            )

        answer = self._ask(task)
        if answer.error is not None:
            failed = expressions[answer.source]
            source = " ".join(failed.source.split())
            if len(source) > _SOURCE_CHARACTERS_MAX:
                source = source[:_SOURCE_CHARACTERS_MAX] + "..."
            item = f" for item {indexes[answer.row]}" if indexes else ""
            raise run_error(f"{failed.place}: ${{{source}}} failed{item}: {answer.error}")
        return answer.values

    def fit(self, shape: Shape, value: Value, *, closed: bool = False) -> tuple[Value, list[str]]:
        """`value` with the shape's defaults, and the ways in which it does not fit."""
        if not is_json_schema(shape):
            return value, fit_short(shape, value, closed=closed)
        answer = self._ask(lambda: Fit(shape, value))
        if answer.error is not None:
            return value, [answer.error]
        completed, mismatches = answer.values
        return completed, mismatches

    def secret(self, purpose: str, size: int) -> bytes:
        """Bytes that nobody can guess, the same whenever this run asks for this purpose."""
        return blake3(purpose.encode(), key=self.state.get("facts").seed).digest(size)

    def node(self, name: str) -> NodeProgress:
        """The progress of a stage, state or tool, to be changed in place."""
        progress = self.state.get(f"node:{name}") or NodeProgress()
        self.state.put(f"node:{name}", progress)
        return progress

    # The step.

    def step(self, events: list[Event]) -> list[Command]:
        try:
            for event in events:
                self._take(event)
            self._work()
            self._agenda.save()
            self.inbox.save()
            self._describe(is_over=False)
        except RunOver as over:
            self._end(over.end)
        return self.requests.commands()

    def _take(self, event: Event) -> None:
        match event:
            case JobEnded():
                if opened := self.requests.close(event.id):
                    self.jobs.attempt_ended(opened, event.outcome, self.backoff_began)
            case Emitted():
                self._take_emit(event)
            case Evaluated():
                if self.requests.close(event.id):
                    self._answer = event.computed
                    self._tally.evaluating = False
            case TimerFired():
                if opened := self.requests.close(event.id):
                    self._timer_fired(opened)
            case StartRun():
                if not self.state.get("facts"):
                    self._start(event)
            case Received() | Replied():
                if event.at_ms is not None:
                    self._fire_timers_due(event.at_ms)
                self.receive(event)
            case CancelRun():
                self._interrupt(End(status="cancelled"))
            case FailRun():
                raise run_error(event.error)

    def _take_emit(self, emit: Emitted) -> None:
        opened = self.requests.get(emit.id)
        if not opened or not opened.owner or not self.uses_emits(opened.owner):
            return
        verdict = judge_emit(self.state, opened, emit)
        if verdict == "new":
            self.inbox.add(Signal("emitted", opened.owner, emit.name, emit.value))
        elif verdict == "differs":
            self.jobs.stop(opened, difference_error(emit))

    def _fire_timers_due(self, at_ms: int) -> None:
        """Fire overdue timers before an event, so that a late event cannot beat its deadline."""
        timers = (opened.request for opened in open_requests(self.state))
        for due_ms, id in sorted((t.due_ms, t.id) for t in timers if isinstance(t, SetTimer)):
            if due_ms <= at_ms and (opened := self.requests.get(id)):
                self.requests.cancel(id)
                self._timer_fired(opened)

    def _timer_fired(self, opened: OpenRequest) -> None:
        if opened.ended_attempt:
            self.jobs.restart(opened)
        elif opened.owner:
            self.inbox.add(Signal("timer", opened.owner, opened.owner.name))
        else:
            limit = format_duration(self.state.get("time_limit"))
            error = f"the run exceeded its time limit of {limit}"
            self._interrupt(End(status="failed", failure="timeout", error=error))

    def _interrupt(self, end: End) -> None:
        self._work()  # Earlier events of this step may finish the run first.
        raise RunOver(end)

    def _start(self, start: StartRun) -> None:
        facts = RunFacts(
            id=start.run,
            values=start.values,
            seed=start.seed,
            started_ms=self.now_ms,
            depth_left=self.machine.depth if start.depth_left is None else start.depth_left,
        )
        self.state.put("facts", facts)
        self.state.put("input", [{} if start.input is None else start.input])
        self._limit_time(start.timeout_ms)
        self.then(self._check_input)
        self.then(self._set_title_and_deadline)
        self.then(self.begin)

    @unit("check_input")
    def _check_input(self) -> None:
        if self.machine.input is None:
            return
        completed, mismatches = self.fit(self.machine.input, *self.state.get("input"))
        if mismatches:
            raise run_error(f"the input does not fit: {'; '.join(mismatches)}")
        self.state.put("input", [completed])

    @unit("set_title_and_deadline")
    def _set_title_and_deadline(self) -> None:
        title, timeout = self.evaluate([self.machine.title, self.machine.timeout])
        title = " ".join(as_text(title).split())[:TITLE_CHARACTERS_MAX]
        self.state.edit("facts").title = title or None
        self._limit_time(duration_of(self.machine.timeout, timeout))

    def _limit_time(self, limit_ms: int | None) -> None:
        earlier_ms = self.state.get("time_limit")
        if limit_ms is not None and (earlier_ms is None or limit_ms < earlier_ms):
            self.state.put("time_limit", limit_ms)
            self.requests.set_timer(self.state.get("facts").started_ms + limit_ms, None)

    def _work(self) -> None:
        if self._tally.evaluating or not self.state.get("facts"):
            return
        while True:
            if self._scheduled:
                self._agenda.add(self._scheduled)
                self._scheduled.clear()
            if work := self._agenda.take():
                try:
                    unit_tagged(type(self), work[0])(self, *work[1:])
                except Pending:
                    self._agenda.add([work])
                    return
            elif not self.find_work():
                return

    def _ask(self, task: Callable[[], Expressions | Fit]) -> Computed:
        answer, self._answer = self._answer, None
        if answer is None:
            self.requests.open(OpenRequest(Evaluate(self.requests.new_id(), task())))
            self._tally.evaluating = True
            raise Pending
        return answer

    def _describe(self, *, is_over: bool) -> None:
        facts: RunFacts | None = self.state.get("facts")
        if facts is None:
            return
        waiting_on = []
        if not is_over and not self._tally.busy:
            waiting_on = ["a job's restart"] * bool(self._tally.in_backoff) + self.awaited()
        tickets = {} if is_over else self.open_tickets()
        described = Describe(title=facts.title, waiting_on=waiting_on, tickets=tickets)
        if described != (self.state.get("described") or _UNDESCRIBED):
            self.state.put("described", described)
            self.requests.give(described)

    def _end(self, end: End) -> None:
        for opened in open_requests(self.state):
            self.requests.cancel(opened.request.id)
        self._describe(is_over=True)
        self.state.keep_only("node:")
        self.state.put("ended", end.status)
        self.requests.give(end)
