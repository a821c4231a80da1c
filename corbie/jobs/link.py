"""The pool's end of one worker's socket. It never blocks, whatever the worker does."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from corbie.base.units import format_size
from corbie.jobs.wire import HEADER_BYTES

_READ_BYTES = 1 << 12  # Bounds the time that one talkative worker takes from the others...
_BULK_READ_BYTES = 1 << 18  # ...while the rest of a long message comes at full speed.
_DESCRIPTORS_MAX = 2
_GONE = "the worker process was killed, or crashed"


class Link:
    def __init__(
        self,
        connection: socket.socket,
        loop: asyncio.AbstractEventLoop,
        on_frame: Callable[[bytes], None],
        on_lost: Callable[[str], None],
        frame_bytes_max: int,
    ) -> None:
        self._socket = connection
        self._loop = loop
        self._on_frame = on_frame
        self._on_lost = on_lost
        self._frame_bytes_max = frame_bytes_max
        self._unread = bytearray()
        self._unsent = memoryview(b"")
        self.descriptors: list[int] = []
        """Those that have arrived and that nobody has taken."""
        self.is_open = True
        self._listen()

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

    def rest(self, seconds: float) -> None:
        """Read nothing more for a while. The worker then waits on its full socket."""
        if self._loop.remove_reader(self._socket.fileno()):
            self._loop.call_later(seconds, self._listen)

    def _listen(self) -> None:
        if self.is_open:
            self._loop.add_reader(self._socket.fileno(), self._read)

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
        wanted = _BULK_READ_BYTES if len(self._unread) >= _READ_BYTES else _READ_BYTES
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, wanted, 1)
        except BlockingIOError:
            return None
        except OSError:
            return self._on_lost(_GONE)
        self.descriptors += descriptors
        if not data or len(self.descriptors) > _DESCRIPTORS_MAX:
            return self._on_lost(_GONE)
        unread = self._unread
        unread += data
        while self.is_open and len(unread) >= HEADER_BYTES:
            end = HEADER_BYTES + int.from_bytes(unread[:HEADER_BYTES])
            if end > HEADER_BYTES + self._frame_bytes_max:
                most = format_size(self._frame_bytes_max)
                return self._on_lost(f"a value passed the limit of {most}; use a blob")
            if len(unread) < end:
                return None
            payload = bytes(memoryview(unread)[HEADER_BYTES:end])
            del unread[:end]
            self._on_frame(payload)
