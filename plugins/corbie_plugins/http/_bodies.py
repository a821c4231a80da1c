"""The bodies of HTTP requests. One is rendered anew for each hop, where its secrets are checked."""

import os
from collections.abc import Callable, Iterator
from typing import Annotated, NotRequired, TypedDict, TypeVar
from urllib.parse import urlencode

from corbie.plugin.api import (
    BYTES_TYPE,
    BadInput,
    Blob,
    Contents,
    Context,
    Doc,
    Mismatch,
    Secret,
    Value,
    Via,
    number_text,
    quote,
    to_bytes,
    write_json,
)
from corbie.plugin.checking import FORM_TYPE
from corbie.plugin.net.http import Body, check_one_line

T = TypeVar("T")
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


def _pairs(_: Context, given: dict[str, T | list[T]] | list[list[T]]) -> list[tuple[str, T]]:
    """Names and values in the script's order, from a map or from what a URLSearchParams becomes."""
    if isinstance(given, dict):
        lists = {name: v if isinstance(v, list) else [v] for name, v in given.items()}
        return [(name, value) for name, values in lists.items() for value in values]
    pairs: list[tuple[str, T]] = []
    for index, pair in enumerate(given):
        if len(pair) != 2 or not isinstance(name := pair[0], str):
            raise Mismatch("must be a pair of a name and a value").within(f"[{index}]")
        pairs.append((name, pair[1]))
    return pairs


Part = Field | bytes | Blob | File
Fields = Annotated[
    list[tuple[str, Field]], Via(dict[str, Field | list[Field]] | list[list[Field]], _pairs)
]
Parts = Annotated[
    list[tuple[str, Part]], Via(dict[str, Part | list[Part]] | list[list[Part]], _pairs)
]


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
    def __init__(self, fields: Fields) -> None:
        super().__init__([value for _, value in fields], FORM_TYPE)
        self._fields = fields

    def render(self, reveal: Reveal) -> Body:
        data = form_encoded(self._fields, reveal).encode()
        return Body(len(data), (data,))


def form_encoded(fields: Fields, reveal: Reveal) -> str:
    return urlencode([(name, to_bytes(reveal(value))) for name, value in fields])


def payload_of(
    job: Context,
    body: Secret | Contents | None,
    json: Value,
    form: Fields | None,
    upload: Parts | None,
) -> Payload | None:
    """The one body that the options give, if any."""
    options = {"body": body, "json": json, "form": form, "upload": upload}
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise BadInput(f"a request has one body, but {' and '.join(given)} are given")
    if isinstance(body, Secret):
        return Payload([body], None)
    if body is not None:
        has_type = isinstance(body.value, Blob) or body.type == FORM_TYPE  # A URLSearchParams.
        return Payload([body], body.type if has_type else None)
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


def _multipart(job: Context, upload: Parts) -> Payload:
    boundary = os.urandom(16).hex()
    pieces: list[str | Secret | Contents] = []
    for name, value in upload:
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
