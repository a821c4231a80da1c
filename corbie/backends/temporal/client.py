"""The few calls that a client makes to the cluster, from any thread."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.enums.v1 import EventType, TaskQueueType
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.failure.v1 import Failure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from corbie.backends.temporal import cluster
from corbie.backends.temporal.messages import TreeCheckpoint, TreeMail
from corbie.blobs.shared import SharedStore
from corbie.core.errors import StoreError

_ANSWER = timedelta(seconds=8)
_POLL_S = 75  # A worker's poll lasts a minute at most.
_STUCK_ATTEMPTS = 3
_T = TypeVar("_T")


class ClusterClient:
    def __init__(self, address: str, store: SharedStore) -> None:
        self._address = address
        self._store = store
        self._queue = cluster.main_queue(store)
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
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    rpc_timeout=_ANSWER,
                )
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    def post(self, mail: TreeMail) -> bool:
        """False if the workflow is not running."""

        async def signal() -> bool:
            await self._handle(mail.tenant, mail.root).signal("post", mail, rpc_timeout=_ANSWER)
            return True

        return self._call(_or_if_absent(signal(), False))

    def terminate(self, tenant: str, root: str) -> None:
        """If the workflow is running."""
        self._call(_or_if_absent(self._handle(tenant, root).terminate(rpc_timeout=_ANSWER), None))

    def trouble(self, tenant: str, root: str) -> str | None:
        """Why the workflow of a tree that has not ended cannot go on, if that is so."""
        absent = "the cluster does not have its workflow"
        return self._call(_or_if_absent(self._trouble(self._handle(tenant, root)), absent))

    def has_worker(self) -> bool:
        """False only if neither the cluster nor the shared store has heard from one lately."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        pollers = self._call(service.describe_task_queue(request, timeout=_ANSWER)).pollers
        return any(
            time.time() - poller.last_access_time.seconds < _POLL_S
            and not self._store.stat(cluster.stopped_worker_key(poller.identity))
            for poller in pollers
        ) or any(cluster.recent_heartbeats(self._store, _POLL_S))

    async def _trouble(self, handle: WorkflowHandle[Any, Any]) -> str | None:
        described = await handle.describe(rpc_timeout=_ANSWER)
        if described.status and described.status != WorkflowExecutionStatus.RUNNING:
            is_between = described.status == WorkflowExecutionStatus.CONTINUED_AS_NEW
            return None if is_between else f"its workflow was {described.status.name.lower()}"
        cause = None
        if described.raw_description.pending_workflow_task.attempt >= _STUCK_ATTEMPTS:
            async for event in handle.fetch_history_events(rpc_timeout=_ANSWER):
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


async def _or_if_absent(call: Coroutine[Any, Any, _T], otherwise: _T) -> _T:
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND or any(
            detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in error.grpc_status.details
        ):
            raise
        return otherwise
