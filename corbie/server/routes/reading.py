"""Reading runs, and waiting for them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated, TypeVar

from msgspec import Meta
from msgspec.structs import asdict, replace
from starlette.responses import Response, StreamingResponse

from corbie.backends.runs import PAGE_ENTRIES
from corbie.client.http.blobs import places_of
from corbie.client.http.forms import Line, Short
from corbie.core.encoding import pack
from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote, write_json
from corbie.engine.model import LIVE, RunStatus, Ticket
from corbie.server.call import ApiCall, pause
from corbie.server.errors import Rejected
from corbie.server.routing import Operations
from corbie.server.schemas import (
    NAME_LABEL,
    NOTE_LABEL,
    HostedEntry,
    HostedNode,
    HostedOrder,
    HostedRun,
    RunPage,
    RunWithTickets,
    TicketsPage,
    given_labels,
)

RunId = Annotated[str, Meta(min_length=1, description="A run's ID, or any unique ending of it.")]
Wait = Annotated[float, Meta(ge=0, le=60, description="Seconds to wait for the run's end.")]
After = Annotated[
    int,
    Meta(ge=-(2**53), le=2**53, description="An entry's number. Below 0, counted from the end."),
]
Statuses = Annotated[tuple[RunStatus, ...], Meta(max_length=16)]
LabelPairs = Annotated[tuple[Line, ...], Meta(max_length=32, description="Each is KEY=VALUE.")]
Machine = Annotated[Line, Meta(description="A registered name, or the name in an upload.")]
PageSize = Annotated[int, Meta(ge=1, le=PAGE_ENTRIES)]

_POLL_S_MAX = 1  # A long poll or a stream checks its run, client and token at least this often.
_POLL_S_MIN = 0.05
_HEARTBEAT_S = 15
_T = TypeVar("_T")

operations = Operations()


@operations.add("GET", "/runs")
async def list_runs(
    call: ApiCall,
    status: Statuses = (),
    machine: Machine | None = None,
    label: LabelPairs = (),
    before: Short | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List top runs."""
    return await _list(call, None, status, _labels(label, machine), before, limit)


@operations.add("GET", "/tickets")
async def list_asking_runs(
    call: ApiCall,
    machine: Machine | None = None,
    label: LabelPairs = (),
    before: Short | None = None,
    limit: PageSize = 50,
) -> TicketsPage:
    """List the top runs that wait for an answer, each with its open tickets."""
    live = await _list(call, None, LIVE, _labels(label, machine), before, PAGE_ENTRIES)

    def read() -> TicketsPage:
        asking: list[RunWithTickets] = []
        for run in live.runs:
            if tickets := call.runs.tickets(run.id):
                if len(asking) == limit:
                    return TicketsPage(asking, asking[-1].id)
                asking.append(RunWithTickets(**asdict(run), open_tickets=tickets))
        return TicketsPage(asking, live.next)

    return await call.run_in_thread(read)


@operations.add("GET", "/runs/{id}/children")
async def list_children(
    call: ApiCall,
    id: RunId,
    status: Statuses = (),
    label: LabelPairs = (),
    before: Short | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List the runs that a run started."""
    return await _list(call, id, status, _labels(label), before, limit)


def _labels(pairs: LabelPairs, machine: str | None = None) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"label {quote(bad[0])}: write a key, then =, then its value")
    labels = dict(pair.split("=", 1) for pair in pairs)
    return labels if machine is None else {**labels, NAME_LABEL: machine}


async def _list(
    call: ApiCall,
    id: str | None,
    status: Statuses,
    labels: dict[str, str],
    before: str | None,
    limit: int,
) -> RunPage:
    def read() -> RunPage:
        runs = call.runs.ls(
            statuses=status, labels=labels, parent=id, before=before, limit=limit + 1
        )
        next = runs[limit - 1].id if len(runs) > limit else None
        return RunPage(list(map(HostedRun.of, runs[:limit])), next)

    return await call.run_in_thread(read)


@operations.add("GET", "/runs/{id}")
async def show_run(call: ApiCall, id: RunId, wait: Wait = 0) -> HostedRun:
    """Read a run, or wait for its end."""
    run = await call.run_in_thread(lambda: HostedRun.of(call.runs.show(id)))
    if not (wait and run.is_live):
        return run
    with call.host.watching(run.id) as ended:
        ended.set()  # It may have ended before the watch began.
        return await wait_for(call, run.id, ended, wait)


async def wait_for(call: ApiCall, id: str, ended: asyncio.Event, seconds: float) -> HostedRun:
    """The run once it has ended, or as it is after `seconds`."""

    def read() -> tuple[HostedRun, bool]:
        run = HostedRun.of(call.runs.show(id))
        return run, not run.is_live

    poll_s = _POLL_S_MAX if call.runs.reports_ends else _POLL_S_MIN
    return await _long_poll(call, ended, read, seconds, poll_s)


async def _long_poll(
    call: ApiCall,
    wake: asyncio.Event,
    read: Callable[[], tuple[_T, bool]],
    seconds: float,
    poll_s: float,
) -> _T:
    """What `read` gives once it says True, time is up, or the client or the server is leaving."""
    until_s = time.monotonic() + seconds
    while True:
        await pause(wake, min(until_s - time.monotonic(), poll_s))
        poll_s = min(poll_s * 1.25, _POLL_S_MAX)
        result, is_ready = await call.run_in_thread(read)
        is_over = is_ready or time.monotonic() >= until_s or call.host.is_closing
        if is_over or await call.request.is_disconnected():
            return result


@operations.add("GET", "/runs/{id}/record")
async def read_record(
    call: ApiCall, id: RunId, after: After = 0, limit: PageSize = PAGE_ENTRIES
) -> list[HostedEntry]:
    """Read a page of a run's record.

    A top run's record includes the entries of all the runs below it.
    """
    return await call.run_in_thread(
        lambda: list(map(HostedEntry.of, call.runs.record(id, after=after, limit=limit)))
    )


@operations.add("GET", "/runs/{id}/stream", gives="text/event-stream")
async def stream_record(
    call: ApiCall, id: RunId, after: After = 0, last_event_id: After | None = None
) -> Response:
    """Follow a run's record, as server-sent events.

    Each `entry` event has a HostedEntry as its data and the entry's number as its ID. The last
    event is `end`, with the HostedRun. If the stream stops before that, ask again with `after`.
    """
    id = (await show_run(call, id)).id
    events = _events(call, id, after if last_event_id is None else last_event_id)
    headers = {"x-accel-buffering": "no"}
    return StreamingResponse(events, headers=headers, media_type="text/event-stream")


async def _events(call: ApiCall, id: str, after: int) -> AsyncIterator[str]:
    is_live = True

    def read() -> tuple[str, bool]:
        nonlocal after, is_live
        run = call.runs.show(id)  # First: once it has ended, its record is whole.
        entries = call.runs.record(id, after=after)
        after = entries[-1].number if entries else after
        text = "".join(
            f"id: {entry.number}\nevent: entry\ndata: {write_json(HostedEntry.of(entry))}\n\n"
            for entry in entries
        )
        if not (is_live := bool(entries) or run.is_live):
            text = f"event: end\ndata: {write_json(HostedRun.of(run))}\n\n"
        return text, bool(text)

    with call.host.watching(id) as wake, suppress(Rejected, UnknownName):
        while is_live and not (call.host.is_closing or await call.request.is_disconnected()):
            wake.set()  # The first read does not wait.
            yield await _long_poll(call, wake, read, _HEARTBEAT_S, _POLL_S_MIN) or ":\n\n"


@operations.add("GET", "/runs/{id}/nodes")
async def list_nodes(call: ApiCall, id: RunId) -> list[HostedNode]:
    """Read a run's graph, and how far it has come in each node."""
    nodes = await call.run_in_thread(lambda: call.runs.nodes(id))
    return [HostedNode(**asdict(node), progress=progress) for node, progress in nodes]


@operations.add("GET", "/runs/{id}/tickets")
async def list_tickets(call: ApiCall, id: RunId) -> list[Ticket]:
    """List the open tickets of a run and of those below it."""
    return await call.run_in_thread(lambda: call.runs.tickets(id))


@operations.add("GET", "/runs/{id}/order")
async def read_order(call: ApiCall, id: RunId) -> HostedOrder:
    """Read what the top run above a run was started with."""

    def read() -> HostedOrder:
        definition, order = call.runs.request_of(id)
        fields = asdict(replace(order, labels=given_labels(order.labels)))
        del fields["source"], fields["origin"]
        return HostedOrder(
            **fields,
            blobs=places_of(order.input),
            note=order.labels.get(NOTE_LABEL),
            definition=pack(definition),
        )

    return await call.run_in_thread(read)
