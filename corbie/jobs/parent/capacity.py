"""Limits the workers of all the tenants in one process, and shares them out fairly."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable

from corbie.core.limits import MIB
from corbie.platform.resources import core_count, memory_bytes

_JOB_BYTES = 512 * MIB  # A job at the default quota, its share of the other workers, and headroom.
_JOBS_PER_CORE = 32  # Most of them wait on I/O.
_JOBS_MIN = 4
_JOBS_PER_COMPUTATION = 4
_RESERVED_ONE_IN = 4


def default_jobs_max() -> int:
    """How many jobs fit this computer's memory and cores at once."""
    return max(_JOBS_MIN, min(memory_bytes() // _JOB_BYTES, _JOBS_PER_CORE * core_count()))


def unreserved(total: int) -> int:
    """How many of `total` slots are open to tenants that already hold one."""
    return total - total // _RESERVED_ONE_IN


class Slots:
    """A free slot goes to the waiting tenant that holds fewest, or of those has waited longest.

    A running task is never interrupted, so long ones could keep a newcomer out for minutes. The
    last quarter of the slots is therefore only for tenants that hold none. The tenant `None` is the
    operator, who may take them all.
    """

    def __init__(self, total: int) -> None:
        self.total = total
        self.taken = 0
        self._unreserved = unreserved(total)
        self._held: defaultdict[Hashable, int] = defaultdict(int)
        self.waiting: dict[Callable[[], bool], Hashable] = {}

    def has_room_for(self, tenant: Hashable) -> bool:
        may_use_reserve = tenant is None or not self._held[tenant]
        return self.taken < (self.total if may_use_reserve else self._unreserved)

    def take(self, tenant: Hashable) -> None:
        self._held[tenant] += 1
        self.taken += 1

    def release(self, tenant: Hashable) -> None:
        """The slot is offered to nobody until `serve`."""
        self._held[tenant] -= 1
        self.taken -= 1

    def queue(self, tenant: Hashable, start_one: Callable[[], bool]) -> None:
        """`start_one` is called at each of the tenant's turns, until it gives False."""
        self.waiting.setdefault(start_one, tenant)

    def serve(self) -> None:
        while self.waiting and self.taken < self.total:
            first, fewest = None, self.total
            for start_one, tenant in self.waiting.items():
                if self._held[tenant] < fewest and self.has_room_for(tenant):
                    first, fewest = start_one, self._held[tenant]
            if not first:
                return
            tenant = self.waiting.pop(first)
            if first():
                self.queue(tenant, first)


class Capacity:
    """Shared by pools on one loop. Without `jobs_max` it bounds nothing.

    Computations have slots of their own: a run cannot take a step while it waits for one.
    """

    def __init__(self, jobs_max: int | None = None) -> None:
        self.jobs = Slots(jobs_max or sys.maxsize)
        self.computations = Slots(max(2, self.jobs.total // _JOBS_PER_COMPUTATION))
        self.idle: dict[Hashable, Callable[[], None]] = {}
        """How to end each idle worker of every pool, the longest idle first."""

    def make_room(self) -> None:
        """Before a fork, end idle workers until there would be no more workers than slots."""
        free = sum(slots.total - slots.taken for slots in (self.jobs, self.computations))
        while self.idle and len(self.idle) >= free:
            next(iter(self.idle.values()))()
