"""A worker process: it polls the cluster for workflows, and for the jobs that its tags fit."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from itertools import combinations
from pathlib import Path

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.worker import Worker

from corbie.backends.storage import OWN_TENANT
from corbie.backends.temporal import cluster
from corbie.backends.temporal.activities import BEAT_S, Activities
from corbie.backends.temporal.tenant_store import TenantStore
from corbie.backends.temporal.upgrade import Mover
from corbie.backends.temporal.workflow import TreeWorkflow
from corbie.backends.vault import Vault, key_file_in
from corbie.blobs.shared import SharedStore
from corbie.core.encoding import pack
from corbie.core.errors import CorbieError, StoreError, UsageError
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy

# `step` imports these when it needs them. By then an upgrade may have replaced their files.
from corbie.machines.agent import stepper as _agent  # noqa: F401
from corbie.machines.statechart import stepper as _statechart  # noqa: F401

_TAGS_MAX = 6  # It polls a queue for every subset of them.
_TAKES_AT_ONCE = 8  # For each queue. Few, so that what it cannot start soon is left to others.
_FOLLOWS_AT_ONCE = 10_000
_STICKY_S = 2  # How long a workflow's next task waits for the worker that has it in memory.
_SHUTDOWN_S = 0.4  # For each of: handing jobs back, saving their last results, ending the polls.
_WARNING_CHARACTERS_MAX = 300  # The SDK appends whole messages of its protocol.


async def work(
    address: str,
    *,
    store: Path,
    blobs: str | None,
    tags: Sequence[str],
    own: Policy,
    protected: Sequence[str],
    on_ready: Callable[[str], None],
    on_warning: Callable[[str], None],
    stop: asyncio.Event,
) -> None:
    """Work until `stop` is set. `on_ready` is given the name of the main queue."""
    if len(tags := sorted(set(tags))) > _TAGS_MAX:
        raise UsageError(f"a worker takes at most {_TAGS_MAX} tags; start several workers")
    _send_warnings_to(on_warning)
    shared = cluster.shared_store(store, blobs)
    client = await cluster.connect(address, shared)
    main, key_file = cluster.main_queue(shared), key_file_in(store)
    vault = Vault(key_file)
    try:
        TenantStore(shared, vault, OWN_TENANT).check_key()
    except StoreError as error:
        on_warning(f"Jobs that need a secret will fail on this worker: {error}")
    name = os.urandom(8).hex()
    queue, identity = f"{main}/worker/{name}", f"{client.identity}/{name}"
    ours = [os.path.realpath(path) for path in (store, key_file, shared.directory) if path]
    polling = partial(
        Worker,
        client,
        identity=identity,
        max_heartbeat_throttle_interval=timedelta(seconds=BEAT_S / 2),
        graceful_shutdown_timeout=timedelta(seconds=_SHUTDOWN_S),
    )
    with closing(Forker()) as forker:
        activities = Activities(
            shared, vault, forker, queue=queue, own=own, protected=[*ours, *protected]
        )
        workers = [
            polling(
                task_queue=main,
                workflows=[TreeWorkflow],
                activities=[activities.compute, activities.publish],
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=_STICKY_S),
            ),
            polling(
                task_queue=queue,
                activities=[activities.follow],
                max_concurrent_activities=_FOLLOWS_AT_ONCE,
            ),
            *(
                polling(
                    task_queue=cluster.jobs_queue(main, some),
                    activities=[activities.take],
                    max_concurrent_activities=_TAKES_AT_ONCE,
                )
                for count in range(len(tags) + 1)
                for some in combinations(tags, count)
            ),
        ]
        _allow_long_steps(workers[0])
        heartbeat = _Heartbeat(shared, identity, activities.load)
        await heartbeat.write()
        beating = asyncio.ensure_future(heartbeat.keep_writing())
        moving = asyncio.ensure_future(Mover(client, shared).keep_searching())
        running = [asyncio.ensure_future(worker.run()) for worker in workers]
        stopping = asyncio.ensure_future(stop.wait())
        on_ready(main)
        try:
            while not any(task.done() for task in (stopping, *running)):
                await asyncio.wait(
                    [stopping, *running], timeout=BEAT_S, return_when=asyncio.FIRST_COMPLETED
                )
                activities.stop_orphaned_batches()
        finally:
            beating.cancel()
            moving.cancel()
            activities.close()
        for task in filter(asyncio.Future.done, running):
            raise cluster.cluster_error(address, task.exception())
        with suppress(TimeoutError):
            await asyncio.wait_for(activities.handed_back(), _SHUTDOWN_S)
        if activities.has_batches:  # The next worker may be of another version.
            await asyncio.sleep(_SHUTDOWN_S)
        noting = asyncio.to_thread(heartbeat.note_stopped)
        leaving = asyncio.gather(noting, *map(Worker.shutdown, workers))
        with suppress(TimeoutError, StoreError):
            await asyncio.wait_for(leaving, _SHUTDOWN_S)


class _Heartbeat:
    """Notes in the shared store that this worker is running, and its load whenever that changes."""

    def __init__(
        self, store: SharedStore, identity: str, load: Callable[[], dict[str, int]]
    ) -> None:
        self._store = store
        self._identity = identity
        self._load = load
        self._written: dict[str, int] = {}
        self._due_s = 0.0

    async def write(self) -> None:
        load, key = self._load(), cluster.heartbeat_key(self._identity)
        if load != self._written or time.monotonic() >= self._due_s:
            with suppress(StoreError):  # The activities report an outage.
                await asyncio.to_thread(self._store.write, key, pack(load))
                self._written, self._due_s = load, time.monotonic() + cluster.HEARTBEAT_S

    async def keep_writing(self) -> None:
        while True:
            await asyncio.sleep(BEAT_S)
            await self.write()

    def note_stopped(self) -> None:
        self._store.write(cluster.stopped_worker_key(self._identity), b"")
        self._store.remove(cluster.heartbeat_key(self._identity))


def _send_warnings_to(tell: Callable[[str], None]) -> None:
    logger = logging.getLogger("temporalio")
    logger.addHandler(_Warnings(tell))
    native = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logger))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=native)))


class _Warnings(logging.Handler):
    """The SDK's warnings. An error of Corbie's own explains itself, and needs no traceback."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, CorbieError):
            self._tell(f"corbie: {error} (Temporal will try again)")
        elif error is None:
            self._tell(record.getMessage()[:_WARNING_CHARACTERS_MAX])
        elif not isinstance(error, asyncio.CancelledError):
            self._tell(self.format(record))


def _allow_long_steps(worker: Worker) -> None:
    """The SDK takes two seconds of work for a deadlock, and would fail a huge step for ever.

    Its only public switch, `debug_mode`, also moves workflows onto the loop that jobs need.
    tests/backends/temporal/test_upgrades.py fails if this private one stops working.
    """
    assert worker._workflow_worker
    worker._workflow_worker._deadlock_timeout_seconds = None
