"""Hosts: their canonical spelling, the scopes that cover them, and which addresses are public."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from corbie.core.jsontext import quote
from corbie.permissions.wildcards import matches

if TYPE_CHECKING:
    from ipaddress import IPv4Network, IPv6Network

AddressReach = Literal["public", "private", "link-local"]

_NAME_CHARACTERS_MAX = 253
_PORT_MAX = 65535
_NUMERIC = r"(?:0x[0-9a-f]*|[0-9]+)(?:\.(?:0x[0-9a-f]*|[0-9]+)){0,3}"
_SMALLEST_PRIVATE_PREFIX_BITS = 7  # fc00::/7


@lru_cache(maxsize=1024)
def canonical_host(host: str) -> str:
    """The spelling that is checked and connected to: ASCII, with no brackets. Else ValueError."""
    if "*" in host:
        raise ValueError(f"{quote(host)} is not a host name or an address")
    return _canonical(host)


def is_address(host: str) -> bool:
    """Whether a canonical host is an address rather than a name."""
    return ":" in host or (host.count(".") == 3 and host.replace(".", "").isdigit())


def with_port(host: str, port: int) -> str:
    """A canonical host and its port, as a rule writes them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=1024)
def reach_of(address: str) -> AddressReach:
    """Whether an address is public. An IPv6 one that embeds an IPv4 address is judged as that."""
    import ipaddress

    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in ipaddress.IPv6Network("64:ff9b::/96"):
            return reach_of(str(ipaddress.IPv4Address(ip.packed[-4:])))
        if ip.sixtofour:
            return reach_of(str(ip.sixtofour))
        if ip.is_site_local:
            return "private"
    if ip.is_link_local:
        return "link-local"
    return "public" if ip.is_global and not (ip.is_multicast or ip.is_reserved) else "private"


class HostScope:
    """`host`, `host:port` or an address range. ValueError says what is wrong with the text."""

    __slots__ = ("_host", "_port", "_range", "is_address_pattern")

    def __init__(self, scope: str) -> None:
        host, self._port = _split_port(scope)
        self._range = _parse_range(host) if "/" in host else None
        self._host = "" if self._range else _canonical(host)
        self.is_address_pattern = self._host != "*" and (
            ":" in self._host or not self._host.strip("0123456789.*")
        )

    @property
    def is_everything(self) -> bool:
        return self._host == "*" and self._port == "*"

    def covers_port(self, port: int) -> bool:
        return matches(self._port, str(port))

    def covers(self, host: str, port: int) -> bool:
        """Whether it covers a canonical host."""
        if not self.covers_port(port):
            return False
        if self._host == "*":
            return True
        if is_address(host) != self.is_address_pattern:
            return False
        if self._range:
            import ipaddress

            return ipaddress.ip_address(host) in self._range
        if self.is_address_pattern:
            return matches(self._host, host)
        patterns, labels = self._host.split("."), host.split(".")
        return len(patterns) == len(labels) and all(map(matches, patterns, labels))

    def names(self, address: str, port: int) -> bool:
        """Whether it names a non-public address on purpose, as `10.*` does and `*` does not."""
        if self._host == "localhost":
            return self.covers_port(port) and (address == "::1" or address.startswith("127."))
        if not self.is_address_pattern or not self.covers(address, port):
            return False
        if self._host == address:
            return True
        span = self._range or _range_of_pattern(self._host)
        return (
            span is not None
            and span.prefixlen >= _SMALLEST_PRIVATE_PREFIX_BITS
            and reach_of(str(span[0])) == reach_of(str(span[-1])) == reach_of(address)
        )


def _canonical(written: str) -> str:
    host = written.lower()
    try:
        if host.startswith("[") and host.endswith("]") and ":" in host:
            host = host[1:-1]
        if ":" in host:
            return _canonical_ipv6(host.partition("%")[0])
        if not host.isascii():
            host = _to_ascii(written)
        host = host.removesuffix(".")
        if re.fullmatch(_NUMERIC, host):
            import socket

            return socket.inet_ntoa(socket.inet_aton(host))
        if len(host) <= _NAME_CHARACTERS_MAX and re.fullmatch(r"[\w*-]+(?:\.[\w*-]+)*", host):
            return host
    except (ValueError, OSError):
        pass
    raise ValueError(f"{quote(written)} is not a host name or an address")


def _canonical_ipv6(host: str) -> str:
    import ipaddress

    if "*" in host and re.fullmatch(r"[0-9a-f:*]+", host):
        return host
    address = ipaddress.IPv6Address(host)
    return str(address.ipv4_mapped or address)


def _to_ascii(name: str) -> str:
    from ada_url import idna_to_ascii

    converted: str = idna_to_ascii(name).decode()  # Empty if the name is not valid.
    # ada stops at a NUL, and a wildcard inside an encoded label would never match.
    if "\0" in name or re.search(r"(?:^|\.)xn--[^.]*\*", converted):
        raise ValueError(name)
    return converted


def _split_port(scope: str) -> tuple[str, str]:
    host, colon, port = scope.rpartition(":")
    is_bare_ipv6 = ":" in host and "]" not in host and "/" not in host
    if not colon or is_bare_ipv6 or "]" in port:
        return scope, "*"
    if re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) <= _PORT_MAX:
        return host, str(int(port))
    if "*" in port and re.fullmatch(r"[0-9*]+", port):
        return host, port
    raise ValueError(f"{quote(port)} is not a port, which is a number from 1 to {_PORT_MAX}")


def _parse_range(text: str) -> "IPv4Network | IPv6Network":
    import ipaddress

    try:
        span = ipaddress.ip_network(text.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        raise ValueError(f"{quote(text)} is not an address range such as 10.2.0.0/16") from None
    if isinstance(span, ipaddress.IPv6Network) and (first := span.network_address.ipv4_mapped):
        return ipaddress.IPv4Network((first, span.prefixlen - 96))
    return span


def _range_of_pattern(pattern: str) -> "IPv4Network | IPv6Network | None":
    """The range that the whole numbers before the first `*` fix: `10.2.*` is in 10.2.0.0/16."""
    octets = pattern.partition("*")[0].split(".")[:-1]
    if not octets:
        return None
    return _parse_range(".".join([*octets, "0", "0", "0"][:4]) + f"/{8 * len(octets)}")
