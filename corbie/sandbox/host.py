"""What the sandbox needs from whoever runs a script, and how it fails."""

from typing import Protocol

from corbie.core.errors import CorbieError, LimitExceeded
from corbie.core.units import format_size
from corbie.core.values import HostObject, LogLevel, Value

BUILT_IN = "corbie:"
"""Starts the path of a script of Corbie's own. Its errors name no line, since nobody sees it."""


class Host(Protocol):
    """The world outside one script.

    A `CallError` from any method becomes an error that the script may catch. Any other exception
    stops the script where it stands and comes out of `run_script`.
    """

    def calls_of(self, plugin: str) -> dict[str, bool] | None:
        """Whether each of a plugin's calls overlaps, or None if there is no such plugin."""

    def usage_of(self, plugin: str, call: str) -> str:
        """How a script writes one of the calls that `calls_of` gave."""

    def call(self, plugin: str, call: str, args: list[Value]) -> Value:
        """Make a plugin call. Nothing about it has been checked."""

    def start(self, plugin: str, call: str, args: list[Value]) -> int:
        """Start an overlapping call, and give its ID."""

    def cancel(self, id: int) -> None:
        """Abandon a call that was started. `wait` will not name it."""

    def wait(self, ms: float | None) -> int | None:
        """The ID of the next call to finish, or None once `ms` have elapsed."""

    def lingers(self) -> None:
        """The script has returned, and a timer keeps its job alive."""

    def result(self, id: int) -> Value:
        """What the call that `wait` named gave or raised."""

    def invoke(self, target: HostObject, member: str, args: list[Value] | None) -> Value:
        """Call a listed method or, when `args` is None, read a listed property."""

    def emit(self, name: str, value: Value, key: str | None) -> None:
        """`value` may hold bytes and blobs, but no handle or host object.

        `key` identifies the emit among those of all the attempts of one job.
        """

    def log(self, text: str, level: LogLevel | None = None) -> None: ...

    def progress(self, done: float, total: float | None) -> None: ...

    def resolve(self, from_path: str, request: str, verb: str) -> str:
        """The path of the file that `require`, `import` or `import()` means. Raises `NotFound`."""

    def load(self, path: str) -> tuple[bool, Value]:
        """`(True, JavaScript)` or `(False, data)`."""

    def now_ms(self) -> float:
        """Every clock that the script can read."""


class Meter:
    """One job's limits, and what it has used. The guest and the plugins share the memory.

    The memory that an instance starts with is part of the peak, but the limit is on what is added.
    """

    __slots__ = ("_most_held_bytes", "fuel", "fuel_used", "held_bytes", "memory", "start_bytes")

    def __init__(self, memory: int | None, fuel: int | None) -> None:
        self.memory = memory
        self.fuel = fuel
        self.fuel_used = 0
        self.held_bytes = 0
        self.start_bytes = 0
        self._most_held_bytes = 0

    @property
    def peak_bytes(self) -> int:
        return self.start_bytes + self._most_held_bytes

    def hold(self, n_bytes: int) -> None:
        """Count `n_bytes` more, or raise `LimitExceeded`."""
        held = self.held_bytes + n_bytes
        if self.memory is not None and held > self.memory:
            raise LimitExceeded(f"exceeded the memory limit of {format_size(self.memory)}")
        self.held_bytes = held
        self._most_held_bytes = max(self._most_held_bytes, held)

    def release(self, n_bytes: int) -> None:
        self.held_bytes -= n_bytes

    def room(self) -> int | None:
        """How many more bytes may be held. None means no limit."""
        return None if self.memory is None else self.memory - self.held_bytes


class ScriptError(CorbieError):
    """A script did not end with plain data. `message` names the place where there is one."""

    def __init__(self, message: str, stack: str = "", type: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.stack = stack
        self.type = type


class ExpressionError(CorbieError):
    """An expression threw or exceeded a limit. `row` and `source` are its indexes in the batch."""

    def __init__(self, message: str, row: int, source: int) -> None:
        super().__init__(message)
        self.message = message
        self.row = row
        self.source = source
