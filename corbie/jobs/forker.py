"""The parent's side of the template process."""

import itertools
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

from corbie.base.errors import CorbieError
from corbie.base.records import Record, pack
from corbie.jobs.launch import Launched, launch
from corbie.jobs.policy import Policy
from corbie.jobs.scratch import remove_tree
from corbie.jobs.wire import Fork, Kill, LoadNetwork
from corbie.sandbox.cache import cache_directory


class Forker:
    """Makes and kills workers for any number of pools. A template that dies is started again."""

    _has_network: bool

    def __init__(self) -> None:
        try:
            self._adopt(launch())
        except OSError as error:
            raise CorbieError(f"cannot start workers: {error.filename}: {error.strerror}") from None
        self._numbers = itertools.count(1)

    @property
    def root(self) -> Path:
        """A private directory that is removed when this process ends, however it ends."""
        return Path(self._template.root)

    def fork(self, protected: list[str], policy: Policy) -> tuple[int, socket.socket]:
        """A new worker's number and socket. No job of it reaches the paths in `protected`."""
        ours, theirs = socket.socketpair()
        number = next(self._numbers)
        order = Fork(
            number, [*protected, self._template.root, os.path.realpath(cache_directory())], policy
        )
        with theirs:
            try:
                self._send(order, theirs.fileno())
            except ConnectionError:
                self._end_template()
                self.root.mkdir(mode=0o700, exist_ok=True)
                self._adopt(Launched(self._template.root))
                self._send(order, theirs.fileno())
        ours.setblocking(False)
        return number, ours

    def kill(self, number: int) -> None:
        with suppress(ConnectionError):  # Workers die with their template.
            self._send(Kill(number))

    def load_network(self) -> None:
        if not self._has_network:
            self._has_network = True
            with suppress(ConnectionError):
                self._send(LoadNetwork())

    def close(self) -> None:
        """Returns when every worker, program and temporary file is gone."""
        self._end_template()
        remove_tree(self._template.root)

    def _adopt(self, template: Launched) -> None:
        self._template = template
        self._control = socket.socket(fileno=template.descriptor)
        self._control.setblocking(True)
        self._has_network = False

    def _send(self, order: Record, *descriptors: int) -> None:
        socket.send_fds(self._control, [pack(order)], descriptors)

    def _end_template(self) -> None:
        with self._control, suppress(OSError):
            try:
                self._control.recv(16, socket.MSG_DONTWAIT)
            except BlockingIOError:  # It is not ready, so it has no workers; it may be compiling.
                os.kill(self._template.pid, signal.SIGKILL)
            self._control.shutdown(socket.SHUT_RDWR)  # A fork of ours may hold it open too.
        with suppress(ChildProcessError):
            os.waitpid(self._template.pid, 0)
