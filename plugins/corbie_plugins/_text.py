"""A blob as a stream of text, for the readers of its items."""

import codecs
from collections.abc import Iterable, Iterator

from corbie.base.limits import KIB, MIB, WHOLE_BYTES_MAX
from corbie.plugin.api import BadInput, Blob, Context, quote

_PIECE_BYTES = 64 * KIB
_GROWTH = 4  # Text, and what is made of it, takes about this many times its bytes.


class TextStream:
    """Reads a blob piece by piece. What was read since `settle` counts as one item's size."""

    def __init__(self, job: Context, blob: Blob, encoding: str) -> None:
        self._job = job
        self._blob = blob
        self._encoding = encoding
        self._codec = _codec_named(encoding)
        self._held_bytes = 0
        self.unsettled_bytes = 0

    def settle(self) -> None:
        """Note that what was read has been handed on. The piece being read is still held."""
        self.unsettled_bytes = 0
        self._hold(min(self._blob.size, _PIECE_BYTES))

    def close(self) -> None:
        self._hold(0)

    def texts(self) -> Iterator[str]:
        """The text, less a byte order mark, up to the end or to a byte that cannot be decoded."""
        decoder = codecs.getincrementaldecoder(self._codec)()
        line, is_first = 1, True
        with self._job.blobs.open(self._blob) as file:
            while True:
                data, state = file.read(_PIECE_BYTES), decoder.getstate()
                self._count(len(data))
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

    def wrong_encoding(self, line: int) -> BadInput:
        is_wide = b"\0" in self._job.blobs.read_range(self._blob, 0, 8)
        return BadInput(
            f"line {line} is not {self._encoding} text; save the file as UTF-8, or name its "
            f'encoding, as in {{ encoding: "{"utf-16" if is_wide else "windows-1252"}" }}'
        )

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


def _codec_named(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        "".encode(name)  # Refuses the codecs that are not about text, such as zlib.
    except (LookupError, ValueError):
        name = ""
    if not name or "escape" in name or name in ("idna", "punycode", "utf-7"):
        raise BadInput(f'{quote(encoding)} is not an encoding, such as "utf-16" or "windows-1252"')
    return name
