"""Contents going into a call, and the forms in which they come out."""

import io
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Literal, TypeAlias

from corbie.base.errors import BadInput
from corbie.base.jsontext import parse_json, write_json
from corbie.base.limits import KIB, MIB, WHOLE_BYTES_MAX
from corbie.base.media import BYTES_TYPE
from corbie.base.values import Blob, Value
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


def in_form(job: Context, chunks: Iterable[bytes], form: Form, type: str = BYTES_TYPE) -> Formed:
    """A stream as the option `as` asks. Only a blob has a `type`, and only it may be any size."""
    if form == "blob":
        return job.blobs.make(chunks, type)
    return decode(job, gather(job, chunks), form)


def decode(job: Context, data: bytes, form: WholeForm) -> Formed:
    """Bytes as the option `as` asks. Only bytes keep a byte order mark."""
    if form == "bytes":
        return data
    with within_memory(job) if len(data) > _HARMLESS_BYTES_MAX else nullcontext():
        return _parsed(job, data) if form == "json" else data.decode("utf-8-sig", errors="replace")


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
