"""The template process: it forks workers, kills them, and cleans up after them.

It has no threads, runs or secrets. When its socket closes, as it does however the parent ends, it
kills everything below it and removes the temporary directory. If it ends for any other reason, the
directory stays for the next template.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress

from corbie.core.encoding import unpack
from corbie.jobs.protocol import Kill, LoadNetwork, WorkerConfig
from corbie.jobs.worker import main as worker
from corbie.jobs.worker.compute import Loader
from corbie.platform import processes, sockets
from corbie.platform.files import is_private, remove_tree
from corbie.platform.resources import lower_session_priority
from corbie.plugin.registry import plugin_named
from corbie.sandbox import engine

_MESSAGE_BYTES_MAX = 1 << 17
_WAKING_SIGNALS = (signal.SIGCHLD, signal.SIGTERM)


def main(root: str, load_files: Loader) -> None:
    engine.prepare()
    template = _Template(root, load_files)
    try:
        is_parent_gone = template.serve()
    finally:
        processes.end_children(spared=set())
    if is_parent_gone and is_private(root):
        remove_tree(root)


class _Template:
    def __init__(self, root: str, load_files: Loader) -> None:
        self._load_files = load_files
        self._root = root
        self._control = socket.socket(fileno=0)
        self._workers: dict[int, int] = {}  # By process ID, the number that the pool knows.
        self._killed: set[int] = set()
        self._cleaners: set[int] = set()
        self._has_confined = False
        self._woken, self._wake = processes.wakeup_pipe()
        processes.adopt_orphans()
        for number in _WAKING_SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)

    def serve(self) -> bool:
        """Until the parent is gone, which gives True, or until SIGTERM."""
        self._report("ready")
        while True:
            ready, _, _ = select.select([self._control.fileno(), self._woken], [], [])
            if self._woken in ready:
                if signal.SIGTERM in os.read(self._woken, 4096):
                    self._report(f"exited 0 {-signal.SIGTERM}")
                    return False
                self._reap()
                continue
            try:
                data, descriptors = sockets.receive(self._control, _MESSAGE_BYTES_MAX)
            except ConnectionResetError:  # The parent died with reports unread.
                return True
            if not data:
                return True
            match unpack(data):
                case WorkerConfig() as config:
                    self._fork_worker(config, descriptors[0])
                case Kill(worker=number):
                    for pid in (pid for pid, its in self._workers.items() if its == number):
                        self._killed.add(pid)
                        os.kill(pid, signal.SIGKILL)
                case LoadNetwork():
                    load_network()

    def _report(self, text: str) -> None:
        with suppress(OSError):  # The parent has gone, or is not reading.
            self._control.send(text.encode(), socket.MSG_DONTWAIT)

    def _fork_worker(self, config: WorkerConfig, descriptor: int) -> None:
        if config.policy.confinement and not self._has_confined:
            import corbie.jobs.worker.confinement  # noqa: F401 - Once, for all the workers to share.

            self._has_confined = True
            lower_session_priority()
        gc.freeze()  # A collection in the worker would otherwise copy every shared page.
        try:
            pid = self._fork()
        except OSError as error:
            with suppress(OSError):
                os.write(descriptor, worker.crash_frame(error, is_private=False))
        else:
            if pid == 0:
                try:
                    directory = self._directory(config.worker)
                    worker.serve(descriptor, directory, config, self._load_files)
                finally:
                    os._exit(1)
            self._workers[pid] = config.worker
        os.close(descriptor)

    def _fork(self) -> int:
        parent = os.getpid()
        pid = os.fork()
        if pid == 0:
            processes.die_with_parent(parent)
            signal.set_wakeup_fd(-1)
            for number in (*_WAKING_SIGNALS, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._control.detach())
            os.close(self._woken)
            os.close(self._wake)
        return pid

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                self._cleaners.discard(pid)
                if (number := self._workers.pop(pid, None)) is not None:
                    processes.end_children(spared={*self._workers, *self._cleaners})
                    if pid not in self._killed:
                        self._report(f"exited {number} {os.waitstatus_to_exitcode(status)}")
                    self._killed.discard(pid)
                    self._clean(self._directory(number))

    def _clean(self, directory: str) -> None:
        if not (is_private(self._root) and os.path.lexists(directory)):
            return None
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


def load_network() -> None:
    """Do the slow part of a first HTTP request once, for all the workers that are forked later."""
    from corbie.plugin.net.connections import preload

    plugin_named("http")
    preload()
