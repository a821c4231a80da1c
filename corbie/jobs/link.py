"""The pool's end of one worker's socket. It never blocks, whatever the worker does."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from corbie.jobs.wire import FRAME_BYTES_MAX, HEADER_BYTES

_READ_BYTES = 1 << 16  # Also bounds the time that one talkative worker takes from the others.
_DESCRIPTORS_MAX = 2


class Link:
    def __init__(
        self,
        connection: socket.socket,
        loop: asyncio.AbstractEventLoop,
        on_frame: Callable[[bytes], None],
        on_lost: Callable[[], None],
    ) -> None:
        self._socket = connection
        self._loop = loop
        self._on_frame = on_frame
        self._on_lost = on_lost
        self._unread = bytearray()
        self._unsent = memoryview(b"")
        self.descriptors: list[int] = []
        """Those that have arrived and that nobody has taken."""
        self.is_open = True
        loop.add_reader(connection.fileno(), self._read)

    def send(self, data: bytes, descriptor: int | None = None) -> None:
        """Send one frame. A worker is sent another only when it has answered."""
        sent = 0
        with suppress(OSError):  # If the worker is gone, reading will say so.
            if descriptor is None:
                sent = self._socket.send(data)
            else:
                sent = socket.send_fds(self._socket, [data], [descriptor])
        if sent < len(data):
            self._unsent = memoryview(data)[sent:]
            self._loop.add_writer(self._socket.fileno(), self._write)

    def close(self) -> None:
        self.is_open = False
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            return
        except OSError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._unsent.release()
            self._loop.remove_writer(self._socket.fileno())

    def _read(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _READ_BYTES, 1)
        except BlockingIOError:
            return None
        except OSError:
            return self._on_lost()
        self.descriptors += descriptors
        if not data or len(self.descriptors) > _DESCRIPTORS_MAX:
            return self._on_lost()
        unread = self._unread
        unread += data
        while self.is_open and len(unread) >= HEADER_BYTES:
            end = HEADER_BYTES + int.from_bytes(unread[:HEADER_BYTES])
            if end > HEADER_BYTES + FRAME_BYTES_MAX:
                return self._on_lost()
            if len(unread) < end:
                return None
            payload = bytes(memoryview(unread)[HEADER_BYTES:end])
            del unread[:end]
            self._on_frame(payload)
