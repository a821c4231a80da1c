"""Why a worker or the template died, for the job that it was running and for the operator."""

import signal

import msgspec

from corbie.jobs.policy import Policy
from corbie.jobs.protocol import CRASH_MARK, CRASH_STACK_MAX

_REPORT_BYTES_MAX = 1 << 14


class Crash(msgspec.Struct, frozen=True):
    summary: str
    """Fit to show to a tenant."""
    details: str = ""
    """An exception's type and text, which may name the operator's files."""
    stack: list[str] = []

    def __str__(self) -> str:
        return f"{self.summary}: {self.details}" if self.details else self.summary

    def public_message(self, policy: Policy) -> str:
        """The job's error. Under a ceiling the details go to the operator's log instead."""
        if not policy.ceiling:
            return str(self)
        import logging

        logging.getLogger("corbie").error("corbie: %a", str(self), extra={"crash": self})
        return self.summary + ("; the operator's log has the cause" if self.details else "")


def from_exit(process: str, code: int, *, was_out_of_memory: bool) -> Crash:
    """`code` is negative for a signal."""
    if code >= 0:
        return Crash(f"the {process} process exited with status {code}")
    if code == -signal.SIGKILL and was_out_of_memory:
        return Crash(f"the {process} process was killed by the kernel, which ran out of memory")
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return Crash(f"the {process} process was killed by {name}")


def from_start(error: Exception) -> Crash:
    """The parent itself could not get as far as a fork."""
    if not isinstance(error, OSError):
        return Crash("cannot start a worker", repr(error))
    place = f"{error.filename}: " if error.filename else ""
    return Crash("cannot start a worker", f"{place}{error.strerror}")


def read_report(payload: bytes) -> Crash | None:
    """The crash that a worker's frame reports, or None if the frame is an ordinary message."""
    if not payload.startswith(CRASH_MARK):
        return None
    details, *stack = payload[1:_REPORT_BYTES_MAX].decode(errors="replace").split("\0")
    return Crash("the worker process crashed", details, stack[:CRASH_STACK_MAX])
