"""The worker's end of its socket."""

import itertools
import os
import socket
from typing import Any

from msgspec.structs import replace

from corbie.core.encoding import Stored, unpack
from corbie.core.errors import Failed
from corbie.core.values import Value
from corbie.jobs.protocol import HEADER_BYTES, Reply, Request, frame_for_pool
from corbie.jobs.worker import alarm
from corbie.platform import sockets


class PoolConnection:
    """Once the pool is gone, the worker just exits."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._ids = itertools.count(1)
        self._replies: dict[int, tuple[Reply, list[int]]] = {}

    def send(self, message: Stored, descriptor: int | None = None) -> None:
        self.write(frame_for_pool(message), descriptor)

    def write(self, data: bytes, descriptor: int | None = None) -> None:
        try:
            sent = 0
            if descriptor is None:
                try:  # noqa: SIM105 - `suppress` would cost each message as much as sending it.
                    sent = self._socket.send(data, socket.MSG_DONTWAIT)
                except BlockingIOError:
                    pass
            if sent < len(data):
                with alarm.paused():
                    if descriptor is not None:
                        sent = socket.send_fds(self._socket, [data], [descriptor])
                    self._socket.sendall(memoryview(data)[sent:])
        except OSError:
            os._exit(0)

    def start(self, request: Request, descriptor: int | None = None) -> int:
        """Send a request; give the ID to `wait` for."""
        self.send(replace(request, id=(id := next(self._ids))), descriptor)
        return id

    def wait(self, id: int) -> tuple[Value, list[int]]:
        """The value and descriptors of a request's reply. Raises `Failed` with its error."""
        with alarm.paused():
            while id not in self._replies:
                reply, descriptors = self.receive()
                self._replies[reply.id] = reply, descriptors
        reply, descriptors = self._replies.pop(id)
        if reply.error:
            raise Failed(reply.error)
        return reply.value, descriptors

    def ask(self, request: Request, descriptor: int | None = None) -> tuple[Value, list[int]]:
        return self.wait(self.start(request, descriptor))

    def receive(self) -> tuple[Any, list[int]]:
        """The next message, and the descriptors that came with it."""
        try:
            header, descriptors = sockets.receive(self._socket, HEADER_BYTES)
            size = int.from_bytes(header)
            payload = self._socket.recv(size, socket.MSG_WAITALL)
        except OSError:
            os._exit(0)
        if not header or len(payload) < size:
            os._exit(0)
        return unpack(payload), descriptors
