"""A worker process: it takes one task at a time from its pool."""

import os
import resource
import socket
from typing import Any

from corbie.base.limits import KIB, WORKER_GROWTH_BYTES_MAX
from corbie.base.records import unpack
from corbie.jobs.compute import compute
from corbie.jobs.host import JobHost
from corbie.jobs.model import Computation
from corbie.jobs.scratch import scratch_in
from corbie.jobs.wire import HEADER_BYTES, Answered, Fork, Hello, Job, Report, frame
from corbie.sandbox.script import warm


class Line:
    """The worker's end of its socket. Once the pool is gone, the worker just exits."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)

    def send(self, report: Report, descriptor: int | None = None) -> None:
        data = frame(report)
        try:
            if descriptor is not None:
                data = data[socket.send_fds(self._socket, [data], [descriptor]) :]
            self._socket.sendall(data)
        except OSError:
            os._exit(0)

    def receive(self) -> tuple[Any, list[int]]:
        """The next message, and the descriptors that came with it."""
        try:
            header, descriptors, _, _ = socket.recv_fds(self._socket, HEADER_BYTES, 1)
            size = int.from_bytes(header)
            payload = self._socket.recv(size, socket.MSG_WAITALL)
        except OSError:
            os._exit(0)
        if not header or len(payload) < size:
            os._exit(0)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return unpack(payload), descriptors


def serve(descriptor: int, directory: str, order: Fork) -> None:
    line = Line(descriptor)
    os.mkdir(directory, 0o700)
    if order.policy.walls:
        from corbie.jobs.walls import raise_walls

        raise_walls(order.policy, directory, scratch_in(directory), order.protected)
    line.send(Hello(os.getpid()))
    peak_bytes_max = _peak_bytes() + WORKER_GROWTH_BYTES_MAX
    script = None
    while True:
        task, _ = line.receive()
        if isinstance(task, Job):
            script = task.script or script
            assert script is not None
            ended = JobHost(task, script, line, directory, order).run()
            ended.has_grown |= _peak_bytes() > peak_bytes_max
            line.send(ended)
            del ended
        else:
            line.send(_answer(task, peak_bytes_max))
        del task
        warm()


def _answer(task: Computation, peak_bytes_max: int) -> Answered:
    computed = compute(task)
    has_grown = _peak_bytes() > peak_bytes_max
    return Answered(computed.values, computed.error, computed.row, computed.source, has_grown)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB
