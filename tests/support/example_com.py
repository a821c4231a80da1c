"""Serves example.com from loopback to the `corbie` commands and Python programs that a test starts.

Workers are forked from a template process that ignores the environment. So a `sitecustomize` in the
test's subprocess makes its template first replace the resolver and `connect`. To the product,
example.com and the names below it have a public address; no connection leaves loopback.
"""

import os
from contextlib import contextmanager

from tests.support.site import SiteHandler, serve

_IN_TEMPLATE = """
import socket

PUBLIC = "93.184.215.14"
connect = socket.socket.connect

def resolve(name, port, *_, **__):
    if name == "localhost":
        address = "127.0.0.1"
    elif f".{name}".endswith(".example.com"):
        address = PUBLIC
    else:
        raise socket.gaierror(socket.EAI_NONAME, "not a name that tests serve")
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port or 0))]

def connect_to_loopback(link, to):
    if to[0] == PUBLIC and to[1] in PORTS:
        to = ("127.0.0.1", PORTS[to[1]])
    if to[0] != "127.0.0.1":
        raise ConnectionRefusedError(111, "tests reach only loopback")
    return connect(link, to)

socket.getaddrinfo = resolve
socket.socket.connect = connect_to_loopback
socket.socket.connect_ex = None  # It would get past the redirect.
"""

# Python only warns of an Exception in `sitecustomize`, and the test would then reach the real site.
_SITECUSTOMIZE = """
try:
    import corbie.jobs.parent.launch as launch

    launch._BOOT = {prefix!r} + launch._BOOT
except Exception as error:
    raise SystemExit(error)
"""


@contextmanager
def example_com(directory, handler=SiteHandler):
    """Gives the variables for a subprocess in which example.com is `handler`, by http and https."""
    with serve(tls=True, handler=handler) as secure, serve(handler=handler) as plain:
        names = {"PORTS": {443: secure.port, 80: plain.port}}
        prefix = f"exec({_IN_TEMPLATE!r}, {names!r}); "
        (directory / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(prefix=prefix))
        (directory / "authority.pem").write_text(secure.authority)
        yield {
            "PYTHONPATH": os.fspath(directory),
            "SSL_CERT_FILE": os.fspath(directory / "authority.pem"),
        }
