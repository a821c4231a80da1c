"""What a worker can be asked to do, and what it answers."""

from typing import Literal

from corbie.base.errors import Refusal
from corbie.base.records import Record
from corbie.base.values import Value

Status = Literal["ok", "error", "timeout", "denied", "cancelled"]


class Script(Record, frozen=True):
    """A script and the files it may `require`, by their paths in the definition's context."""

    main: str
    sources: dict[str, str]
    """JavaScript, `main` included."""
    data: dict[str, Value] = {}
    """YAML and JSON files, already read."""


class Outcome(Record, frozen=True):
    """How a job ended, be it a script or a child run."""

    status: Status
    output: Value = None
    error: str | None = None
    stack: str | None = None
    refusal: Refusal | None = None


class Expressions(Record, frozen=True):
    """Evaluate every one of `sources` once for each of `rows`.

    An expression sees the names in `scope` and those in its row. The answer's `values` holds one
    list for each row.
    """

    sources: list[str]
    scope: dict[str, Value]
    rows: list[dict[str, Value]]
    now_ms: int
    seed: int


class Fit(Record, frozen=True):
    """Complete `value` with a JSON Schema's defaults and validate it.

    The answer's `values` is `[completed value, list of mismatches]`.
    """

    schema: dict[str, Value]
    value: Value


class Computed(Record, frozen=True):
    """The answer to `Expressions` or `Fit`. With an `error`, `row` and `source` say where."""

    values: list[Value] = []
    error: str | None = None
    row: int = 0
    source: int = 0
