"""Registered machines and their schedules."""

import msgspec

from corbie.client.http.forms import Name, Plan, Registered, Schedule
from corbie.server import starting
from corbie.server.call import ApiCall
from corbie.server.routing import Operations
from corbie.server.schemas import Upload

operations = Operations()


@operations.add("GET", "/machines")
async def list_machines(call: ApiCall) -> list[Registered]:
    """List the registered machines."""
    return await call.run_in_thread(lambda: call.host.machines.all(call.tenant.id))


@operations.add("PUT", "/machines/{name}")
async def put_machine(call: ApiCall, name: Name, body: Upload) -> Registered:
    """Register a machine, or replace it.

    Runs that have started keep the version that they started with.
    """
    definition = await starting.load(call, body)
    return await call.run_in_thread(lambda: call.host.machines.put(call.tenant, name, definition))


@operations.add("GET", "/machines/{name}")
async def show_machine(call: ApiCall, name: Name) -> Registered:
    """Read a registered machine's summary."""
    return await call.run_in_thread(lambda: call.host.machines.named(call.tenant.id, name))


@operations.add("DELETE", "/machines/{name}")
async def remove_machine(call: ApiCall, name: Name) -> None:
    """Remove a machine that no schedule runs."""
    await call.run_in_thread(lambda: call.host.machines.remove(call.tenant.id, name))


@operations.add("GET", "/schedules")
async def list_schedules(call: ApiCall) -> list[Schedule]:
    """List the schedules."""
    return await call.run_in_thread(lambda: call.host.schedules.all(call.tenant.id))


@operations.add("PUT", "/schedules/{name}")
async def put_schedule(call: ApiCall, name: Name, body: Plan) -> Schedule:
    """Run a registered machine on a cron line.

    With `overlap` as `skip`, a time starts nothing while the schedule's last run is unfinished.
    With `missed` as `once`, all the times that passed while the server was down start one run.
    """

    def put() -> Schedule:
        call.host.machines.named(call.tenant.id, body.machine)
        starting.check_size(call, "the schedule", len(msgspec.json.encode(body)))
        starting.request_of(call, body, {})
        return call.host.schedules.put(call.tenant, name, body)

    return await call.run_in_thread(put)


@operations.add("GET", "/schedules/{name}")
async def show_schedule(call: ApiCall, name: Name) -> Schedule:
    """Read a schedule."""
    return await call.run_in_thread(lambda: call.host.schedules.named(call.tenant.id, name))


@operations.add("DELETE", "/schedules/{name}")
async def remove_schedule(call: ApiCall, name: Name) -> None:
    """Remove a schedule. Its runs go on."""
    await call.run_in_thread(lambda: call.host.schedules.remove(call.tenant.id, name))
