"""A run as its users see it, and what it is started with."""

import os
import time
from typing import Literal, NamedTuple

import msgspec

from corbie.core.encoding import Stored, tagged, unpack
from corbie.core.values import Value
from corbie.jobs.model import Cost
from corbie.machines.entries import Details, details_of

RunStatus = Literal["waiting", "running", "done", "failed", "cancelled"]
LIVE: tuple[RunStatus, ...] = ("waiting", "running")


@tagged("Handled")
class Handled(Stored, frozen=True):
    """Failures that did not fail the run. In a child, `stage` is a path such as `order/charge`."""

    stage: str
    failed: int
    total: int | None
    of: Literal["items", "calls", "jobs"]

    def __str__(self) -> str:
        if self.total == 1 and self.of == "jobs":
            return f"{self.stage} failed"
        count = f"{self.failed:,}" + (f" of {self.total:,}" if self.total else "")
        return f"{count} {self.of.removesuffix('s' * (count == '1'))} failed in {self.stage}"


@tagged("Run")
class Run(Stored, frozen=True, kw_only=True):
    """A run at one moment. `started` and `ended` are RFC 3339 times in UTC."""

    id: str
    machine: str
    type: str
    status: RunStatus
    failure: Literal["error", "timeout", "denied"] | None = None
    error: str | None = None
    error_type: str | None = None
    stack: str | None = None
    refused: str | None = None
    layer: str | None = None
    fix: str | None = None
    title: str | None = None
    output: Value = None
    handled: list[Handled] = []
    used: list[str] = []
    cost: Cost = Cost()
    started: str
    ended: str | None = None
    parent: str | None = None
    waiting_on: list[str] = []
    tickets: dict[str, str] = {}
    labels: dict[str, str] = {}

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    def as_data(self) -> dict[str, Value]:
        """The fields that have a value, as `--json` prints them."""
        fields = {**msgspec.structs.asdict(self), "cost": msgspec.structs.asdict(self.cost)}
        fields["handled"] = list(map(msgspec.structs.asdict, self.handled))
        return {
            name: value
            for name, value in fields.items()
            if value or (name == "output" and value is not None)
        }


@tagged("Entry")
class Entry(Stored, frozen=True):
    """One entry of a record. `number` counts from 1, over a top run and all below it."""

    number: int
    run: str
    step: int
    at_ms: int
    kind: str
    fields: dict[str, Value]

    @property
    def details(self) -> Details | None:
        """`kind` and `fields` as one typed value. None for a kind that this Corbie lacks."""
        return details_of(self.kind, self.fields)

    def as_data(self) -> dict[str, Value]:
        head = {"entry": self.number, "run": self.run, "step": self.step, "kind": self.kind}
        return {**self.fields, **head, "at": format_time(self.at_ms)}


class Row(NamedTuple):
    """An entry as it is stored."""

    number: int
    run: str
    step: int
    at_ms: int
    kind: str
    fields: bytes
    fingerprint: bytes | None
    """A hash of a job's request or of an emit. A retry matches its own against it."""

    @property
    def details(self) -> Details | None:
        return details_of(self.kind, unpack(self.fields))


@tagged("Ticket")
class Ticket(Stored, frozen=True):
    run: str
    name: str
    value: str


@tagged("Collected")
class Collected(Stored, frozen=True):
    """What a collection removed."""

    runs: int
    blobs: int
    bytes: int


@tagged("Source")
class Source(Stored, frozen=True, kw_only=True):
    """Where a definition or a bare script was read from, so that a retry can read it again."""

    path: str
    cwd: str
    allow: list[str] = []
    deny: list[str] = []
    timeout_ms: int | None = None
    memory: int | None = None
    fuel: int | None = None
    files: list[str] | None = None
    """The files given to a bare script, from its directory. None in a source stored as format 1."""
    finds_code: bool = False
    """The script also gets the JavaScript that it requires by a literal path."""

    def script_options(self) -> dict[str, Value]:
        """The lists and limits of a bare script's one job, as `load_script` takes them."""
        names = "allow", "deny", "timeout_ms", "memory", "fuel"
        return {name: getattr(self, name) for name in names}


@tagged("Order")
class StartRequest(Stored, frozen=True, kw_only=True):
    """`Options`, checked: all that a top run is started with, but for definition and secrets."""

    input: Value = None
    values: dict[str, str] = {}
    allow: list[str] | None = None
    deny: list[str] = []
    timeout_ms: int | None = None
    labels: dict[str, str] = {}
    source: Source | None = None
    retry_of: str | None = None
    origin: str | None = None
    """Of a retry: the first run of its chain. Format 1 did not store it."""
    keep: list[str] = []
    redo: list[str] = []


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def format_time(at_ms: int) -> str:
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{at_ms % 1000:03}Z", time.gmtime(at_ms // 1000))


def new_run_id() -> str:
    """Sorts by start time: the second, then 12 bits of its fraction, then 28 random bits."""
    seconds, ns = divmod(time.time_ns(), 10**9)
    second = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{second}-{ns * 4096 // 10**9:03x}{os.urandom(4).hex()[:7]}"
