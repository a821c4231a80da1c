"""Shares the driver's thread among tenants. `corbie.hosting.fairness` has the whole picture."""

import time

_SLICE_S = 0.005  # A tenant's time for steps in one commit. Its other steps wait for the next.
_LONG_STEP_S = 0.025
_PENALTY = 4  # A step cannot be preempted, so after a long one its tenant waits 4 times as long.


class TenantTimeSlices:
    def __init__(self) -> None:
        self._spent_s: dict[str, float] = {}
        self._paused_until_s: dict[str, float] = {}
        self._began_s = 0.0

    def begin(self, tenant: str) -> float | None:
        """Until when the tenant may take steps now, or None if it has had its share."""
        now_s, left_s = time.monotonic(), _SLICE_S - self._spent_s.get(tenant, 0)
        if left_s <= 0 or now_s < self._paused_until_s.get(tenant, 0):
            return None
        self._began_s = time.thread_time()
        return now_s + left_s

    def end(self, tenant: str, *, is_hosted: bool) -> None:
        took_s = time.thread_time() - self._began_s
        self._spent_s[tenant] = self._spent_s.get(tenant, 0) + took_s
        if is_hosted and took_s > _LONG_STEP_S:
            self._paused_until_s[tenant] = time.monotonic() + _PENALTY * took_s

    def next_commit(self) -> None:
        self._spent_s.clear()
