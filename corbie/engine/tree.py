"""A top run and its live descendants, as any driver holds them in memory."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from corbie.core.encoding import Stored, pack, tagged
from corbie.core.limits import RECORD_ENTRY_BYTES
from corbie.definitions.model import Definition
from corbie.engine.model import Row, Run
from corbie.engine.retry.history import History
from corbie.jobs.model import Cost
from corbie.machines.entries import Details
from corbie.machines.messages import (
    Evaluated,
    Event,
    FailRun,
    JobEnded,
    Request,
    TimerFired,
)
from corbie.machines.state import State
from corbie.permissions.layers import Layer


@tagged("Setup")
class Setup(Stored, frozen=True):
    """What is fixed about a run when it starts."""

    machine: str
    layers: list[Layer]
    request: int | None = None
    """The parent's request that it answers."""
    lineage: list[str] = []
    """The jobs that lead from the top run down to it."""


class LiveRun:
    def __init__(
        self, tree: "LiveTree[Any]", parent: "LiveRun | None", setup: Setup, summary: Run
    ) -> None:
        self.id = summary.id
        self.tree = tree
        self.parent = parent
        self.setup = setup
        self.machine = tree.definition.machines[setup.machine]
        self.summary = summary
        self.cost = summary.cost
        self.state = State()
        self.step = 0
        self.ended_ms: int | None = None
        self.events: list[Event] = []
        """Those that have arrived since its last step."""
        self.requests: dict[int, Request] = {}
        self.cancels: dict[int, Callable[[], None]] = {}
        """For each request that has been acted on, the function that cancels it."""
        self.children: dict[int, LiveRun] = {}
        self._used: set[str] = set()

    def note(self, details: Details, fingerprint: bytes | None = None) -> None:
        """Add an entry to the record."""
        tree = self.tree
        tree.entry_count += 1
        packed = pack(details.as_fields())
        tree.new_bytes += len(packed) + RECORD_ENTRY_BYTES
        at_ms = tree.now_ms()
        row = Row(tree.entry_count, self.id, self.step, at_ms, details.kind, packed, fingerprint)
        tree.rows.append(row)

    def receive(self, event: Event) -> None:
        """Keep an event for the next step."""
        self.events.append(event)
        self.tree.ready[self.id] = self
        if isinstance(event, JobEnded | Evaluated | TimerFired):
            self.requests.pop(event.id, None)
            self.cancels.pop(event.id, None)

    def add_used(self, rule: str) -> None:
        if rule not in self._used:
            self._used.add(rule)
            self.tree.new_used.append((self.id, rule))
            if self.parent:
                self.parent.add_used(rule)

    def add_cost(self, cost: Cost) -> None:
        self.cost += cost
        self.tree.changed[self.id] = self
        if self.parent:
            self.parent.add_cost(cost)
        else:
            self.tree.new_cost += cost


R = TypeVar("R", bound=LiveRun)


class LiveTree(Generic[R]):
    def __init__(
        self,
        root: str,
        tenant: str,
        definition: Definition,
        entry_count: int,
        history: History,
        now_ms: Callable[[], int],
    ) -> None:
        self.root = root
        self.tenant = tenant
        self.definition = definition
        self.entry_count = entry_count
        self.history = history
        self.now_ms = now_ms
        self.runs: dict[str, R] = {}
        self.ready: OrderedDict[str, R] = OrderedDict()
        """The runs that have events."""
        self.is_failing = False
        # What has not been saved yet:
        self.rows: list[Row] = []
        self.new_bytes = 0
        self.new_used: list[tuple[str, str]] = []
        self.new_cost = Cost()
        self.changed: dict[str, R] = {}

    def add(self, run: R) -> None:
        """Add a run that was loaded from storage. Its parent must have been added."""
        self.runs[run.id] = run
        if run.parent and run.setup.request is not None:
            run.parent.children[run.setup.request] = run

    def fail(self, error: str) -> None:
        """End the top run in its next step, and drop the events that are waiting."""
        if not self.is_failing and self.root in self.runs:
            self.is_failing = True
            for run in self.ready.values():
                run.events.clear()
            self.runs[self.root].receive(FailRun(error))
