"""The workflow of a tree: gather what has arrived, take steps, act, publish.

It does no I/O, and a replay of its history must schedule the same things in the same order. So
nothing here or below may iterate over a set, or let the real clock or randomness decide.

Only this version of the code ever replays that history. For later versions, each turn saves what it
changed in the same workflow task in which it acts; see upgrade.py.
"""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from temporalio import workflow

from corbie.backends.temporal.cluster import CHANGES, REPUBLISH, WORKFLOW, task_timeout
from corbie.backends.temporal.dispatch import KEEP_TRYING, NO_DEADLINE, SILENCE, Dispatcher
from corbie.backends.temporal.messages import (
    EvaluateRequest,
    EvaluateResult,
    Publication,
    TreeCheckpoint,
    TreeMail,
)
from corbie.backends.temporal.tree import WorkflowSteps, WorkflowTree, now_ms
from corbie.core.limits import MIB
from corbie.engine.tree import LiveRun
from corbie.machines.messages import (
    CancelRun,
    Evaluate,
    Evaluated,
    Request,
    RunScript,
    SetTimer,
    TimerFired,
)

# Far below Temporal's limits: a worker that takes over must replay it all in one workflow task.
_HISTORY_EVENTS_MAX = 1500
_ACTIVITY_EVENTS = 3
_EXECUTION_JOB_EVENTS_MAX = 40_000
_EXECUTION_STEPS_MAX = 20_000
_TURN_STEPS_MAX = 1000  # A parent and a child could send each other events for ever.
_TURN_COMPUTATIONS_MAX = 50
_UNPUBLISHED_BYTES_MAX = 16 * MIB
_LOCAL_COMPUTATION_S = 0.5  # It holds up the workflow task, so a slower one goes to the queue.
_ALARM_S_MAX = 365 * 24 * 3600

_Asked = list[tuple[LiveRun, Evaluate]]


@workflow.defn(name=WORKFLOW, sandboxed=False)
class TreeWorkflow:
    @workflow.init
    def __init__(self, saved: TreeCheckpoint) -> None:
        self._tree = WorkflowTree(saved)
        self._jobs = Dispatcher(self._tree, self._watch, saved.batches)
        self._arrivals: deque[Callable[[], None]] = deque()
        self._asked: _Asked = []
        self._timers: list[tuple[int, str, int]] = []
        self._alarm: tuple[int, asyncio.Future[None]] | None = None
        self._is_publishing = False
        self._step_count = 0
        self._events_max = _HISTORY_EVENTS_MAX + _ACTIVITY_EVENTS * len(saved.batches)
        # A job may hand a ticket to someone who answers at once, so it waits until readers have it.
        self._after_next_publication: list[tuple[LiveRun, Request]] = []
        self._after_this_publication: list[tuple[LiveRun, Request]] | None = None

    @workflow.signal
    def post(self, mail: TreeMail) -> None:
        def deliver() -> None:
            self._tree.mail_count += 1
            if run := self._tree.runs.get(mail.run):
                run.receive(mail.event)

        self._arrivals.append(deliver)

    @workflow.run
    async def run(self, saved: TreeCheckpoint) -> None:
        tree = self._tree
        if saved.publication:
            self._start_publishing(saved.publication, REPUBLISH)
        for run in list(tree.runs.values()):
            for request in list(run.requests.values()):
                if request.id not in run.cancels:
                    self._act(run, request)
        while True:
            try:
                if await self._turn():
                    return
            except asyncio.CancelledError:  # Someone cancelled it with Temporal's own tools.
                tree.top.receive(CancelRun())

    async def _turn(self) -> bool:
        """True once there is nothing left to do."""
        tree = self._tree
        if tree.top.ended_ms is None and self._is_time_to_continue():
            await self._continue_as_new()
        for _ in range(_TURN_COMPUTATIONS_MAX):
            self._take_steps()
            if not self._asked:
                break
            await self._compute()
        if tree.unpublished_bytes + tree.new_bytes < _UNPUBLISHED_BYTES_MAX or not tree.runs:
            self._jobs.launch()
        self._set_alarm()
        # An end is shown only once every job has stopped.
        is_over = not tree.runs and self._jobs.is_idle
        self._save(may_publish=tree.top.ended_ms is None or is_over)
        if is_over and not self._is_publishing:
            return True
        if self._is_publishing or not tree.ready:
            await workflow.wait_condition(lambda: bool(self._arrivals))
        return False

    def _watch(self, pending: "asyncio.Future[Any]", action: Callable[[], None]) -> None:
        def arrive(_: object) -> None:
            pending.cancelled() or pending.exception()  # Or asyncio logs what nobody looked at.
            self._arrivals.append(action)

        pending.add_done_callback(arrive)

    def _take_arrivals(self) -> None:
        while self._arrivals:
            self._arrivals.popleft()()

    def _take_steps(self) -> None:
        self._take_arrivals()
        tree, until = self._tree, self._step_count + _TURN_STEPS_MAX
        tree.check_quota()
        while tree.ready and self._step_count < until:
            steps = WorkflowSteps(tree)
            self._step_count += steps.take_steps(until - self._step_count)
            for run, request in steps.to_start:
                self._act(run, request)

    def _act(self, run: LiveRun, request: Request) -> None:
        if request.id not in run.requests:
            return
        match request:
            case RunScript() if self._tree.has_new_tickets:
                self._after_next_publication.append((run, request))
            case RunScript() if self._after_this_publication is not None:
                self._after_this_publication.append((run, request))
            case RunScript():
                self._jobs.submit(run, request)
            case Evaluate():
                self._asked.append((run, request))
            case SetTimer():
                heapq.heappush(self._timers, (request.due_ms, run.id, request.id))

    # Computations

    async def _compute(self) -> None:
        """Most take a millisecond, so they are tried on this worker without a trip to the queue."""
        asked, self._asked = self._asked, []
        result = await workflow.execute_local_activity(
            "compute",
            self._evaluation(asked, _LOCAL_COMPUTATION_S),
            start_to_close_timeout=SILENCE * 6,
            retry_policy=KEEP_TRYING,
        )
        if slow := self._answer(asked, result):
            activity = workflow.start_activity(
                "compute",
                self._evaluation(slow, None),
                start_to_close_timeout=NO_DEADLINE,
                heartbeat_timeout=SILENCE,
                retry_policy=KEEP_TRYING,
            )
            self._watch(activity, lambda: self._asked.extend(self._answer(slow, activity.result())))

    def _evaluation(self, asked: _Asked, timeout_s: float | None) -> EvaluateRequest:
        tree, computations = self._tree, [request.task for _, request in asked]
        return EvaluateRequest(tree.tenant, tree.root, tree.policy, [*computations], timeout_s)

    def _answer(self, asked: _Asked, result: EvaluateResult) -> _Asked:
        """Deliver the results, and return the requests that have none."""
        left = []
        for (run, request), computed in zip(asked, result.computed, strict=True):
            if computed is None:
                left.append((run, request))
            else:
                run.receive(Evaluated(request.id, computed))
        return left

    # Timers

    def _set_alarm(self) -> None:
        """One timer of Temporal's stands for all of the tree's."""
        while self._timers and not self._waiting_run(self._timers[0]):
            heapq.heappop(self._timers)
        if not self._timers or (self._alarm and self._alarm[0] <= self._timers[0][0]):
            return
        if self._alarm:
            self._alarm[1].cancel()
        due_ms = self._timers[0][0]
        wait_s = min(max(due_ms - now_ms(), 1) / 1000, _ALARM_S_MAX)
        alarm = asyncio.ensure_future(workflow.sleep(wait_s))
        self._alarm = due_ms, alarm
        self._watch(alarm, partial(self._on_alarm, alarm))

    def _on_alarm(self, alarm: "asyncio.Future[None]") -> None:
        if self._alarm and self._alarm[1] is alarm:
            self._alarm = None
            while self._timers and self._timers[0][0] <= now_ms():
                if run := self._waiting_run(timer := heapq.heappop(self._timers)):
                    run.receive(TimerFired(timer[2]))

    def _waiting_run(self, timer: tuple[int, str, int]) -> LiveRun | None:
        run = self._tree.runs.get(timer[1])
        return run if run and timer[2] in run.requests else None

    # Saving and publishing

    def _save(self, *, may_publish: bool) -> None:
        """Save the turn's changes in history, and publish them unless a publication is pending."""
        tree = self._tree
        publishes = may_publish and not self._is_publishing
        if tree.changed or tree.ready:
            workflow.upsert_memo({CHANGES: tree.take_changes(with_rows=not publishes)})
        if not (publishes and tree.unpublished):
            return
        if self._tree.has_new_tickets:
            self._after_this_publication, self._after_next_publication = (
                self._after_next_publication,
                [],
            )
        self._start_publishing(tree.take_publication(self._jobs.queued_count))

    def _start_publishing(self, publication: Publication, id: str | None = None) -> None:
        """In an activity, so that readers see only what history already holds."""
        self._is_publishing = True
        activity = workflow.start_activity(
            "publish",
            publication,
            activity_id=id,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=SILENCE,
            retry_policy=KEEP_TRYING,
        )
        self._watch(activity, partial(self._published, activity))

    def _published(self, activity: "asyncio.Future[None]") -> None:
        activity.result()
        self._is_publishing = False
        held, self._after_this_publication = self._after_this_publication, None
        for run, request in held or ():
            if request.id in run.requests and isinstance(request, RunScript):
                self._jobs.submit(run, request)

    # Continuing as new

    def _is_time_to_continue(self) -> bool:
        info = workflow.info()
        return (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > self._events_max
            or self._jobs.event_count > _EXECUTION_JOB_EVENTS_MAX
            or self._step_count > _EXECUTION_STEPS_MAX
        )

    async def _continue_as_new(self) -> None:
        """No more steps are taken: events that arrive meanwhile go into the checkpoint."""
        while True:
            self._take_arrivals()
            batches = self._jobs.settle()
            self._save(may_publish=True)
            if batches is not None and not self._is_publishing:
                break
            await workflow.wait_condition(lambda: bool(self._arrivals))
        saved = self._tree.checkpoint(batches)
        # The memo would otherwise be inherited, and name a payload that gc may remove.
        workflow.continue_as_new(saved, task_timeout=task_timeout(saved), memo={CHANGES: None})
