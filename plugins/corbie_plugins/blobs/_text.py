"""A blob as text: a range of it, or a stream for the readers of its items."""

import codecs
from collections.abc import Callable, Iterable, Iterator

from corbie.plugin.api import KIB, MIB, WHOLE_BYTES_MAX, BadInput, Blob, Context, to_bytes
from corbie.plugin.charsets import HEAD_BYTES, UTF8, Charset, charset_of, strict_errors, undecodable
from corbie.plugin.contents import masked_before_decoding, text_of

_PIECE_BYTES = 64 * KIB
_GROWTH = 4  # Text, and what is made of it, takes about this many times its bytes.
_CHARACTER_BYTES_MAX = 4
# Decoding starts this far before a range, to find where characters start in a multibyte charset.
_LEAD_BYTES = 4 * KIB


def text_in_range(job: Context, blob: Blob, start: int, end: int, encoding: str | None) -> str:
    """The characters whose last byte is in the range, so that adjacent ranges make the whole."""
    head = job.blobs.read_range(blob, 0, HEAD_BYTES)
    charset = charset_of(head, blob.type, encoding)
    if start == end:
        return ""
    masker = job.masker
    margin = masker.margin_bytes() + _CHARACTER_BYTES_MAX
    first = max(start - margin - _LEAD_BYTES, 0) // _CHARACTER_BYTES_MAX * _CHARACTER_BYTES_MAX
    data = job.blobs.read_range(blob, first, end + margin - first)
    cuts = start - first, end - first
    if charset is not UTF8:
        widened = masker.window(data, *cuts, as_text=True)
        if masker.raw(widened) != widened:
            return text_of(job, widened, charset)
    try:
        before, text, after = _decode_around(data, *cuts, charset, is_last=end == blob.size)
    except UnicodeDecodeError:
        raise undecodable(f"the part from byte {start}", charset, head) from None
    if not first and not before:
        text = text.removeprefix("\ufeff")
    if masker.margin_bytes():  # A secret that a cut runs through is taken whole, to be masked.
        lead, part = to_bytes(before), to_bytes(text)
        around = lead + part + to_bytes(after)
        widened = masker.window(around, len(lead), len(lead) + len(part), as_text=True)
        if widened != part:
            return masker.text(widened.decode(errors="surrogateescape"))
    return text


def _decode_around(
    data: bytes, start: int, end: int, charset: Charset, *, is_last: bool
) -> tuple[str, str, str]:
    """The text before, in and after a range. Only the range itself has to be valid."""
    lenient = "surrogateescape" if charset is UTF8 else "ignore"
    decoder = charset.codec_info.incrementaldecoder(lenient)
    before = decoder.decode(data[:start])
    decoder.errors = strict_errors(charset)
    if not _can_finish_character(decoder, data[start : start + _CHARACTER_BYTES_MAX]):
        decoder.setstate((b"", decoder.getstate()[1]))
    text = decoder.decode(data[start:end], final=is_last)
    if not _can_finish_character(decoder, data[end:]):
        decoder.decode(data[end:])  # Raises: the range ends in a byte that starts no character.
    decoder.errors = lenient
    return before, text, decoder.decode(data[end:])


def _can_finish_character(decoder: codecs.IncrementalDecoder, following: bytes) -> bool:
    """Whether the bytes that the decoder holds back, if any, are valid before `following`."""
    state = decoder.getstate()
    try:
        decoder.decode(following)
    except UnicodeDecodeError as error:
        return error.start >= len(state[0])
    finally:
        decoder.setstate(state)
    return True


class TextStream:
    """Reads a blob piece by piece. What was read since `settle` counts as one item's size."""

    def __init__(self, job: Context, blob: Blob, encoding: str | None) -> None:
        self._job = job
        self._blob = blob
        self._head = job.blobs.read_range(blob, 0, HEAD_BYTES)
        self._charset = charset_of(self._head, blob.type, encoding)
        self._held_bytes = 0
        self.unsettled_bytes = 0

    def settle(self) -> None:
        """Note that what was read has been handed on. The piece being read is still held."""
        self.unsettled_bytes = 0
        self._hold(min(self._blob.size, _PIECE_BYTES))

    def close(self) -> None:
        self._hold(0)

    def texts(self, *, is_json: bool = False) -> Iterator[str]:
        """The text, less a byte order mark, up to the end or to a byte that cannot be decoded.

        Secrets are masked here, since a reader could divide one among several fields or items.
        """
        job, pieces = self._job, self._pieces()
        if not job.masker.margin_bytes():
            return self._decoded(pieces)

        def mask(data: bytes) -> bytes:
            # In JSON a secret of digits may be a number, which is masked once it is parsed.
            return data if is_json and not job.masker.is_in_source(data) else job.masker.raw(data)

        if self._charset is not UTF8:
            pieces = self._masked(pieces, lambda p: masked_before_decoding(job, p, self._charset))
        masked = self._masked(map(to_bytes, self._decoded(pieces)), mask)
        return codecs.iterdecode(masked, "utf-8")

    def lines(self, *, is_json: bool = False) -> Iterator[str]:
        """Each line, without its ending. A bare CR is one only in text that starts with no LF."""
        start = self.start()
        bare_returns = "\n" not in start and "\r" in start[:-1]
        for block in whole_lines(self.texts(is_json=is_json), bare_returns=bare_returns):
            block = block.replace("\r\n", "\n")
            if bare_returns:
                block = block.replace("\r", "\n")
            yield from block.removesuffix("\n").split("\n")

    def start(self) -> str:
        """The first few thousand characters, unmasked, to tell the text's format by."""
        return self._charset.codec_info.decode(self._head, "ignore")[0].removeprefix("\ufeff")

    def wrong_encoding(self, line: int) -> BadInput:
        return undecodable(f"line {line}", self._charset, self._head)

    def _pieces(self) -> Iterator[bytes]:
        with self._job.blobs.open(self._blob) as file:
            while data := file.read(_PIECE_BYTES):
                self._count(len(data))
                yield data
        self._count(0)

    def _decoded(self, pieces: Iterator[bytes]) -> Iterator[str]:
        decoder = self._charset.codec_info.incrementaldecoder(strict_errors(self._charset))
        line, is_first, pieces = 1, True, filter(None, pieces)
        while True:
            data, state = next(pieces, b""), decoder.getstate()
            try:
                text, is_bad = decoder.decode(data, final=not data), False
            except UnicodeDecodeError as error:
                decoder.setstate(state)
                after = len(error.object) - error.start
                text, is_bad = decoder.decode(data[: max(len(data) - after, 0)]), True
            yield text.removeprefix("\ufeff") if is_first else text
            line, is_first = line + text.count("\n"), is_first and not text
            if is_bad:
                raise self.wrong_encoding(line)
            if not data:
                return

    def _masked(self, pieces: Iterator[bytes], mask: Callable[[bytes], bytes]) -> Iterator[bytes]:
        """Applies `mask` to the same bytes, cut anew so that no cut runs through a secret."""
        masker, rest = self._job.masker, b""
        for piece in pieces:
            data = rest + piece
            ready = masker.window(data, 0, max(len(data) - masker.margin_bytes(), 0), as_text=True)
            rest = data[len(ready) :]
            yield mask(ready)
        yield mask(rest)

    def _count(self, size: int) -> None:
        if self.unsettled_bytes > WHOLE_BYTES_MAX:
            raise BadInput(f"one item of the blob is over {WHOLE_BYTES_MAX // MIB} MiB")
        self.unsettled_bytes += size
        self._hold(max(self.unsettled_bytes, self._held_bytes))

    def _hold(self, size: int) -> None:
        if size > self._held_bytes:
            self._job.meter.hold((size - self._held_bytes) * _GROWTH)
        else:
            self._job.meter.release((self._held_bytes - size) * _GROWTH)
        self._held_bytes = size


def whole_lines(texts: Iterable[str], *, bare_returns: bool = False) -> Iterator[str]:
    """The same text in blocks that end where a line does; with `bare_returns`, also at a CR."""
    pending: list[str] = []
    for text in texts:
        end = text.rfind("\n") + 1 or (text.rfind("\r", 0, -1) + 1 if bare_returns else 0)
        if end:
            yield "".join([*pending, text[:end]])
            pending.clear()
        pending.append(text[end:])
    if rest := "".join(pending):
        yield rest
