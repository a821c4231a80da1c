"""A worker process: it takes one task at a time from its pool."""

import os
import resource
import socket
import struct
from typing import Any

from corbie.base.limits import KIB, WORKER_GROWTH_BYTES_MAX
from corbie.base.processes import adopt_orphans
from corbie.base.records import unpack
from corbie.jobs import crashes
from corbie.jobs.compute import compute
from corbie.jobs.deadline import LIMIT, Alarm
from corbie.jobs.host import JobHost
from corbie.jobs.model import Computation
from corbie.jobs.scratch import scratch_in
from corbie.jobs.wire import HEADER_BYTES, Answered, Ended, Fork, Hello, Job, Report, frame
from corbie.sandbox.script import warm


class Line:
    """The worker's end of its socket. Once the pool is gone, the worker just exits."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)

    def send(self, report: Report, descriptor: int | None = None) -> None:
        self.write(frame(report), descriptor)

    def write(self, data: bytes, descriptor: int | None = None) -> None:
        try:
            sent = 0
            if descriptor is None:
                try:  # noqa: SIM105 - `suppress` would cost each message as much as sending it.
                    sent = self._socket.send(data, socket.MSG_DONTWAIT)
                except BlockingIOError:
                    pass
            if sent < len(data):
                with Alarm.paused():
                    if descriptor is not None:
                        sent = socket.send_fds(self._socket, [data], [descriptor])
                    self._socket.sendall(memoryview(data)[sent:])
        except OSError:
            os._exit(0)

    def receive(self) -> tuple[Any, list[int]]:
        """The answer to a request, and the descriptors that came with it."""
        with Alarm.paused():
            return self._read_frame()

    def receive_task(self) -> Job | Computation:
        """The next task. Its time starts to run."""
        try:
            (limit_s,) = LIMIT.unpack(self._socket.recv(LIMIT.size, socket.MSG_WAITALL))
        except (OSError, struct.error):
            os._exit(0)
        task: Job | Computation = self._read_frame()[0]
        Alarm.start(limit_s)
        return task

    def _read_frame(self) -> tuple[Any, list[int]]:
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
    """Returns only after a crash, which it has reported."""
    line, script, is_private = Line(descriptor), None, False
    try:
        _set_up(directory, order)
        line.send(Hello(os.getpid()))
        peak_bytes_max = _peak_bytes() + WORKER_GROWTH_BYTES_MAX
        while True:
            task = line.receive_task()
            is_private = order.policy.ceiling is not None
            report: Ended | Answered
            if isinstance(task, Job):
                is_private |= bool(task.secrets or task.masked)
                script = task.script or script
                assert script is not None
                report = JobHost(task, script, line, directory, order).run()
                report.has_grown |= _peak_bytes() > peak_bytes_max
            else:
                report = _answer(task, peak_bytes_max)
            Alarm.stop()
            line.send(report)
            del task, report
            warm()
    except BaseException as error:
        line.write(crash_frame(error, is_private=is_private))


def crash_frame(error: BaseException, *, is_private: bool) -> bytes:
    report = crashes.write_report(error, is_private=is_private)
    return len(report).to_bytes(HEADER_BYTES) + report


def _set_up(directory: str, order: Fork) -> None:
    adopt_orphans()
    os.mkdir(directory, 0o700)
    if order.policy.walls:
        from corbie.jobs.walls import raise_walls

        raise_walls(order.policy, directory, scratch_in(directory), order.protected)


def _answer(task: Computation, peak_bytes_max: int) -> Answered:
    computed = compute(task)
    has_grown = _peak_bytes() > peak_bytes_max
    return Answered(computed.values, computed.error, computed.row, computed.source, has_grown)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB
