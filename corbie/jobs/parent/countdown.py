"""The pool's timer for a task's time limit, which holds even if the worker disables its `alarm`."""

import asyncio
from collections.abc import Callable

_TICKS = 20
_TICK_S_MIN = 0.01


class Countdown:
    """A timer made of several short ticks, each of which counts the same however late it fires.

    So a task is not charged for the time in which the pool was suspended or busy.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, seconds: float, on_end: Callable[[], None]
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
