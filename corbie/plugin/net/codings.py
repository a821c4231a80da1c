"""Undoes a response's `Content-Encoding`, as a stream and in bounded memory."""

import sys
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

from corbie.core.limits import KIB
from corbie.plugin.api import Context, Failed, quote
from corbie.plugin.gzip import CorruptStream, corrupt, inflated
from corbie.plugin.net.connections import Deadline
from corbie.plugin.net.http import HttpReply

Decoder = Callable[[Iterator[bytes]], Iterator[bytes]]

_STACKED_MAX = 5  # Each holds a window of its own, of 16 MiB at most.
_OUTPUT_BYTES = 256 * KIB
_ZSTD_WINDOW_BITS_MAX = 23  # The 8 MiB to which HTTP restricts zstd.
# Servers put these in the header of a body that is not encoded at all.
_NO_CODING = ("", "identity", "none", "binary", "7bit", "8bit", "utf-8", "utf8", "aws-chunked")
_RAW_ADVICE = 'for the bytes as sent, use as: "bytes" and the header Accept-Encoding: identity'


def codings_of(job: Context, reply: HttpReply) -> list[str]:
    """A response's content codings, in the order in which they were applied."""
    if not (header := reply.headers.get("content-encoding")):
        return []
    header = job.masker.text(header)  # An error may quote it.
    names = (name.strip() for name in header.lower().split(","))
    return [name for name in names if name not in _NO_CODING]


def decoded(chunks: Iterator[bytes], codings: list[str], deadline: Deadline) -> Iterator[bytes]:
    """The body before `codings` were applied. `Failed` unless all of it can be recovered."""
    if len(codings) > _STACKED_MAX:
        raise Failed(
            f"the response has {len(codings)} content encodings, and at most {_STACKED_MAX} "
            f"are undone; {_RAW_ADVICE}"
        )
    for name in reversed(codings):
        chunks = _undone(name, chunks, deadline)
    return chunks


def _undone(name: str, chunks: Iterator[bytes], deadline: Deadline) -> Iterator[bytes]:
    chunks = filter(None, chunks)
    if not (first := next(chunks, b"")):
        return  # Servers label even an empty body.
    if name not in _DECODERS:
        raise Failed(
            f"the response's Content-Encoding {quote(name)} is not gzip, deflate, br or zstd; "
            + _RAW_ADVICE
        )
    try:
        for chunk in _DECODERS[name](chain((first,), chunks)):
            deadline.left()  # A few bytes can expand for hours, with no read to notice the time.
            yield chunk
    except CorruptStream as error:
        raise Failed(f"the response's {name} data {error}") from None


def _deflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The standard asks for zlib's header and checksum, which some servers leave out."""
    start = next(chunks)
    if len(start) < 2:
        start += next(chunks, b"")
    has_header = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    for chunk in chain((start,), chunks):
        try:
            while output := stream.decompress(chunk, _OUTPUT_BYTES):
                yield output
                chunk = b"" if stream.eof else stream.unconsumed_tail
        except zlib.error as error:
            raise corrupt(error) from None
        if stream.unused_data:
            raise CorruptStream("is corrupt: other bytes follow its end")
    if not stream.eof:
        raise CorruptStream("is cut short")


def _brotli(chunks: Iterator[bytes]) -> Iterator[bytes]:
    import brotli  # type: ignore[import-untyped]

    stream = brotli.Decompressor()
    for chunk in chunks:
        try:
            output = stream.process(chunk, output_buffer_limit=_OUTPUT_BYTES)
            while output or not stream.can_accept_more_data():
                yield output
                output = stream.process(b"", output_buffer_limit=_OUTPUT_BYTES)
        except brotli.error:
            raise CorruptStream("is corrupt") from None
    if not stream.is_finished():
        raise CorruptStream("is cut short")


def _zstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options = {zstd.DecompressionParameter.window_log_max.value: _ZSTD_WINDOW_BITS_MAX}
    frame = zstd.ZstdDecompressor(options=options)
    for chunk in chunks:
        while chunk or not (frame.eof or frame.needs_input):
            if frame.eof:
                frame = zstd.ZstdDecompressor(options=options)
            try:
                yield frame.decompress(chunk, _OUTPUT_BYTES)
            except zstd.ZstdError as error:
                raise corrupt(error) from None
            chunk = frame.unused_data
    if not frame.eof:
        raise CorruptStream("is cut short")


_DECODERS: dict[str, Decoder] = {
    "gzip": inflated,
    "x-gzip": inflated,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
