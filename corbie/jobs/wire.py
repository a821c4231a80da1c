"""The messages between a pool and its workers, and their framing.

A frame is a four-byte length and that much CBOR. A descriptor travels with the first byte of its
message's frame. A worker believes its pool; a pool believes nothing that a worker says.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import msgspec

from corbie.base.limits import GIB
from corbie.base.records import Record, pack, tagged, unpack_untrusted
from corbie.base.values import Blob, Value
from corbie.jobs.model import Script
from corbie.jobs.policy import Policy
from corbie.permissions.layers import Layer

HEADER_BYTES = 4
FRAME_BYTES_MAX = GIB

# To the template


@tagged("Fork")
class Fork(Record, frozen=True):
    """Make a worker on the socket that comes with this message."""

    worker: int
    protected: list[str]
    policy: Policy


@tagged("Kill")
class Kill(Record, frozen=True):
    worker: int


@tagged("LoadNetwork")
class LoadNetwork(Record, frozen=True):
    """Import the HTTP client, so that workers forked from now on share it."""


# To a worker, which also takes a `Computation`


@tagged("Job")
class Job(Record, frozen=True, kw_only=True):
    name: str
    attempt: int
    request: str
    instance: str
    script: Script | None
    """None: the script of this worker's previous job."""
    input: Value
    layers: list[Layer]
    secrets: dict[str, str] = {}
    masked: dict[str, str] = {}
    """Secrets that other jobs of the run may send to a place that this one reads. The job cannot
    use them; its worker has them only to mask what comes back from such a place."""
    environ: dict[str, str] = {}
    program_path: str = ""
    memory: int | None = None
    fuel: int | None = None
    tape: bytes | None = None
    """A packed `corbie.jobs.tape.Tape`, to record on or to play."""


@tagged("Reply")
class Reply(Record, frozen=True):
    """Answers a worker's request. For `BlobWanted`, a descriptor comes with it."""

    error: str | None = None
    places: list[str] = []
    """For `PlacesWanted`."""


# From a worker


class _Report(msgspec.Struct, array_like=True, tag=True):
    pass


class Hello(_Report):
    """A worker's first message, sent before it has run anything."""

    pid: int


class Used(_Report):
    entry: str


class Logged(_Report):
    text: str


class Progressed(_Report):
    done: int | float
    total: int | float | None


class Emit(_Report):
    name: str
    value: Value
    key: str | None = None


class Taped(_Report):
    entry: bytes


class BlobWanted(_Report):
    hash: str


class BlobMade(_Report):
    """Store this before it is emitted or returned. Without `contents`, a descriptor has them."""

    size: int
    contents: bytes | None


class Exposing(_Report):
    """Store, before it happens, that a secret goes to a place."""

    secret: str
    place: str


class PlacesWanted(_Report):
    """Asks for the places to which any job of the run has sent a secret."""

    secret: str


class Ended(_Report):
    status: Literal["ok", "error", "timeout", "denied", "differs"]
    output: Value = None
    error: str | None = None
    stack: str | None = None
    refusal: tuple[str, str, str] | None = None
    fuel: int = 0
    peak_bytes: int = 0
    has_grown: bool = False


class Answered(_Report):
    """The fields of a `Computed`."""

    values: list[Value]
    error: str | None
    row: int
    source: int
    has_grown: bool


Report: TypeAlias = (
    Hello
    | Used
    | Logged
    | Progressed
    | Emit
    | Taped
    | BlobWanted
    | BlobMade
    | Exposing
    | PlacesWanted
    | Ended
    | Answered
)
_REPORTS: dict[str, type[Report]] = {kind.__name__: kind for kind in Report.__args__}


def frame(message: Record | Report) -> bytes:
    if isinstance(message, Record):
        payload = pack(message)
    else:
        payload = pack((type(message).__name__, *msgspec.structs.astuple(message)))
    if len(payload) > FRAME_BYTES_MAX:
        raise OverflowError("a value of more than 1 GiB cannot pass to or from a job; use a blob")
    return len(payload).to_bytes(HEADER_BYTES) + payload


def read_report(payload: bytes, admit: Callable[[Blob], None]) -> Report:
    """Raises ValueError for anything but a well-formed report."""
    try:
        fields = unpack_untrusted(payload, admit)
        return msgspec.convert(fields, _REPORTS[fields[0]], builtin_types=(bytes,))
    except Exception as error:
        raise ValueError(str(error.__cause__ or error)[:200]) from None
