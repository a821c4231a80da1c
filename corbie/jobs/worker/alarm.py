"""The worker's own timer for a task's time limit: the kernel kills the process when it expires.

It is exact, and works while the pool is suspended. It is paused while the worker waits for the
pool. The pool does not trust it, and enforces the same limit with a `Countdown`.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_MIN, _SECONDS_MAX = 1e-6, 2e9  # What `setitimer` takes; zero would stop it.


def start(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, _SECONDS_MIN), _SECONDS_MAX))


def stop() -> float:
    """The seconds that were left, or 0 if it was not running."""
    return signal.setitimer(signal.ITIMER_REAL, 0)[0]


@contextmanager
def paused() -> Iterator[None]:
    left_s = stop()
    try:
        yield
    finally:
        if left_s:
            start(left_s)
