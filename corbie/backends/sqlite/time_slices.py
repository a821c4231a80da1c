"""Shares the driver's one thread among tenants."""

import time

_SHARE_S = 0.005  # Of one commit. What a tenant has left over waits for the next.
_LONG_STEP_S = 0.025
_REST_TIMES = 4  # A step cannot be cut short, so after a long one its tenant sits out this long.


class TenantTimeSlices:
    def __init__(self) -> None:
        self._spent_s: dict[str, float] = {}
        self._resting_until_s: dict[str, float] = {}
        self._began_s = 0.0

    def begin(self, tenant: str) -> float | None:
        """Until when the tenant may take steps now, or None if it has had its share."""
        now_s, left_s = time.monotonic(), _SHARE_S - self._spent_s.get(tenant, 0)
        if left_s <= 0 or now_s < self._resting_until_s.get(tenant, 0):
            return None
        self._began_s = time.thread_time()
        return now_s + left_s

    def end(self, tenant: str, *, is_hosted: bool) -> None:
        took_s = time.thread_time() - self._began_s
        self._spent_s[tenant] = self._spent_s.get(tenant, 0) + took_s
        if is_hosted and took_s > _LONG_STEP_S:
            self._resting_until_s[tenant] = time.monotonic() + _REST_TIMES * took_s

    def next_commit(self) -> None:
        self._spent_s.clear()
