"""Bounds the memory of a parser that has no limit of its own.

A few kilobytes of crafted input can ask for gigabytes in one step, before anything could count
them. So while such a parser runs, the kernel is told to refuse the process more than its share.

Use this around compiled parsers only. If Python code fills the memory with small numbers, the
interpreter cannot enter an exception handler and spins. Count such code with `job.borrow`.
"""

import resource
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from corbie.core.errors import BadInput, LimitExceeded
from corbie.core.limits import MIB
from corbie.core.units import format_size
from corbie.platform.resources import DATA, data_bytes
from corbie.plugin.context import Context

_ESTIMATE_BYTES_MAX = 2048 * MIB
_OVERRUN_TIMES_MAX = 3
_OVERRUN_FREE_BYTES = 32 * MIB
_SPARE_BYTES = 8 * MIB  # Allocators reserve more than they hand out.


class _Bound:
    """Lets the process grow by `size` at most, and raises `error` in place of `MemoryError`."""

    def __init__(self, size: int, error: BaseException) -> None:
        self._size = size
        self._error = error
        self._usual = resource.getrlimit(DATA)

    def __enter__(self) -> None:
        soft, hard = self._usual
        most = data_bytes() + self._size
        if soft == resource.RLIM_INFINITY or most < soft:
            resource.setrlimit(DATA, (most, hard))

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        resource.setrlimit(DATA, self._usual)  # First, and with no allocation.
        if isinstance(error, MemoryError):
            raise self._error from None


def within_memory(job: Context) -> AbstractContextManager[None]:
    """Stop the job as soon as the body takes more than its `memory:` has left."""
    if (limit := job.meter.memory) is None:
        return nullcontext()
    error = LimitExceeded(f"exceeded the memory limit of {format_size(limit)}")
    return _Bound(limit - job.meter.held_bytes + _SPARE_BYTES, error)


@contextmanager
def parsing(
    job: Context, estimate: int, *, is_kept: bool = False, allowance: int = 0
) -> Iterator[None]:
    """Count a parser's memory for this call or, if its result `is_kept`, for the whole job.

    Even with no `memory:`, it may not take much more than `estimate` and `allowance`. The body
    reports a refused allocation as `MemoryError`.
    """
    if estimate > _ESTIMATE_BYTES_MAX:
        raise BadInput(f"the document is too large: it would take about {format_size(estimate)}")
    most = allowance + _OVERRUN_TIMES_MAX * estimate + _OVERRUN_FREE_BYTES
    room, before = job.meter.room(), data_bytes()
    bound = within_memory(job)
    if room is None or most < room:
        bound = _Bound(most, BadInput("the document expands far beyond its own size"))
    job.meter.hold(estimate)
    try:
        with bound:
            yield
    finally:
        job.meter.release(estimate)
    (job.meter.hold if is_kept else job.borrow)(max(estimate, data_bytes() - before))


def tree_bytes(markup: bytes) -> int:
    """About what the tree of an HTML or XML document takes."""
    return 2 * len(markup) + 200 * markup.count(b"<") + 150 * markup.count(b"=")
