"""The pool's end of one worker's socket. It never blocks, whatever the worker does."""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable

from corbie.jobs.protocol import HEADER_BYTES
from corbie.platform.sockets import receive, unread_bytes

_READ_BYTES = 1 << 12  # Bounds the time that one talkative worker takes from the others...
_BULK_READ_BYTES = 1 << 18  # ...while the rest of a long message comes at full speed.
_DESCRIPTORS_MAX = 2


class WorkerConnection:
    """`on_lost` is called when the worker hangs up, `on_oversize` for too long a frame."""

    def __init__(
        self,
        connection: socket.socket,
        loop: asyncio.AbstractEventLoop,
        on_frame: Callable[[bytes], None],
        on_lost: Callable[[], None],
        on_oversize: Callable[[], None],
        frame_bytes_max: int,
    ) -> None:
        self._socket = connection
        self._loop = loop
        self._on_frame = on_frame
        self._on_lost = on_lost
        self._on_oversize = on_oversize
        self._frame_bytes_max = frame_bytes_max
        self._unread = bytearray()
        self._unsent: deque[tuple[memoryview, int | None]] = deque()
        self.descriptors: list[int] = []
        """Received from the worker, and not yet claimed by a request."""
        self.is_open = True
        self._listen()

    def send(self, data: bytes, descriptor: int | None = None) -> None:
        """Queue one frame. `descriptor` is closed once it has been sent."""
        self._unsent.append((memoryview(data), descriptor))
        if len(self._unsent) == 1 and not self._flush():
            self._loop.add_writer(self._socket.fileno(), self._write)

    def pause_reading(self, seconds: float) -> None:
        """Read nothing more for a while. The worker then waits on its full socket."""
        if self._loop.remove_reader(self._socket.fileno()):
            self._loop.call_later(seconds, self._listen)

    def drain(self) -> bool:
        """Read all that has been sent so far, even if paused. True if that ends inside a frame."""
        left = unread_bytes(self._socket)
        while self.is_open and left > 0 and (size := self._receive(left)):
            left -= size
        self._listen()
        return self.is_open and bool(self._unread)

    def _listen(self) -> None:
        if self.is_open:
            self._loop.add_reader(self._socket.fileno(), self._read)

    def close(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self._unread.clear()
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        self.descriptors += (descriptor for _, descriptor in self._unsent if descriptor is not None)
        self._unsent.clear()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _write(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket.fileno())

    def _flush(self) -> bool:
        """Send all that the socket takes now; True if nothing is left."""
        while self._unsent:
            data, descriptor = self._unsent[0]
            try:
                if descriptor is None:
                    sent = self._socket.send(data)
                else:
                    sent = socket.send_fds(self._socket, [data], [descriptor])
            except BlockingIOError:
                return False
            except OSError:  # The worker is gone, and reading will say so.
                sent = len(data)
            if descriptor is not None:
                os.close(descriptor)
            if sent < len(data):
                self._unsent[0] = data[sent:], None
            else:
                self._unsent.popleft()
        return True

    def _read(self) -> None:
        self._receive(_BULK_READ_BYTES if len(self._unread) >= _READ_BYTES else _READ_BYTES)

    def _receive(self, bytes_max: int) -> int:
        try:
            data, descriptors = receive(self._socket, bytes_max)
        except BlockingIOError:
            return 0
        except OSError:
            data, descriptors = b"", []
        self.descriptors += descriptors
        if not data or len(self.descriptors) > _DESCRIPTORS_MAX:
            self._on_lost()
            return 0
        self._unread += data
        self._deliver()
        return len(data)

    def _deliver(self) -> None:
        unread = self._unread
        while self.is_open and len(unread) >= HEADER_BYTES:
            end = HEADER_BYTES + int.from_bytes(unread[:HEADER_BYTES])
            if end > HEADER_BYTES + self._frame_bytes_max:
                return self._on_oversize()
            if len(unread) < end:
                return None
            payload = bytes(memoryview(unread)[HEADER_BYTES:end])
            del unread[:end]
            self._on_frame(payload)
