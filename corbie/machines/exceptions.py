"""The two ways in which a step's work stops short. Neither leaves `step`."""

from corbie.jobs.model import Outcome
from corbie.machines.messages import End


class Pending(Exception):
    """The current unit of work needs a worker's answer, and runs again when that arrives."""


class RunOver(Exception):
    """The run ends here."""

    def __init__(self, end: End) -> None:
        self.end = end


def run_error(error: str) -> RunOver:
    return RunOver(End(status="failed", failure="error", error=error))


def unhandled(job: str, outcome: Outcome) -> RunOver:
    """The end of a run in which nothing handles the failure of `job`."""
    return RunOver(
        End(
            status="failed",
            failure="denied" if outcome.status == "denied" else "error",
            error=f"{job}: {error_of(outcome)}",
            refusal=outcome.refusal,
            error_type=outcome.error_type,
            stack=outcome.stack,
        )
    )


def error_of(outcome: Outcome) -> str:
    return outcome.error or outcome.status
