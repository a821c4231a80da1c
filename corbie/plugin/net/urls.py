"""Web URLs, parsed once by the WHATWG standard into what is checked and what is sent."""

import re
from functools import lru_cache

import ada_url
import msgspec

from corbie.core.errors import BadInput, Refused
from corbie.permissions.hosts import with_port
from corbie.permissions.requests import Destination, checked_host, to_host

_DEFAULT_PORTS = {"http": 80, "https": 443}
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # Raw bytes, as `surrogateescape` holds them.
_WEB_URL = re.compile(r"(https?)://([^/@]*@)?(\[[^]]*\]|[^/:]*)(?::([0-9]+))?(/[^#]*)")
_DROPPED_OR_REWRITTEN = re.compile(r"[\0- \\]")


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
            return parse_url(location, str(self))
        except BadInput as error:
            raise Refused(
                f"{self.authority} gave a redirect that is not followed: {error}"
            ) from None


def parse_url(text: str, base: str | None = None) -> Url:
    """Raises `BadInput`, which never repeats the URL, since it may hold a password."""
    try:
        href = _parsed(text, base)
    except ValueError:
        raise BadInput(
            "not a web URL; it must have http:// or https://, a valid host, and no port above 65535"
        ) from None
    # A normalised URL splits without ambiguity, and sooner than ada's getters give its parts.
    if not (parts := _WEB_URL.match(href)):
        raise BadInput("not a web URL; it must start with http:// or https://")
    scheme, credentials, host, digits, target = parts.groups()
    if credentials:
        raise BadInput("a URL cannot hold a user or a password; send an Authorization header")
    if not (port := int(digits or _DEFAULT_PORTS[scheme])):
        raise BadInput("the URL's port must be a number from 1 to 65535")
    return Url(scheme, checked_host(host), port, target)


def verbatim(text: str) -> str:
    """Part of a path or query, escaped where parsing would drop or replace a character."""
    return _DROPPED_OR_REWRITTEN.sub(_percent_encoded, text)


def escape_target(text: str) -> str:
    """How parsing spells text that starts in a path, if it removes no `.` or `..` segment."""
    path, mark, query = text.partition("?")
    return _spelled(path, "http://host/_") + mark + escape_query(query)


def escape_query(text: str) -> str:
    """How parsing spells text in a query."""
    return _spelled(text, "http://host/?_")


def _spelled(text: str, start: str) -> str:
    return text.translate({ord(character): _spelling(character, start) for character in set(text)})


@lru_cache(maxsize=512)
def _spelling(character: str, start: str) -> str:
    """A character as the parser writes it after `start`."""
    return _parsed(f"{start}{character}_")[len(start) : -1]


def _parsed(text: str, base: str | None = None) -> str:
    return ada_url.URL(_NOT_UTF8.sub(_percent_encoded, text), base).href


def _percent_encoded(found: re.Match[str]) -> str:
    return f"%{ord(found[0]) & 0xFF:02X}"
