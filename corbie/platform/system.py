"""What Corbie needs of the computer, and how much memory it has."""

import os
import sys
from contextlib import suppress

from corbie.core.errors import CorbieError
from corbie.core.limits import GIB, KIB
from corbie.core.units import format_size

# wasmtime reserves a little over 4 GiB of addresses for each of the engine's four instances.
_ADDRESS_SPACE_BYTES_MIN = 17 * GIB


def require_linux() -> None:
    if sys.platform != "linux":
        name = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
        raise CorbieError(
            f"Corbie runs only on Linux, and this is {name}; use a Linux container or virtual"
            " machine"
        )


def require_address_space() -> None:
    """Raises if a process started from this one could not load the sandbox."""
    import resource  # Windows lacks it, and has to get as far as `require_linux`.

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and limit < _ADDRESS_SPACE_BYTES_MIN:
        raise CorbieError(
            f"the address space is limited to {format_size(limit)} (ulimit -v {limit // KIB}), but"
            f" the sandbox reserves {format_size(_ADDRESS_SPACE_BYTES_MIN)} of addresses, without"
            " using that memory; lift the limit with `ulimit -v unlimited`"
        )


def memory_bytes() -> int:
    """The computer's memory, or the least limit of this process's control groups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _text("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # Version 2 names no controller.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            parts = group.split("/")
            for depth in range(1, len(parts) + 1):
                limit = _text(f"/sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}/{name}")
                limits += [int(limit)] if limit.isdigit() else []
    return min(limits)


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for lack of memory since it started."""
    return int(_text("/proc/vmstat").partition("\noom_kill ")[2].partition("\n")[0] or 0)


def _text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read()).strip()
    return ""
