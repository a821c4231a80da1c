"""The pool's timer for a task's time limit, which holds even if the worker disables its `alarm`."""

import asyncio
import time
from collections.abc import Callable

_TICKS = 20
_TICK_S_MIN = 0.01


class Countdown:
    """A timer made of several short ticks, each of which counts the same however late it fires.

    So a task is not charged for the time in which the pool was suspended or busy. A tick that is
    pending carries over to the next `start`, so that a run of brief tasks schedules almost none.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._on_end: Callable[[], None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._tick_s = self._tick_due_s = self._left_after_tick_s = 0.0

    def start(self, seconds: float, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._tick_s = max(seconds / _TICKS, _TICK_S_MIN)
        due_in_s = self._tick_due_s - time.monotonic()
        if self._timer and 0 < due_in_s < min(self._tick_s, seconds):
            self._left_after_tick_s = seconds - due_in_s
        else:
            self._schedule(seconds)

    def stop(self) -> None:
        self._on_end = None

    def cancel_tick(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _schedule(self, left_s: float) -> None:
        self.cancel_tick()
        delay_s = min(self._tick_s, left_s)
        self._tick_due_s, self._left_after_tick_s = time.monotonic() + delay_s, left_s - delay_s
        self._timer = self._loop.call_later(delay_s, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if self._on_end and self._left_after_tick_s > 0:
            self._schedule(self._left_after_tick_s)
        elif self._on_end:
            self._on_end()
