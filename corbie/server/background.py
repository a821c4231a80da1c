"""What the server does unasked: start scheduled runs, report stuck ones, remove what is over."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import asdict

from corbie.core.errors import QuotaExceeded, UnknownName
from corbie.engine.model import new_run_id, now_ms
from corbie.hosting.cron import next_time_ms
from corbie.hosting.schedules import Due
from corbie.server import starting
from corbie.server.call import TenantContext
from corbie.server.errors import Rejected
from corbie.server.host import ServerState
from corbie.server.log import log, log_fault
from corbie.server.schemas import MACHINE_LABEL, SCHEDULE_LABEL, Plan

_TICK_S = 1
_COLLECT_S = 300
_AFTER_FAULT_S = 10
_MISSED_MS = 60_000  # A time that is later than this was missed.


async def run_background_tasks(host: ServerState) -> None:
    """Until it is cancelled."""
    reported: set[str] = set()
    # Before any collecting, which could remove the run that shows a time to have been served.
    await _start_due_runs(host)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_keep_collecting(host))
        tasks.create_task(_keep_clearing_removed_tenants(host))
        while True:
            await asyncio.sleep(_TICK_S - time.time() % _TICK_S)
            await _start_due_runs(host)
            faults = host.engine.faults()
            for run in faults.keys() - reported:
                log_fault(faults[run], run=run)
            reported = set(faults)


async def _keep_collecting(host: ServerState) -> None:
    while True:
        with _logging_faults():
            tenants = [tenant.id for tenant in host.tenants.all()]
            log("collected", **asdict(await asyncio.to_thread(host.engine.collect, tenants)))
        await asyncio.sleep(_COLLECT_S)


async def _keep_clearing_removed_tenants(host: ServerState) -> None:
    """At the start and after each removal, and then ever more rarely.

    A request or a job that was under way may still store something after its tenant has gone.
    """
    known: set[str] = set()
    due_s, pause_s = 0.0, _TICK_S
    while True:
        try:
            removed = await asyncio.to_thread(host.tenants.removed)
            if removed != known:
                known, due_s, pause_s = removed, 0, _TICK_S
            if removed and time.monotonic() >= due_s:
                for clear in (host.engine.remove_tenants, host.tenants.remove_leftovers):
                    for id in await asyncio.to_thread(clear, removed):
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
                if tenant := host.tenants.with_id(due.tenant):
                    await asyncio.to_thread(_serve_time, TenantContext(host, tenant), due)


def _serve_time(work: TenantContext, due: Due) -> None:
    """The key names the time, so a crash before the schedule moves on starts no second run."""
    try:
        plan = work.host.schedules.named(due.tenant, due.name)
    except UnknownName:
        return
    key = f"schedule:{due.name}:{due.due_ms}"
    run, skipped = starting.earlier_run(work, key, key), None
    if not run and not (skipped := _reason_to_skip(work, due, plan)):
        try:
            definition = work.host.machines.definition(due.tenant, plan.machine)
            own = {MACHINE_LABEL: plan.machine, SCHEDULE_LABEL: due.name}
            order = starting.request_of(work, plan, dict(own))
            run = starting.submit(work, new_run_id(), definition, order, {}, key, key)
        except (QuotaExceeded, Rejected, UnknownName) as error:
            skipped = str(error)
    work.host.schedules.advance(due, run, skipped)
    log("schedule", tenant=work.tenant.name, schedule=due.name, run=run, skipped=skipped)


def _reason_to_skip(work: TenantContext, due: Due, plan: Plan) -> str | None:
    now = now_ms()
    if plan.missed == "skip" and due.due_ms < now - _MISSED_MS:
        recent_ms = next_time_ms(plan.cron, plan.zone, now - _MISSED_MS)
        if recent_ms is None or recent_ms > now:
            return "the time was missed"
    with suppress(UnknownName):
        if plan.overlap == "skip" and due.last_run and work.reader.show(due.last_run).is_live:
            return f"the run {due.last_run} was still going"
    return None


@contextmanager
def _logging_faults() -> Iterator[None]:
    """A chore that fails is tried again when its time next comes."""
    try:
        yield
    except Exception as error:
        log_fault(error)
