"""The kinds of entry in a run's record. Each tag and field is stored, and shown to users.

A field that has a default is left out of the record while it is None.
"""

import re
from functools import cache
from typing import Literal

import msgspec

from corbie.core.values import LogLevel, Value
from corbie.jobs.model import Status


class Details(msgspec.Struct, frozen=True, tag_field="kind"):
    """What one entry says."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def as_fields(self) -> dict[str, Value]:
        fields = msgspec.structs.asdict(self)
        for name in _optional_fields(type(self)):
            if fields[name] is None:
                del fields[name]
        return fields


class RunStarted(Details, frozen=True, tag="run_started"):
    machine: str


class RunEnded(Details, frozen=True, tag="run_ended"):
    status: Literal["done", "failed", "cancelled"]
    failure: Literal["error", "timeout", "denied"] | None = None
    error: str | None = None


class JobStarted(Details, frozen=True, tag="job_started"):
    """`id` is unique in the run. `request` is there if a retry has inherited the job's."""

    job: str
    node: str
    id: int
    child: str | None = None
    kept: bool | None = None
    request: str | None = None


class JobFinished(Details, frozen=True, tag="job_ended"):
    job: str
    node: str
    id: int
    status: Status
    output: Value = None
    error: str | None = None
    stack: str | None = None
    refused: str | None = None
    layer: str | None = None
    fix: str | None = None
    used: list[str] | None = None
    time_ms: int | float | None = None
    fuel: int | None = None
    memory_bytes: int | None = None
    emits: int | None = None
    error_type: str | None = None


class JobLog(Details, frozen=True, tag="log"):
    job: str
    text: str
    level: LogLevel | None = None


class JobProgress(Details, frozen=True, tag="progress"):
    job: str
    done: int | float
    total: int | float | None


class JobEmit(Details, frozen=True, tag="emit"):
    job: str
    id: int
    name: str
    value: Value


class JobUnstarted(Details, frozen=True, tag="unstarted"):
    job: str
    error: str


class JobDiverged(Details, frozen=True, tag="stopped"):
    """Run again after a crash, the job emitted something else, and so was stopped."""

    job: str
    error: str


class JobRestart(Details, frozen=True, tag="restart"):
    job: str
    delay_ms: int


class RetryStopped(Details, frozen=True, tag="retry_stopped"):
    """A retry refused to repeat a finished job with another input."""

    job: str
    stage: str


class StageSkipped(Details, frozen=True, tag="skip"):
    stage: str
    reason: str


class StateChanged(Details, frozen=True, tag="transition"):
    event: str
    state: str
    to: str


class EventDeferred(Details, frozen=True, tag="deferred"):
    event: str


class EventDropped(Details, frozen=True, tag="dropped"):
    event: str
    reason: str


class EventSent(Details, frozen=True, tag="send"):
    to: str
    event: str
    data: Value


class EventUndelivered(Details, frozen=True, tag="undelivered"):
    to: str
    event: str
    data: Value


class ReplyRefused(Details, frozen=True, tag="reply_refused"):
    reason: str


class CallRefused(Details, frozen=True, tag="call_refused"):
    tool: str
    reason: str


KINDS: dict[str, type[Details]] = {
    str(kind.__struct_config__.tag): kind for kind in Details.__subclasses__()
}


def details_of(kind: str, fields: dict[str, Value]) -> Details | None:
    """None for a kind that only a later Corbie knows."""
    return msgspec.convert(fields, KINDS[kind]) if kind in KINDS else None


def written_name(job: str) -> str:
    """A job's name as its definition writes it, without the suffixes for its item or attempt."""
    return re.split("[.#@]", job)[0]


@cache
def _optional_fields(kind: type[Details]) -> tuple[str, ...]:
    return kind.__struct_fields__[len(kind.__struct_fields__) - len(kind.__struct_defaults__) :]
