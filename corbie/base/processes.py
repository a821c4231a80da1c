"""What Linux lets us know and do about the processes below us."""

import os
import signal
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TREE_SAMPLE_MAX = 32


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def children_of(pid: int) -> set[int]:
    found: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            found.update(map(int, _read(f"/proc/{pid}/task/{thread}/children").split()))
    return found


def end_children(spared: set[int]) -> None:
    """Kill and reap every child but those `spared`, with all that they leave behind.

    After `adopt_orphans`, a process whose parent has died becomes our child. Killing children
    until none is left thus ends every tree, whatever sessions it made.
    """
    while doomed := children_of(os.getpid()) - spared:
        for pid in doomed:
            with suppress(ProcessLookupError):
                if (group := os.getpgid(pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)
        for pid in doomed:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def wants_processor(pid: int) -> bool:
    """Whether the process, or a program below it, is computing rather than waiting."""
    tree = [pid]
    for member in tree:
        if _read(f"/proc/{member}/stat").rpartition(b") ")[2][:1] == b"R":
            return True
        if len(tree) < _TREE_SAMPLE_MAX:
            tree += children_of(member)
    return False


def _prctl(option: int, value: int) -> None:
    import ctypes  # Only workers and their template come here.

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
