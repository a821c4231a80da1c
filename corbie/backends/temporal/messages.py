"""What passes between clients, a tree's workflow and its activities.

A *tree* is a top run with all the runs below it. It is one workflow.

Checkpoints, changes, mail and publications are read by other versions of Corbie too, so they follow
the rules of stored records. The messages about jobs and computations stay within one version.
"""

from collections.abc import Callable
from typing import Any

from msgspec import field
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

    context: JobContext = field(name="charter")
    request: StartRequest = field(name="order")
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
    ended_ms: int | None = None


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


@tagged("TreeChanges")
class TreeChanges(TreeMessage, frozen=True, kw_only=True):
    """What one turn of a workflow changed. It is saved in history with the turn's actions."""

    runs: list[SavedRun]
    """Each after its parent, with only its changed cells (None if removed) and its new `used`."""
    past: list[PastJob] = []
    rows: list[Row] = []
    """Entries that no publication has yet."""
    entry_count: int = 0
    record_bytes: int = 0
    record_use: RecordUse = {}
    child_count: int = 0
    mail_count: int = 0
    """How many signals this execution has read."""

    def with_parts(self, split: Split) -> "TreeChanges":
        runs = [
            replace(
                run,
                cells={k: split(cell) if holds_input(k) else cell for k, cell in run.cells.items()},
                events=list(map(split, run.events)),
            )
            for run in self.runs
        ]
        return replace(self, runs=runs)


@tagged("TreeCheckpoint")
class TreeCheckpoint(TreeChanges, frozen=True, kw_only=True):
    """A tree's whole state, from which an execution starts."""

    context: JobContext = field(name="charter")
    definition: Definition
    """Without its scripts, which no step reads."""
    values: dict[str, str]
    seed: bytes
    origin: str | None = None
    batches: list[SavedBatch] = []
    # Only after a move from another version:
    publication: "Publication | None" = None
    """The last one, which may not have been written."""
    unpublished: list[str] = []
    """The runs that have changed since."""


@tagged("TreeMail")
class TreeMail(TreeMessage, frozen=True):
    run: str
    event: Event


# Jobs


@tagged("Assignment")
class Assignment(TreeMessage, frozen=True):
    """A batch of one lane's jobs, for any worker with their tags."""

    context: JobContext
    machine: str
    jobs: list[tuple[str, list[Layer], RunScript]]
    """Each with its run's ID. Its position here is its number."""

    def with_parts(self, split: Split) -> "Assignment":
        return replace(self, jobs=[(run, layers, split(job)) for run, layers, job in self.jobs])


@tagged("Inquiry")
class PollBatch(TreeMessage, frozen=True):
    """Asks the worker that took a batch for its events after `cursor`. It may be asked twice."""

    key: str
    cursor: int
    cancelled: list[int]
    is_urgent: bool
    """The answer comes at once, with events or without."""


@tagged("Bulletin")
class BatchUpdate(TreeMessage, frozen=True, kw_only=True):
    worker: str
    """The queue that only this worker polls."""
    key: str
    events: list[bytes]
    """Each is a job's number and a `JobEvent`, packed."""
    held: list[int]
    """The jobs of which there will be more events. Any other that has not ended is handed back."""


# Computations


@tagged("Questions")
class EvaluateRequest(TreeMessage, frozen=True):
    policy: Policy
    computations: list[Computation]
    timeout_s: float | None


@tagged("Solutions")
class EvaluateResult(TreeMessage, frozen=True):
    computed: list[Computed | None]
    """None for one that took longer than `timeout_s`."""


# What readers see


@tagged("OpenTicket")
class OpenTicket(Stored, frozen=True):
    ticket: Ticket
    above: list[str]
    """The IDs of its run and of that run's ancestors."""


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
