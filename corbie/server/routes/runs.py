"""Starting and steering runs."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from corbie.core.errors import UsageError
from corbie.definitions.model import Definition
from corbie.engine.model import StartRequest, new_run_id
from corbie.server import starting
from corbie.server.call import ApiCall
from corbie.server.routes.reading import RunId, Wait, show_run, wait_for
from corbie.server.routing import Operations
from corbie.server.schemas import MACHINE_LABEL, NOTE_LABEL, Answer, Event, HostedRun, Retry, Start

_KEY = "While its run is kept, the same request gives that run, and any other request a 409."
Key = Annotated[str, Meta(min_length=1, max_length=256, description=_KEY)]

operations = Operations()


@operations.add("POST", "/runs", status=201)
async def start_run(
    call: ApiCall, body: Start, wait: Wait = 0, idempotency_key: Key | None = None
) -> HostedRun:
    """Start a run.

    Once this answers, the run is on the disk, and it goes on even if the server is killed.
    """
    if (body.machine is None) == (body.upload is None):
        raise UsageError("give either machine, the name of a registered one, or upload")

    def prepare(uploaded: Definition | None) -> tuple[Definition, StartRequest]:
        own = {MACHINE_LABEL: body.machine, NOTE_LABEL: body.note}
        request = starting.request_of(call, body, own, body.blobs)
        return uploaded or call.host.machines.definition(
            call.tenant.id, body.machine or ""
        ), request

    return await _begin(call, body, prepare, wait, idempotency_key)


@operations.add("POST", "/runs/{id}/retry", status=201)
async def retry_run(
    call: ApiCall, id: RunId, body: Retry, wait: Wait = 0, idempotency_key: Key | None = None
) -> HostedRun:
    """Run again a run that was cancelled or had failures, less the jobs that it finished."""

    def prepare(uploaded: Definition | None) -> tuple[Definition, StartRequest]:
        definition, request = call.runs.retry_request(id, body.keep, body.redo)
        labels = dict(request.labels)
        if uploaded:
            labels.pop(MACHINE_LABEL, None)
        elif MACHINE_LABEL in labels:
            definition = call.host.machines.definition(call.tenant.id, labels[MACHINE_LABEL])
        return uploaded or definition, replace(request, labels=labels)

    return await _begin(call, body, prepare, wait, idempotency_key)


async def _begin(
    call: ApiCall,
    body: Start | Retry,
    prepare: Callable[[Definition | None], tuple[Definition, StartRequest]],
    wait: float,
    given_key: str | None,
) -> HostedRun:
    id, key = new_run_id(), given_key and f"client:{given_key}"
    uploaded = await starting.load(call, body.upload) if body.upload else None

    def store() -> str:
        fingerprint = starting.fingerprint_of(call, call.request.path_params, body) if key else ""
        if key and (earlier := starting.earlier_run(call, key, fingerprint)):
            return earlier
        return starting.submit(call, id, *prepare(uploaded), body.secrets, key, fingerprint)

    if not wait:
        async with call.host.shares.turn_to_start(call.share):
            return await call.run_in_thread(lambda: HostedRun.of(call.runs.show(store())))
    with call.host.watching(id) as ended:
        async with call.host.shares.turn_to_start(call.share):
            stored = await call.run_in_thread(store)
        if stored == id:
            return await wait_for(call, id, ended, wait)
    return await show_run(call, stored, wait)


@operations.add("POST", "/runs/{id}/cancel")
async def cancel_run(call: ApiCall, id: RunId, wait: Wait = 0) -> HostedRun:
    """Cancel a run and everything below it.

    A run that has ended stays as it is. With `wait`, the answer shows the run once it has stopped.
    """
    await call.run_in_thread(lambda: call.runs.cancel(id))
    return await show_run(call, id, wait)


@operations.add("POST", "/runs/{id}/send")
async def send_event(call: ApiCall, id: RunId, body: Event) -> None:
    """Send an event to a statechart."""

    def send() -> None:
        data = starting.value_of(call, "data", body.data, body.blobs)
        call.runs.send(id, body.event, data)

    await call.run_in_thread(send)


@operations.add("POST", "/runs/{id}/reply")
async def answer_ticket(call: ApiCall, id: RunId, body: Answer) -> None:
    """Answer an open ticket of this run.

    A ticket takes one answer; a second gets a 404.
    """

    def reply() -> None:
        answer = starting.value_of(call, "answer", body.answer, body.blobs)
        call.runs.reply(id, body.ticket, answer)

    await call.run_in_thread(reply)
