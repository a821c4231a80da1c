"""A recording of all that a job learns from outside its script.

A tape is a list of packed entries, which a recording worker sends one by one as they happen, so
that a job which is killed still leaves them.
"""

from corbie.core.encoding import Stored, tagged
from corbie.core.errors import Refusal
from corbie.core.values import Blob, Value
from corbie.jobs.model import Outcome

CUT = "..."
"""Ends a `TapedCall.shown` that was truncated."""


@tagged("Tape")
class Tape(Stored, frozen=True, kw_only=True):
    seed: int
    entries: list[bytes]
    ending: Outcome
    """How the job that was recorded ended, without its output."""
    blobs: list[Blob] = []
    """Those in `entries`, which the job may therefore return."""
    is_blank: bool = False
    """The job is to record, not to play."""
    is_paced: bool = False
    """Each reply is to come no sooner than it did, because a timer may be racing it."""


@tagged("TapedCall")
class TapedCall(Stored, frozen=True, kw_only=True):
    """One call and how it ended: with `reply`, or else with `error`."""

    digest: bytes
    shown: str
    at_ms: int = 0
    """When it ended, from the job's start."""
    reply: Value = None
    error: str | None = None
    code: str | None = None
    """The error's code, if the script could catch it."""
    refusal: Refusal | None = None


@tagged("TapedWait")
class TapedWait(Stored, frozen=True):
    """One wait of the event loop. An overlapping call's own `TapedCall` has only its ID."""

    at_ms: int
    """When it ended, from the job's start."""
    ending: TapedCall | None = None
    """How the call `id` ended, or what stopped the job. None if the wait's time elapsed."""
    id: int | None = None


@tagged("TapedClock")
class TapedClock(Stored, frozen=True):
    """Each reading of the clock gave `now_ms`, starting with the one numbered `reading`."""

    reading: int
    now_ms: float


@tagged("TapedHandle")
class TapedHandle(Stored, frozen=True):
    names: list[str]


@tagged("TapedObject")
class TapedObject(Stored, frozen=True):
    properties: list[str]
    methods: list[str]
    is_data: bool
    is_iterator: bool
