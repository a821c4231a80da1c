"""The JSON of machines and schedules in the HTTP API, which the client and the server share."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from corbie.core.errors import CorbieError, UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import KIB
from corbie.core.values import Value

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$(?!\n)"
_DURATION_MS_MAX = 100 * 366 * 24 * 3600 * 1000

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Short = Annotated[str, Meta(max_length=256)]
Line = Annotated[str, Meta(max_length=4 * KIB)]
Text = Annotated[str, Meta(max_length=64 * KIB)]
Entries = Annotated[list[Line], Meta(max_length=1000)]
Texts = Annotated[dict[Short, Text], Meta(max_length=100)]
Labels = Annotated[dict[Short, Short], Meta(max_length=32)]
Milliseconds = Annotated[int, Meta(gt=0, le=_DURATION_MS_MAX)]
Given = Annotated[Raw, Meta(description="Any JSON, up to the quota `input`.")]


class Form(Struct, forbid_unknown_fields=True):
    pass


class Settings(Form, kw_only=True):
    """`allow` and `deny` only narrow what the definition grants. `timeout_ms` is the run's."""

    input: Given = msgspec.field(default_factory=lambda: Raw(b"null"))
    values: Texts = {}
    allow: Entries | None = None
    deny: Entries = []
    timeout_ms: Milliseconds | None = None
    labels: Labels = {}


class Plan(Settings, kw_only=True):
    """When to run a registered machine, and with what."""

    machine: Name
    cron: Annotated[Short, Meta(examples=["30 7 * * mon-fri"])]
    zone: Short = "UTC"
    overlap: Literal["skip", "allow"] = "skip"
    missed: Literal["once", "skip"] = "once"


class Registered(Struct):
    """`version` changes when the files do. `input` is the shape that the input must have."""

    name: str
    version: str
    type: str
    description: str | None
    input: Value
    size: int
    updated: str


class Schedule(Plan, kw_only=True, forbid_unknown_fields=False):
    """`skipped` says why the latest time started no run."""

    input: Value = None
    name: str
    next: str | None
    last_run: str | None
    skipped: str | None


def check_name(kind: str, name: str, error: type[CorbieError] = UsageError) -> None:
    """The name of a tenant, a registered machine or a schedule."""
    if not re.match(NAME_PATTERN, name):
        rule = "use up to 64 letters, digits, _ and -, and do not start with -"
        raise error(f"{quote(name)} cannot name a {kind}: {rule}")
