"""A loopback proxy in front of the test S3 server, which misbehaves as a test tells it to."""

import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

_PIECE_BYTES = 32 * 1024


@dataclass
class Fault:
    """Hits the next `times` requests with this method and with `path` in their path."""

    method: str
    path: str
    times: int = 1
    refuse: tuple[int, str] | None = None
    """Answer with this status and S3 error code, without passing the request on."""
    then: object = None
    """Pass the request on, call this, and drop the connection without an answer."""
    cut_after: int | None = None
    """Drop the connection after this many bytes of the answer's body."""


@dataclass
class Proxy:
    url: str = ""
    faults: list[Fault] = field(default_factory=list)
    bytes_per_s: float | None = None
    """Of the whole link, which all connections share."""
    _link: object = field(default_factory=Lock)

    def carry(self, size):
        if self.bytes_per_s:
            with self._link:
                time.sleep(size / self.bytes_per_s)

    def fault_for(self, method, path):
        with self._link:
            for fault in self.faults:
                if fault.times and fault.method in (method, "*") and fault.path in path:
                    fault.times -= 1
                    return fault
        return Fault(method, path)


@contextmanager
def proxy_to(port):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            size, body = int(self.headers.get("content-length", 0)), bytearray()
            while piece := self.rfile.read(min(_PIECE_BYTES, size - len(body))):
                proxy.carry(len(piece))
                body += piece
            if len(body) < size:
                return None
            fault = proxy.fault_for(self.command, self.path)
            if fault.refuse:
                text = f"<Error><Code>{fault.refuse[1]}</Code></Error>".encode()
                return self.answer(fault.refuse[0], [("content-length", len(text))], text)
            with closing(HTTPConnection("127.0.0.1", port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                content = response.read()
            if fault.then:
                return fault.then()
            return self.answer(response.status, response.getheaders(), content[: fault.cut_after])

        def answer(self, status, headers, body):
            with suppress(ConnectionError):
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                for first in range(0, 0 if self.command == "HEAD" else len(body), _PIECE_BYTES):
                    proxy.carry(len(piece := body[first : first + _PIECE_BYTES]))
                    self.wfile.write(piece)

    for method in ("GET", "HEAD", "PUT", "POST", "DELETE"):
        setattr(Handler, f"do_{method}", Handler.relay)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
