"""What a worker does for workflows: run their jobs and computations, and publish for them."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache, lru_cache
from typing import TypeVar

from msgspec.structs import replace
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from corbie.backends.temporal.batch import Batch
from corbie.backends.temporal.messages import (
    Assignment,
    BatchUpdate,
    EvaluateRequest,
    EvaluateResult,
    PollBatch,
    Publication,
)
from corbie.backends.temporal.meter import StoredBytes
from corbie.backends.temporal.tenant_store import TenantStore
from corbie.backends.vault import Vault
from corbie.blobs.shared import SharedStore, Unreachable
from corbie.core.encoding import pack
from corbie.core.errors import StoreError, UnknownName
from corbie.definitions.model import Definition
from corbie.engine.jobs import build_job, least
from corbie.jobs.model import Computed, Outcome
from corbie.jobs.parent.capacity import Capacity
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import ComputeTask
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Job

BEAT_S = 2
_ORPHANED_S = 30  # A batch that no workflow has polled for this long is stopped.
_DEFINITIONS_CACHED = 64
_STORE_PAUSE_S = 1
_HANDING_BACK_PAUSE_S = 0.02
_T = TypeVar("_T")


class Activities:
    """`own` holds this worker's ceiling and its bounds on processes, over all tenants together."""

    def __init__(
        self,
        store: SharedStore,
        vault: Vault,
        forker: Forker,
        *,
        queue: str,
        own: Policy,
        protected: list[str],
    ) -> None:
        self._store = store
        self._vault = vault
        self._forker = forker
        self._queue = queue
        self._own = own
        self._capacity = Capacity(own.workers_max)
        self._protected = protected
        self._pools: dict[tuple[str, bytes], Pool] = {}
        self._batches: dict[str, Batch] = {}
        self._meter: Callable[[str], StoredBytes] = cache(
            lambda tenant: StoredBytes(self._store_of(tenant))
        )
        self._is_closed = False
        self._definition: Callable[[str, str], Definition] = lru_cache(_DEFINITIONS_CACHED)(
            lambda tenant, digest: self._store_of(tenant).definition(digest)
        )

    @activity.defn
    async def take(self, assignment: Assignment) -> RawValue:
        # To give up halfway would lose the events of jobs that have run, and it takes only moments.
        return await _with_heartbeat(self._take(assignment), is_cancellable=False)

    @activity.defn
    async def follow(self, poll: PollBatch) -> RawValue:
        key = poll.key
        if not (batch := self._batches.get(key)):
            tree = poll.tenant, poll.root
            return await _encoded(
                BatchUpdate(*tree, worker=self._queue, key=key, events=[], held=[])
            )
        update = await _with_heartbeat(batch.follow(poll), on_beat=batch.note_asked)
        # The SDK would upload it without heartbeats, and on a slow link the worker would seem lost.
        return await _with_heartbeat(_encoded(update), on_beat=batch.note_asked)

    @activity.defn
    async def compute(self, request: EvaluateRequest) -> EvaluateResult:
        pool, loop = self._pool(request.tenant, request.policy), asyncio.get_running_loop()
        answers: list[asyncio.Future[Computed]] = []
        tasks = []
        for computation in request.computations:
            answers.append(loop.create_future())
            tasks.append(ComputeTask(computation, answers[-1].set_result))
            pool.submit(tasks[-1])
        try:
            await _with_heartbeat(asyncio.wait(answers, timeout=request.timeout_s))
        finally:
            for task, answer in zip(tasks, answers, strict=True):
                if not answer.done():
                    pool.cancel(task)
        computed = [answer.result() if answer.done() else None for answer in answers]
        return EvaluateResult(request.tenant, request.root, computed)

    @activity.defn
    async def publish(self, publication: Publication) -> None:
        await _with_heartbeat(
            asyncio.to_thread(self._store_of(publication.tenant).publish, publication)
        )

    @property
    def has_batches(self) -> bool:
        return bool(self._batches)

    def load(self) -> dict[str, int]:
        """How many jobs are running here, for each tenant that has some."""
        running = Counter[str]()
        for (tenant, _), pool in self._pools.items():
            running[tenant] += pool.load[0]
        return dict(+running)

    def stop_orphaned_batches(self) -> None:
        for batch in list(self._batches.values()):
            if time.monotonic() - batch.asked_s > _ORPHANED_S:
                self._batches.pop(batch.key).abandon()

    def close(self) -> None:
        """Stop every job. Workflows that poll their batches get the jobs back at once."""
        self._is_closed = True
        for batch in self._batches.values():
            batch.abandon()
        for pool in self._pools.values():
            pool.close()

    async def handed_back(self) -> None:
        """After `close`, wait until every workflow has fetched the last events of its jobs."""
        while not all(batch.is_drained for batch in self._batches.values()):
            await asyncio.sleep(_HANDING_BACK_PAUSE_S)

    async def _take(self, assignment: Assignment) -> RawValue:
        lane, jobs = await asyncio.to_thread(self._build_jobs, assignment)
        tenant = assignment.tenant
        pool = self._pool(tenant, assignment.context.policy)
        batch = Batch(assignment, self._store_of(tenant), self._meter(tenant), pool, self._queue)
        self._batches[batch.key] = batch
        update = await batch.start(lane, jobs)
        if not (update and update.held):
            del self._batches[batch.key]
        if not update:
            raise _not_now("no process is free")
        # Left to the SDK, a failure to store the events would have Temporal run these jobs again.
        while True:
            batch.note_asked()
            try:
                return await _encoded(update)
            except Unreachable as error:
                activity.logger.warning("", exc_info=error)
                await asyncio.sleep(_STORE_PAUSE_S)

    def _build_jobs(self, assignment: Assignment) -> tuple[object, list[Job | Outcome]]:
        context, store = assignment.context, self._store_of(assignment.tenant)
        ceilings = [self._own.ceiling] if self._own.ceiling else []
        run_secrets = cache(
            lambda: store.run_secrets(assignment.root) if context.has_secrets else {}
        )
        stored_secret, jobs = cache(store.secret), []
        for run, layers, command in assignment.jobs:
            try:
                job = build_job(
                    command,
                    run=run,
                    definition=self._definition(assignment.tenant, context.definition),
                    layers=layers + ceilings,
                    policy=context.policy,
                    run_secrets=run_secrets(),
                    stored_secret=stored_secret,
                )
            except Unreachable:
                raise
            except (StoreError, UnknownName) as error:
                job = Outcome("error", error=str(error))
            jobs.append(job)
        return (assignment.machine, command.node), jobs

    def _store_of(self, tenant: str) -> TenantStore:
        return TenantStore(self._store, self._vault, tenant)

    def _pool(self, tenant: str, policy: Policy) -> Pool:
        """Each run keeps the policy that it started under, so a tenant may have several pools."""
        if self._is_closed:
            raise _not_now("the worker is stopping")
        if (key := (tenant, pack(policy))) not in self._pools:
            policy = replace(
                policy,
                workers_max=min(policy.workers_max, self._own.workers_max)
                if tenant
                else self._own.workers_max,
                jobs_per_worker=least(policy.jobs_per_worker, self._own.jobs_per_worker),
                allows_unconfined_programs=self._own.allows_unconfined_programs,
            )
            self._pools[key] = Pool(
                self._forker,
                asyncio.get_running_loop(),
                protected=self._protected,
                policy=policy,
                capacity=self._capacity,
                tenant=tenant or None,
            )
        return self._pools[key]


async def _encoded(update: BatchUpdate) -> RawValue:
    """Encode it as the SDK would, which uploads a large one to the shared store."""
    (payload,) = await activity.client().data_converter.encode([update])
    return RawValue(payload)


def _not_now(why: str) -> ApplicationError:
    """Temporal queues the activity again, which adds nothing to the history."""
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)


async def _with_heartbeat(
    work: Awaitable[_T], *, is_cancellable: bool = True, on_beat: Callable[[], None] = lambda: None
) -> _T:
    """Await `work`, and send Temporal a heartbeat every `BEAT_S` meanwhile."""
    task = asyncio.ensure_future(work)
    while True:
        on_beat()
        try:
            await asyncio.wait([task], timeout=BEAT_S)
        except asyncio.CancelledError:
            if is_cancellable:
                task.cancel()
                raise
        if task.done():
            return task.result()
        activity.heartbeat()
