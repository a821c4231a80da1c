"""The host's half of `fetch`. The other is wasm/prelude/fetch.js."""

import errno
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, TypedDict, cast

from httpcore import RemoteProtocolError

from corbie.plugin.api import (
    BYTES_TYPE,
    KIB,
    MIB,
    BadInput,
    Blob,
    CallError,
    Contents,
    Context,
    Doc,
    Failed,
    NotFound,
    Refused,
    Secret,
    Timeout,
    Value,
    decode,
)
from corbie.plugin.net.http import HttpReply
from corbie.plugin.network import Deadline
from corbie.plugin.secrets.masking import overlapping
from corbie_plugins.http._bodies import Payload
from corbie_plugins.http._fetch import Fetch
from corbie_plugins.http._responses import body_chunks

_CONNECT_SECONDS = 10  # As in Node.
_SECONDS_MAX = 2_000_000  # The longest that `poll` takes. A signal or the job's limit comes first.
_ARRIVING_BYTES_MAX = 8 * MIB  # Of all of a job's bodies. Beyond it they go to disk,
_SMALL_BYTES_MAX = 64 * KIB  # but for those this small,
_PAGE_BYTES_MAX = MIB  # or this small while half of the job's memory is free.
# JSON's escape of a letter or digit, for which no mask looks, or else of a backslash.
_NEEDLESS_ESCAPE = re.compile(r"\\\\|\\u00(3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])")
# Node's names for OpenSSL's reasons to distrust a certificate.
_CERTIFICATE_CODES = {
    9: "CERT_NOT_YET_VALID",
    10: "CERT_HAS_EXPIRED",
    18: "DEPTH_ZERO_SELF_SIGNED_CERT",
    19: "SELF_SIGNED_CERT_IN_CHAIN",
    20: "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
    21: "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
    62: "ERR_TLS_CERT_ALTNAME_INVALID",
    64: "ERR_TLS_CERT_ALTNAME_INVALID",
}


class Failure(TypedDict):
    code: Annotated[str, Doc("Node's, such as ECONNREFUSED, or else Corbie's own")]
    message: str


class Sent(TypedDict, total=False):
    status: Annotated[int, Doc("missing if no response came")]
    statusText: str
    headers: Annotated[list[list[str]], Doc("each `[name, value]` as it came")]
    url: Annotated[str, Doc("the address that finally answered")]
    redirected: bool
    body: Annotated[bytes | Blob, Doc("a blob if it is large")]
    text: Annotated[str, Doc("in place of a body that holds a secret, which is masked")]
    json: Annotated[Value, Doc("with `text`, if that is JSON")]
    failure: Annotated[Failure, Doc("why there is no response, or no body")]


def send(
    job: Context,
    url: str | Secret,
    *,
    method: Annotated[str, Doc("sent as it is written")] = "GET",
    headers: Annotated[dict[str, str | Secret] | None, Doc("text is sent as Latin-1")] = None,
    body: Annotated[list[str | bytes | Blob | Secret] | None, Doc("pieces to join")] = None,
    redirects: Annotated[bool, Doc("false returns a redirect instead of following it")] = True,
) -> Sent:
    """The call that `fetch` makes, and that a recording shows. In a script, use `fetch`."""
    fetch = _prepared(job, method, url, headers or {}, body)
    deadline = Deadline(_SECONDS_MAX, connect_seconds=_CONNECT_SECONDS)
    try:
        return fetch.send(partial(_read, job, fetch, deadline), deadline, follows=redirects)
    except (NotFound, Refused, Timeout, Failed) as error:
        return {"failure": _failure(error)}


def _prepared(
    job: Context,
    method: str,
    url: str | Secret,
    given: dict[str, str | Secret],
    body: list[str | bytes | Blob | Secret] | None,
) -> Fetch:
    """Node lets a script give `Connection`, and a `Content-Length` that is right."""
    pieces = [piece if isinstance(piece, Secret) else Contents(job, piece) for piece in body or ()]
    sizes = [piece.size for piece in pieces if isinstance(piece, Contents)]
    headers: dict[str, str | Secret] = {}
    closes = False
    for name, value in given.items():
        if isinstance(value, Secret):
            headers[name] = value
        elif name.lower() == "connection" and value.lower() in ("close", "keep-alive"):
            closes = value.lower() == "close"
        elif name.lower() == "content-length" and len(sizes) == len(pieces):
            if value != str(sum(sizes)):
                raise BadInput(f"the header {name} is not the body's {sum(sizes)}; leave it out")
        else:
            headers[name] = _as_latin_1(name, value)
    fetch = Fetch(job, method, url, [], headers, None if body is None else Payload([*pieces], None))
    if closes:
        fetch.close_afterwards()
    return fetch


def _as_latin_1(name: str, value: str) -> str:
    try:
        return value.encode("latin-1").decode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise BadInput(f"the header {name} holds a character outside Latin-1") from None


def _read(job: Context, fetch: Fetch, deadline: Deadline, reply: HttpReply) -> Sent:
    def text(raw: bytes) -> str:  # Masked first: no mask matches a secret's UTF-8 read as Latin-1.
        return job.masker.raw(raw).decode("latin-1")

    sent: Sent = {
        "status": reply.status,
        "statusText": job.masker.raw(reply.reason).decode(errors="replace"),
        "headers": [[text(name), text(value)] for name, value in reply.fields],
        "url": fetch.url,
        "redirected": fetch.is_redirected,
    }
    try:
        chunks = body_chunks(job, reply, None, deadline, is_head=fetch.is_head)
        return sent | _shown(job, _stored(job, chunks), reply.headers.get("content-type", ""))
    except (BadInput, Failed) as error:  # As in Node, only reading the body then fails.
        return sent | {"failure": _failure(error)}


class _Arriving:
    """Counts the memory of a job's unfinished bodies."""

    def __init__(self, job: Context) -> None:
        self._meter = job.meter
        self.size = 0

    def add(self, size: int) -> None:
        self._meter.hold(size)
        self.size += size

    def remove(self, size: int) -> None:
        self._meter.release(size)
        self.size -= size

    def sends_to_disk(self, size: int) -> bool:
        """Whether a body that has reached `size` must go to disk, where it stays for the job."""
        if self.size <= _ARRIVING_BYTES_MAX:
            return False
        room = self._meter.room()
        is_roomy = room is None or room > self._meter.held_bytes
        return size > (_PAGE_BYTES_MAX if is_roomy else _SMALL_BYTES_MAX)


def _stored(job: Context, chunks: Iterator[bytes]) -> bytes | Blob:
    arriving, start = job.shared(_Arriving), bytearray()
    with job.blobs.writer() as writer:
        try:
            for chunk in chunks:
                arriving.add(len(chunk))
                start += chunk
                if arriving.sends_to_disk(len(start)):
                    break
            else:
                return bytes(start)
            writer.write(start)
        finally:
            arriving.remove(len(start))
            start.clear()
        for chunk in chunks:
            writer.write(chunk)
            job.check_disk()
            job.sleep(0)  # Lets an abort in: compressed data can expand for long with no read.
        return writer.finish(BYTES_TYPE)


def _shown(job: Context, body: bytes | Blob, type: str) -> Sent:
    """The script has yet to choose a form, and only text and JSON can have a secret masked."""
    if not job.provenance:
        return {"body": body}
    if _holds_secret(job, body):
        type = BYTES_TYPE  # Read as UTF-8, like any other body.
    elif not _holds_secret_once_decoded(job, body, type):
        if isinstance(body, bytes):  # The script decodes it, and may pass the text to a plugin.
            job.provenance.remember(body.decode("utf-8-sig", "replace"))
        return {"body": body}
    data = Contents(job, body).read()
    shown: Sent = {"text": _decoded(job, data, type)}
    with suppress(BadInput):
        shown["json"] = decode(job, data, "json", type=type)
    return shown


def _decoded(job: Context, data: bytes, type: str) -> str:
    """The text in the charset that `type` declares, with letters and digits unescaped."""
    text = cast(str, decode(job, data, "text", type=type, lossy=True))
    return _NEEDLESS_ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else found[0], text
    )


def _holds_secret_once_decoded(job: Context, body: bytes | Blob, type: str) -> bool:
    masker = job.masker
    windows = overlapping(Contents(job, body).chunks(), 6 * masker.margin_bytes() or 1)
    texts = (_decoded(job, w, type) for w in windows if not w.isascii() or b"\\u00" in w)
    return any(masker.text(text) != text for text in texts)


def _holds_secret(job: Context, body: bytes | Blob) -> bool:
    masker = job.masker
    try:
        masker.value(body)
    except Failed:
        return True
    windows = overlapping(Contents(job, body).chunks(), masker.margin_bytes() or 1)
    return any(masker.raw(window) != window for window in windows)  # One too short to refuse.


def _failure(error: CallError) -> Failure:
    return {"code": _node_code(error) or error.code, "message": str(error)}


def _node_code(error: CallError) -> str | None:
    """What `error.cause.code` is in Node, by which scripts decide whether to try again."""
    cause = error.__context__
    if isinstance(error, NotFound):
        return "ENOTFOUND"
    if isinstance(error, Timeout):
        return "UND_ERR_CONNECT_TIMEOUT"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _CERTIFICATE_CODES.get(cause.verify_code, "CERT_UNTRUSTED")
    if isinstance(cause, ssl.SSLError):
        return f"ERR_SSL_{cause.reason or 'ERROR'}"
    if isinstance(cause, OSError):
        return errno.errorcode.get(cause.errno or 0)
    return "UND_ERR_SOCKET" if isinstance(cause, RemoteProtocolError) else None
