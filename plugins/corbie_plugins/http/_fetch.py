"""Carries one `http` call through its redirects."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict, TypeVar

from corbie.core.limits import REDIRECTS_MAX
from corbie.plugin.api import KIB, BadInput, Context, Doc, Form, Formed, Refused, Secret
from corbie.plugin.net.http import USER_AGENT, HttpReply, OriginClient, check_one_line, check_token
from corbie.plugin.net.urls import Url, escape_query, escape_target, parse_url, verbatim
from corbie.plugin.network import Deadline
from corbie.plugin.secrets.handles import encode_text
from corbie_plugins.http._bodies import Field, Fields, Payload, form_encoded
from corbie_plugins.http._responses import body_chunks, read_body

if TYPE_CHECKING:
    from corbie_plugins.http._cookies import Jar

T = TypeVar("T")

_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "trailer", "connection")
_CREDENTIAL_HEADERS = ("authorization", "cookie")
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_DRAINED_BYTES_MAX = 16 * KIB  # A redirect's body is read, up to this, to keep its connection.
# How a secret may be spelled in the URL of a request or of a redirect.
_URL_SPELLINGS = (
    escape_target,
    escape_query,
    lambda text: escape_target(verbatim(text)),
    lambda text: escape_query(verbatim(text)),
    partial(encode_text, encoding="url"),
)


class Response(TypedDict):
    status: Annotated[int, Doc("any status is a result, not an error")]
    headers: Annotated[
        dict[str, str],
        Doc('names in lower case; repeats are joined by ", ", but `set-cookie` by line breaks'),
    ]
    cookies: Annotated[
        list[str], Doc("each `Set-Cookie` line of the host that answered, in its redirects too")
    ]
    body: Formed
    url: Annotated[str, Doc("the address that finally answered")]


class Fetch:
    """A request as it stands at the current hop. Making one validates it and sends nothing."""

    def __init__(
        self,
        job: Context,
        method: str,
        url: str | Secret,
        query: Fields,
        headers: dict[str, Field],
        payload: Payload | None,
    ) -> None:
        check_token(method, "method")
        if payload and method in ("GET", "HEAD"):
            raise BadInput(f"a {method} request cannot have a body")
        for name, value in headers.items():
            check_token(name, "header name")
            if name.lower() in _FRAMING_HEADERS:
                raise BadInput(f"the header {name} is set by Corbie; leave it out")
            if isinstance(value, str):
                check_one_line(value, f"the header {name}")
        self._job = job
        self._method = method
        self._url = parse_url(url) if isinstance(url, str) else _plain_start(url)
        self._secret_url = url if isinstance(url, Secret) else None
        self._query = query
        self._payload = payload
        given = {name.lower(): value for name, value in headers.items()}
        self._wants_raw = given.get("accept-encoding") == "identity"
        added = {
            "User-Agent": USER_AGENT,
            "Content-Type": payload and payload.type,
            "Accept-Encoding": None if "range" in given else "gzip",
        }
        self._headers = headers | {n: v for n, v in added.items() if v and n.lower() not in given}
        self._jar: Jar | None = None
        self._set_cookies: dict[str, list[str]] = {}  # By host.
        self.is_redirected = False

    @property
    def url(self) -> str:
        return str(self._url)

    @property
    def is_head(self) -> bool:
        return self._method == "HEAD"

    def close_afterwards(self) -> None:
        """Ask each server to close its connection after the response."""
        self._headers["Connection"] = "close"

    def run(
        self,
        form: Form,
        deadline: Deadline,
        *,
        encoding: str | None,
        follows: bool,
        trust: str | None,
    ) -> Response:
        def read(reply: HttpReply) -> Response:
            chunks = body_chunks(
                self._job, reply, form, deadline, is_head=self.is_head, wants_raw=self._wants_raw
            )
            return {
                "status": reply.status,
                "headers": reply.headers,
                "cookies": self._set_cookies[self._url.host],
                "body": read_body(self._job, reply, chunks, form, encoding),
                "url": self.url,
            }

        return self.send(read, deadline, follows=follows, trust=trust)

    def send(
        self,
        read: Callable[[HttpReply], T],
        deadline: Deadline,
        *,
        follows: bool,
        trust: str | None = None,
    ) -> T:
        """What `read` makes of the last response, while its connection is open."""
        for _ in range(REDIRECTS_MAX + 1):
            client = OriginClient(
                self._job, self._url, deadline, secrets=self._secrets(), trust=trust
            )
            self._complete_url(client)
            payload = self._payload
            if not payload and self._method in ("POST", "PUT", "PATCH"):
                payload = Payload([], None)  # Servers want a length even so.
            body = payload.render(client.reveal) if payload else None
            headers = self._with_cookies(self._jar, client) if self._jar else self._headers
            with client.send(self._method, self._url.target, headers, body) as reply:
                cookies = self._set_cookies.setdefault(self._url.host, [])
                cookies += filter(None, reply.headers.get("set-cookie", "").split("\n"))
                if not (follows and (url := self._redirect(reply))):
                    return read(reply)
                _drain(reply)
            self._follow(reply, url)
        raise Refused(f"more than {REDIRECTS_MAX} redirects")

    def _secrets(self) -> list[Secret]:
        values = (self._secret_url, *(v for _, v in self._query), *self._headers.values())
        in_body = self._payload.secrets if self._payload else []
        return [value for value in values if isinstance(value, Secret)] + in_body

    def _complete_url(self, client: OriginClient) -> None:
        """Put in the secrets and the query, which belong to the first hop alone."""
        # Any of them may be sent in a URL or come back in a redirect, and so show in `url`.
        for secret in self._secrets():
            for escape in _URL_SPELLINGS:
                self._job.mask_escaped(secret, escape)
        if handle := self._secret_url:
            self._url = self._with_secrets(handle.lead, client.reveal(handle))
        if self._query:
            target = self._url.target
            joint = "?" if "?" not in target else "" if target.endswith(("?", "&")) else "&"
            self._url = self._url.at(target + joint + form_encoded(self._query, client.reveal))
        self._secret_url, self._query = None, []

    def _with_secrets(self, lead: str, text: str) -> Url:
        """The URL `text`, in which all after `lead` is sent whole: part of a secret has no mask."""
        masked = self._job.masker.text
        sent, mark, fragment = text.partition("#")
        if masked(text) != masked(sent) + mark + fragment:
            raise BadInput('a secret in a URL cannot hold or follow "#"; use secrets.encoded')
        rest = verbatim(sent[len(lead) :])
        url = parse_url(lead + rest)
        if not url.target.endswith((escape_query if "?" in lead else escape_target)(rest)):
            raise BadInput(
                'a path cannot have a "." or ".." segment in or after a secret; use secrets.encoded'
            )
        return self._url.at(url.target)

    def _with_cookies(self, jar: "Jar", client: OriginClient) -> dict[str, Field]:
        """The headers, with one `Cookie` that holds the script's cookies and the redirects'."""
        still_valid = partial(jar.still_valid, self._url)
        headers, cookies = {}, []
        for name, value in self._headers.items():
            if name.lower() != "cookie":
                headers[name] = value
                continue
            if isinstance(value, Secret):  # It may hold several cookies, and lose one of them.
                self._job.mask_escaped(value, lambda text: still_valid(text) or text)
            cookies.append(still_valid(client.reveal(value)))
        if cookie := "; ".join(filter(None, (*cookies, jar.header(self._url)))):
            headers["Cookie"] = cookie
        return headers

    def _redirect(self, reply: HttpReply) -> Url | None:
        """Where the response leads, if it is a redirect."""
        if reply.status not in _REDIRECT_STATUSES:
            return None
        urls = {self._url.redirected(place) for place in reply.lines("location") if place}
        if len(urls) > 1:
            raise Refused(f"{self._url.authority} gave a redirect to several places")
        return urls.pop() if urls else None

    def _follow(self, reply: HttpReply, url: Url) -> None:
        headers, method, status = self._headers, self._method, reply.status
        if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
            self._method, self._payload = "GET", None
            headers = {n: v for n, v in headers.items() if not n.lower().startswith("content-")}
        if lines := reply.lines("set-cookie"):
            from corbie_plugins.http._cookies import Jar  # Slow to import, and seldom needed.

            self._jar = self._jar or Jar()
            self._jar.keep(self._url, lines)
        if url.origin != self._url.origin:
            headers = {
                name: value
                for name, value in headers.items()
                if isinstance(value, str) and name.lower() not in _CREDENTIAL_HEADERS
            }
            if self._jar:  # Cookies cross ports and schemes, which an echoed secret must not.
                self._jar.forget(lambda cookie: self._job.masker.text(cookie) != cookie)
        self._url, self._headers, self.is_redirected = url, headers, True


def _plain_start(url: Secret) -> Url:
    """A handle's URL up to its first secret, which must settle the scheme, host and port."""
    if url.names:
        try:
            parse_url(url.lead + "[")  # Only a path or a query can end in this.
        except BadInput:
            raise BadInput(
                "a secret in a URL must lie in its path or query, after http(s)://host/"
            ) from None
    return parse_url(url.lead)


def _drain(reply: HttpReply) -> None:
    if int(reply.headers.get("content-length", _DRAINED_BYTES_MAX)) < _DRAINED_BYTES_MAX and (
        "transfer-encoding" not in reply.headers
    ):
        for _ in reply.chunks:
            pass
