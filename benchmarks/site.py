"""A web server on loopback, in a process of its own."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    """Answers with how many requests its connection has carried. `/slow` first waits a second."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1
    requests = 0

    def do_GET(self) -> None:
        if self.path == "/slow":
            time.sleep(1)
        self.requests += 1
        body = b"%d" % self.requests
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving() -> Iterator[str]:
    """Gives its host and port. Start it before any thread."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()
