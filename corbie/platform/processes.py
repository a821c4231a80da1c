"""Waiting for child processes, and making sure that none outlives its owner."""

import fcntl
import os
import signal
from contextlib import suppress

from corbie.platform.files import open_descriptors
from corbie.platform.libc import prctl, syscall
from corbie.platform.resources import children_of

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PIDFD_OPEN = 434  # The same on every architecture. Some builds of Python lack `os.pidfd_open`.


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent dies."""
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(parent: int, how: int = signal.SIGKILL) -> None:
    prctl(_PR_SET_PDEATHSIG, how)
    if os.getppid() != parent:
        os._exit(1)


def close_inherited_descriptors() -> None:
    """All but the standard three. On some builds `os.closerange` tries every number in turn."""
    for descriptor in open_descriptors():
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


def wakeup_pipe() -> tuple[int, int]:
    """A pipe for `signal.set_wakeup_fd`: neither end blocks."""
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


def exit_descriptor(pid: int) -> int:
    """A descriptor that is readable once the process has exited, or -1 on an old kernel."""
    return int(syscall(_PIDFD_OPEN, pid, 0))


def has_exited(child: int) -> bool:
    """The child is not reaped, so that the number of its process group cannot be reused."""
    return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


def end_children(spared: set[int]) -> None:
    """Kill and reap every child but those `spared`, with all that they leave behind.

    After `adopt_orphans`, a process whose parent has died becomes our child. Killing children
    until none is left thus ends every tree, whatever sessions it made.
    """
    while children := children_of(os.getpid()) - spared:
        for pid in children:
            with suppress(ProcessLookupError):
                if (group := os.getpgid(pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
