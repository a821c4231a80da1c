"""Makes HTTP requests. Any status is a result: a call throws only when no whole response comes, or
when its body cannot be read as asked. Each call waits for its response; for requests that overlap,
use [`fetch`](../fetch.md).

```js
// allow: net:example.com
const options = { query: { page: 2 }, json: { a: 1 }, as: "json" }
const reply = http.post("https://example.com/echo", options)
return [reply.status, reply.body.query.page, reply.body.body]
// output: [200, "2", "{\\"a\\":1}"]
```

## Requests

A URL is parsed as `new URL` parses it. Corbie adds `User-Agent: corbie` and the body's
`Content-Type` unless the script sets them. It uses no proxy. Connections are reused until the job
ends. The variable `SSL_CERT_FILE` replaces the system's certificate roots.

A request has one body at most: `body`, `json`, `form` or `upload`. A blob is streamed as it is
sent, so it may have any size.

`query`, `form` and `upload` take a map, a `URLSearchParams` or a list of `[name, value]` pairs, and
send the fields in the order given. A list in a map repeats its name, and `undefined` is left out.
A `URLSearchParams` given as `body` is sent as a form too.

```js
// allow: net:example.com
const query = { tag: ["a", "b"], page: undefined }
const form = new URLSearchParams("to=ann&to=bo")
const { body } = http.post("https://example.com/echo", { query, form, as: "json" })
return [body.target, body.body]
// output: ["/echo?tag=a&tag=b", "to=ann&to=bo"]
```

## Responses

| `as` | The body |
|---|---|
| `"text"` | Text |
| `"json"` | Data; null if it is empty; its text if it is not JSON and the status is not 2xx |
| `"bytes"` | A `Uint8Array` |
| `"blob"` | A blob of any size, streamed to disk, whose type keeps the declared charset |

Read JSON with `as: "json"`. It gives a whole number above 2^53, such as a long ID, as an exact
BigInt, where `JSON.parse` would round it.

Text and JSON are decoded by the first of these: a byte order mark, the option `encoding`, the
charset in `Content-Type`, a `meta` tag in HTML or the declaration in XML, UTF-8. Bytes that are not
valid there throw `bad_input`, so fetch an image or a PDF as bytes or as a blob. Only in the text of
an HTML page, or of a status other than 2xx, do they become U+FFFD, as in a browser.

Corbie asks for gzip unless the script sets `Accept-Encoding` or `Range`. It undoes gzip, deflate,
br and zstd, up to five of them stacked, and then removes the headers `content-encoding` and
`content-length`. Any other encoding throws `failed`, as does damaged data. Bytes and blobs stay as
the server sent them if the script sets `Accept-Encoding: identity`, or if the status is 206.

## Redirects and cookies

The statuses 301, 302, 303, 307 and 308 are followed, up to 20 times, and each host on the way needs
its own `net` entry. After a 303, or a 301 or 302 that answers a POST, the next request is a GET
with no body; a HEAD stays a HEAD. When the scheme, host or port changes, the script's
`Authorization` and `Cookie` stay behind, and so does every header or cookie that holds a secret.

```js
// allow: net:example.com
const page = http.get("https://example.com/news", { timeout: "5s" })
return html.parse(page.body).find("title").text
// output: "News"
```

A cookie that a redirect sets is sent on the later hops of that call, where its `Domain`, `Path` and
`Secure` allow. It replaces the script's own cookie of that name. No cookie is kept for the next
call; to stay logged in, pass on the response's `cookies`:

```js
// allow: net:example.com
const login = http.get("https://example.com/reply?header=Set-Cookie:id=7;Path=/")
const Cookie = login.cookies.map((line) => line.split(";")[0]).join("; ")
return http.get("https://example.com/echo", { headers: { Cookie }, as: "json" }).body.headers.cookie
// output: "id=7"
```

## Secrets

A handle may be a header's value, a value of `query`, `form` or `upload`, the whole `body`, or a URL
that has its secrets in the path or query. Over https each secret needs `secret:NAME@net:host`, and
over plain http `secret:NAME@net.unencrypted:host`. That also holds for a body that a redirect would
carry to another host.
"""

from functools import cached_property, partial
from typing import Annotated

from msgspec.structs import replace

from corbie.plugin.api import (
    BadInput,
    Contents,
    Context,
    Doc,
    Encoding,
    Failed,
    Form,
    NotFound,
    Plugin,
    Refused,
    Seconds,
    Secret,
    Timeout,
    Value,
    decode,
)
from corbie.plugin.declaring import Call, Signature
from corbie.plugin.network import Deadline, tls_context
from corbie_plugins.http._bodies import Field, Fields, Parts, payload_of
from corbie_plugins.http._fetch import Fetch, Response
from corbie_plugins.http._send import send

plugin = Plugin("http", __doc__)

_ERRORS = {
    BadInput: "the URL, a header or the body is not valid; the response is too large, or is "
    "not the text or JSON that `as` asks for",
    NotFound: "the host's name does not resolve",
    Refused: "the connection or TLS fails; a redirect leaves the web, or is the 21st",
    Timeout: "the time runs out",
    Failed: "the response is cut short, or its `Content-Encoding` cannot be undone",
}
_NEEDS = ["net:host:port", "secret:NAME@net:host"]
_TIMEOUT_SECONDS_DEFAULT = 10


@plugin.call(errors=_ERRORS, needs=_NEEDS)
def request(
    job: Context,
    url: str | Secret,
    *,
    method: Annotated[str, Doc("in any case")] = "GET",
    headers: Annotated[dict[str, Field] | None, Doc("headers to send")] = None,
    query: Annotated[Fields | None, Doc("added to the URL's own query")] = None,
    body: Annotated[Secret | Contents | None, Doc("sent as it is; a blob gives its type")] = None,
    json: Annotated[Value, Doc("data to send as application/json")] = None,
    form: Annotated[Fields | None, Doc("fields to send URL-encoded")] = None,
    upload: Annotated[Parts | None, Doc("fields and files to send as multipart/form-data")] = None,
    as_: Annotated[Form, Doc("the form of the response's body")] = "text",
    encoding: Encoding = None,
    timeout: Annotated[Seconds, Doc("for every hop and the whole body")] = _TIMEOUT_SECONDS_DEFAULT,
    redirects: Annotated[bool, Doc("false returns a redirect instead of following it")] = True,
    trust: Annotated[str | None, Doc("PEM certificates that replace the system's roots")] = None,
) -> Response:
    """Sends a request with any method."""
    deadline = Deadline(timeout)
    payload = payload_of(job, body, json, form, upload)
    fetch = Fetch(job, method.upper(), url, query or [], headers or {}, payload)
    # A bad `trust` or `encoding` is refused before anything is sent.
    if trust is not None:
        tls_context(trust)
    if encoding is not None:
        decode(job, b"", "text", encoding=encoding)
    return fetch.run(as_, deadline, encoding=encoding, follows=redirects, trust=trust)


plugin.call(
    overlaps=True, errors={BadInput: "the URL, a header or the body is not valid"}, needs=_NEEDS
)(send)


class _Shorthand(Call):
    """`request` under the name of one method, and without the option `method`."""

    def __init__(self, method: str) -> None:
        super().__init__(f"http.{method.lower()}", partial(request, method=method), _ERRORS, _NEEDS)
        self.doc = f"Sends a {method} request."

    @cached_property
    def signature(self) -> Signature:
        whole = plugin.calls["request"].signature
        return replace(whole, options={n: o for n, o in whole.options.items() if n != "method"})


plugin.calls = {
    method.lower(): _Shorthand(method)
    for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
} | plugin.calls
