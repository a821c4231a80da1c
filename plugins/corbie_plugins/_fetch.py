"""Carries one `http` call through its redirects, and reads the response."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, TypedDict

from corbie.base.limits import KIB, REDIRECTS_MAX
from corbie.plugin.api import (
    BYTES_TYPE,
    BadInput,
    Context,
    Doc,
    Failed,
    Form,
    Formed,
    Refused,
    Secret,
    check_whole,
    decode,
    gather,
)
from corbie.plugin.network import Deadline
from corbie.plugin.network_urls import Url, escape_query, escape_target, parse_url
from corbie.plugin.network_web import USER_AGENT, Line, Reply, check_one_line, check_token
from corbie.plugin.secrets import encode_text
from corbie_plugins._bodies import Field, Payload, form_encoded
from corbie_plugins._charsets import decode_page
from corbie_plugins._gzip import BrokenGzip, inflated

_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "trailer", "connection")
_CREDENTIAL_HEADERS = ("authorization", "cookie")
_DRAINED_BYTES_MAX = 16 * KIB  # A redirect's body is read, up to this, to keep its connection.


class Response(TypedDict):
    status: Annotated[int, Doc("any status is a result, not an error")]
    headers: Annotated[dict[str, str], Doc('names in lower case; repeats are joined by ", "')]
    body: Formed
    url: Annotated[str, Doc("the address that finally answered")]


class Fetch:
    """A request as it stands at the current hop. Making one validates it and sends nothing."""

    def __init__(
        self,
        job: Context,
        method: str,
        url: str | Secret,
        query: dict[str, Field],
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
        self._url = parse_url(url if isinstance(url, str) else _plain_start(url))
        self._secret_url = url if isinstance(url, Secret) else None
        self._query = query
        self._payload = payload
        given = {name.lower() for name in headers}
        self._inflates = given.isdisjoint(("accept-encoding", "range"))
        added = {
            "User-Agent": USER_AGENT,
            "Content-Type": payload and payload.type,
            "Accept-Encoding": "gzip" if self._inflates else None,
        }
        self._headers = headers | {n: v for n, v in added.items() if v and n.lower() not in given}

    def run(self, form: Form, deadline: Deadline, *, follows: bool, trust: str | None) -> Response:
        for _ in range(REDIRECTS_MAX + 1):
            line = Line(self._job, self._url, deadline, secrets=self._secrets(), trust=trust)
            self._complete_url(line)
            payload = self._payload
            if not payload and self._method in ("POST", "PUT", "PATCH"):
                payload = Payload([], None)  # Servers want a length even so.
            body = payload.render(line.reveal) if payload else None
            with line.send(self._method, self._url.target, self._headers, body) as reply:
                if not (follows and 300 <= reply.status < 400 and reply.headers.get("location")):
                    return self._read(reply, form)
                _drain(reply)
            self._follow(reply.status, self._url.redirected(reply.headers["location"]))
        raise Refused(f"more than {REDIRECTS_MAX} redirects")

    def _secrets(self) -> list[Secret]:
        values = (self._secret_url, *self._query.values(), *self._headers.values())
        in_body = self._payload.secrets if self._payload else []
        return [value for value in values if isinstance(value, Secret)] + in_body

    def _complete_url(self, line: Line) -> None:
        """Put in the secrets and the query, which belong to the first hop alone."""
        masker = self._job.masker
        # Any of them may be sent in a URL or come back in a redirect, and so show in `url`.
        for secret in self._secrets():
            for escape in (escape_target, escape_query, partial(encode_text, encoding="url")):
                self._job.mask_escaped(secret, escape)
        if handle := self._secret_url:
            text = line.reveal(handle)
            sent, mark, fragment = text.partition("#")
            if masker.text(text) != masker.text(sent) + mark + fragment:
                raise BadInput('a secret in a URL cannot hold or follow "#"; use secrets.encoded')
            self._url = parse_url(text)
        if self._query:
            target = self._url.target
            joint = "?" if "?" not in target else "" if target.endswith(("?", "&")) else "&"
            self._url = self._url.at(target + joint + form_encoded(self._query, line.reveal))
        self._secret_url, self._query = None, {}

    def _follow(self, status: int, url: Url) -> None:
        headers = self._headers
        if status == 303 or (status in (301, 302) and self._method == "POST"):
            self._method, self._payload = "GET", None
            headers = {n: v for n, v in headers.items() if not n.lower().startswith("content-")}
        if url.origin != self._url.origin:
            headers = {
                name: value
                for name, value in headers.items()
                if isinstance(value, str) and name.lower() not in _CREDENTIAL_HEADERS
            }
        self._url, self._headers = url, headers

    def _read(self, reply: Reply, form: Form) -> Response:
        job, headers, chunks = self._job, reply.headers, reply.chunks
        if self._method != "HEAD" and reply.status not in (204, 304):
            if self._inflates and headers.get("content-encoding", "").lower() in ("gzip", "x-gzip"):
                chunks = _unzipped(chunks)
                del headers["content-encoding"]  # Neither is true of the body any more.
                headers.pop("content-length", None)
            elif form != "blob":
                check_whole(int(headers.get("content-length", 0)))
        type = headers.get("content-type", "")
        body: Formed
        if form == "blob":
            body = job.blobs.make(chunks, type.partition(";")[0].strip().lower() or BYTES_TYPE)
        elif form == "text":
            body = _as_text(job, gather(job, chunks), type)
        else:
            data = gather(job, chunks)
            try:
                body = decode(job, data, form)
            except BadInput as error:
                raise BadInput(f"the response (status {reply.status}) is {error}") from None
        return {"status": reply.status, "headers": headers, "body": body, "url": str(self._url)}


def _plain_start(url: Secret) -> str:
    if url.names and not re.match(r"[^/?#]*//[^/?#]*[/?]", url.lead):
        raise BadInput(
            "a secret in a URL must lie in its path or query, not its scheme, host or port"
        )
    return url.lead


def _drain(reply: Reply) -> None:
    if int(reply.headers.get("content-length", _DRAINED_BYTES_MAX)) < _DRAINED_BYTES_MAX and (
        "transfer-encoding" not in reply.headers
    ):
        for _ in reply.chunks:
            pass


def _unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    try:
        yield from inflated(chunks)
    except BrokenGzip as error:
        raise Failed(f"the response's gzip data {error}") from None


def _as_text(job: Context, data: bytes, type: str) -> str:
    charset, text = decode_page(data, type)
    # Read in another charset, an echoed secret would slip past masking.
    if charset != "utf-8" and (masked := job.masker.raw(data)) != data:
        return decode_page(masked, type)[1]
    return text
