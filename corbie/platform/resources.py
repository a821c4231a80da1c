"""Measuring and limiting what processes use: processors, memory and disk."""

import os
import resource
from contextlib import suppress

from corbie.core.limits import KIB

_TREE_SAMPLE_MAX = 32
_NICENESS_MAX = 19
_OOM_SCORE_MAX = 1000

# Processors


def core_count() -> int:
    """How many processors this process may run on."""
    return len(os.sched_getaffinity(0))


def children_of(pid: int) -> set[int]:
    found: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            found.update(map(int, _read(f"/proc/{pid}/task/{thread}/children").split()))
    return found


def is_computing(pid: int) -> bool:
    """Whether the process, or a program below it, is computing rather than waiting."""
    tree = [pid]
    for member in tree:
        if _read(f"/proc/{member}/stat").rpartition(") ")[2][:1] == "R":
            return True
        if len(tree) < _TREE_SAMPLE_MAX:
            tree += children_of(member)
    return False


def run_only_when_idle(pid: int) -> None:
    """Let every other process preempt this one. Only root can undo it."""
    with suppress(OSError):
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def lower_session_priority() -> None:
    """Linux may share processors by session, and then `nice` counts only within a session."""
    _write("/proc/self/autogroup", _NICENESS_MAX)


def lower_priority() -> None:
    """Be the last to get a processor, and the first to be killed when memory runs out."""
    os.nice(_NICENESS_MAX)
    _write("/proc/self/oom_score_adj", _OOM_SCORE_MAX)


# Memory


def memory_bytes() -> int:
    """The computer's memory, or the least limit of this process's control groups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # Version 2 names no controller.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            parts = group.split("/")
            for depth in range(1, len(parts) + 1):
                limit = _read(f"/sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}/{name}")
                limits += [int(limit)] if limit.isdigit() else []
    return min(limits)


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for lack of memory since it started."""
    return int(_read("/proc/vmstat").partition("\noom_kill ")[2].partition("\n")[0] or 0)


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB


def data_bytes() -> int:
    """The private, writable memory of this process, which `DATA` limits."""
    return int(_read("/proc/self/statm").split()[5]) * resource.getpagesize()


DATA = resource.RLIMIT_DATA
"""The limit on heap memory. Only on Linux does it cover `mmap`, and so large allocations."""


def lower_limit(kind: int, most: int) -> None:
    """Lower a resource limit for good."""
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


# Disk


def bytes_written() -> int:
    """Passed to `write` by this process and the children that it has waited for."""
    with open("/proc/self/io", "rb", buffering=0) as file:
        return int(file.read(128).split()[3])


def blocks_written_by_children() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="surrogateescape").strip()
    return ""


def _write(path: str, number: int) -> None:
    with suppress(OSError), open(path, "w") as file:
        file.write(str(number))
