"""Makes HTTP requests. Any status is a result: a call throws only when no whole response comes.

```js
// allow: net:example.com
const options = { query: { page: 2 }, json: { a: 1 }, as: "json" }
const reply = http.post("https://example.com/echo", options)
return [reply.status, reply.body.query.page, reply.body.body]
// output: [200, "2", "{\\"a\\":1}"]
```

A request has one body at most: `body`, `json`, `form` or `upload`. A blob is streamed as it is
sent, and `as: "blob"` streams the response to disk, so neither has a limit on its size. Text is
decoded by its byte order mark, the header's charset or an HTML `meta` tag, and otherwise as UTF-8.

Corbie adds `User-Agent: corbie` and the body's `Content-Type` unless the script sets them. It asks
for gzip and undoes it, unless the script sets `Accept-Encoding` or `Range`. It keeps no cookies and
uses no proxy. Connections are reused until the job ends. The variable `SSL_CERT_FILE` replaces the
system's certificate roots.

## Redirects

Up to 20 redirects are followed, and each host on the way needs its own `net` entry. After a 303,
or a 301 or 302 that answers a POST, the next request is a GET with no body. When the scheme, host
or port changes, `Authorization`, `Cookie` and every header that holds a secret stay behind.

```js
// allow: net:example.com
const page = http.get("https://example.com/news", { timeout: "5s" })
return html.parse(page.body).find("title").text
// output: "News"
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
    Blob,
    Contents,
    Context,
    Doc,
    Failed,
    Form,
    NotFound,
    Plugin,
    Refused,
    Seconds,
    Secret,
    Timeout,
    Value,
)
from corbie.plugin.declaring import Call, Signature
from corbie.plugin.network import Deadline, tls_context
from corbie_plugins._bodies import Field, File, payload_of
from corbie_plugins._fetch import Fetch, Response

plugin = Plugin("http", __doc__)

_ERRORS = {
    BadInput: "the URL, a header or the body is not valid; the response is too large or not JSON",
    NotFound: "the host's name does not resolve",
    Refused: "the connection or TLS fails; a redirect leaves the web, or is the 21st",
    Timeout: "the time runs out",
    Failed: "the response is cut short",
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
    query: Annotated[dict[str, Field] | None, Doc("added to the URL's own query")] = None,
    body: Annotated[Secret | Contents | None, Doc("sent as it is; a blob gives its type")] = None,
    json: Annotated[Value, Doc("data to send as application/json")] = None,
    form: Annotated[dict[str, Field] | None, Doc("fields to send URL-encoded")] = None,
    upload: Annotated[
        dict[str, Field | bytes | Blob | File] | None,
        Doc("fields and files to send as multipart/form-data"),
    ] = None,
    as_: Annotated[Form, Doc("the form of the response's body")] = "text",
    timeout: Annotated[Seconds, Doc("for every hop and the whole body")] = _TIMEOUT_SECONDS_DEFAULT,
    redirects: Annotated[bool, Doc("false returns a redirect instead of following it")] = True,
    trust: Annotated[str | None, Doc("PEM certificates that replace the system's roots")] = None,
) -> Response:
    """Sends a request with any method."""
    deadline = Deadline(timeout)
    payload = payload_of(job, body, json, form, upload)
    fetch = Fetch(job, method.upper(), url, query or {}, headers or {}, payload)
    if trust is not None:
        tls_context(trust)  # A bad one is refused before anything is sent.
    return fetch.run(as_, deadline, follows=redirects, trust=trust)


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
