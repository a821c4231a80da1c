"""The template process: it forks workers, kills them, and cleans up after them.

It has no threads, runs or secrets. When its socket closes, as it does however the parent ends, it
kills everything below it and removes the temporary directory.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress

from corbie.base import processes
from corbie.base.records import unpack
from corbie.jobs import worker
from corbie.jobs.scratch import remove_tree
from corbie.jobs.wire import Fork, Kill, LoadNetwork
from corbie.sandbox import engine

_MESSAGE_BYTES_MAX = 1 << 17


def main(root: str) -> None:
    os.chdir("/")
    os.closerange(3, 2**31 - 1)  # Whatever the parent lets its programs inherit.
    template = _Template(root)
    try:
        engine.prepare()
        template.serve()
    finally:
        template.end_everything()
    os._exit(0)


class _Template:
    def __init__(self, root: str) -> None:
        self._root = root
        self._control = socket.socket(fileno=os.dup(0))
        self._workers: dict[int, int] = {}  # By process ID, the number that the pool knows.
        self._cleaners: set[int] = set()
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        processes.adopt_orphans()
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)

    def serve(self) -> None:
        with suppress(ConnectionError):
            self._control.send(b"ready")
        while True:
            ready, _, _ = select.select([self._control.fileno(), self._woken], [], [])
            if self._woken in ready:
                os.read(self._woken, 4096)
                self._reap()
                continue
            try:
                data, descriptors, _, _ = socket.recv_fds(self._control, _MESSAGE_BYTES_MAX, 1)
            except ConnectionResetError:  # The parent died with "ready" unread.
                return
            if not data:
                return
            match unpack(data):
                case Fork() as order:
                    self._fork_worker(order, descriptors[0])
                case Kill(worker=number):
                    for pid in (pid for pid, its in self._workers.items() if its == number):
                        os.kill(pid, signal.SIGKILL)
                case LoadNetwork():
                    from corbie.plugin.network import preload

                    preload()

    def end_everything(self) -> None:
        processes.end_children(spared=set())
        remove_tree(self._root)

    def _fork_worker(self, order: Fork, descriptor: int) -> None:
        if order.policy.walls:
            from corbie.jobs.walls import give_way  # Imported here, it is shared by the workers.

            give_way()
        gc.freeze()  # A collection in the worker would otherwise copy every shared page.
        with suppress(OSError):  # The pool sees its socket close, and fails the job.
            pid = self._fork()
            if pid == 0:
                try:
                    os.set_inheritable(descriptor, False)
                    processes.adopt_orphans()
                    worker.serve(descriptor, self._directory(order.worker), order)
                finally:
                    os._exit(0)
            self._workers[pid] = order.worker
        os.close(descriptor)

    def _fork(self) -> int:
        parent = os.getpid()
        pid = os.fork()
        if pid == 0:
            processes.die_with_parent(parent)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would raise anywhere.
            self._control.close()
            os.close(self._woken)
            os.close(self._wake)
        return pid

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                self._cleaners.discard(pid)
                if (number := self._workers.pop(pid, None)) is not None:
                    processes.end_children(spared={*self._workers, *self._cleaners})
                    self._clean(self._directory(number))

    def _clean(self, directory: str) -> None:
        with suppress(OSError):
            return os.rmdir(directory)
        # A full scratch directory can take seconds, which forks and kills must not wait for.
        with suppress(OSError):
            pid = self._fork()
            if pid == 0:
                try:
                    remove_tree(directory)
                finally:
                    os._exit(0)
            self._cleaners.add(pid)

    def _directory(self, number: int) -> str:
        return f"{self._root}/{number}"
