"""Bounds the memory of a parser that has no limit of its own."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

from corbie.base.limits import MIB
from corbie.base.units import format_size
from corbie.plugin.api import BadInput, Context

_ESTIMATE_BYTES_MAX = 2048 * MIB
_OVERRUN_TIMES_MAX = 3
_SPARE_BYTES = 32 * MIB


@contextmanager
def parsing(
    job: Context, estimate: int, *, is_kept: bool = False, allowance: int = 0
) -> Iterator[None]:
    """Count a parser's memory for this call or, if its result `is_kept`, for the whole job.

    A few kilobytes of crafted input can ask for gigabytes, so while the body runs the kernel
    refuses the process much more than `estimate` and `allowance`. The body reports that as
    `MemoryError`.
    """
    if estimate > _ESTIMATE_BYTES_MAX:
        raise BadInput(f"the document is too large: it would take about {format_size(estimate)}")
    job.meter.hold(estimate)
    try:
        allowance += _OVERRUN_TIMES_MAX * estimate + _SPARE_BYTES
        before = _data_bytes()
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or before + allowance < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (before + allowance, hard))
        try:
            yield
        except MemoryError:
            raise BadInput("the document expands far beyond its own size") from None
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
    finally:
        job.meter.release(estimate)
    (job.meter.hold if is_kept else job.borrow)(max(estimate, _data_bytes() - before))


def tree_bytes(markup: bytes) -> int:
    """About what the tree of an HTML or XML document takes."""
    return 2 * len(markup) + 200 * markup.count(b"<") + 150 * markup.count(b"=")


def _data_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as counters:
        return int(counters.read().split()[5]) * resource.getpagesize()
