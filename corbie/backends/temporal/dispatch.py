"""A tree's script jobs, from the workflow's side.

Jobs go out in batches. The activity `take` starts a batch on some worker, and returns within
moments: with the jobs' events so far, and without the jobs that found no free process. While any
still run, `follow` long-polls that worker's own queue for more events. So every emit and result
reaches history once and soon, and a job belongs to no activity: the next execution of the workflow
just follows it further.

A `follow` that times out proves nothing, since it may be the cluster that was away. The batch is
then *in doubt*: its worker is asked to answer at once, and only if it does not do its jobs go out
again.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.workflow import ActivityCancellationType

from corbie.backends.temporal.cluster import jobs_queue
from corbie.backends.temporal.messages import (
    Assignment,
    BatchUpdate,
    PollBatch,
    SavedBatch,
    SavedJob,
)
from corbie.backends.temporal.tenant_store import key_of
from corbie.backends.temporal.tree import WorkflowTree, now_ms
from corbie.core.encoding import unpack
from corbie.core.limits import MIB
from corbie.engine.parts import Parts
from corbie.engine.tracker import JobTracker
from corbie.engine.tree import LiveRun
from corbie.jobs.model import Outcome
from corbie.machines.messages import RunScript

SILENCE = timedelta(seconds=10)
"""A worker that sends no heartbeat for this long during an activity counts as lost."""
NO_DEADLINE = timedelta(days=3650)
KEEP_TRYING = RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2))

_SUSPICIOUS_SILENCE = SILENCE / 2
_UNTIL_LOST = RetryPolicy(non_retryable_error_types=["TemporalTimeout:Heartbeat"])
_FIRST_BATCH_JOBS = 8
_BATCH_JOBS_MAX = 128  # Half a stage's default window: one half runs while the other is in transit.
_BATCH_BYTES_MAX = 4 * MIB
_BATCHES_MAX = 1000  # Each has one pending activity, and Temporal allows 2,000.
_LANE_TAKES_MAX = 16  # Few, so that one stage's items do not queue up before another stage's job.

Watch = Callable[["asyncio.Future[Any]", Callable[[], None]], None]


class _Job(JobTracker):
    batch: "_Batch | None" = None


class _Lane:
    """The jobs of one stage, state or tool. Its batches grow while workers start them whole."""

    def __init__(self, machine: str, queue: str) -> None:
        self.machine = machine
        self.queue = queue
        self.waiting: OrderedDict[_Job, None] = OrderedDict()
        self.batch_jobs = _FIRST_BATCH_JOBS
        self.takes = 0

    @property
    def has_batch(self) -> bool:
        """While a `take` is pending, the lane waits until it can fill a whole batch."""
        wanted = self.batch_jobs if self.takes else 1
        return len(self.waiting) >= wanted and self.takes < _LANE_TAKES_MAX


class _Batch:
    def __init__(self, jobs: dict[int, _Job]) -> None:
        self.jobs = jobs
        self.worker = self.key = ""
        self.cursor = 0
        self.activity: asyncio.Future[BatchUpdate] | None = None
        self.is_recalled = False
        self.heard_ms = 0
        self.is_in_doubt = False
        for job in jobs.values():
            job.batch = self

    @property
    def is_settled(self) -> bool:
        """Its worker is known, is taken to be alive, and has nothing to stop."""
        has_cancelled = any(job.is_cancelled for job in self.jobs.values())
        return bool(self.worker) and not self.is_in_doubt and not has_cancelled


class Dispatcher:
    """`watch(activity, action)` has the workflow call `action` once the activity is over."""

    def __init__(self, tree: WorkflowTree, watch: Watch, saved: list[SavedBatch]) -> None:
        self._tree = tree
        self._watch = watch
        self._lanes: dict[tuple[str, ...], _Lane] = {}
        self._batches: dict[_Batch, None] = {}
        self._due: dict[_Batch, None] = {}
        """The batches that need a new `follow`, or whose `take` must be cancelled."""
        self.event_count = 0
        for batch in saved:
            self._adopt(batch)

    @property
    def is_idle(self) -> bool:
        return not self._batches

    @property
    def queued_count(self) -> int:
        """The jobs that wait here, or in a batch that no worker has taken."""
        sent = (job for batch in self._batches if not batch.worker for job in batch.jobs.values())
        waiting = sum(len(lane.waiting) for lane in self._lanes.values())
        return waiting + sum(not job.is_cancelled for job in sent)

    def submit(self, run: LiveRun, command: RunScript) -> None:
        job = _Job(run, command, self._tree.policy)
        if job.take_past_result():
            return
        run.cancels[command.id] = partial(self._cancel, job)
        self._lane_of(job).waiting[job] = None

    def launch(self) -> None:
        self._poll_batches(list(self._due))
        lanes = list(self._lanes.values())
        while lanes := [lane for lane in lanes if lane.has_batch]:
            for lane in lanes:
                if len(self._batches) >= _BATCHES_MAX:
                    return
                self._take(lane)

    def settle(self) -> list[SavedBatch] | None:
        """The batches for the next execution, or None while some must still be settled."""
        unsettled = [batch for batch in self._batches if not batch.is_settled]
        self._poll_batches([batch for batch in unsettled if batch in self._due or not batch.worker])
        if unsettled:
            return None
        return [
            SavedBatch(
                batch.worker,
                batch.key,
                batch.cursor,
                batch.heard_ms,
                {
                    n: SavedJob(job.run.id, job.command.id, job.began_ms, job.used, job.emit_count)
                    for n, job in batch.jobs.items()
                },
            )
            for batch in self._batches
        ]

    def _adopt(self, saved: SavedBatch) -> None:
        jobs = {}
        for number, known in saved.jobs.items():
            run = self._tree.runs[known.run]
            command = run.requests[known.request]
            assert isinstance(command, RunScript)
            job = jobs[number] = _Job(run, command, self._tree.policy)
            job.began_ms = known.began_ms
            job.used, job.emit_count = known.used, known.emit_count
            run.cancels[command.id] = partial(self._cancel, job)
        batch = _Batch(jobs)
        batch.worker, batch.key, batch.cursor = saved.worker, saved.key, saved.cursor
        batch.heard_ms = saved.heard_ms
        # In a run that continues as new every few seconds, no `follow` lives to time out.
        batch.is_in_doubt = timedelta(milliseconds=now_ms() - saved.heard_ms) > SILENCE
        self._batches[batch] = self._due[batch] = None

    def _lane_of(self, job: _Job) -> _Lane:
        machine, command = job.run.setup.machine, job.command
        if (key := (machine, command.place, *command.tags)) not in self._lanes:
            self._lanes[key] = _Lane(machine, jobs_queue(workflow.info().task_queue, command.tags))
        return self._lanes[key]

    def _cancel(self, job: _Job) -> None:
        job.cancel()
        if job.batch:
            self._due[job.batch] = None
        else:
            del self._lane_of(job).waiting[job]

    def _take(self, lane: _Lane) -> None:
        jobs: list[_Job] = []
        parts, size = Parts(), 0
        while lane.waiting and len(jobs) < lane.batch_jobs and size < _BATCH_BYTES_MAX:
            jobs.append(job := lane.waiting.popitem(last=False)[0])
            size += parts.added_bytes(job.command)
        assigned = [(job.run.id, job.layers, job.command) for job in jobs]
        tree, batch = self._tree, _Batch(dict(enumerate(jobs)))
        batch.activity = workflow.start_activity(
            "take",
            Assignment(tree.tenant, tree.root, tree.fixed.context, lane.machine, assigned),
            task_queue=lane.queue,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=SILENCE,
            retry_policy=KEEP_TRYING,
            cancellation_type=ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            priority=Priority(fairness_key=key_of(tree.tenant)),
        )
        lane.takes += 1
        self._batches[batch] = None
        self._watch(batch.activity, partial(self._taken, batch, batch.activity, lane))

    def _taken(self, batch: _Batch, activity: "asyncio.Future[BatchUpdate]", lane: _Lane) -> None:
        lane.takes -= 1
        size, handed_back = len(batch.jobs), self._answered(batch, activity)
        if not handed_back:
            lane.batch_jobs = min(max(lane.batch_jobs, 2 * size), _BATCH_JOBS_MAX)
        elif handed_back < size:
            lane.batch_jobs = size - handed_back

    def _poll_batches(self, batches: list[_Batch]) -> None:
        for batch in batches:
            self._due.pop(batch, None)
            if batch.worker:
                self._follow(batch)
            elif batch.activity and not batch.is_recalled:
                # A `take` that has begun still returns its events. One that has not is dropped.
                batch.is_recalled = True
                batch.activity.cancel()

    def _follow(self, batch: _Batch) -> None:
        if batch.activity:
            batch.activity.cancel()
        cancelled = [number for number, job in batch.jobs.items() if job.is_cancelled]
        tree, is_urgent = self._tree, batch.is_in_doubt or bool(cancelled)
        batch.activity = workflow.start_activity(
            "follow",
            PollBatch(tree.tenant, tree.root, batch.key, batch.cursor, cancelled, is_urgent),
            task_queue=batch.worker,
            schedule_to_start_timeout=SILENCE,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=SILENCE if batch.is_in_doubt else _SUSPICIOUS_SILENCE,
            retry_policy=_UNTIL_LOST,
        )
        self._watch(batch.activity, partial(self._followed, batch, batch.activity))

    def _followed(self, batch: _Batch, activity: "asyncio.Future[BatchUpdate]") -> None:
        if activity is not batch.activity:  # A later `follow` brings the same events.
            return
        if activity.exception() and not batch.is_in_doubt:
            batch.activity, batch.is_in_doubt = None, True
            self._due[batch] = None
        else:
            self._answered(batch, activity)

    def _answered(self, batch: _Batch, activity: "asyncio.Future[BatchUpdate]") -> int:
        """Apply the events. Queue again the jobs that the worker no longer has, and count them."""
        batch.activity, held = None, set()
        if not activity.cancelled() and not activity.exception():
            update = activity.result()
            batch.worker, batch.key, held = update.worker, update.key, set(update.held)
            batch.heard_ms, batch.is_in_doubt = now_ms(), False
            batch.cursor += len(update.events)
            self.event_count += len(update.events)
            for number, event in map(unpack, update.events):
                if job := batch.jobs.get(number):
                    job.apply(event)
                    if isinstance(event, Outcome):
                        del batch.jobs[number]
        dropped = [batch.jobs.pop(number) for number in list(batch.jobs) if number not in held]
        for job in reversed(dropped):
            job.batch = None
            if not job.is_cancelled:
                waiting = self._lane_of(job).waiting
                waiting[job] = None
                waiting.move_to_end(job, last=False)
        if batch.jobs:
            self._due[batch] = None
        else:
            del self._batches[batch]
            self._due.pop(batch, None)
        return len(dropped)
