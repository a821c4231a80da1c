"""Reads the body of a response in the form that the script asked for."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from email.message import Message

from corbie.plugin.api import (
    BYTES_TYPE,
    BadInput,
    Context,
    Failed,
    Form,
    Formed,
    check_whole,
    decode,
    essence_of,
    gather,
    in_form,
    with_charset,
)
from corbie.plugin.net.codings import codings_of, decoded
from corbie.plugin.net.http import HttpReply
from corbie.plugin.network import Deadline

_PARTIAL_CONTENT = 206


def body_chunks(
    job: Context,
    reply: HttpReply,
    form: Form | None,
    deadline: Deadline,
    *,
    is_head: bool,
    wants_raw: bool = False,
) -> Iterator[bytes]:
    """The body. The headers that describe a content coding go from `reply` once it is undone.

    `form` is None if the script chooses it later. With `wants_raw`, bytes and blobs keep their
    content coding.
    """
    headers, chunks = reply.headers, reply.chunks
    is_binary, is_partial = form in ("bytes", "blob"), reply.status == _PARTIAL_CONTENT
    if not is_head and reply.status not in (204, 304):
        codings = [] if is_binary and (wants_raw or is_partial) else codings_of(job, reply)
        if codings and is_partial and not _is_whole(headers.get("content-range", "")):
            raise Failed(
                "the response is a range of compressed data, which cannot be read alone; "
                'use as: "bytes", or leave out Range'
            )
        if codings:
            chunks = decoded(chunks, codings, deadline)
            del headers["content-encoding"]
            headers.pop("content-length", None)
        elif form not in ("blob", None):
            check_whole(int(headers.get("content-length", 0)))
    return chunks


def read_body(
    job: Context, reply: HttpReply, chunks: Iterator[bytes], form: Form, encoding: str | None
) -> Formed:
    type = reply.headers.get("content-type", "")
    if form in ("bytes", "blob"):
        return in_form(job, chunks, form, _blob_type(job.masker.text(type)), encoding=encoding)
    data = gather(job, chunks)
    try:
        return _text_or_data(job, data, form, type, encoding, is_success=200 <= reply.status < 300)
    except BadInput as error:
        raise BadInput(f"the response (status {reply.status}): {error}") from None


def _text_or_data(
    job: Context, data: bytes, form: Form, type: str, encoding: str | None, *, is_success: bool
) -> Formed:
    if form == "json":
        if not data.removeprefix(BOM_UTF8).strip():
            return None
        try:
            return decode(job, data, "json", type=type, encoding=encoding)
        except BadInput:
            if is_success:
                raise
    # Pages and error messages are for reading, so a stray byte spoils only itself. Data is exact.
    is_prose = not is_success or essence_of(type) == "text/html"
    return decode(job, data, "text", type=type, encoding=encoding, lossy=is_prose)


def _is_whole(content_range: str) -> bool:
    found = re.fullmatch(r"bytes 0-([0-9]{1,20})/([0-9]{1,20})", content_range)
    return found is not None and int(found[1]) + 1 == int(found[2])


def _blob_type(declared: str) -> str:
    """A `Content-Type` in lower case, with no parameter but its charset."""
    message = Message()
    message["Content-Type"] = declared
    type, charset = essence_of(declared) or BYTES_TYPE, message.get_content_charset()
    return with_charset(type, charset) if charset else type
