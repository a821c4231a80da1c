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
        self._clean: dict[str, Pool] = {}
        self._is_paused = False

    def of(self, tenant: str) -> Pool:
        return self._current(self._for_jobs, tenant)

    def script_free_pool(self, tenant: str) -> Pool:
        """Workers that never run a script, so that what they answer can be believed."""
        return self._current(self._clean, tenant)

    def load(self) -> dict[str, tuple[int, int]]:
        return {tenant: pool.load for tenant, pool in self._for_jobs.items()}

    def pause(self) -> None:
        self._is_paused = True
        for pool in self._for_jobs.values():
            pool.pause()

    def close(self) -> None:
        for pool in (*self._for_jobs.values(), *self._clean.values()):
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
