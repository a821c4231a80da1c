"""Web URLs, split once into what is checked and what is sent."""

import re
from urllib.parse import quote, urljoin

import msgspec

from corbie.base.errors import BadInput, Refused
from corbie.permissions.guard import Destination, checked_host, to_host
from corbie.permissions.hosts import with_port

_DEFAULT_PORTS = {"http": 80, "https": 443}
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.IGNORECASE | re.ASCII)
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]+)(?::([0-9]{0,5}))?")
_SAFE_IN_PATH = "!#$%&'()*+,/:;=?@[]"
_SAFE_IN_QUERY = _SAFE_IN_PATH + '"<>\\^`{|}'


class Url(msgspec.Struct, frozen=True):
    """`host` is canonical, and `target` is the escaped path and query."""

    scheme: str
    host: str
    port: int
    target: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"

    @property
    def authority(self) -> str:
        """The value of the header `Host`."""
        return with_port(self.host, self.port).removesuffix(f":{_DEFAULT_PORTS[self.scheme]}")

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def destination(self) -> Destination:
        """Where a secret that is sent here goes."""
        return to_host(self.host, self.port, encrypted=self.scheme == "https")

    def at(self, target: str) -> "Url":
        return Url(self.scheme, self.host, self.port, target)

    def redirected(self, location: str) -> "Url":
        """Where a `Location` header leads. `Refused` if that is no web URL."""
        try:
            return parse_url(urljoin(str(self), location))
        except (BadInput, ValueError) as error:
            cause = error if isinstance(error, BadInput) else "the URL is malformed"
            raise Refused(
                f"{self.authority} gave a redirect that is not followed: {cause}"
            ) from None


def parse_url(text: str) -> Url:
    """Raises `BadInput`, which never repeats the URL, since it may hold a password."""
    found = _URL.match(text)
    if not found:
        raise BadInput("not a web URL; it must start with http:// or https://")
    scheme, authority, target = found[1].lower(), found[2], found[3]
    if "@" in authority:
        raise BadInput("a URL cannot hold a user or a password; send an Authorization header")
    parts = _AUTHORITY.fullmatch(authority)
    port = int(parts[2] or _DEFAULT_PORTS[scheme]) if parts else 0
    if not parts or not 0 < port < 65536:
        raise BadInput("the URL needs a host, and its port must be a number from 1 to 65535")
    target = escape_target(target if target.startswith("/") else "/" + target)
    return Url(scheme, checked_host(parts[1]), port, target)


def escape_target(text: str) -> str:
    """A path and its query as they are sent. Existing escapes stay as they are."""
    path, mark, query = text.partition("?")
    return quote(path, _SAFE_IN_PATH, errors="surrogateescape") + mark + escape_query(query)


def escape_query(text: str) -> str:
    return quote(text, _SAFE_IN_QUERY, errors="surrogateescape")
