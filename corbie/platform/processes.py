"""What Linux lets us know and do about the processes below us."""

import fcntl
import os
import signal
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TREE_SAMPLE_MAX = 32


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(parent: int, how: int = signal.SIGKILL) -> None:
    _prctl(_PR_SET_PDEATHSIG, how)
    if os.getppid() != parent:
        os._exit(1)


def close_inherited_descriptors() -> None:
    """All but the standard three. On some builds `os.closerange` tries every number in turn."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with suppress(OSError):  # The listing's own is closed already.
                os.close(descriptor)


class Tether:
    """Has the kernel kill a child's process group when this process dies, however it dies.

    It is a pipe whose two ends only this process holds. When one end closes, the kernel signals the
    owner of the other, and here the owner is the group and the signal is SIGKILL.
    """

    def __init__(self) -> None:
        self._ends = list(os.pipe())

    def attach(self) -> None:
        """In the child, after it has made its own group and before it becomes a program."""
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        """This too kills whatever is left of the group."""
        while self._ends:
            os.close(self._ends.pop())


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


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
