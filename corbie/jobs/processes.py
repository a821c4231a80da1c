"""What Linux lets us know and do about the processes below us."""

import ctypes
import os
import signal
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TREE_SAMPLE_MAX = 32


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent dies."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent(parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def children_of(pid: int) -> list[int]:
    return [int(child) for child in _read(f"/proc/{pid}/task/{pid}/children").split()]


def wants_processor(pid: int) -> bool:
    """Whether the process, or a program below it, is computing rather than waiting."""
    tree = [pid]
    for member in tree:
        if _read(f"/proc/{member}/stat").rpartition(b") ")[2][:1] == b"R":
            return True
        if len(tree) < _TREE_SAMPLE_MAX:
            tree += children_of(member)
    return False


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
