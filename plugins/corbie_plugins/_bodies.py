"""The bodies of HTTP requests. One is rendered anew for each hop, where its secrets are checked."""

import os
from collections.abc import Callable, Iterator
from typing import Annotated, NotRequired, TypedDict
from urllib.parse import urlencode

from corbie.plugin.api import (
    BYTES_TYPE,
    BadInput,
    Blob,
    Contents,
    Context,
    Doc,
    Secret,
    Value,
    Via,
    number_text,
    quote,
    write_json,
)
from corbie.plugin.network_web import Body, check_one_line
from corbie.plugin.secrets import to_bytes

Reveal = Callable[[str | Secret], str]

_NAME_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\0": "%00"})


def _field_text(_: Context, value: str | float | bool | Secret) -> str | Secret:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str | Secret) else number_text(value)


Field = Annotated[str | Secret, Via(str | float | bool | Secret, _field_text)]


class File(TypedDict):
    data: Contents
    name: Annotated[str, Doc("the file's name")]
    type: NotRequired[Annotated[str, Doc("by default a blob's own, or application/octet-stream")]]


class Payload:
    """A body's pieces and its `Content-Type`, if it brings one."""

    def __init__(self, pieces: list[str | Secret | Contents], type: str | None) -> None:
        self._pieces = pieces
        self.type = type
        self.secrets = [piece for piece in pieces if isinstance(piece, Secret)]

    def render(self, reveal: Reveal) -> Body:
        parts = [p if isinstance(p, Contents) else to_bytes(reveal(p)) for p in self._pieces]

        def chunks() -> Iterator[bytes]:
            for part in parts:
                yield from part.chunks() if isinstance(part, Contents) else (part,)

        return Body(sum(p.size if isinstance(p, Contents) else len(p) for p in parts), chunks())


class _Form(Payload):
    def __init__(self, fields: dict[str, Field]) -> None:
        super().__init__(list(fields.values()), "application/x-www-form-urlencoded")
        self._fields = fields

    def render(self, reveal: Reveal) -> Body:
        data = form_encoded(self._fields, reveal).encode()
        return Body(len(data), (data,))


def form_encoded(fields: dict[str, Field], reveal: Reveal) -> str:
    return urlencode([(name, to_bytes(reveal(fields[name]))) for name in sorted(fields)])


def payload_of(
    job: Context,
    body: Secret | Contents | None,
    json: Value,
    form: dict[str, Field] | None,
    upload: dict[str, Field | bytes | Blob | File] | None,
) -> Payload | None:
    """The one body that the options give, if any."""
    options = {"body": body, "json": json, "form": form, "upload": upload}
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise BadInput(f"a request has one body, but {' and '.join(given)} are given")
    if body is not None:
        is_blob = isinstance(body, Contents) and isinstance(body.value, Blob)
        return Payload([body], body.type if is_blob and isinstance(body, Contents) else None)
    if form is not None:
        return _Form(form)
    if upload is not None:
        return _multipart(job, upload)
    if json is None:
        return None
    try:
        return Payload([write_json(json)], "application/json")
    except BadInput as error:
        raise BadInput(f"{error}; to send a secret, use body with secrets.encoded") from None


def _multipart(job: Context, upload: dict[str, Field | bytes | Blob | File]) -> Payload:
    boundary = os.urandom(16).hex()
    pieces: list[str | Secret | Contents] = []
    for name, value in sorted(upload.items()):
        head = f"--{boundary}\r\nContent-Disposition: form-data; name={_quoted(name)}"
        if isinstance(value, str | Secret):
            pieces += (f"{head}\r\n\r\n", value, "\r\n")
            continue
        file = value if isinstance(value, dict) else File(data=Contents(job, value), name=name)
        data = file["data"]
        type = file.get("type") or (data.type if isinstance(data.value, Blob) else BYTES_TYPE)
        check_one_line(type, f"the type of the upload {quote(name)}")
        head += f"; filename={_quoted(file['name'])}\r\nContent-Type: {type}"
        pieces += (f"{head}\r\n\r\n", data, "\r\n")
    return Payload([*pieces, f"--{boundary}--\r\n"], f"multipart/form-data; boundary={boundary}")


def _quoted(name: str) -> str:
    return f'"{name.translate(_NAME_ESCAPES)}"'
