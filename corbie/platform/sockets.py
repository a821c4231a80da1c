"""Socket options and queries that differ between systems."""

import fcntl
import socket
import sys
import termios


def unread_bytes(connection: socket.socket) -> int:
    """How much has arrived and not yet been read."""
    return int.from_bytes(fcntl.ioctl(connection, termios.FIONREAD, bytes(4)), sys.byteorder)


def drop_stalled_peers(listener: socket.socket, after_ms: int) -> None:
    """Have the kernel close a connection whose peer leaves sent data untaken for this long."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, after_ms)
