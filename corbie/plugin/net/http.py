"""HTTP/1.1 over checked connections, which last as long as the job.

This is httpcore's protocol on our own sockets. It has no proxies, cookies, redirects or content
codings, so nothing is sent or followed that the calling plugin did not ask for.
"""

import re
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from select import POLLIN, poll

import httpcore
import msgspec

from corbie.core.errors import BadInput, Failed, NotFound, Refused
from corbie.core.jsontext import quote
from corbie.core.limits import OVERLAPPING_CALLS_MAX
from corbie.plugin.context import Context
from corbie.plugin.net.connections import Deadline, Endpoint, cause_of, tls_context, waiting_on
from corbie.plugin.net.urls import Url
from corbie.plugin.secrets.handles import Secret, to_bytes

USER_AGENT = "corbie"

_IDLE_ORIGINS_MAX = 16
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_LINE_BREAKER = re.compile(r"[\0\n\v\f\r]")
_BROKEN = (OSError, httpcore.RemoteProtocolError)


class Body(msgspec.Struct, frozen=True):
    size: int
    chunks: Iterable[bytes]


class HttpReply(msgspec.Struct, frozen=True):
    """Header names are in lower case. `chunks` raises `Failed` if the body is cut short."""

    status: int
    headers: dict[str, str]
    chunks: Iterator[bytes]
    fields: list[tuple[bytes, bytes]]
    reason: bytes

    def lines(self, name: str) -> list[str]:
        """Each value of one header. Bytes that are not UTF-8 are kept, to be sent on unchanged."""
        wanted = name.encode()
        values = (value for its_name, value in self.fields if its_name.lower() == wanted)
        return [value.decode(errors="surrogateescape") for value in values]


class OriginClient:
    """An HTTP client for one origin. Making one checks `net:host:port`, and opens nothing.

    `secrets` are all the handles that will be sent, so that they too are checked first.
    """

    def __init__(
        self,
        job: Context,
        url: Url,
        deadline: Deadline,
        *,
        secrets: Iterable[Secret] = (),
        trust: str | None = None,
    ) -> None:
        self._job = job
        self._url = url
        self._deadline = deadline
        self._trust = trust
        self._idle = job.shared(_IdleConnections)
        self._key = (url.origin, trust)
        job.reads_from(url.destination)  # For masking: a kept connection does not ask the guard.
        self._endpoint = None
        unresolved = None
        try:
            if self._key not in self._idle:
                self._endpoint = Endpoint(job, url.host, url.port, deadline)
        except NotFound as error:
            unresolved = error  # A refusal ends the job, so it outranks this.
        for secret in secrets:
            self.reveal(secret)
        if unresolved:
            raise unresolved

    def reveal(self, value: str | Secret) -> str:
        """Text as it is, or the text of a handle that may be sent here."""
        return value if isinstance(value, str) else self._job.reveal(value, self._url.destination)

    @contextmanager
    def send(
        self, method: str, target: str, headers: dict[str, str | Secret], body: Body | None = None
    ) -> Iterator[HttpReply]:
        """One request. `Refused` if no response comes."""
        url = self._url
        fields = [(b"Host", url.authority.encode())]
        fields += [_field(name, self.reveal(value)) for name, value in headers.items()]
        if body:
            fields.append((b"Content-Length", b"%d" % body.size))
        where = httpcore.URL(scheme=url.scheme, host=url.host, port=url.port, target=target)
        request = httpcore.Request(
            method, where, headers=fields, content=body.chunks if body else b""
        )
        connection, response = self._exchange(request)
        try:
            received, reason = response.headers, response.extensions["reason_phrase"]
            chunks = self._chunks(response)
            yield HttpReply(response.status, _joined(received), chunks, received, reason)
        finally:
            response.close()
            if connection.is_idle():
                self._idle.keep(self._key, connection)

    def _exchange(self, request: httpcore.Request) -> tuple["_Connection", httpcore.Response]:
        try:
            if kept := self._idle.take(self._key):
                kept.network_stream.deadline = self._deadline
                try:
                    return kept, kept.handle_request(request)
                except _BROKEN:
                    # The server may have closed it just then. Only a GET or HEAD is safe to repeat.
                    if request.method not in (b"GET", b"HEAD"):
                        raise
            fresh = _Connection(
                request.url.origin, _DeadlineStream(self._job, self._connect(), self._deadline)
            )
            return fresh, fresh.handle_request(request)
        except _BROKEN as error:
            raise Refused(f"{self._url.authority} gave no response: {_cause(error)}") from None

    def _connect(self) -> socket.socket:
        url = self._url
        endpoint = self._endpoint or Endpoint(self._job, url.host, url.port, self._deadline)
        tls = tls_context(self._trust) if url.scheme == "https" else None
        return endpoint.connect(self._deadline.for_connecting(), tls)

    def _chunks(self, response: httpcore.Response) -> Iterator[bytes]:
        try:
            yield from response.iter_stream()
        except _BROKEN:
            raise Failed(f"the response from {self._url.authority} was cut short") from None


def check_token(text: str, what: str) -> None:
    """`BadInput` unless `text` can be a method or a header's name."""
    if not _TOKEN.fullmatch(text):
        raise BadInput(f"{quote(text)} is not a valid {what}")


def check_one_line(text: str, what: str) -> None:
    """`BadInput` if `text` could break out of a header."""
    if _LINE_BREAKER.search(text):
        raise BadInput(f"{what} holds a line break or a NUL character")


class _DeadlineStream(httpcore.NetworkStream):
    """A socket whose every wait comes out of the current call's deadline."""

    def __init__(self, job: Context, sock: socket.socket, deadline: Deadline) -> None:
        self._job = job
        self._sock = sock
        self.deadline = deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._sock.settimeout(self.deadline.left())
        try:
            with waiting_on(self._job, self._sock):
                return self._sock.recv(max_bytes)
        except TimeoutError:
            raise self.deadline.exceeded() from None

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        rest = memoryview(buffer)
        try:
            while rest:
                self._sock.settimeout(self.deadline.left())
                with waiting_on(self._job, self._sock):
                    rest = rest[self._sock.send(rest) :]
        except TimeoutError:
            raise self.deadline.exceeded() from None
        except (ConnectionError, ssl.SSLError) as error:
            raise httpcore.WriteError from error  # httpcore then looks for an early answer.

    def close(self) -> None:
        self._sock.close()

    def get_extra_info(self, info: str) -> bool | None:
        if info != "is_readable":
            return None
        waiting = poll()
        waiting.register(self._sock, POLLIN)
        return bool(waiting.poll(0))


class _Connection(httpcore.HTTP11Connection):
    def __init__(self, origin: httpcore.Origin, stream: _DeadlineStream) -> None:
        super().__init__(origin, stream)
        self.network_stream = stream


class _IdleConnections:
    """A job's connections between requests. Calls that overlap leave several to one origin."""

    def __init__(self, job: Context) -> None:
        self._by_origin: dict[object, list[_Connection]] = {}  # The least recently used first.
        self._count = 0
        job.on_close(self._close)

    def __contains__(self, origin: object) -> bool:
        return origin in self._by_origin

    def take(self, origin: object) -> _Connection | None:
        """The most recently used connection that the server has not closed."""
        while origin in self._by_origin:
            if not (connection := self._pop(origin, -1)).has_expired():
                return connection
            connection.close()
        return None

    def keep(self, origin: object, connection: _Connection) -> None:
        self._by_origin[origin] = [*self._by_origin.pop(origin, ()), connection]
        self._count += 1
        while len(self._by_origin) > _IDLE_ORIGINS_MAX or self._count > OVERLAPPING_CALLS_MAX:
            self._close_oldest()

    def _pop(self, origin: object, index: int) -> _Connection:
        connection = self._by_origin[origin].pop(index)
        self._count -= 1
        if not self._by_origin[origin]:
            del self._by_origin[origin]
        return connection

    def _close_oldest(self) -> None:
        self._pop(next(iter(self._by_origin)), 0).close()

    def _close(self) -> None:
        while self._count:
            self._close_oldest()


def _field(name: str, value: str) -> tuple[bytes, bytes]:
    check_one_line(value, f"the header {name}")
    return name.encode(), to_bytes(value.strip(" \t"))


def _joined(fields: list[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in fields:
        name, value = raw_name.decode().lower(), raw_value.decode(errors="replace")
        if name in headers and name != "content-type":  # Of several types, the last counts.
            joint = "\n" if name == "set-cookie" else ", "  # A cookie's date holds a comma.
            value = headers[name] + joint + value
        headers[name] = value
    return headers


def _cause(error: Exception) -> str:
    # The parser's own message quotes the bytes, escaped in a way that masking does not know.
    return cause_of(error) if isinstance(error, OSError) else "it hung up, or does not speak HTTP"
