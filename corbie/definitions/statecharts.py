"""Statecharts: their states, and the names that tie them together."""

from collections.abc import Iterator

from corbie.core.clock import parse_timer
from corbie.core.jsontext import quote
from corbie.core.limits import RESERVED_EVENTS
from corbie.core.values import Value
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.fields import ACTIONS, SEND, STATE, TRANSITION
from corbie.definitions.jobs import JobReader
from corbie.definitions.model import (
    ChartState,
    Expression,
    SendBlock,
    Statechart,
    Text,
    Transition,
)
from corbie.definitions.scopes import Scope, one_of


def read_statechart(
    fields: dict[str, YamlCursor], common: dict[str, Value], jobs: JobReader
) -> Statechart:
    chart = _Chart(fields, jobs)
    states = {name: chart.state(name) for name in chart.fields}
    chart.check_sends(states)
    return Statechart(initial=chart.initial.get(None) or "", states=states, **common)


class _Chart:
    """Gathers every name first, because any state may refer to any other."""

    def __init__(self, top: dict[str, YamlCursor], jobs: JobReader) -> None:
        self._jobs = jobs
        self._context = jobs.context
        self.fields: dict[str, dict[str, YamlCursor]] = {}
        self.initial: dict[str | None, str | None] = {}
        self._parents: dict[str, str | None] = {}
        self._tickets: dict[str, str] = {}  # By state.
        self._named_jobs: set[str] = set()
        self._sends: list[tuple[str, YamlCursor]] = []
        self._gather_states(None, top)
        self._events = {e: None for state in self.fields for e in self._entries(state, "on")}
        self._heard_in: dict[str, set[str]] = {}  # Where each timer and ticket may have a rule.
        self._gather_timers()
        self._gather_tickets()

    def state(self, name: str) -> ChartState:
        fields, scope = self.fields[name], self._scope(name)
        _check_combination(fields)
        named = self._named(fields.get("jobs"))
        own = {name, *named}
        return ChartState(
            parent=self._parents[name],
            initial=self.initial[name],
            job=self._jobs.read(fields["job"], scope) if "job" in fields else None,
            jobs={job: self._jobs.read(cursor, scope) for job, cursor in named.items()},
            has_output="output" in fields,
            output=scope.template(fields["output"]) if "output" in fields else None,
            timers={t: _time(cursor, scope) for t, cursor in self._entries(name, "timers").items()},
            ticket=self._tickets.get(name),
            defer=list(map(self._deferred, fields["defer"].items())) if "defer" in fields else [],
            entry=self._actions(fields.get("entry"), scope, stopping=set()),
            exit=self._actions(fields.get("exit"), scope, stopping=own),
            on={e: self._rule(name, e, s, scope) for e, s in self._entries(name, "on").items()},
            end=fields["end"].choice("done", "failed") if "end" in fields else None,
        )

    def check_sends(self, states: dict[str, ChartState]) -> None:
        jobs = (pair for name, state in states.items() for pair in state.jobs_by_name(name).items())
        children = {name: None for name, job in jobs if job.machine is not None}
        known = {"parent": None, **children}
        for to, cursor in self._sends:
            if to not in known:
                cause = 'is neither "parent" nor the name of a state or job that starts a machine'
                cursor.report(f"{quote(to)} {cause}{self._context.suggest(to, known)}")

    def _gather_states(self, parent: str | None, fields: dict[str, YamlCursor]) -> None:
        children = fields["states"].named(at_least_one="state") if "states" in fields else {}
        self.initial[parent] = next(iter(children), None)
        if "initial" in fields:
            self.initial[parent] = initial = fields["initial"].literal()
            if initial and initial not in children:
                advice = self._context.suggest(initial, children)
                fields["initial"].report(f"{quote(initial)} is not directly in states{advice}")
        elif len(children) > 1:
            fields["states"].report('with several states, "initial" must name the one to start in')
        for name, cursor in children.items():
            if name in self.fields:
                cursor.report(f"there is another state named {quote(name)} in the chart")
                continue
            self._parents[name] = parent
            self.fields[name] = cursor.fields(STATE)
            self._gather_states(name, self.fields[name])

    def _gather_timers(self) -> None:
        for state, fields in self.fields.items():
            for name, cursor in fields["timers"].named().items() if "timers" in fields else ():
                self._add_protected(name, state, cursor)
                if not any(name in self._entries(other, "on") for other in self._outward(state)):
                    cause = "has no rule in its state or one around it; add one under on"
                    cursor.report(f"the timer {quote(name)} {cause}")

    def _gather_tickets(self) -> None:
        for state, fields in self.fields.items():
            if "ticket" in fields and (name := fields["ticket"].name()):
                if name in self._heard_in:
                    fields["ticket"].report(f"another ticket or a timer is named {quote(name)}")
                self._tickets[state] = name
                self._add_protected(name, state, fields["ticket"])

    def _add_protected(self, name: str, state: str, cursor: YamlCursor) -> None:
        if not _is_reserved(name, cursor):
            self._heard_in.setdefault(name, set()).update(self._outward(state))

    def _entries(self, state: str, field: str) -> dict[str, YamlCursor]:
        cursor = self.fields[state].get(field)
        return cursor.entries() if cursor else {}

    def _outward(self, state: str | None) -> Iterator[str]:
        while state is not None:
            yield state
            state = self._parents[state]

    def _scope(self, state: str) -> Scope:
        context = self._context
        tickets = [self._tickets[name] for name in self._outward(state) if name in self._tickets]
        part = one_of(context, "a part of a state", ["output"])
        return Scope.of_run(
            context,
            states=one_of(context, "a state", self.fields, then=part),
            event=one_of(context, "a part of an event", ["name", "data", "from"]),
            tickets=one_of(context, "a ticket of this state or one around it", tickets),
        )

    def _named(self, cursor: YamlCursor | None) -> dict[str, YamlCursor]:
        named = cursor.named(at_least_one="job") if cursor else {}
        for name, job in named.items():
            if name in self._named_jobs or name in self.fields:
                job.report(f"a state or another job in the chart is named {quote(name)}")
            self._named_jobs.add(name)
        return named

    def _deferred(self, cursor: YamlCursor) -> str:
        name = cursor.literal()
        if name is None or _is_reserved(name, cursor):
            return ""
        if name in self._heard_in:
            cursor.report(f"{quote(name)} is a timer or a ticket, which cannot be deferred")
        elif name not in self._events:
            advice = self._context.suggest(name, self._events)
            cursor.report(f"no state has a rule for {quote(name)}{advice}")
        return name

    def _rule(self, state: str, event: str, cursor: YamlCursor, scope: Scope) -> list[Transition]:
        if cursor.is_literal(event) and event in ("start", "timer"):
            advice = "use entry" if event == "start" else "use the timer's own name"
            cursor.report(f"there can be no rule for {quote(event)}; {advice}")
        if event in self._heard_in and state not in self._heard_in[event]:
            cause = "its rule belongs in the state that sets it, or in one around that"
            cursor.report(f"{quote(event)} is a timer or a ticket; {cause}")
        items = cursor.items()
        if not items:
            cursor.report_missing("a rule needs a state to go to, or a transition")
        return [self._transition(item, scope) for item in items]

    def _transition(self, cursor: YamlCursor, scope: Scope) -> Transition:
        fields = cursor.fields(TRANSITION) if type(cursor.node.value) is dict else {"go": cursor}
        if "go" not in fields and "send" not in fields:
            cursor.report_missing('a transition needs "go", "send" or both')
        go = fields["go"].literal() if "go" in fields else None
        if go and go not in self.fields:
            fields["go"].report(
                f"{quote(go)} is not a state{self._context.suggest(go, self.fields)}"
            )
        return Transition(
            go=go,
            when=scope.expression(fields["when"]) if "when" in fields else None,
            sends=self._send_list(fields.get("send"), scope, stopping=set()),
        )

    def _actions(
        self, cursor: YamlCursor | None, scope: Scope, stopping: set[str]
    ) -> list[SendBlock]:
        return (
            self._send_list(cursor.fields(ACTIONS).get("send"), scope, stopping) if cursor else []
        )

    def _send_list(
        self, cursor: YamlCursor | None, scope: Scope, stopping: set[str]
    ) -> list[SendBlock]:
        sends = []
        for item in cursor.items() if cursor else ():
            fields = item.fields(SEND)
            to = fields["to"].literal() if "to" in fields else None
            if to in stopping and to != "parent":
                fields["to"].report("exit cannot send to the state's own child, which it cancels")
            elif to:
                self._sends.append((to, fields["to"]))
            event = fields["event"].literal() if "event" in fields else None
            data = scope.template(fields["data"]) if "data" in fields else None
            if event and not _is_reserved(event, fields["event"]) and to:
                sends.append(SendBlock(to, event, data))
        return sends


def _is_reserved(name: str, cursor: YamlCursor) -> bool:
    if name in RESERVED_EVENTS:
        cursor.report(f"{quote(name)} is one of the reserved names {', '.join(RESERVED_EVENTS)}")
    return name in RESERVED_EVENTS


def _check_combination(fields: dict[str, YamlCursor]) -> None:
    if "end" in fields:
        for name, cursor in fields.items():
            if name not in ("end", "output"):
                cursor.report(f'a final state can have only "end" and "output", not "{name}"')
        return
    contents = [name for name in fields if name in ("states", "job", "jobs")]
    if len(contents) > 1:
        fields[contents[1]].report('a state has at most one of "states", "job" and "jobs"')
    if "output" in fields and ("job" in fields or "jobs" in fields):
        fields["output"].report('a state with a job takes its output from it; remove "output"')


def _time(cursor: YamlCursor, scope: Scope) -> str | Expression | Text:
    if computed := scope.computed(cursor):
        return computed
    cursor.parsed(parse_timer, None)
    return str(cursor.scalar())
