"""A task's time limit is kept on two clocks, and the task times out when either runs out.

The worker's `Alarm` is exact, and works while the pool is suspended. It stops while the worker
waits for the pool. The pool's `Countdown` needs no trust in the worker. It counts those waits too,
but not the time in which the pool was suspended or busy, so no task is blamed for a late pool.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

ALARM_EXIT_CODE = -signal.SIGALRM

_ALARM_S_MIN, _ALARM_S_MAX = 1e-6, 2e9  # What `setitimer` takes; zero would stop it.
_TICKS = 20
_TICK_S_MIN = 0.01


class Alarm:
    """Has the kernel kill this process when its time is up."""

    @staticmethod
    def start(seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, min(max(seconds, _ALARM_S_MIN), _ALARM_S_MAX))

    @staticmethod
    def stop() -> float:
        """The seconds that were left, or 0 if it was not running."""
        return signal.setitimer(signal.ITIMER_REAL, 0)[0]

    @classmethod
    @contextmanager
    def paused(cls) -> Iterator[None]:
        left_s = cls.stop()
        try:
            yield
        finally:
            if left_s:
                cls.start(left_s)


class Countdown:
    """A timer made of several shorter ones in a row. However late one fires, it counts the same."""

    def __init__(
        self, loop: "asyncio.AbstractEventLoop", seconds: float, on_end: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._on_end = on_end
        self._ticks_left = max(1, min(_TICKS, int(seconds / _TICK_S_MIN)))
        self._tick_s = seconds / self._ticks_left
        self._timer = loop.call_later(self._tick_s, self._tick)

    def cancel(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._ticks_left -= 1
        if self._ticks_left:
            self._timer = self._loop.call_later(self._tick_s, self._tick)
        else:
            self._on_end()
