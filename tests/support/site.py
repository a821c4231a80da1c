"""A web site on loopback, for tests.

/  and  /news     pages with the titles "Example Domain" and "News"
/echo...          the request as JSON: method, target, path, query, headers, names, body
/reply            ?body= &hex= &times= &type= &status= &header=Name:value &gzip=whole|cut
/canned           the server's `canned` body, with what else /reply takes
/redirect         ?to= &status= &cookie= (each is a Set-Cookie line)
/hops             ?left= redirects, and then the echo
/slow             ?seconds= before it answers
/drip             a byte at a time, for ever; ?in=headers never finishes the headers
/endless          a body that never ends
/cut              a body shorter than it was announced
/once             an answer, after which the connection ends at the next request
"""

import contextlib
import gzip
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

PAGE = "<!doctype html><title>{0}</title><h1>{0}</h1><p><a href='/news'>Latest news</a></p>"
CERTIFIED_NAMES = ("127.0.0.1", "localhost", "example.com", "*.example.com")


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


class Server(ThreadingHTTPServer):
    """`address` is its host and port. With TLS, `authority` is the PEM certificate to trust."""

    request_queue_size = 256

    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.requests = []
        self.connections = 0
        self.canned = b""
        self.stopping = threading.Event()
        if tls:
            import trustme

            authority = trustme.CA()
            self.authority = authority.cert_pem.bytes().decode()
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert(*CERTIFIED_NAMES).configure_cert(context)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # Clients hang up on purpose.
            super().finish_request(request, client_address)


class Handler(BaseHTTPRequestHandler):
    """Records each request, whatever its method, and hands it to `answer`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.receive
        raise AttributeError(name)

    def receive(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name.lower(): ", ".join(self.headers.get_all(name)).encode("latin-1").decode()
            for name in self.headers
        }
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        self.answer(request)

    def send(self, body=b"", type="text/plain", status=200, headers=()):
        self.start(status, [("Content-Type", type), ("Content-Length", len(body)), *headers])
        if self.command != "HEAD" and status not in (204, 304):
            self.wfile.write(body)

    def start(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class SiteHandler(Handler):
    is_spent = False

    def answer(self, request):
        if self.is_spent:
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        path, _, query = request.target.partition("?")
        self.pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        route = getattr(self, f"route_{path.split('/')[1] or 'home'}", None)
        if route:
            route(request, dict(self.pairs))
        else:
            self.send(b"no such page", status=404)

    def route_home(self, request, query):
        self.send(PAGE.format("Example Domain").encode(), "text/html; charset=utf-8")

    def route_news(self, request, query):
        self.send(PAGE.format("News").encode(), "text/html; charset=utf-8")

    def route_echo(self, request, query):
        seen = request._asdict() | {
            "path": request.target.partition("?")[0],
            "query": query,
            "names": self.headers.keys(),
            "body": request.body.decode(errors="replace"),
        }
        self.send(json.dumps(seen).encode(), "application/json")

    def route_canned(self, request, query):
        self.route_reply(request, query, self.server.canned)

    def route_reply(self, request, query, start=b""):
        body = start + query.get("body", "").encode(errors="surrogateescape")
        body = (body + bytes.fromhex(query.get("hex", ""))) * int(query.get("times", 1))
        headers = [value.split(":", 1) for name, value in self.pairs if name == "header"]
        if "gzip" in query:
            body = gzip.compress(body, 1)[: -6 if query["gzip"] == "cut" else None]
            headers.append(("Content-Encoding", "gzip"))
        self.send(body, query.get("type", "text/plain"), int(query.get("status", 200)), headers)

    def route_redirect(self, request, query):
        status = int(query.get("status", 302))
        cookies = [("Set-Cookie", value) for name, value in self.pairs if name == "cookie"]
        self.send(b"moved", status=status, headers=[("Location", query["to"]), *cookies])

    def route_hops(self, request, query):
        if left := int(query["left"]):
            self.route_redirect(request, {"to": f"?left={left - 1}"})
        else:
            self.route_echo(request, query)

    def route_slow(self, request, query):
        self.server.stopping.wait(float(query["seconds"]))
        self.send(b"done")

    def route_drip(self, request, query):
        ending = b"X-Drip: " if query.get("in") == "headers" else b"\r\n"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + ending)
        while not self.server.stopping.wait(0.05):
            self.wfile.write(b".")

    def route_endless(self, request, query):
        self.start(200, [("Connection", "close")])
        while not self.server.stopping.is_set():
            self.wfile.write(b"." * 65536)

    def route_cut(self, request, query):
        self.start(200, [("Content-Length", 100), ("Connection", "close")])
        self.wfile.write(b"only this")

    def route_once(self, request, query):
        self.is_spent = True
        self.send(b"once")


@contextlib.contextmanager
def serve(*, tls=False, handler=SiteHandler):
    """A running `Server`."""
    with Server(handler, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
