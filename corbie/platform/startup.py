"""The calls that a command makes before its other imports. This module imports nothing slow."""

import _socket  # `socket` itself takes milliseconds to import.


def message_socket_pair() -> tuple[_socket.socket, _socket.socket]:
    """Connected sockets that keep messages apart, and on which each end sees the other close."""
    return _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)


def address_space_limit() -> int | None:
    import resource  # Windows lacks it, and has to get as far as `require_linux`.

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit
