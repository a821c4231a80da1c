"""The JSON that the API takes and gives. Checking and the OpenAPI document both come from here."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import asdict, replace

from corbie.backends.meter import Usage
from corbie.client.http.blobs import places_of
from corbie.client.http.forms import (
    Entries,
    Form,
    Given,
    Line,
    Milliseconds,
    Name,
    Settings,
    Short,
    Text,
    Texts,
)
from corbie.core.limits import GUEST_MEMORY_BYTES_MAX
from corbie.core.values import Value
from corbie.engine.model import Entry, Run, Ticket
from corbie.hosting.quotas import Quotas
from corbie.machines.view import Node, NodeProgress

OWN_LABEL = "corbie."  # Labels that start so are the server's.
MACHINE_LABEL = "corbie.machine"
NAME_LABEL = "corbie.name"  # The registered name, or else the one in the definition.
SCHEDULE_LABEL = "corbie.schedule"
REQUEST_LABEL = "corbie.request"
NOTE_LABEL = "corbie.note"

_PLACES = (
    "Which parts of the value beside it are blobs, since data may look like one: true for a blob,"
    ' or a map from keys and indexes to the same, as in {"pages": {"0": true}}.'
)

Places = Annotated[Value, Meta(description=_PLACES)]
GivenPlaces = Annotated[Raw, Meta(description=_PLACES)]


def _null() -> Raw:
    return Raw(b"null")


Stages = Annotated[list[Line], Meta(max_length=1000)]


# Requests


class ScriptOptions(Form):
    """The lists and limits of a bare script's one job."""

    allow: Entries = []
    deny: Entries = []
    timeout_ms: Milliseconds | None = None
    memory: Annotated[int, Meta(gt=0, le=1024 * GUEST_MEMORY_BYTES_MAX)] | None = None
    fuel: Annotated[int, Meta(gt=0, le=2**63 - 1)] | None = None


class Upload(Form):
    """A definition, or a `.js` script, with every file that it names. `main` is one of `files`."""

    main: Annotated[Line, Meta(examples=["add.js"])]
    files: Annotated[
        dict[Line, str], Meta(max_length=5000, examples=[{"add.js": "return input.a + input.b"}])
    ]
    script: ScriptOptions | None = None


class Start(Settings, kw_only=True):
    """A run of a registered `machine` or of an `upload`. `note` is kept for the client."""

    machine: Name | None = None
    upload: Upload | None = None
    blobs: GivenPlaces = msgspec.field(default_factory=_null)
    secrets: Texts = {}
    note: Short | None = None


class Retry(Form):
    """Without an `upload`: a registered machine as it is now, or else the same files again.

    Finished jobs that used a permission are not repeated unasked. If they have changed, name their
    stages in `keep` to count them as done, or in `redo` to run them again.
    """

    upload: Upload | None = None
    keep: Stages = []
    redo: Stages = []
    secrets: Texts = {}


class Event(Form):
    event: Annotated[str, Meta(min_length=1, max_length=256)]
    data: Given = msgspec.field(default_factory=_null)
    blobs: GivenPlaces = msgspec.field(default_factory=_null)


class Answer(Form):
    ticket: Short
    answer: Given = msgspec.field(default_factory=_null)
    blobs: GivenPlaces = msgspec.field(default_factory=_null)


class Secret(Form):
    value: Text


# Answers


class HostedRun(Run, frozen=True, kw_only=True):
    """`registered` and `schedule` name what it was started from. `blobs` is of `output`."""

    blobs: Places = None
    registered: str | None = None
    schedule: str | None = None

    @staticmethod
    def of(run: Run) -> "HostedRun":
        return HostedRun(
            **asdict(replace(run, labels=given_labels(run.labels))),
            blobs=places_of(run.output),
            registered=run.labels.get(MACHINE_LABEL),
            schedule=run.labels.get(SCHEDULE_LABEL),
        )


class RunPage(Struct):
    """Newest first, without `output` and `used`. Pass `next` as `before` for the next page."""

    runs: list[HostedRun]
    next: str | None


class RunWithTickets(HostedRun, frozen=True, kw_only=True):
    """`open_tickets` are its own and those of the runs below it."""

    open_tickets: list[Ticket]


class TicketsPage(Struct):
    """As a RunPage, but it may be short or empty though there is a `next`."""

    runs: list[RunWithTickets]
    next: str | None


class HostedEntry(Entry, frozen=True):
    """One entry of a record. `blobs` is of `fields`."""

    blobs: Places

    @staticmethod
    def of(entry: Entry) -> "HostedEntry":
        return HostedEntry(**asdict(entry), blobs=places_of(entry.fields))


class HostedNode(Node, frozen=True, kw_only=True):
    """A stage, state or tool, with the edges that leave it."""

    progress: NodeProgress


class HostedOrder(Settings, kw_only=True, forbid_unknown_fields=False):
    """What a top run was started with. `definition` is in the form of Corbie's own client."""

    input: Value
    blobs: Places
    retry_of: str | None
    keep: list[str]
    redo: list[str]
    note: str | None
    definition: bytes


class Account(Struct):
    """The tenant whose token this is. `allow` and `deny` are its ceiling."""

    name: str
    allow: list[str]
    deny: list[str]
    quotas: Quotas
    usage: Usage


def given_labels(labels: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in labels.items() if not key.startswith(OWN_LABEL)}
