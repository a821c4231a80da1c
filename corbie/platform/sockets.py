"""Socket options and queries that differ between systems."""

import fcntl
import socket
import sys
import termios

_DESCRIPTOR_BYTES = 4
_ANCILLARY_BYTES = socket.CMSG_LEN(_DESCRIPTOR_BYTES)
_CLOSE_ON_EXEC = int(socket.MSG_CMSG_CLOEXEC)


def receive(connection: socket.socket, bytes_max: int) -> tuple[bytes, list[int]]:
    """Data and at most one descriptor, which, unlike with `recv_fds`, no program inherits."""
    data, ancillary, _, _ = connection.recvmsg(bytes_max, _ANCILLARY_BYTES, _CLOSE_ON_EXEC)
    if not ancillary:
        return data, []
    return data, memoryview(ancillary[0][2]).cast("i").tolist()


def unread_bytes(connection: socket.socket) -> int:
    """How much has arrived and not yet been read."""
    return int.from_bytes(fcntl.ioctl(connection, termios.FIONREAD, bytes(4)), sys.byteorder)


def drop_stalled_peers(listener: socket.socket, after_ms: int) -> None:
    """Have the kernel close a connection whose peer leaves sent data untaken for this long."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, after_ms)
