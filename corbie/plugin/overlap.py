"""Runs one job's overlapping calls, each on a thread of its own.

The threads take turns, with each other and with the guest's thread: only the one that has the turn
runs, and it gives the turn up only while it waits (`Context.waiting`, or the guest's event loop).
So the guard, the masker, the blobs, the meter and the worker's socket are never used by two threads
at once, and need no locks. It also means that a call can be denied only while the guest's thread is
waiting, so the script never runs again after a denial. No thread but the guest's enters wasmtime.

A job imports this module when it starts its first overlapping call.
"""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Protocol

from corbie.core.errors import CallError, Cancelled, Failed
from corbie.core.limits import KIB, MIB, OVERLAPPING_CALLS_MAX
from corbie.core.values import Value
from corbie.sandbox.host import Meter

_STACK_BYTES = MIB  # The usual 8 MiB for each thread would exceed a confined worker's data limit.
_CALL_BYTES = KIB  # What a call is counted as, beyond its arguments and its result.
_ITEM_BYTES = 32
_CLOSING_S_MAX = 0.5  # For interrupted calls to unwind. After that, the worker is replaced.

Interrupt = Callable[[], object]


class _Delay(threading.local):
    seconds = 0.0
    """How long this thread has queued for the turn, in all."""


_delay = _Delay()


def call_clock() -> float:
    """Seconds for a call's timeout. They stand still while the script or another call delays it."""
    return time.monotonic() - _delay.seconds


class CallingJob(Protocol):
    """What is needed of the job's session."""

    meter: Meter

    def suspend_call(self) -> Callable[[], None]:
        """Set the current call's state aside, and give the function that restores it."""


class _Turn:
    """A lock that is handed on in order of arrival, so that a busy guest starves no call."""

    def __init__(self) -> None:
        """The thread that makes it has it."""
        self._mutex = threading.Lock()
        self._is_taken = True
        self._queue: deque[threading.Lock] = deque()

    def reserve(self) -> threading.Lock:
        """A place in the queue. Acquiring the result waits for the turn."""
        place = threading.Lock()
        with self._mutex:
            if self._is_taken:
                place.acquire()
                self._queue.append(place)
            self._is_taken = True
        return place

    def take(self) -> None:
        start_s = time.monotonic()
        self.reserve().acquire()
        _delay.seconds += time.monotonic() - start_s

    def give(self) -> None:
        with self._mutex:
            if self._queue:
                self._queue.popleft().release()
            else:
                self._is_taken = False


class _Call:
    def __init__(self, id: int, work: Callable[[], Value] | None = None) -> None:
        self.id = id
        self.work = work
        self.held_bytes = 0
        self.result: Value = None
        self.error: CallError | None = None
        self.is_cancelled = False
        self.is_beyond_reach = False
        """It is in a wait that cannot be interrupted."""
        self.interrupt: Interrupt | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        interrupt, self.interrupt = self.interrupt, None
        if interrupt:
            with suppress(Exception):  # It is then like a wait that cannot be interrupted.
                interrupt()


class OverlappingCalls:
    """Made by the guest's thread, which alone calls all but `waiting`."""

    def __init__(self, job: CallingJob) -> None:
        self._job = job
        self._turn = _Turn()
        self._ids = count(1)
        self._queued: OrderedDict[int, _Call] = OrderedDict()
        self._running: dict[int, _Call] = {}
        self._finished: OrderedDict[int, _Call] = OrderedDict()
        self._current = self._guest = _Call(0)  # The second stands for any synchronous call.
        self._threads: list[threading.Thread] = []
        self._thread_count = 0
        self._changed = threading.Event()
        self._stopped_by: BaseException | None = None
        threading.stack_size(_STACK_BYTES)

    @property
    def is_in_call(self) -> bool:
        """Whether an overlapping call has the turn, and not the guest's thread."""
        return self._current is not self._guest

    def start(self, work: Callable[[], Value], args: list[Value]) -> int:
        """Run `work` up to its first wait, or queue it. Gives its ID."""
        call = _Call(next(self._ids), work)
        self._hold(call, args)
        self._queued[call.id] = call
        if self._thread_count < OVERLAPPING_CALLS_MAX:
            self._add_thread(call)
            with self.waiting(None):
                pass
        return call.id

    def cancel(self, id: int) -> None:
        """The call will not be reported as finished. An unknown ID is ignored."""
        if call := self._queued.pop(id, None) or self._finished.pop(id, None):
            self._release(call)
        elif call := self._running.get(id):
            call.cancel()

    def next_finished(self, seconds: float | None) -> int | None:
        """The ID of the earliest call whose result has not been taken, or None after `seconds`."""
        if not self._finished:
            self._changed.clear()
            with self.waiting(self._changed.set):
                self._changed.wait(seconds)
        return next(iter(self._finished), None)

    def result(self, id: int) -> Value:
        """Take a finished call's result, or raise its error."""
        if (call := self._finished.pop(id, None)) is None:
            raise Failed("there is no such finished call")
        self._release(call)
        if call.error:
            raise call.error
        return call.result

    @contextmanager
    def waiting(self, interrupt: Interrupt | None) -> Iterator[None]:
        """Give up the turn for the body. See `Context.waiting`."""
        call = self._current
        self._check(call)
        resume = self._job.suspend_call()
        call.is_beyond_reach, call.interrupt = not interrupt, interrupt
        self._turn.give()
        try:
            yield
        finally:
            call.is_beyond_reach = False
            self._turn.take()
            self._current, call.interrupt = call, None
            resume()
            self._check(call)

    def close(self) -> None:
        """Cancel every call, and let each unwind.

        The turn is then kept for good, so a call that could not be interrupted runs no further.
        """
        self._stop(Cancelled())
        is_stuck = any(call.is_beyond_reach for call in self._running.values())
        if self._thread_count:
            self._changed.clear()
            self._turn.give()
            self._changed.wait(0 if is_stuck else _CLOSING_S_MAX)
            self._turn.take()
        if not self._thread_count:
            for thread in self._threads:
                thread.join()

    def _add_thread(self, call: _Call) -> None:
        places: list[threading.Lock] = []
        is_placed = threading.Event()

        def serve() -> None:
            is_placed.wait()
            places[0].acquire()
            self._serve()

        thread = threading.Thread(target=serve, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The system has no more threads, so the call waits for a running one.
            if not self._thread_count:
                self.cancel(call.id)
                raise Failed("the system refused a thread for the call") from None
            return
        places.append(self._turn.reserve())
        is_placed.set()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        self._thread_count += 1

    def _serve(self) -> None:
        """Run queued calls until there is none. The thread has the turn."""
        try:
            while self._queued:
                self._run(self._queued.popitem(last=False)[1])
                if self._queued:
                    self._turn.give()
                    self._turn.take()
        except BaseException as error:
            self._stop(error)
        finally:
            self._thread_count -= 1
            if self._stopped_by and not self._thread_count:
                self._changed.set()
            self._turn.give()

    def _run(self, call: _Call) -> None:
        work, call.work = call.work, None
        assert work
        self._current = self._running[call.id] = call
        try:
            call.result = work()
        except CallError as error:
            call.error = error
        except Cancelled:
            call.is_cancelled = True
        finally:
            del self._running[call.id]
            self._release(call)
        if not call.is_cancelled:
            self._hold(call, call.result)
            self._finished[call.id] = call
            self._changed.set()

    def _stop(self, cause: BaseException) -> None:
        """End every call. The guest's thread raises `cause` as soon as it has the turn."""
        self._stopped_by = self._stopped_by or cause
        self._queued.clear()
        for call in (*self._running.values(), self._guest):
            call.cancel()

    def _check(self, call: _Call) -> None:
        if call.is_cancelled:
            raise self._stopped_by if self._stopped_by and call is self._guest else Cancelled()

    def _hold(self, call: _Call, value: Value) -> None:
        """Arguments and results count against the job's memory while they wait here."""
        size = _CALL_BYTES + _size_of(value)
        self._job.meter.hold(size)
        call.held_bytes = size

    def _release(self, call: _Call) -> None:
        self._job.meter.release(call.held_bytes)
        call.held_bytes = 0


def _size_of(value: Value) -> int:
    size, pending = 0, [value]
    while pending:
        item = pending.pop()
        size += _ITEM_BYTES
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, dict):
            pending += (*item, *item.values())
        elif isinstance(item, list):
            pending += item
    return size
