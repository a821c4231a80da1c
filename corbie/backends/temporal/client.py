"""The few calls that a client makes to the cluster, from any thread."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from temporalio.api.enums.v1 import EventType, TaskQueueType
from temporalio.api.failure.v1 import Failure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from corbie.backends.temporal import cluster
from corbie.backends.temporal.cluster import RPC_TIMEOUT, or_if_absent
from corbie.backends.temporal.messages import TreeCheckpoint, TreeMail
from corbie.backends.temporal.upgrade import finish_move
from corbie.blobs.shared import SharedStore
from corbie.core.errors import StoreError

_POLL_S = 75  # A worker's poll lasts a minute at most.
_STUCK_ATTEMPTS = 3
_NEEDS_FIRST_RELEASE = (
    "Corbie 0.1.0 started it, and no worker of that release is running. Start one beside the new"
    " workers, or cancel the run and retry it, which keeps its finished jobs"
)
_T = TypeVar("_T")


class ClusterClient:
    def __init__(self, address: str, store: SharedStore) -> None:
        self._address = address
        self._store = store
        self._loop = asyncio.new_event_loop()
        self._closing = threading.Lock()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="corbie", daemon=True)
        self._thread.start()
        try:
            self._client = self._call(cluster.connect(address, store))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Calls that other threads are waiting for raise `StoreError`."""
        with self._closing:
            self._is_closed = True
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def start(self, first: TreeCheckpoint) -> bool:
        """False if the tree's workflow was started before."""
        try:
            self._call(
                self._client.start_workflow(
                    cluster.WORKFLOW,
                    first,
                    id=_workflow_id(first.tenant, first.root),
                    task_queue=cluster.main_queue(self._store),
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    rpc_timeout=RPC_TIMEOUT,
                )
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    def post(self, mail: TreeMail) -> bool:
        """False if the workflow is not running."""
        handle = self._handle(mail.tenant, mail.root)
        return self._if_running(
            handle, lambda: handle.signal("post", mail, rpc_timeout=RPC_TIMEOUT)
        )

    def terminate(self, tenant: str, root: str) -> None:
        """If the workflow is running."""
        handle = self._handle(tenant, root)
        self._if_running(handle, lambda: handle.terminate(rpc_timeout=RPC_TIMEOUT))

    def _if_running(
        self, handle: WorkflowHandle[Any, Any], call: Callable[[], Awaitable[None]]
    ) -> bool:
        """False if the workflow is not running, nor being moved to another version."""

        async def attempt() -> bool:
            while await or_if_absent(call(), False) is False:
                if not await finish_move(self._client, self._store, handle.id):
                    return False
            return True

        return self._call(or_if_absent(attempt(), False))

    def trouble(self, tenant: str, root: str) -> str | None:
        """Why the workflow of a tree that has not ended cannot go on, if that is so."""
        absent = "the cluster does not have its workflow"
        return self._call(or_if_absent(self._trouble(self._handle(tenant, root)), absent))

    def has_worker(self, tenant: str = "", root: str | None = None) -> bool:
        """Whether one that can drive this tree, or any new one, has been heard from lately."""
        queue = cluster.main_queue(self._store)
        if root:
            described = self._handle(tenant, root).describe(rpc_timeout=RPC_TIMEOUT)
            queue = (
                found.task_queue if (found := self._call(or_if_absent(described, None))) else queue
            )
        if self._call(self._is_polled(queue)):
            return True
        is_movable = queue != cluster.base_queue(self._store)
        return is_movable and any(cluster.recent_heartbeats(self._store, _POLL_S))

    async def _is_polled(self, queue: str) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        pollers = (await service.describe_task_queue(request, timeout=RPC_TIMEOUT)).pollers
        stopped = (
            self._store.stat(cluster.stopped_worker_key(poller.identity))
            for poller in pollers
            if time.time() - poller.last_access_time.seconds < _POLL_S
        )
        return not await asyncio.to_thread(all, stopped)

    async def _trouble(self, handle: WorkflowHandle[Any, Any]) -> str | None:
        described = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        if described.status and described.status != WorkflowExecutionStatus.RUNNING:
            goes_on = await finish_move(self._client, self._store, handle.id)
            return None if goes_on else f"its workflow was {described.status.name.lower()}"
        queue = described.task_queue
        if queue == cluster.base_queue(self._store) and not await self._is_polled(queue):
            return _NEEDS_FIRST_RELEASE
        cause = None
        if described.raw_description.pending_workflow_task.attempt >= _STUCK_ATTEMPTS:
            async for event in handle.fetch_history_events(rpc_timeout=RPC_TIMEOUT):
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED:
                    cause = _first_cause(event.workflow_task_failed_event_attributes.failure)
                elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                    cause = None
        return f"its workers keep failing: {cause}" if cause else None

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # It cancels what is left at the end.
            self._loop.run_forever()

    def _handle(self, tenant: str, root: str) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(_workflow_id(tenant, root))

    def _call(self, call: Coroutine[Any, Any, _T]) -> _T:
        try:
            with self._closing:
                if self._is_closed:
                    call.close()
                    raise CancelledError
                answer = asyncio.run_coroutine_threadsafe(call, self._loop)
            return answer.result()
        except CancelledError:
            raise StoreError(f"the connection to {self._address} has been closed") from None
        except RPCError as error:
            raise cluster.cluster_error(self._address, error) from None


def _first_cause(failure: Failure) -> str:
    return _first_cause(failure.cause) if failure.HasField("cause") else failure.message


def _workflow_id(tenant: str, root: str) -> str:
    return f"corbie/{tenant}/{root}" if tenant else f"corbie/{root}"
