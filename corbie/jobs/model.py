"""What a worker can be asked to do, and what it answers."""

from typing import Literal, TypeAlias

from corbie.core.encoding import Stored, tagged
from corbie.core.errors import Refusal
from corbie.core.values import Value
from corbie.modules.script import Script

Status = Literal["ok", "error", "timeout", "denied", "cancelled"]


@tagged("Cost")
class Cost(Stored, frozen=True):
    """What jobs took: their time and fuel added up, and the most memory that one of them held."""

    jobs: int = 0
    time_ms: float = 0
    fuel: int = 0
    memory_bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.jobs + other.jobs,
            round(self.time_ms + other.time_ms, 3),
            self.fuel + other.fuel,
            max(self.memory_bytes, other.memory_bytes),
        )


@tagged("Outcome")
class Outcome(Stored, frozen=True):
    """How a job ended, be it a script or a child run."""

    status: Status
    output: Value = None
    error: str | None = None
    stack: str | None = None
    refusal: Refusal | None = None
    cost: Cost | None = None
    """Written to the run's record, but not shown to its machine."""
    error_type: str | None = None
    """The `name` of the error that a script threw."""


@tagged("Expressions")
class Expressions(Stored, frozen=True):
    """Evaluate every one of `sources` once for each of `rows`.

    An expression sees the names in `scope` and those in its row. The answer's `values` holds one
    list for each row.
    """

    sources: list[str]
    scope: dict[str, Value]
    rows: list[dict[str, Value]]
    now_ms: int
    seed: int


@tagged("Fit")
class Fit(Stored, frozen=True):
    """Complete `value` with a JSON Schema's defaults and validate it.

    The answer's `values` is `[completed value, list of mismatches]`.
    """

    schema: dict[str, Value]
    value: Value


@tagged("CheckSyntax")
class CheckSyntax(Stored, frozen=True):
    """Compile a script without running it. The answer's `values` is empty, or `[line, message]`."""

    source: str
    is_required: bool
    """It is not a job's own script, so it can `await` at its top only if `is_imported`."""
    is_imported: bool = False


@tagged("CheckImports")
class CheckImports(Stored, frozen=True):
    """Link a script's imports without running it, and look for `names`, which it requires.

    Each of `names` is `[name, line]`. The answer's `values` is empty, or `[path, line, message]`.
    """

    script: Script
    names: list[Value]


@tagged("LoadFiles")
class LoadFiles(Stored, frozen=True):
    """Check an uploaded definition. The answer's `values` holds it, or its problems, packed.

    For a bare script, `script` holds the options of `load_script`.
    """

    files: dict[str, bytes]
    main: str
    script: dict[str, Value] | None = None


Computation: TypeAlias = Expressions | Fit | CheckSyntax | CheckImports | LoadFiles


@tagged("Computed")
class Computed(Stored, frozen=True):
    """The answer to a `Computation`. With an `error`, `row` and `source` say where."""

    values: list[Value] = []
    error: str | None = None
    row: int = 0
    source: int = 0
