"""Timers by the wall clock, behind one alarm: ten thousand waiting runs cost what one does."""

import asyncio
import heapq
import itertools
from collections.abc import Callable

from corbie.engine.model import now_ms

_SLEEP_S_MAX = 30  # The loop's clock stops while the computer is suspended, so look again.


class Timers:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._due: list[tuple[int, int]] = []
        self._actions: dict[int, Callable[[], None]] = {}
        self._numbers = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None

    def set(self, due_ms: int, action: Callable[[], None]) -> Callable[[], None]:
        """Gives the function that cancels the timer."""
        number = next(self._numbers)
        self._actions[number] = action
        heapq.heappush(self._due, (due_ms, number))
        if self._due[0][1] == number:
            self._set_alarm()
        return lambda: self._cancel(number)

    def _cancel(self, number: int) -> None:
        self._actions.pop(number, None)
        if len(self._due) > 2 * len(self._actions):
            self._due = sorted(timer for timer in self._due if timer[1] in self._actions)

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._due:
            wait_s = min((self._due[0][0] - now_ms()) / 1000, _SLEEP_S_MAX)
            self._alarm = self._loop.call_later(wait_s, self._fire_due)

    def _fire_due(self) -> None:
        while self._due and self._due[0][0] <= now_ms():
            if action := self._actions.pop(heapq.heappop(self._due)[1], None):
                action()
        self._set_alarm()
