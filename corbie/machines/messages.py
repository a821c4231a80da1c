"""What passes between a driver and `step`: events go in, commands come out.

A request (`RunScript`, `StartChild`, `Evaluate`, `SetTimer`) has an `id` that is unique in its
run, and stays outstanding until an event answers it or a `Cancel` withdraws it. An event for a
request that is not outstanding is dropped, so a driver may deliver an answer twice.
"""

from typing import Literal, TypeAlias

from corbie.core.encoding import Stored, tagged
from corbie.core.errors import Refusal
from corbie.core.values import Blob, Value
from corbie.jobs.model import Computed, Expressions, Fit, Outcome
from corbie.machines.entries import Details

# Events


@tagged("Start")
class StartRun(Stored, frozen=True, kw_only=True):
    run: str
    input: Value
    values: dict[str, str]
    seed: bytes
    """32 secret random bytes. Tickets and `Math.random()` derive from them."""
    timeout_ms: int | None = None
    """A deadline from outside. The shorter of this and `limits.timeout` applies."""
    depth_left: int | None = None
    """Levels of children that may still start. None in a top run."""


@tagged("JobEnded")
class JobEnded(Stored, frozen=True):
    id: int
    outcome: Outcome


@tagged("Emitted")
class Emitted(Stored, frozen=True):
    """What a script emitted, or a child sent to its parent."""

    id: int
    name: str
    value: Value
    key: str | None = None
    """A job that a crash cut off runs again and repeats its emits, with the same keys. A key that
    has been delivered is dropped; see `emits`. None: the driver delivers it exactly once."""
    position: int | None = None
    """Set if `key` is only a digest of the contents, because the script gave no key of its own:
    how many such emits this execution of the job has made, this one included."""


@tagged("Evaluated")
class Evaluated(Stored, frozen=True):
    id: int
    computed: Computed


@tagged("TimerFired")
class TimerFired(Stored, frozen=True):
    id: int


@tagged("Received")
class Received(Stored, frozen=True):
    name: str
    sender: Literal["parent", "client"]
    data: Value
    at_ms: int | None = None
    """When it was sent, if it may have waited for a driver. Timers due by then fire before it."""


@tagged("Replied")
class Replied(Stored, frozen=True):
    ticket: str
    answer: Value
    at_ms: int | None = None
    """As in `Received`."""


@tagged("CancelRun")
class CancelRun(Stored, frozen=True):
    pass


@tagged("FailRun")
class FailRun(Stored, frozen=True):
    """The driver cannot go on with this run, as when it has exceeded a quota."""

    error: str


_FromRequest: TypeAlias = JobEnded | Emitted | Evaluated | TimerFired
Event: TypeAlias = StartRun | _FromRequest | Received | Replied | CancelRun | FailRun

# Commands


@tagged("RunScript")
class RunScript(Stored, frozen=True, kw_only=True):
    id: int
    name: str
    """With all its suffixes, as in `resize.3@2`."""
    node: str
    """The stage, state or tool that it belongs to."""
    place: str
    """The path of its job block in the definition."""
    attempt: int
    request: str
    script: str | Blob
    files: str | None = None
    """As in `JobBlock`."""
    input: Value
    allow: list[str]
    deny: list[str]
    timeout_ms: int
    memory: int | None
    fuel: int | None
    tags: list[str]
    is_helper: bool = False
    """Corbie's own job, which only loads stored data. A driver need not record or count it."""


@tagged("StartChild")
class StartChild(Stored, frozen=True, kw_only=True):
    id: int
    name: str
    node: str
    machine: str
    input: Value
    allow: list[str] | None
    deny: list[str]
    timeout_ms: int | None
    depth_left: int


@tagged("Evaluate")
class Evaluate(Stored, frozen=True):
    id: int
    task: Expressions | Fit


@tagged("SetTimer")
class SetTimer(Stored, frozen=True):
    id: int
    due_ms: int


@tagged("Cancel")
class Cancel(Stored, frozen=True):
    id: int


@tagged("Send")
class Send(Stored, frozen=True):
    """An event for the child of request `child`, or for the parent if that is None."""

    child: int | None
    name: str
    data: Value


@tagged("Describe")
class Describe(Stored, frozen=True, kw_only=True):
    """How the run now reads in a listing. Given whenever one of these changes."""

    title: str | None
    waiting_on: list[str]
    """Not empty when no job runs and only a timer, a ticket or an event can move the run."""
    tickets: dict[str, str]
    """The open tickets, by name."""


@tagged("End")
class End(Stored, frozen=True, kw_only=True):
    """The run is over. Every outstanding request was cancelled before it."""

    status: Literal["done", "failed", "cancelled"]
    failure: Literal["error", "timeout", "denied"] | None = None
    output: Value = None
    error: str | None = None
    refusal: Refusal | None = None
    error_type: str | None = None
    stack: str | None = None


Request: TypeAlias = RunScript | StartChild | Evaluate | SetTimer
Command: TypeAlias = Request | Cancel | Send | Details | Describe | End
