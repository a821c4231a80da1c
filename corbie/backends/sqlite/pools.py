"""A pool of workers for each tenant, so that no process serves two and no queue holds up another.

Each pool computes on as many workers as there are cores; the kernel shares the cores among them.
Together they keep within the forker's `jobs_max`.
"""

import asyncio
from collections.abc import Callable

from corbie.jobs.parent.capacity import Capacity
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.pool import Pool
from corbie.jobs.policy import Policy


class Pools:
    def __init__(
        self,
        forker: Forker,
        loop: asyncio.AbstractEventLoop,
        policy_of: Callable[[str], Policy],
        protected: list[str],
    ) -> None:
        self._forker = forker
        self._capacity = Capacity(forker.jobs_max)
        self._loop = loop
        self._policy_of = policy_of
        self._protected = protected
        self._for_jobs: dict[str, Pool] = {}
        self._script_free: dict[str, Pool] = {}
        self._is_paused = False

    def of(self, tenant: str) -> Pool:
        return self._current(self._for_jobs, tenant)

    def script_free_pool(self, tenant: str) -> Pool:
        """Workers that never run a script, so their answers can be trusted."""
        return self._current(self._script_free, tenant)

    def job_counts(self) -> tuple[int, int]:
        loads = [pool.load for pool in self._for_jobs.values()]
        return sum(running for running, _ in loads), sum(queued for _, queued in loads)

    def pause(self) -> None:
        self._is_paused = True
        for pool in self._for_jobs.values():
            pool.pause()

    def close(self) -> None:
        for pool in (*self._for_jobs.values(), *self._script_free.values()):
            pool.close()

    def _current(self, pools: dict[str, Pool], tenant: str) -> Pool:
        policy = self._policy_of(tenant)
        if tenant not in pools:
            pools[tenant] = Pool(
                self._forker,
                self._loop,
                protected=self._protected,
                policy=policy,
                capacity=self._capacity,
                tenant=tenant,
            )
            if self._is_paused:
                pools[tenant].pause()
        elif pools[tenant].policy != policy:
            pools[tenant].set_policy(policy)
        return pools[tenant]
