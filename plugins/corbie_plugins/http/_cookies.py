"""The cookies that the redirects of one `http` call set for its later hops."""

from collections.abc import Callable
from http.client import HTTPResponse
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import cast
from urllib.request import Request

from corbie.permissions.hosts import is_address
from corbie.plugin.net.urls import Url

_SET_BY = "set by"  # A cookie's attribute: the host that sent it.


class Jar:
    def __init__(self) -> None:
        self._jar = CookieJar(_Policy(strict_domain=True))
        self._deleted: set[str] = set()

    def keep(self, url: Url, lines: list[str]) -> None:
        """Take in the `Set-Cookie` lines with which `url` answered."""
        request = _Request(url)
        for line in lines:
            response = cast(HTTPResponse, _Response(line))
            cookies = self._jar.make_cookies(response, request)
            if not cookies:  # The jar makes none of a line that has expired.
                self._deleted.add(_name_of(line))
            for cookie in cookies:
                cookie.set_nonstandard_attr(_SET_BY, url.host)
                self._jar.set_cookie_if_ok(cookie, request)

    def forget(self, is_unwanted: Callable[[str], bool]) -> None:
        """Drop each cookie whose `name=value` is unwanted."""
        for cookie in list(self._jar):
            if is_unwanted(f"{cookie.name}={cookie.value}"):
                self._jar.clear(cookie.domain, cookie.path, cookie.name)

    def header(self, url: Url) -> str:
        """The value of `Cookie` for a request to `url`, which may be empty."""
        request = _Request(url)
        self._jar.add_cookie_header(request)
        return request.get_header("Cookie", "")

    def still_valid(self, url: Url, header: str) -> str:
        """The script's own `Cookie` header, less the cookies since replaced or deleted."""
        stale = self._deleted | {_name_of(pair) for pair in self.header(url).split(";") if pair}
        return ";".join(pair for pair in header.split(";") if _name_of(pair) not in stale).strip()


class _Request(Request):
    def __init__(self, url: Url) -> None:
        super().__init__(str(url))
        self.url = url


class _Response:
    """As much of a response as the jar reads."""

    def __init__(self, line: str) -> None:
        self._line = line

    def info(self) -> "_Response":
        return self

    def get_all(self, name: str, default: list[str]) -> list[str]:
        return [self._line] if name == "Set-Cookie" else default


class _Policy(DefaultCookiePolicy):
    """Matches hosts as browsers do.

    The default sends a cookie with no `Domain` to subdomains, takes `wiki` for `wiki.local`, and
    matches the ends of addresses.
    """

    def set_ok(self, cookie: Cookie, request: Request) -> bool:
        return _is_for(cookie, cast(_Request, request).url.host) and super().set_ok(cookie, request)

    def domain_return_ok(self, domain: str, request: Request) -> bool:
        return True  # Only a shortcut past `return_ok`.

    def return_ok(self, cookie: Cookie, request: Request) -> bool:
        url = cast(_Request, request).url
        is_safe = url.scheme == "https" or not cookie.secure
        return is_safe and not cookie.is_expired() and _is_for(cookie, url.host)


def _is_for(cookie: Cookie, host: str) -> bool:
    if not cookie.domain_specified:
        return host == cookie.get_nonstandard_attr(_SET_BY)
    domain = cookie.domain.removeprefix(".")
    return host == domain or (
        "." in domain and host.endswith(f".{domain}") and not is_address(host)
    )


def _name_of(pair: str) -> str:
    return pair.partition("=")[0].strip()
