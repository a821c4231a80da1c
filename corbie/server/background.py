"""Background tasks: start scheduled runs, report stuck ones, and remove expired data."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import asdict

from corbie.client.http.forms import Plan
from corbie.core.errors import QuotaExceeded, UnknownName
from corbie.engine.model import new_run_id, now_ms
from corbie.hosting.cron import next_time_ms
from corbie.hosting.schedules import Due
from corbie.server import starting
from corbie.server.call import TenantContext
from corbie.server.errors import Rejected
from corbie.server.host import ServerState
from corbie.server.log import log, log_fault
from corbie.server.schemas import MACHINE_LABEL, SCHEDULE_LABEL

_TICK_S = 1
_COLLECT_S = 300
_AFTER_FAULT_S = 10
_MISSED_MS = 60_000  # A scheduled time counts as missed once it is this far in the past.


async def run_background_tasks(host: ServerState) -> None:
    """Until it is cancelled."""
    # Before the first collection, which could remove a run and so free its idempotency key.
    await _start_due_runs(host)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_keep_collecting(host))
        tasks.create_task(_keep_clearing_removed_tenants(host))
        tasks.create_task(_keep_reporting_stuck_runs(host))
        while True:
            await asyncio.sleep(_TICK_S - time.time() % _TICK_S)
            await _start_due_runs(host)


async def _keep_reporting_stuck_runs(host: ServerState) -> None:
    reported: set[str] = set()
    while True:
        with _logging_faults():
            faults = await asyncio.to_thread(host.storage.faults)
            host.metrics.stuck.set(len(faults))
            for run in faults.keys() - reported:
                log_fault(faults[run], run=run)
            reported = set(faults)
        await asyncio.sleep(_TICK_S)


async def _keep_collecting(host: ServerState) -> None:
    while True:
        with _logging_faults():
            ids = [tenant.id for tenant in await asyncio.to_thread(host.hosting.tenants.all)]
            log("collected", **asdict(await asyncio.to_thread(host.storage.collect_tenants, ids)))
        await asyncio.sleep(_COLLECT_S)


async def _keep_clearing_removed_tenants(host: ServerState) -> None:
    """At the start and after each removal, and then with exponential backoff.

    A request or a job that was under way may still store something after its tenant has gone.
    """
    known: set[str] = set()
    due_s, pause_s = 0.0, _TICK_S
    while True:
        try:
            removed = await asyncio.to_thread(host.hosting.tenants.removed)
            if removed != known:
                known, due_s, pause_s = removed, 0, _TICK_S
            if removed and time.monotonic() >= due_s:
                for id in await asyncio.to_thread(host.hosting.clear_removed, removed):
                    log("cleared", tenant=id)
                due_s, pause_s = time.monotonic() + pause_s, min(2 * pause_s, _COLLECT_S)
        except Exception as error:
            log_fault(error)
            await asyncio.sleep(_AFTER_FAULT_S)
        await asyncio.sleep(_TICK_S)


async def _start_due_runs(host: ServerState) -> None:
    with _logging_faults():
        for due in await asyncio.to_thread(host.schedules.due):
            with _logging_faults():
                if tenant := await asyncio.to_thread(host.hosting.tenants.with_id, due.tenant):
                    await asyncio.to_thread(_start_due_run, TenantContext(host, tenant), due)


def _start_due_run(context: TenantContext, due: Due) -> None:
    """The idempotency key has the due time, so a crash before `advance` starts no second run."""
    try:
        plan = context.host.schedules.named(due.tenant, due.name)
    except UnknownName:
        return
    key = f"schedule:{due.name}:{due.due_ms}"
    run, skipped = starting.earlier_run(context, key, key), None
    if not run and not (skipped := _reason_to_skip(context, due, plan)):
        try:
            definition = context.host.machines.definition(due.tenant, plan.machine)
            own = {MACHINE_LABEL: plan.machine, SCHEDULE_LABEL: due.name}
            request = starting.request_of(context, plan, dict(own))
            run = starting.submit(context, new_run_id(), definition, request, {}, key, key)
        except (QuotaExceeded, Rejected, UnknownName) as error:
            skipped = str(error)
    context.host.schedules.advance(due, run, skipped)
    log("schedule", tenant=context.tenant.name, schedule=due.name, run=run, skipped=skipped)


def _reason_to_skip(context: TenantContext, due: Due, plan: Plan) -> str | None:
    now = now_ms()
    if plan.missed == "skip" and due.due_ms < now - _MISSED_MS:
        recent_ms = next_time_ms(plan.cron, plan.zone, now - _MISSED_MS)
        if recent_ms is None or recent_ms > now:
            return "the time was missed"
    with suppress(UnknownName):
        if plan.overlap == "skip" and due.last_run and context.runs.show(due.last_run).is_live:
            return f"the run {due.last_run} was still going"
    return None


@contextmanager
def _logging_faults() -> Iterator[None]:
    """A task that fails is tried again when its time next comes."""
    try:
        yield
    except Exception as error:
        log_fault(error)
