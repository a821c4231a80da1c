"""Checked connections. One is only ever made to an address that the guard has just allowed."""

import codecs
import errno
import os
import select
import socket
import ssl
import threading
from contextlib import AbstractContextManager
from functools import lru_cache, partial

from corbie.core.errors import BadInput, Failed, Refused, Timeout
from corbie.core.units import format_duration
from corbie.permissions.hosts import with_port
from corbie.plugin.context import Context
from corbie.plugin.overlap import call_clock


class Deadline:
    """One budget of time for everything that a call does.

    A long one can give each connection, with its TLS handshake, a shorter `connect_seconds`.
    """

    __slots__ = ("_connect_seconds", "_end", "_seconds")

    def __init__(self, seconds: float, *, connect_seconds: float | None = None) -> None:
        self._connect_seconds = connect_seconds
        self._seconds = seconds
        self._end = call_clock() + seconds

    def left(self) -> float:
        """The seconds that remain. `Timeout` if none do."""
        if (seconds := self._end - call_clock()) <= 0:
            raise self.exceeded()
        return seconds

    def for_connecting(self) -> "Deadline":
        """The budget of one connection that is opened now."""
        seconds = self._connect_seconds
        return Deadline(seconds) if seconds and seconds < self.left() else self

    def exceeded(self) -> Timeout:
        return Timeout(
            f"no whole answer within the timeout of {format_duration(self._seconds * 1000)}"
        )


class Endpoint:
    """A host and port that the job may reach. Making one checks `net:host:port`."""

    def __init__(self, job: Context, host: str, port: int, deadline: Deadline) -> None:
        self._addresses = job.guard.connect(host, port, lambda name: _resolve(job, name, deadline))
        self._job = job
        self._host = host
        self._port = port

    def connect(self, deadline: Deadline, tls: ssl.SSLContext | None = None) -> socket.socket:
        """A socket to the first allowed address that answers. The caller closes it."""
        try:
            sock = self._first_to_answer(deadline)
            if tls is None:
                return sock
            with sock:  # Wrapping takes the descriptor over.
                sock.settimeout(deadline.left())
                secure = tls.wrap_socket(
                    sock, server_hostname=self._host, do_handshake_on_connect=False
                )
            try:
                with waiting_on(self._job, secure):
                    secure.do_handshake()
            except BaseException:
                secure.close()
                raise
            return secure
        except OSError as error:
            deadline.left()
            place = with_port(self._host, self._port)
            raise Refused(f"cannot connect to {place}: {cause_of(error)}") from None

    def _first_to_answer(self, deadline: Deadline) -> socket.socket:
        *earlier, last = self._addresses
        for tried, address in enumerate(earlier):
            try:  # A silent address must leave time for the others.
                return _dial(
                    self._job, address, self._port, deadline.left() / (len(earlier) + 1 - tried)
                )
            except OSError:
                continue
        return _dial(self._job, last, self._port, deadline.left())


def waiting_on(job: Context, sock: socket.socket) -> AbstractContextManager[None]:
    """`job.waiting` for a body that blocks on a socket. Cancelling the call shuts it down."""
    # Not `sock.shutdown`, after which a TLS socket would send plain text.
    return job.waiting(partial(socket.socket.shutdown, sock, socket.SHUT_RDWR))


def tls_context(trust: str | None = None) -> ssl.SSLContext:
    """Verifies a server against the PEM certificates `trust`, or else the system's roots."""
    if trust is None:
        return _system_context(os.environ.get("SSL_CERT_FILE"))
    return _trusting_context(trust)


def cause_of(error: Exception) -> str:
    """Why a connection failed, in few words."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({(error.reason or 'no reason given').lower().replace('_', ' ')})"
    return getattr(error, "strerror", None) or str(error)[:200] or "the connection was lost"


def preload() -> None:
    """Do the slow part of a first connection, in a process that workers are forked from."""
    codecs.lookup("idna")  # `socket` and `ssl` encode host names with it.
    try:
        tls_context()
    except Failed:
        return  # The job that needs the roots reports it.


@lru_cache(maxsize=1)
def _system_context(roots_file: str | None) -> ssl.SSLContext:
    # Not `create_default_context`, which writes session keys wherever SSLKEYLOGFILE says.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not roots_file:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(cafile=roots_file)
    except OSError:
        raise Failed("SSL_CERT_FILE does not name a readable file of PEM certificates") from None
    return context


@lru_cache(maxsize=4)
def _trusting_context(certificates: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:  # Bundles carry comments in any language, and the loader takes only ASCII.
        context.load_verify_locations(cadata=certificates.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise BadInput("trust must be PEM certificates, and one of them cannot be read") from None
    return context


class _Lookup:
    """The system's resolver takes no timeout. A worker in which it outlives the job is replaced."""

    def __init__(self, name: str) -> None:
        self.addresses: list[str] = []
        self.is_over = False
        self.waiters: set[threading.Event] = set()
        self.thread = threading.Thread(target=self._run, args=(name,), daemon=True)
        self.thread.start()

    def _run(self, name: str) -> None:
        try:
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            self.addresses = [str(info[4][0]) for info in found]
        except (OSError, UnicodeError):
            pass
        finally:
            self.is_over = True
            for waiter in self.waiters.copy():
                waiter.set()


def _lookups(_: Context) -> dict[str, _Lookup]:
    return {}


def _resolve(job: Context, name: str, deadline: Deadline) -> list[str]:
    """Calls that overlap share the lookup of a name while it is under way. No answer is cached."""
    lookups, seconds = job.shared(_lookups), deadline.left()
    if not (lookup := lookups.get(name)) or lookup.is_over:
        lookup = lookups[name] = _Lookup(name)
    lookup.waiters.add(waiter := threading.Event())
    try:
        with job.waiting(waiter.set):
            is_in_time = lookup.is_over or waiter.wait(seconds)
    finally:
        lookup.waiters.remove(waiter)
    if not is_in_time:
        raise deadline.exceeded()
    lookup.thread.join()
    if lookups.get(name) is lookup:
        del lookups[name]
    return lookup.addresses


def _dial(job: Context, address: str, port: int, seconds: float) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        try:  # Begun before the wait, because a shutdown stops only a connection that is under way.
            sock.connect((address, port))
        except BlockingIOError:
            _await_connection(job, sock, seconds)
        sock.settimeout(seconds)
    except BaseException:
        sock.close()
        raise
    return sock


def _await_connection(job: Context, sock: socket.socket, seconds: float) -> None:
    poller = select.poll()
    poller.register(sock, select.POLLOUT)
    with waiting_on(job, sock):
        is_over = poller.poll(seconds * 1000)
    if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if is_over else errno.ETIMEDOUT:
        raise OSError(code, os.strerror(code))
