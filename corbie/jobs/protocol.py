"""The protocol between a driver's pool and its workers, and its framing.

A worker is sent a task: a `Job` or a `Computation`. A computation gets one answer, `Computed`.
A job sends *events*, of which its `Outcome` is the last, and *requests*, each answered by the
`Reply` with its `id`. Temporal's batches carry the same events to their workflow.

A frame is a four-byte length and that much CBOR. A descriptor travels with the first byte of its
message's frame. A worker trusts its pool. A pool checks all that a worker sends.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec.structs import asdict, astuple, replace

from corbie.core.encoding import Stored, pack, tag_of, tagged, unpack_untrusted
from corbie.core.limits import GIB
from corbie.core.values import Blob, LogLevel, Value
from corbie.jobs.model import Computed, Outcome
from corbie.jobs.policy import Policy
from corbie.modules.script import Script
from corbie.permissions.layers import Layer

HEADER_BYTES = 4
FRAME_BYTES_MAX = GIB
CRASH_MARK = b"\xff"
"""No CBOR starts so. The frame is a crash report: the error and its stack, separated by NULs."""
CRASH_STACK_MAX = 12
OWN_KEY_PREFIX = "="
"""Starts an emit's key if the script gave one. Any other key is a digest of the emit."""

# To the template


@tagged("Fork")
class WorkerConfig(Stored, frozen=True):
    """Make a worker on the socket that comes with this message."""

    worker: int
    protected: list[str]
    policy: Policy


@tagged("Kill")
class Kill(Stored, frozen=True):
    worker: int


@tagged("LoadNetwork")
class LoadNetwork(Stored, frozen=True):
    """Import the HTTP client, so that workers forked from now on share it."""


# To a worker


@tagged("Job")
class Job(Stored, frozen=True):
    name: str
    attempt: int
    request: str
    instance: str
    script: Script
    input: Value
    layers: list[Layer]
    timeout_ms: int
    secrets: dict[str, str] = {}
    masked: dict[str, str] = {}
    """Secrets that other jobs of the run may send to a place that this one reads. The job cannot
    use them; its worker has them only to mask what comes back from such a place."""
    environ: dict[str, str] = {}
    program_path: str = ""
    memory: int | None = None
    fuel: int | None = None
    tape: bytes | None = None
    """A packed `Tape`, to record on or to play."""


@tagged("Reply")
class Reply(Stored, frozen=True):
    id: int
    value: Value = None
    error: str | None = None


# From a worker, about itself


@tagged("Hello")
class Hello(Stored, frozen=True):
    """A worker's first message, sent before it has run anything."""

    pid: int


@tagged("Retire")
class Retire(Stored, frozen=True):
    """The worker has grown or is damaged, and is to be replaced once its task is over."""


@tagged("Waiting")
class Waiting(Stored, frozen=True):
    """The job's script has begun, or ceased, to wait for a timer or an overlapping call."""

    is_waiting: bool


@tagged("Lingering")
class Lingering(Stored, frozen=True):
    """The job's script has returned, and a timer keeps the job alive."""


# A job's events


@tagged("Began")
class Began(Stored, frozen=True):
    """The job has been given a worker. The pool says this, not the worker."""


@tagged("Used")
class Used(Stored, frozen=True):
    entry: str


@tagged("Logged")
class Logged(Stored, frozen=True):
    text: str
    level: LogLevel | None = None


@tagged("Progressed")
class Progressed(Stored, frozen=True):
    done: int | float
    total: int | float | None


@tagged("Emit")
class Emit(Stored, frozen=True):
    """`key` and `position` let the machine recognise a repeat. See `EmitKeys`."""

    name: str
    value: Value
    key: Annotated[str, msgspec.Meta(max_length=64)]
    position: int | None = None


@tagged("Taped")
class Taped(Stored, frozen=True):
    """A job that is being recorded has added to its tape."""

    entry: bytes


@tagged("Diverged")
class Diverged(Stored, frozen=True):
    """A job that is being replayed is about to end, because it has left its tape."""

    how: str


JobEvent: TypeAlias = Began | Used | Logged | Progressed | Emit | Taped | Diverged | Outcome

# A job's requests


class Request(Stored, frozen=True, kw_only=True):
    id: int = 0


@tagged("OpenBlob")
class OpenBlob(Request, frozen=True):
    """The reply comes with a descriptor."""

    hash: str


@tagged("StoreBlob")
class StoreBlob(Request, frozen=True):
    """Before a blob is emitted or returned. Without `contents`, a descriptor has them."""

    size: int
    contents: bytes | None


@tagged("AddExposure")
class AddExposure(Request, frozen=True):
    """Store, before it happens, that a secret goes to a place."""

    secret: str
    place: str


@tagged("ListExposures")
class ListExposures(Request, frozen=True):
    """The reply lists the places to which any job of the run has sent a secret."""

    secret: str


FROM_WORKER: dict[str, type[Stored]] = {
    tag_of(kind): kind
    for kind in (
        *(Hello, Retire, Waiting, Lingering, Computed),
        *(Used, Logged, Progressed, Emit, Taped, Diverged, Outcome),
        *(OpenBlob, StoreBlob, AddExposure, ListExposures),
    )
}


class JobCodec:
    """Packs a job as a bare list of its fields, which is several times as fast as a tagged record.

    Each end of a connection has one. A script or layers equal to the previous job's are left out.
    """

    def __init__(self) -> None:
        self._script: Script | None = None
        self._layers: list[Layer] | None = None

    def frame(self, job: Job) -> bytes:
        script = None if job.script is self._script else job.script
        layers = None if job.layers == self._layers else job.layers
        self._script, self._layers = job.script, job.layers
        return framed(pack(astuple(replace(job, script=script, layers=layers))))

    def read(self, fields: list[Any]) -> Job:
        job = Job(*fields)
        self._script = job.script or self._script
        self._layers = self._layers if job.layers is None else job.layers
        return replace(job, script=self._script, layers=self._layers)


def frame_for_worker(message: Stored) -> bytes:
    return framed(pack(message))


def frame_for_pool(message: Stored) -> bytes:
    """A tag and a map of fields, as plain data: a pool lets no worker name a class to build."""
    fields = asdict(message)
    if isinstance(message, Outcome):
        fields["refusal"] = message.refusal and asdict(message.refusal)
        fields["cost"] = message.cost and asdict(message.cost)
    return framed(pack((tag_of(type(message)), fields)))


def read_from_worker(payload: bytes, admit: Callable[[Blob], None]) -> Stored:
    """Raises ValueError for anything but a well-formed message. `admit` checks each blob."""
    try:
        tag, fields = unpack_untrusted(payload, admit)
        return msgspec.convert(fields, FROM_WORKER[tag], builtin_types=(bytes,))
    except Exception as error:
        raise ValueError(str(error.__cause__ or error)[:200]) from None


def framed(payload: bytes) -> bytes:
    if len(payload) > FRAME_BYTES_MAX:
        raise OverflowError("a value of more than 1 GiB cannot pass to or from a job; use a blob")
    return len(payload).to_bytes(HEADER_BYTES) + payload
