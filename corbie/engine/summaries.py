"""How a run starts and ends, as its summary, its record and its parent see it."""

import os

from msgspec.structs import asdict, replace

from corbie.definitions.model import Machine
from corbie.engine.model import Run, StartRequest, format_time
from corbie.jobs.model import Outcome
from corbie.machines.entries import JobFinished
from corbie.machines.messages import End, RunScript, StartChild, StartRun

SEED_BYTES = 32


def start_event(root: str, request: StartRequest) -> StartRun:
    return StartRun(
        run=root,
        input=request.input,
        values=request.values,
        seed=os.urandom(SEED_BYTES),
        timeout_ms=request.timeout_ms,
    )


def new_run(
    id: str, machine: Machine, at_ms: int, *, parent: str | None, labels: dict[str, str]
) -> Run:
    return Run(
        id=id,
        machine=machine.name,
        type=type(machine).__name__.lower(),
        status="running",
        started=format_time(at_ms),
        parent=parent,
        labels=labels,
    )


def ended_run(run: Run, end: End, at_ms: int) -> Run:
    return replace(
        run,
        status=end.status,
        failure=end.failure,
        output=end.output,
        error=end.error,
        error_type=end.error_type,
        stack=end.stack,
        ended=format_time(at_ms),
        waiting_on=[],
        tickets={},
        **(asdict(end.refusal) if end.refusal else {}),
    )


def outcome_of(end: End) -> Outcome:
    """A child's end, as the outcome of its parent's job."""
    if end.status == "cancelled":
        return Outcome("cancelled", error=end.error or "the run was cancelled")
    status = end.failure or "ok"
    return Outcome(status, end.output, end.error, end.stack, end.refusal, error_type=end.error_type)


def job_finished(
    command: RunScript | StartChild, outcome: Outcome, used: list[str] | None = None, emits: int = 0
) -> JobFinished:
    cost = outcome.cost if outcome.cost and outcome.cost.jobs else None
    return JobFinished(
        job=command.name,
        node=command.node,
        id=command.id,
        status=outcome.status,
        output=outcome.output,
        error=outcome.error or None,
        error_type=outcome.error_type,
        stack=outcome.stack or None,
        used=used or None,
        time_ms=cost.time_ms if cost else None,
        fuel=cost.fuel if cost else None,
        memory_bytes=cost.memory_bytes if cost else None,
        emits=emits or None,
        **(asdict(outcome.refusal) if outcome.refusal else {}),
    )
