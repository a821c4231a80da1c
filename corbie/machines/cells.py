"""The types in a run's cells. Importing this module lets `unpack` read any run's state.

Cells of every run:

    facts, tally, input     `RunFacts`, `Tally`, and the input in a list of one
    agenda:<n>, inbox:<n>   work and signals that wait for an evaluation
    request:<id>            an `OpenRequest`
    handle:<handle>         the ID of the request that now stands for a job or a timer
    count:<name>            how many jobs have had this name
    described, time_limit   the last `Describe`, and the run's time limit in milliseconds
    node:<name>, ended      a `NodeProgress`, and the run's last status; only these outlive the run

Each type of machine lists its own cells in its module, as does `emits`.
"""

from typing import Final, Literal

from msgspec import field

from corbie.core.encoding import Stored, tagged
from corbie.core.values import Value
from corbie.definitions.model import Restart
from corbie.jobs.model import Outcome
from corbie.machines.messages import Request, RunScript, StartChild

NodeStatus = Literal["waiting", "running", "active", "done", "failed", "skipped", "cancelled"]
BACKED_OFF: Final = "rested"  # A kind of `Signal`, as it is stored.


@tagged("NodeProgress")
class NodeProgress(Stored):
    """Where a stage, state or tool stands. The counts are of a stage's items or a tool's calls."""

    status: NodeStatus = "waiting"
    done: int = 0
    failed: int = 0
    total: int | None = None
    """How many are known so far. None where there is nothing to count."""


@tagged("RunFacts")
class RunFacts(Stored, kw_only=True):
    id: str
    values: dict[str, str]
    seed: bytes
    started_ms: int
    depth_left: int
    title: str | None = None


@tagged("Tally")
class Tally(Stored):
    """The counters of a run."""

    last_id: int = 0
    jobs: int = 0
    """The jobs started so far, as `limits.jobs` counts them."""
    busy: int = 0
    """Open requests that are not timers."""
    in_backoff: int = field(default=0, name="resting")
    """Jobs that wait to restart."""
    evaluating: bool = False
    agenda_size: int = 0
    inbox_first: int = 0
    inbox_next: int = 0


@tagged("Owner")
class Owner(Stored, frozen=True):
    """The stage, state or tool that a job or a timer belongs to."""

    node: str
    name: str
    """The timer's name, or the job's without its `#` and `@` suffixes."""
    slot: int | None = None
    """The index of an item or a tool call, or the number of a state's visit."""
    handle: str | None = None
    """A key for `Requests.by_handle`, if the machine needs to find the request again."""


@tagged("Restarts")
class Restarts(Stored, kw_only=True):
    """How far a job has come in its `restart` policy."""

    policy: Restart
    serial: int
    started_ms: int
    delay_ms: int
    attempt: int = 1
    count: int = 0
    recent_ms: list[int] = []
    """The restarts inside the policy's window."""
    succeeded: bool = False


@tagged("OpenRequest")
class OpenRequest(Stored):
    """An outstanding request. An evaluation and the run's deadline have no owner."""

    request: Request
    owner: Owner | None = None
    restarts: Restarts | None = None
    ended_attempt: RunScript | StartChild | None = field(default=None, name="resting")
    """Set on a backoff timer: the request that is repeated when the timer fires."""


@tagged("Signal")
class Signal(Stored, frozen=True):
    """An event as a type of machine sees it: delivered once, and after any restarts.

    `unstarted` is the outcome of a job that failed before it could start, and `BACKED_OFF` says
    that an item waits for its first restart.
    """

    kind: Literal["ended", "unstarted", "rested", "emitted", "timer", "ticket", "sent"]
    owner: Owner
    name: str = ""
    value: Value = None
    """An `Outcome` for the end of a job."""


@tagged("FlowWork")
class FlowWork(Stored):
    """A flow's stages that need attention."""

    unsettled: int
    ready: list[str]
    """Stages whose dependencies have all settled, that is, ended or been skipped."""
    chosen: list[str] = []
    """Ready stages that were not skipped, and are about to start."""
    to_advance: list[str] = field(default_factory=list, name="stirred")
    """Stages with `each` that may now be able to start more items, or to finish."""


@tagged("StageLinks")
class StageLinks(Stored):
    """What the rest of a flow wants of a stage. It is worked out at the start and never changes."""

    dependents: list[str] = []
    feeds: list[str] = []
    """The stages whose items are this one's emits."""
    keeps_output: bool = False
    """Something reads its output. With `each`: more of it than its length."""
    keeps_emitted: bool = False
    has_lasting_items: bool = False
    """Its items are children that may wait for any time, so none may hold up another."""
    handles_items_of: list[str] | None = None
    """The stages whose failed items it handles, because it reads their output. None in a run that
    began in format 1, which counted it as a handler for all of its `needs_data`."""


@tagged("StageState")
class StageState(Stored):
    waits: int = 0
    """Dependencies that have yet to settle or, as the source of items, to start."""
    handlers: int = 0
    """How many unskipped stages read its failure. The flow's `output` can count as one."""
    item_handlers: int = 0
    failure: Outcome | None = None
    item_failure: Outcome | None = None
    """The outcome of the failed item with the lowest index, which is `failed_item`."""
    failed_item: int = 0
    emitted: int = 0
    items_started: int = 0
    items_backed_off: int = field(default=0, name="items_rested")
    """How many of its items have had to wait for a restart."""
    items_complete: bool = False
    """No more items will arrive."""
    batch_rows: int = 0
    pages_added: int = 0
    pages_loaded: int = 0
    rows_unloaded: int = 0
    """How many items at the end of its list are still in pages."""


@tagged("Visit")
class Visit(Stored):
    """An active state of a statechart."""

    state: str
    number: int
    ticket: str | None = None
    is_answered: bool = False
    jobs_left: int = 0
    has_failed: bool = False


@tagged("Queue")
class Queue(Stored):
    """The numbers of a queue's cells: from `first` up to, but not including, `end`."""

    first: int = 0
    end: int = 0


@tagged("ChartWork")
class ChartWork(Stored):
    active: list[Visit] = []
    """Outermost first."""
    visits: int = 0
    transitions: int = 0
    """How many transitions the latest external event has caused."""
    finished: list[Owner] = []
    """Visits whose `done` event has yet to be raised."""
    deferred: list[str] = []
    """Keys of the cells of the events that format 1 deferred, oldest first. It only shrinks."""
    deferrals: int = 0
    queues: dict[str, Queue] = {}
    """A queue of deferred events for each event name."""


@tagged("AgentWork")
class AgentWork(Stored):
    tools: list[str]
    """The tools whose `when` held at the start of the run."""
    messages: int = 0
    turns: int = 0
    calls_left: int = 0
    repeats: dict[str, int] = {}
    """For each tool that the latest turn called, how many times it called it again."""
    tokens_in: int = 0
    tokens_out: int = 0
