"""Gives handles to secrets. A script passes a handle on, and never sees the value behind it.

A job receives each secret that its allow list names, as in `secret:PIN@net:example.com`. These
calls need no permission: the plugin that sends a handle checks where it is going. A handle cannot
be turned into text, returned or emitted. Build longer text around one with `secrets.text`:

```js
// allow: net:example.com secret:PIN@net:example.com
// secret: PIN
const pin = secrets.encoded(secrets.get("PIN"), { as: "url" })
const url = secrets.text`https://example.com/echo?berth=12&pin=${pin}`
return http.get(url, { as: "json" }).body.query
// output: {"berth": "12", "pin": "[secret PIN]"}
```

A handle is put into a URL, a header, a body or a program's argument just as it is, so escape it
with `secrets.encoded` where that matters. The `query` and `form` of `http` escape their own values.

```js
try {
  secrets.get("NOT_IN_THE_ALLOW_LIST")
} catch (error) {
  return error.code
}
// output: "not_found"
```
"""

from typing import Annotated

from corbie.plugin.api import (
    BadInput,
    Context,
    Doc,
    NotFound,
    Plugin,
    Secret,
    check_whole,
    number_text,
)
from corbie.plugin.secrets import handles

plugin = Plugin("secrets", __doc__)


@plugin.call(errors={NotFound: "the job's allow list does not name the secret"})
def get(job: Context, name: str) -> Secret:
    """A handle to a secret."""
    return job.secret(name)


@plugin.call(errors={BadInput: "a piece is not text, a number, a handle or null"})
def text(job: Context, *pieces: str | float | Secret | None) -> Secret:
    """A handle to the pieces joined, where `null` adds nothing. It is also a template tag."""
    kept = [p if isinstance(p, str | Secret) else number_text(p) for p in pieces if p is not None]
    _hold(job, sum(map(handles.length_of, kept)))
    return handles.joined(kept)


@plugin.call(errors={BadInput: "a value is encoded for the third time"})
def encoded(
    job: Context,
    handle: Secret,
    *,
    as_: Annotated[
        handles.Encoding, Doc("padded base64, a query's escaping, or the inside of a JSON string")
    ] = "base64",
) -> Secret:
    """A handle to the whole text of another, encoded."""
    result = handles.encoded(handle, as_)
    _hold(job, handles.length_of(result))
    return result


def _hold(job: Context, size: int) -> None:
    check_whole(size)
    job.meter.hold(size)
