"""A driver on a virtual clock. Scripts are played by Python; expressions run in the real guest."""

import heapq
import itertools
import json
import random
from dataclasses import dataclass, field

from corbie.core.encoding import pack, unpack
from corbie.core.errors import Refusal
from corbie.core.values import Blob
from corbie.definitions.load import load_files
from corbie.definitions.reader import READER_SCRIPT
from corbie.engine.summaries import outcome_of
from corbie.jobs.model import Outcome
from corbie.jobs.worker.compute import compute
from corbie.jobs.worker.emits import EmitKeys
from corbie.machines import messages as m
from corbie.machines.entries import Details
from corbie.machines.state import State
from corbie.machines.step import outstanding, step

START_MS = 1_800_000_000_000  # Friday 15 January 2027, 08:00 UTC.
STEPS_MAX = 20_000
CRASHES_MAX = (
    200  # Each makes all open jobs repeat their emits, so a busy run might never catch up.
)
SCRIPTS = ("same", "fail", "flaky", "deny", "emit", "leak", "picky", "keyed")
PAGE_ROWS = 3


def load(machine):
    text = machine if isinstance(machine, str) else json.dumps(machine)
    files = {f"{name}.js": f"// {name}".encode() for name in SCRIPTS}
    return load_files({"main.yaml": text.encode(), **files}, "main.yaml")


def play(definition, job):
    """What a job emits, as a name, a value and a key, and how it ends."""
    if job.node == "turn":
        return [], Outcome("ok", model_reply(job.input["conversation"]))
    if definition.scripts[job.script] == READER_SCRIPT:
        return play_reader(job.input)
    name = definition.scripts[job.script].main.removesuffix(".js")
    emits = [["tick", n, None] for n in (1, 2, 2)] if name in ("emit", "leak") else []
    if name == "keyed":  # Each attempt gets further.
        emits = [["tick", n, str(n)] for n in (1, *range(1, job.attempt + 2))]
    if name == "deny":
        return emits, Outcome("denied", error="no", refusal=Refusal("env:X", "the job", "add it"))
    if name in ("fail", "leak") or (name in ("flaky", "keyed") and job.attempt < 3):
        return emits, Outcome("error", error="boom")
    if name == "picky" and job.input == 2:
        return emits, Outcome("timeout", error="too slow")
    return emits, Outcome("ok", job.input)


def play_reader(input):
    """Here a list stands for the blob, with null for a bad row. A page's hash is its JSON."""
    if isinstance(input, Blob):
        return [], Outcome("ok", json.loads(input.hash))
    rows = [{"error": "bad row"} if item is None else {"item": item} for item in input[0]]
    emits = []
    for first in range(0, len(rows), PAGE_ROWS):
        page = {"columns": None, "rows": rows[first : first + PAGE_ROWS]}
        blob = Blob(json.dumps(page), 0, "application/json")
        is_inline = first % (3 * PAGE_ROWS) == 0
        emits.append(
            ["page", {"count": len(page["rows"]), "page": page if is_inline else blob}, None]
        )
    return emits, Outcome("ok")


def model_reply(conversation):
    """The prompt lists the calls of each turn. The last reply repeats what the tools gave."""
    plan = json.loads(conversation[0]["content"])
    results = [part["results"] for part in conversation if part["role"] == "tool"]
    reply = {"text": "", "calls": [], "stop": "tools", "usage": {"input": 3, "output": 1}}
    if len(results) < len(plan):
        calls = enumerate(plan[len(results)])
        return reply | {"calls": [{"id": str(n), "name": t, "args": a} for n, (t, a) in calls]}
    seen = [[result.get("result", "failed") for result in turn] for turn in results]
    return reply | {"text": json.dumps({"seen": seen}), "stop": "end"}


@dataclass
class Run:
    id: str
    machine: str
    parent: "Run | None" = None
    request: int = 0
    state: State = field(default_factory=State)
    saved: dict = field(default_factory=dict)
    open: dict = field(default_factory=dict)
    """By ID: the request, and when it was made."""
    children: dict = field(default_factory=dict)
    tickets: dict = field(default_factory=dict)
    end: m.End | None = None


class World:
    """`order` draws how long things take. `faults` draws crashes and repeated deliveries."""

    def __init__(self, definition, *, order=None, faults=None, answers_tickets=True):
        self.definition = definition
        self.order = order
        self.faults = None if faults is None else random.Random(faults)
        self.answers_tickets = answers_tickets
        self.now_ms = START_MS
        self.top = Run("top", definition.top)
        self.runs = [self.top]
        self.commands = []
        """Of every step: the time since the start, the run's ID and the command."""
        self.crashes = 0
        self._queue = []
        self._numbers = itertools.count()
        self._messages = itertools.count()

    def start(self, input=None, **options):
        options = {"values": {}, **options}
        self.tell(self.top, m.StartRun(run="top", input=input, seed=bytes(32), **options))
        return self

    def tell(self, run, event, after_ms=0):
        """Deliver an event that is stored, so that a crash neither loses nor repeats it."""
        self._queue_up(self.now_ms + after_ms, (run.id, 0, next(self._messages)), run, event, True)

    def run(self, for_ms=10**9):
        until_ms = self.now_ms + for_ms
        for _ in range(STEPS_MAX):
            if not self._queue or self._queue[0][0] > until_ms:
                return self
            self._deliver_next()
            if self.crashes < CRASHES_MAX and self._chance(0.1):
                self._crash()
        raise AssertionError("the run never comes to rest")

    def given(self, kind):
        """The commands of one kind that the top run gave."""
        return [c for _, run, c in self.commands if run == "top" and isinstance(c, kind)]

    def _queue_up(self, at_ms, rank, run, event, is_stored=False):
        heapq.heappush(self._queue, (at_ms, rank, next(self._numbers), run, event, is_stored))

    def _chance(self, odds):
        return self.faults is not None and self.faults.random() < odds

    def _draw(self, most, *subject):
        return (
            1 if self.order is None else random.Random(f"{self.order} {subject}").randint(0, most)
        )

    def _deliver_next(self):
        at_ms, rank, _, run, event, is_stored = heapq.heappop(self._queue)
        self.now_ms = max(self.now_ms, at_ms)
        events = [event]
        while self._queue and self._queue[0][0] == at_ms and self._queue[0][3] is run:
            events.append(heapq.heappop(self._queue)[4])
        if not is_stored and self._chance(0.2):
            self._queue_up(at_ms - 1, rank, run, event)
        if self._chance(0.1):  # A step that was taken and never committed.
            step(self.definition, run.machine, run.state, events, self.now_ms)
            self._reload(run)
        self._step(run, events)

    def _step(self, run, events):
        for event in events:
            if isinstance(event, m.JobEnded | m.Evaluated | m.TimerFired):
                run.open.pop(event.id, None)
        commands = step(self.definition, run.machine, run.state, events, self.now_ms)
        for key, cell in run.state.take_changes().items():
            if cell is None:
                del run.saved[key]
            else:
                run.saved[key] = pack(cell)
        assert run.saved == {key: pack(cell) for key, cell in run.state.cells.items()}
        assert not (run.end and commands)
        for command in (c if isinstance(c, Details) else unpack(pack(c)) for c in commands):
            self.commands.append((self.now_ms - START_MS, run.id, command))
            self._carry_out(run, command)
        assert outstanding(run.state) == [request for request, _ in run.open.values()]
        if run.end:
            assert not run.open
            assert not any(isinstance(command, m.Request) for command in commands)
            assert not commands or commands[-1] == run.end

    def _carry_out(self, run, command):
        match command:
            case m.StartChild():
                run.open[command.id] = command, self.now_ms
                self._start_child(run, command)
            case m.RunScript() | m.Evaluate() | m.SetTimer():
                run.open[command.id] = command, self.now_ms
                self._issue(run, command)
            case m.Cancel():
                run.open.pop(command.id, None)
                if command.id in run.children:
                    self.tell(run.children[command.id], m.CancelRun())
            case m.Send(child=None) if run.parent:
                self.tell(run.parent, m.Emitted(run.request, command.name, command.data))
            case m.Send(child=int()):
                child = run.children[command.child]
                self.tell(child, m.Received(command.name, "parent", command.data))
            case m.Describe():
                for name, ticket in command.tickets.items() - run.tickets.items():
                    for answer in ("first", "second") * self.answers_tickets:
                        self.tell(run, m.Replied(ticket, answer), self._draw(50, run.id, name))
                run.tickets = command.tickets
            case m.End():
                run.end = command
                if run.parent:
                    self.tell(run.parent, m.JobEnded(run.request, outcome_of(command)))

    def _start_child(self, run, command):
        child = Run(f"{run.id}/{command.name}", command.machine, run, command.id)
        run.children[command.id] = child
        self.runs.append(child)
        start = m.StartRun(
            run=child.id,
            input=command.input,
            values={},
            seed=bytes(32),
            timeout_ms=command.timeout_ms,
            depth_left=command.depth_left,
        )
        self.tell(child, start)

    def _issue(self, run, request):
        _, at_ms = run.open[request.id]
        if isinstance(request, m.SetTimer):
            at_ms, events = request.due_ms - 1, [m.TimerFired(request.id)]
        elif isinstance(request, m.Evaluate):
            events = [m.Evaluated(request.id, compute(request.task))]
        else:
            emits, outcome = play(self.definition, request)
            keys = EmitKeys()
            events = [m.Emitted(request.id, *emit[:2], *keys.key_for(*emit)) for emit in emits]
            events.append(m.JobEnded(request.id, outcome))
        for n, event in enumerate(events):
            at_ms += 1 if isinstance(request, m.SetTimer) else self._draw(12, run.id, request.id, n)
            self._queue_up(at_ms, (run.id, request.id, n), run, event)

    def _reload(self, run):
        run.state = State({key: unpack(data) for key, data in sorted(run.saved.items())})

    def _crash(self):
        self.crashes += 1
        self._queue = sorted(entry for entry in self._queue if entry[-1])
        for run in self.runs:
            self._reload(run)
            for request in outstanding(run.state):
                if not isinstance(request, m.StartChild):
                    self._issue(run, request)
