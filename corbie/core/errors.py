"""Every error that Corbie raises on purpose. The type says whose fault it is.

CorbieError               its text is fit to show to a user
    UsageError            the caller: a bad flag or argument
    InvalidDefinition     the machine's author
    TypeScriptError       a script's author; loading reports it as an InvalidDefinition
    UnknownName           the caller: no such run, ticket, blob or page
    StoreError            the disk, or whatever else holds the runs
    QuotaExceeded           a tenant has used up its share
    CallError             a plugin call failed; the script may catch it by its `code`
        NotFound, Refused, Timeout, NotPermitted, BadInput, Failed
JobStopped                the job ends at once; neither a script nor a plugin catches it
    Denied, LimitExceeded
Cancelled                 one overlapping call ends at once; its plugin does not catch it
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from corbie.core.encoding import Stored, tagged


@tagged("Problem")
class Problem(Stored, frozen=True):
    """One thing wrong in a file. `place` is a path such as `stages.load.job.allow[1]`."""

    file: str
    line: int
    place: str
    text: str

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (where, self.place, self.text) if part)


@tagged("Refusal")
class Refusal(Stored, frozen=True):
    """The entry that was missing, the layer that lacked it, and the change that would allow it."""

    refused: str
    layer: str
    fix: str


class CorbieError(Exception):
    """An error whose text names the place and the cause."""


class UsageError(CorbieError):
    """A flag or an argument is wrong."""


class InvalidDefinition(CorbieError):
    """A definition cannot run. `problems` holds everything that is wrong with it."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problems,)


class UnknownName(CorbieError):
    """There is no such run, ticket, blob or page."""


class StoreError(CorbieError):
    """The store cannot be read or written."""


class QuotaExceeded(CorbieError):
    """A tenant has used up something that the operator rations."""


class CallError(CorbieError):
    """A plugin call failed. The script gets an `Error` with this message and `code`."""

    code: ClassVar[str]


class NotFound(CallError):
    code = "not_found"


class Refused(CallError):
    code = "refused"


class Timeout(CallError):
    code = "timeout"


class NotPermitted(CallError):
    code = "not_permitted"


class BadInput(CallError):
    code = "bad_input"


class Failed(CallError):
    code = "failed"


CALL_ERRORS = {kind.code: kind for kind in CallError.__subclasses__()}


class JobStopped(BaseException):
    """Ends the job from the host side. Not an `Exception`, so that no library swallows it."""


class Denied(JobStopped):
    """The job's permissions refuse a call."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(f"{refusal.refused} is not allowed by {refusal.layer}")
        self.refusal = refusal


class LimitExceeded(JobStopped):
    """The job exceeded its memory, its fuel or a quota. The text names which."""


class Cancelled(BaseException):
    """Ends an overlapping call, because its script aborted it or its job is over."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports that only an optional part of the package can satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CorbieError(
            f'this needs the extra "{extra}" ({error.name} is not installed).'
            f' In a clone of Corbie, run: pip install ".[{extra}]"'
        ) from None
