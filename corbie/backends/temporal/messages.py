"""What passes between clients, a tree's workflow and its activities.

A *tree* is a top run with all the runs below it. It is one workflow.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from corbie.core.encoding import Stored, tagged
from corbie.definitions.model import Definition
from corbie.engine.model import Row, Run, StartRequest, Ticket
from corbie.engine.parts import holds_input
from corbie.engine.quotas import RecordUse
from corbie.engine.retry.past import PastJob
from corbie.engine.tree import Setup
from corbie.jobs.model import Computation, Computed
from corbie.jobs.policy import Policy
from corbie.machines.messages import Event, RunScript
from corbie.machines.view import NodeProgress
from corbie.permissions.layers import Layer

Split = Callable[[Any], Any]


class TreeMessage(Stored, frozen=True):
    tenant: str
    root: str

    def with_parts(self, split: Split) -> "TreeMessage":
        """With the large pieces of jobs' inputs taken out by `split`, to be stored once."""
        return self


@tagged("Charter")
class JobContext(Stored, frozen=True, kw_only=True):
    """What a worker needs to know of a tree to run its jobs."""

    definition: str
    """The hash of the blob that holds it."""
    policy: Policy
    has_secrets: bool


@tagged("Commission")
class StoredStart(Stored, frozen=True):
    """What a tree was started with."""

    charter: JobContext
    order: StartRequest
    key: str | None
    """Its idempotency key."""


# From a client to the workflow, and from one execution of it to the next


@tagged("SavedRun")
class SavedRun(Stored, frozen=True, kw_only=True):
    setup: Setup
    summary: Run
    step: int = 0
    cells: dict[str, Any] = {}
    events: list[Event] = []


@tagged("SavedJob")
class SavedJob(Stored, frozen=True):
    run: str
    request: int
    began_ms: int | None
    used: list[str]
    emit_count: int = 0


@tagged("SavedBatch")
class SavedBatch(Stored, frozen=True):
    worker: str
    key: str
    cursor: int
    heard_ms: int
    jobs: dict[int, SavedJob]


@tagged("TreeCheckpoint")
class TreeCheckpoint(TreeMessage, frozen=True, kw_only=True):
    charter: JobContext
    definition: Definition
    """Without its scripts, which no step reads."""
    values: dict[str, str]
    seed: bytes
    runs: list[SavedRun]
    """The live ones, each after its parent."""
    kept: dict[bytes, Any] = {}
    """What format 1 had in place of `past`."""
    origin: str | None = None
    past: list[PastJob] = []
    batches: list[SavedBatch] = []
    entry_count: int = 0
    record_bytes: int = 0
    record_use: RecordUse = {}
    child_count: int = 0

    def with_parts(self, split: Split) -> "TreeCheckpoint":
        runs = [
            replace(
                run,
                cells={k: split(cell) if holds_input(k) else cell for k, cell in run.cells.items()},
                events=list(map(split, run.events)),
            )
            for run in self.runs
        ]
        return replace(self, runs=runs)


@tagged("TreeMail")
class TreeMail(TreeMessage, frozen=True):
    run: str
    event: Event


# Jobs


@tagged("Assignment")
class Assignment(TreeMessage, frozen=True):
    """A batch of one lane's jobs, for any worker with their tags."""

    charter: JobContext
    machine: str
    jobs: list[tuple[str, list[Layer], RunScript]]
    """Each with its run's ID. Its position here is its number."""

    def with_parts(self, split: Split) -> "Assignment":
        return replace(self, jobs=[(run, layers, split(job)) for run, layers, job in self.jobs])


@tagged("Inquiry")
class PollBatch(TreeMessage, frozen=True):
    """Asks the worker that took a batch for the news after `cursor`. It may be asked twice."""

    key: str
    cursor: int
    cancelled: list[int]
    is_urgent: bool
    """The answer comes at once, with news or without."""


@tagged("Bulletin")
class BatchUpdate(TreeMessage, frozen=True, kw_only=True):
    worker: str
    """The queue that only this worker polls."""
    key: str
    news: list[bytes]
    """Each is a job's number and a `JobEvent`, packed."""
    held: list[int]
    """The jobs of which there will be more news. Any other that has not ended is handed back."""


# Computations


@tagged("Questions")
class EvaluateRequest(TreeMessage, frozen=True):
    policy: Policy
    computations: list[Computation]
    patience_s: float | None


@tagged("Solutions")
class EvaluateResult(TreeMessage, frozen=True):
    computed: list[Computed | None]
    """None for one that outlasted the patience."""


# What readers see


@tagged("OpenTicket")
class OpenTicket(Stored, frozen=True):
    ticket: Ticket
    above: list[str]
    """Its run, and those above it."""


@tagged("RunView")
class RunView(Stored, frozen=True, kw_only=True):
    run: Run
    root: str
    machine: str
    step: int = 0
    nodes: dict[str, NodeProgress] = {}
    entry_count: int = 0
    """Of the whole tree, when this view was made."""
    # Only in a top run's:
    tickets: list[OpenTicket] = []
    expires_ms: int | None = None
    execution_ms: int = 0
    """When the workflow started, or last continued as new."""
    queued_jobs: int = 0
    """Those of the whole tree that no worker has started."""


@tagged("Publication")
class Publication(TreeMessage, frozen=True):
    rows: list[Row]
    children: list[RunView]
    top: RunView
