"""Moves live runs to this version of Corbie, once no worker of their own version is left.

Only the code that wrote a history can replay it, so each version has its own task queues. To move a
run, its execution is terminated, and a new one starts from the state that the history holds as
data: the checkpoint that it began with, and the changes that it saved after each turn.
"""

import asyncio
import logging
import random
from contextlib import suppress

from msgspec.structs import asdict, replace
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowHistory
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import WorkflowIDReusePolicy
from temporalio.converter import DataConverter
from temporalio.exceptions import WorkflowAlreadyStartedError

from corbie.backends.temporal import cluster
from corbie.backends.temporal.messages import SavedRun, TreeChanges, TreeCheckpoint, TreeMail
from corbie.backends.temporal.tenant_store import key_of
from corbie.blobs.shared import SharedStore
from corbie.core.encoding import pack, unpack
from corbie.machines.messages import CancelRun

_TERMINATED_TO_MOVE = "corbie-upgrade"  # The reason in Temporal, which every version looks for.
_MOVES = "moves"  # A folder of the shared store, with a note for each move that is under way.
_MOVES_AT_ONCE = 16
_SEARCH_S = 2
_LOST_S = 2.5 * cluster.HEARTBEAT_S
_log = logging.getLogger("temporalio.corbie")


async def recover(history: WorkflowHistory, converter: DataConverter) -> TreeCheckpoint:
    """The state that an execution last saved, with the mail that it had not read by then."""
    started, *events = history.events
    payloads: list[Payload] = [*started.workflow_execution_started_event_attributes.input.payloads]
    mail: list[Payload] = []
    published = None  # The position in `payloads` of the last publication.
    for event in events:
        memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
        activity = event.activity_task_scheduled_event_attributes
        signal = event.workflow_execution_signaled_event_attributes
        if cluster.CHANGES in memo:
            payloads.append(memo[cluster.CHANGES])
        elif activity.activity_type.name == "publish" and activity.activity_id != cluster.REPUBLISH:
            published = len(payloads), activity.input.payloads
        elif signal.signal_name == "post":
            mail += signal.input.payloads
    position, publication = published or (0, [])

    async def decode(payload: Payload) -> TreeChanges:
        (changes,) = await converter.decode([payload])
        assert isinstance(changes, TreeChanges)
        return changes

    first = last = await decode(payloads[0])
    assert isinstance(first, TreeCheckpoint)
    runs = {run.summary.id: run for run in first.runs}
    past = {job.request: job for job in first.past}
    rows, unpublished = ([], []) if published else (first.rows, first.unpublished)
    for number, payload in enumerate(payloads[1:], 1):
        last = await decode(payload)
        for run in last.runs:
            runs[run.summary.id] = _updated(runs.get(run.summary.id), run)
        past |= {job.request: job for job in last.past}
        if number >= position:
            rows += last.rows
            unpublished += [run.summary.id for run in last.runs]
    letters: list[TreeMail] = await converter.decode(mail[last.mail_count :])
    if any(
        event.HasField("workflow_execution_cancel_requested_event_attributes") for event in events
    ):
        letters.append(TreeMail(first.tenant, first.root, first.root, CancelRun()))
    for letter in letters:
        if letter.run in runs and runs[letter.run].ended_ms is None:
            runs[letter.run].events.append(letter.event)
    needed = {first.root, *unpublished}
    return replace(
        replace(first, **asdict(last)),
        runs=[run for id, run in runs.items() if run.ended_ms is None or id in needed],
        past=list(past.values()),
        mail_count=0,
        batches=[],  # Their workers are gone, so their unfinished jobs go out again.
        publication=(await converter.decode(publication))[0] if published else first.publication,
        rows=rows,
        unpublished=sorted(needed),
    )


def _updated(run: SavedRun | None, changes: SavedRun) -> SavedRun:
    cells, used = (run.cells, run.summary.used) if run else ({}, [])
    used += changes.summary.used
    for key, cell in changes.cells.items():
        if cell is None:
            cells.pop(key, None)
        else:
            cells[key] = cell
    return replace(changes, cells=cells, summary=replace(changes.summary, used=used))


async def finish_move(client: Client, store: SharedStore, id: str) -> bool:
    """If a workflow was terminated to be moved, start it again. False if it has closed for good.

    Anyone may do so: Temporal lets only one of them start it.
    """
    latest = await client.get_workflow_handle(id).describe(rpc_timeout=cluster.RPC_TIMEOUT)
    if latest.status != Status.TERMINATED:
        return latest.status in (Status.RUNNING, Status.CONTINUED_AS_NEW)
    history = await client.get_workflow_handle(id, run_id=latest.run_id).fetch_history(
        rpc_timeout=cluster.RPC_TIMEOUT
    )
    reason = history.events[-1].workflow_execution_terminated_event_attributes.reason
    if reason != _TERMINATED_TO_MOVE:
        return False
    cluster.check_format(latest.task_queue)
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            cluster.WORKFLOW,
            saved := await recover(history, client.data_converter),
            id=id,
            task_queue=cluster.main_queue(store),
            task_timeout=cluster.task_timeout(saved),
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            rpc_timeout=cluster.RPC_TIMEOUT,
        )
    return True


class Mover:
    """A worker's search for runs whose version has no worker."""

    def __init__(self, client: Client, store: SharedStore) -> None:
        self._client = client
        self._store = store
        self._worker_count = 1
        self._warnings: dict[str, str] = {}

    async def keep_searching(self) -> None:
        """However many workers there are, together they search about once in `_SEARCH_S`."""
        while True:
            if random.random() * self._worker_count < 1:
                try:
                    await self._search()
                except Exception as error:
                    self._warn("cannot look for runs of other versions", error)
            await asyncio.sleep(_SEARCH_S)

    async def _search(self) -> None:
        store = self._store
        versions = await asyncio.to_thread(cluster.running_versions, store, _LOST_S)
        if cluster.version() not in versions:  # The store was away, or the clocks disagree.
            return
        self._worker_count, base = len(versions), cluster.base_queue(store)
        attended = ", ".join(f"'{base}/{version}'" for version in set(versions))
        query = f"TaskQueue STARTS_WITH '{base}/' AND TaskQueue NOT IN ({attended})"
        listed = self._client.list_workflows(f"{query} AND ExecutionStatus = 'Running'")
        moves = [[found.id, found.run_id, found.task_queue] async for found in listed]
        for name in await asyncio.to_thread(store.names, _MOVES):  # Their workers may have died.
            if note := await asyncio.to_thread(store.read, f"{_MOVES}/{name}"):
                moves.append(unpack(note))
        random.shuffle(moves)  # Other workers may be going through the same list.

        async def move_some() -> None:
            while moves:
                id, execution, queue = moves.pop()
                try:
                    await self._move(id, execution, queue)
                except Exception as error:
                    self._warn(f"cannot move {id} to this version", error)

        await asyncio.gather(*(move_some() for _ in range(_MOVES_AT_ONCE)))

    async def _move(self, id: str, execution: str, queue: str) -> None:
        client, note = self._client, f"{_MOVES}/{key_of(execution)}"
        handle = client.get_workflow_handle(id, run_id=execution)

        async def terminate() -> None:
            # A run that this version cannot read is left as it is, for one that can.
            await recover(await handle.fetch_history(), client.data_converter)
            await asyncio.to_thread(self._store.write, note, pack([id, execution, queue]))
            await handle.terminate(reason=_TERMINATED_TO_MOVE)

        cluster.check_format(queue)
        await cluster.or_if_absent(terminate(), None)
        await cluster.or_if_absent(finish_move(client, self._store, id), False)
        await asyncio.to_thread(self._store.remove, note)

    def _warn(self, what: str, error: Exception) -> None:
        if self._warnings.get(what) != str(error):
            self._warnings[what] = str(error)
            _log.warning("corbie: %s: %s", what, error)
