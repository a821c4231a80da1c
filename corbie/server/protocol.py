"""Bounds what uvicorn does not: connections, and the size and duration of a request's headers.

This extends a private class. tests/server/test_uvicorn.py fails if uvicorn changes it.
"""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from corbie.core.limits import KIB
from corbie.server.bodies import SLOW_S
from corbie.server.errors import Rejected, response_to

_CONNECTIONS_MAX = 4096
_HEAD_BYTES_MAX = 32 * KIB


class BoundedProtocol(HttpToolsProtocol):
    """While no request is being handled, a timer bounds the wait for the client's bytes.

    Those are the next request's headers, or the rest of a refused body. Such a body is read and
    dropped for a while, since a client that is still sending might miss the answer otherwise.
    """

    _timer: asyncio.TimerHandle | None = None
    _is_in_head = False
    _unparsed_bytes = 0
    """Since the last whole head or piece of a body: the parser is holding these."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > _CONNECTIONS_MAX:
            others = (each for each in self.connections if each is not self)
            idle = (each for each in others if isinstance(each, BoundedProtocol) and each._is_idle)
            next(idle, self)._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        self._unparsed_bytes += len(data)
        super().data_received(data)
        if self._unparsed_bytes > _HEAD_BYTES_MAX:
            self._refuse_large_head()
        elif self._is_idle:
            self._start_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_head = True

    def on_headers_complete(self) -> None:
        size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
        if size > _HEAD_BYTES_MAX:
            self._refuse_large_head()
            raise ValueError("the head is too large")  # Stops the parser.
        self._stop_timer()
        self._is_in_head, self._unparsed_bytes = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        self._refuse(Rejected(400, "bad_request", "the request is not valid HTTP"))

    @property
    def _is_idle(self) -> bool:
        return not self.cycle or self.cycle.response_complete

    def _drop(self) -> None:
        """Make room, so that connections which ask nothing cannot lock others out."""
        self.connections.discard(self)
        self.transport.abort()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(SLOW_S, self._time_out)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _time_out(self) -> None:
        if self._is_in_head:
            self._refuse(Rejected(408, "too_slow", "the request's head came too slowly"))
        self.transport.close()

    def _refuse_large_head(self) -> None:
        self._refuse(Rejected(431, "too_large", "the request's line and headers are too large"))

    def _refuse(self, refusal: Rejected) -> None:
        if self.transport.is_closing():
            return
        response, status = response_to(refusal), HTTPStatus(refusal.status)
        headers = [*self.server_state.default_headers, *response.raw_headers]
        lines = [f"HTTP/1.1 {status.value} {status.phrase}".encode(), *map(b": ".join, headers)]
        self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", response.body]))
        self.transport.close()
