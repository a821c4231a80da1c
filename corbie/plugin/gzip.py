"""gzip as streams of chunks, in constant memory."""

import zlib
from collections.abc import Iterable, Iterator

_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_OUTPUT_BYTES = 256 * 1024
_INPUT_BYTES = 16 * 1024  # zlib copies the unread input at every step.


class CorruptStream(Exception):
    """Compressed data cannot be decoded. The message completes "the data ..."."""


def corrupt(error: Exception) -> CorruptStream:
    return CorruptStream(f"is corrupt: {str(error).rpartition(': ')[2].lower()}")


def deflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_GZIP_FORMAT)
    yield from map(packer.compress, chunks)
    yield packer.flush()


def inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The contents of every member, one after another. No input gives no output."""
    member = None
    for chunk in chunks:
        for start in range(0, len(chunk), _INPUT_BYTES):
            data = chunk[start : start + _INPUT_BYTES]
            while data:
                if member and member.eof and not (data := data.lstrip(b"\0")):
                    break  # Padding, as tape tools add.
                if not member or member.eof:
                    member = zlib.decompressobj(_GZIP_FORMAT)
                try:
                    yield member.decompress(data, _OUTPUT_BYTES)
                except zlib.error as error:
                    raise corrupt(error) from None
                data = member.unused_data if member.eof else member.unconsumed_tail
    if member and not member.eof:
        raise CorruptStream("is cut short")
