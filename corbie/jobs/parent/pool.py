"""A pool of workers: which task starts when, and how many processes there are.

As many jobs compute at once as there are cores, and one more starts for each that waits. A job says
when it waits for a timer or an overlapping call. A synchronous call may block without saying so, so
while jobs are queued the pool also samples the other workers every few milliseconds.
"""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from functools import partial

from corbie.jobs.model import Computed, Outcome
from corbie.jobs.parent import crashes
from corbie.jobs.parent.capacity import Capacity, Slots
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.tasks import ComputeTask, JobTask, Task
from corbie.jobs.parent.worker_handle import WorkerHandle
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Began
from corbie.platform.resources import core_count, is_computing

_SAMPLE_INTERVAL_S = 0.008
_WAITING_AFTER_S = 0.002  # A younger job is taken to be computing.
_STARVED_AFTER_S = 0.1
_IDLE_S_MAX = 30


class Pool:
    """Every method is called on `loop`. One pool's workers all serve the same tenant.

    Pools that share a `capacity` take turns at it, by their `tenant`. None is the operator.
    """

    def __init__(
        self,
        forker: Forker,
        loop: asyncio.AbstractEventLoop,
        *,
        protected: list[str],
        policy: Policy,
        capacity: Capacity | None = None,
        tenant: str | None = None,
    ) -> None:
        self._capacity = capacity or Capacity()
        self._tenant = tenant
        self._forker = forker
        self._loop = loop
        self._protected = protected
        self._lanes: OrderedDict[Hashable, OrderedDict[JobTask, None]] = OrderedDict()
        self._computations: deque[ComputeTask] = deque()
        self._jobs: dict[JobTask, WorkerHandle] = {}
        self._computing: dict[ComputeTask, WorkerHandle] = {}
        self._waiting: set[WorkerHandle] = set()  # Those whose jobs have said that they wait.
        self._idle: list[WorkerHandle] = []
        self._last_start_s = 0.0
        self._sample_timer: asyncio.TimerHandle | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._is_paused = False
        self.set_policy(policy)

    def set_policy(self, policy: Policy) -> None:
        """Workers that were confined under another policy take no further task."""
        self.policy = policy
        self._cores = min(max(2, core_count()), policy.workers_max)
        self._concurrency = self._cores
        while self._idle:
            self._end_idle(self._idle[-1])

    def pause(self) -> None:
        """Start no more jobs."""
        self._is_paused = True

    @property
    def load(self) -> tuple[int, int]:
        """How many jobs run, and how many are queued."""
        return len(self._jobs), sum(map(len, self._lanes.values()))

    @property
    def has_backlog(self) -> bool:
        return bool(self._lanes)

    def submit(self, task: Task) -> None:
        if isinstance(task, ComputeTask):
            self._computations.append(task)
        else:
            if task.uses_network:
                self._forker.load_network()
            self._lanes.setdefault(task.lane, OrderedDict())[task] = None
        self._dispatch()

    def cancel(self, task: Task) -> None:
        """Withdraw a task, or kill its worker. Nothing starts in its place until the loop turns."""
        if isinstance(task, ComputeTask):
            if task in self._computations:
                self._computations.remove(task)
        else:
            if (lane := self._lanes.get(task.lane)) and task in lane:
                del lane[task]
                if not lane:
                    del self._lanes[task.lane]
        if worker := self._release(task):
            worker.kill()
            self._loop.call_soon(self._dispatch)

    def close(self) -> None:
        self._lanes.clear()
        self._computations.clear()
        running: list[Task] = [*self._jobs, *self._computing]
        for task in running:
            if worker := self._release(task):
                worker.kill()
        while self._idle:
            self._end_idle(self._idle[-1])
        for handle in filter(None, (self._sample_timer, self._idle_timer)):
            handle.cancel()

    def _dispatch(self) -> None:
        computations, jobs = self._capacity.computations, self._capacity.jobs
        if self._computations:
            computations.queue(self._tenant, self._start_next_computation)
        if self._wants_job_slot():
            jobs.queue(self._tenant, self._start_next_job)
        if computations.waiting:
            computations.serve()
        if jobs.waiting:
            jobs.serve()

    def _wants_job_slot(self) -> bool:
        """A full pool takes a turn only to schedule its next sample."""
        return bool(self._lanes) and (len(self._jobs) < self._concurrency or not self._sample_timer)

    def _start_next_computation(self) -> bool:
        if not self._computations or len(self._computing) >= self._cores:
            return False
        task = self._computations.popleft()
        try:
            worker = self._computing[task] = self._worker(self._capacity.computations)
        except OSError as error:
            task.on_end(Computed(error=crashes.from_start(error).public_message(self.policy)))
        else:
            worker.run_computation(task)
        return bool(self._computations)

    def _start_next_job(self) -> bool:
        if self._is_paused or not self._lanes:
            return False
        if len(self._jobs) < self._concurrency:
            self._start_job(next(iter(self._lanes)))
        elif not self._sample_timer:
            self._sample_timer = self._loop.call_later(_SAMPLE_INTERVAL_S, self._sample_workers)
        return self._wants_job_slot()

    def _start_job(self, key: Hashable) -> None:
        lane = self._lanes.pop(key)
        task, _ = lane.popitem(last=False)
        if lane:
            self._lanes[key] = lane
        self._last_start_s = time.monotonic()
        try:
            task.on_event(Began())
            job = task.build()
            if not isinstance(job, Outcome):
                worker = self._jobs[task] = self._worker(self._capacity.jobs)
                return worker.run_job(task, job)
        except Exception as error:
            if lost := self._release(task):
                lost.kill()
            job = Outcome("error", error=crashes.from_start(error).public_message(self.policy))
        task.on_event(job)

    def _worker(self, slots: Slots) -> WorkerHandle:
        """An idle worker or a new one, which holds one of `slots` until `_release`."""
        while self._idle and not self._idle[-1].has_directory:
            self._end_idle(self._idle[-1])
        if self._idle:
            worker = self._idle.pop()
            del self._capacity.idle[worker]
        else:
            self._capacity.make_room()
            worker = WorkerHandle(
                self._forker,
                self._protected,
                self.policy,
                self._loop,
                self._on_free,
                self._on_waiting,
            )
        slots.take(self._tenant)
        return worker

    def _release(self, task: Task) -> WorkerHandle | None:
        """The worker that the task had, if it had one."""
        if isinstance(task, ComputeTask):
            worker, slots = self._computing.pop(task, None), self._capacity.computations
        else:
            worker, slots = self._jobs.pop(task, None), self._capacity.jobs
        if worker:
            slots.release(self._tenant)
            self._waiting.discard(worker)
        return worker

    def _end_idle(self, worker: WorkerHandle) -> None:
        self._idle.remove(worker)
        del self._capacity.idle[worker]
        worker.kill()

    def _on_free(self, worker: WorkerHandle, task: Task | None) -> None:
        if task:
            self._release(task)
        elif worker in self._idle:
            self._end_idle(worker)
        if worker.tasks_run == self.policy.jobs_per_worker or worker.policy is not self.policy:
            worker.kill()
        if worker.is_alive:
            self._idle.append(worker)
            self._capacity.idle[worker] = partial(self._end_idle, worker)
            if not self._idle_timer:
                self._idle_timer = self._loop.call_later(_IDLE_S_MAX, self._end_idle_workers)
        if not self._jobs:
            self._concurrency = self._cores
        self._dispatch()

    def _on_waiting(self, worker: WorkerHandle, is_waiting: bool) -> None:
        if not is_waiting:
            return self._waiting.discard(worker)
        self._waiting.add(worker)
        if self._lanes:
            wanted = min(self._cores + len(self._waiting), self.policy.workers_max)
            self._concurrency = max(self._concurrency, wanted)
            self._dispatch()

    def _sample_workers(self) -> None:
        self._sample_timer = None
        if self._is_paused or not self._lanes:
            return
        now_s = time.monotonic()
        waiting = sum(
            worker in self._waiting
            or (now_s - worker.since_s > _WAITING_AFTER_S and not is_computing(worker.pid))
            for worker in self._jobs.values()
            if worker.pid is not None
        )
        self._concurrency = min(self._cores + waiting, self.policy.workers_max)
        is_stalled = now_s - self._last_start_s > _STARVED_AFTER_S
        if is_stalled and len(self._jobs) >= self.policy.workers_max:
            return  # Nothing can change until a job ends, and sampling resumes then.
        if is_stalled and self._capacity.jobs.has_room_for(self._tenant):
            # Long computations hold every core. Other lanes still get one job each, because
            # independent stages run side by side, and one may be waiting for another.
            running = {task.lane for task in self._jobs}
            if starved := [key for key in self._lanes if key not in running]:
                self._start_job(starved[0])
        self._dispatch()

    def _end_idle_workers(self) -> None:
        stale_s = time.monotonic() - _IDLE_S_MAX
        while self._idle and self._idle[0].since_s <= stale_s:
            self._end_idle(self._idle[0])
        self._idle_timer = (
            self._loop.call_later(_IDLE_S_MAX, self._end_idle_workers) if self._idle else None
        )
