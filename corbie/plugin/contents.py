"""Contents going into a call, and the forms in which they come out."""

import io
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Literal, TypeAlias

from corbie.core.errors import BadInput
from corbie.core.jsontext import parse_json, write_json
from corbie.core.limits import KIB, MIB, WHOLE_BYTES_MAX
from corbie.core.media import BYTES_TYPE, with_charset
from corbie.core.values import Blob, Value
from corbie.plugin.charsets import UTF8, Charset, charset_of, strict_errors, undecodable
from corbie.plugin.context import Context
from corbie.plugin.memory import within_memory

WholeForm = Literal["text", "bytes", "json"]
Form = Literal["text", "bytes", "json", "blob"]
Formed: TypeAlias = Any
"""Text, bytes, data or a blob, as the option `as` says."""

_HARMLESS_BYTES_MAX = 64 * KIB  # Parsed, this much takes a few megabytes at worst.


class Contents:
    """Text, bytes, a blob, or other data as compact JSON. As a parameter's type it takes them all.

    `value` is what the script gave, `size` counts bytes, and `type` is the default media type.
    """

    __slots__ = ("_job", "_source", "size", "type", "value")

    def __init__(self, job: Context, value: Value) -> None:
        self._job = job
        self.value = value
        self._source: bytes | Blob
        if isinstance(value, Blob):
            self._source, self.type = value, value.type
        elif isinstance(value, bytes):
            self._source, self.type = value, BYTES_TYPE
        elif isinstance(value, str):
            self._source, self.type = value.encode(errors="surrogateescape"), "text/plain"
        else:
            self._source, self.type = write_json(value).encode(), "application/json"
        self.size = self._source.size if isinstance(self._source, Blob) else len(self._source)

    def read(self) -> bytes:
        """All of it, within the limit on what is held whole."""
        check_whole(self.size)
        if isinstance(self._source, bytes):
            return self._source
        self._job.borrow(self.size)
        return self._job.blobs.read(self._source)

    def chunks(self) -> Iterator[bytes]:
        """All of it, in constant memory."""
        if isinstance(self._source, bytes):
            return iter((self._source,))
        return self._job.blobs.chunks(self._source)

    def open(self) -> io.BytesIO | io.BufferedReader:
        """A seekable file of it."""
        if isinstance(self._source, bytes):
            return io.BytesIO(self._source)
        return self._job.blobs.open(self._source)


def check_whole(size: int) -> None:
    """Raise `BadInput` if `size` bytes are too many to hold whole."""
    if size > WHOLE_BYTES_MAX:
        raise BadInput(
            f"the contents are over {WHOLE_BYTES_MAX // MIB} MiB, the most that is held whole; "
            'use { as: "blob" }, and read a blob in parts'
        )


def gather(job: Context, chunks: Iterable[bytes]) -> bytes:
    """A stream held whole. It stops at the limit, and counts against the job's memory."""
    whole = io.BytesIO()
    for chunk in chunks:
        check_whole(whole.tell() + len(chunk))
        job.borrow(len(chunk))
        whole.write(chunk)
    return whole.getvalue()


def in_form(
    job: Context,
    chunks: Iterable[bytes],
    form: Form,
    type: str = BYTES_TYPE,
    *,
    encoding: str | None = None,
    lossy: bool = False,
) -> Formed:
    """A stream as the option `as` asks: a blob of any size, or what `decode` makes of it.

    A blob has the media type `type`, with `encoding` as its charset if that is given.
    """
    if form != "blob":
        return decode(job, gather(job, chunks), form, type=type, encoding=encoding, lossy=lossy)
    if encoding is not None:
        type = with_charset(type, charset_of(b"", type, encoding).name)
    return job.blobs.make(chunks, type)


def decode(
    job: Context,
    data: bytes,
    form: WholeForm,
    *,
    type: str = BYTES_TYPE,
    encoding: str | None = None,
    lossy: bool = False,
) -> Formed:
    """Bytes as the option `as` asks. Only bytes keep a byte order mark.

    Text and JSON are read by their byte order mark, else in `encoding`, else in the charset that
    the media type `type` or an HTML or XML document declares, else as UTF-8. Invalid bytes are
    `BadInput`. With `lossy` they become U+FFFD, as in a browser: never use that for a file.
    """
    if form == "bytes":
        return data
    # Only JSON's byte order mark counts: servers call it text/html, and a string may hold a <meta>.
    charset = charset_of(data[:4] if form == "json" else data, type, encoding)
    with within_memory(job) if len(data) > _HARMLESS_BYTES_MAX else nullcontext():
        if form == "text":
            return text_of(job, data, charset, lossy=lossy)
        if charset is not UTF8 or not data.isascii():
            data = text_of(job, data, charset, lossy=lossy).encode()
        return _parsed(job, data)


def text_of(job: Context, data: bytes, charset: Charset, *, lossy: bool = False) -> str:
    """Bytes as text in a charset already chosen, less a byte order mark."""
    if lossy or charset is not UTF8:
        data = masked_before_decoding(job, data, charset)
    errors = strict_errors(charset)
    try:
        text = charset.codec_info.decode(
            data, "replace" if lossy and errors == "strict" else errors
        )
    except UnicodeDecodeError as error:
        line = charset.codec_info.decode(data[: error.start], "ignore")[0].count("\n") + 1
        raise undecodable(f"line {line}", charset, data) from None
    return text[0].removeprefix("\ufeff")


def masked_before_decoding(job: Context, data: bytes, charset: Charset) -> bytes:
    """`data` less any secret, which another charset would turn into text that no mask matches."""
    masked = job.masker.raw(data)
    if masked != data and charset.codec_info.decode(b"[secret]", "ignore")[0] != "[secret]":
        raise BadInput(f"the bytes hold a secret, which cannot be masked in {charset.name}")
    return masked


def _parsed(job: Context, data: bytes) -> Value:
    # Parsing would hand over, in pieces or unescaped, a secret that is itself JSON.
    if not job.masker.is_in_source(data):
        return parse_json(data)
    try:
        return parse_json(job.masker.raw(data))
    except BadInput:
        raise BadInput("not valid JSON once the secret in it is masked; read it as text") from None


def number_text(number: float) -> str:
    """A number in plain decimal, with no exponent and no `.0`."""
    if isinstance(number, int):
        return str(number)
    from decimal import Decimal

    return format(Decimal(repr(number + 0.0)), "f").removesuffix(".0")
