"""The host's half of `URL`, `TextDecoder` and `Intl`."""

import codecs
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from corbie.core.values import Value
from corbie.sandbox.wire import MalformedMessage

_URL_PARTS = "href protocol username password host hostname port pathname search hash origin"


def answer(request: list[Value]) -> Value:
    match request:
        case ["intl", str(key), str(method), *args]:
            return _intl()(key, method, args)
        case ["url", str(text), str() | None as base]:
            return _parts(_parse(text, base))
        case ["url_set", str(text), str(name), str(value)] if name in _URL_PARTS.split()[:-1]:
            url = _parse(text, None)
            with contextlib.suppress(ValueError):  # The standard ignores a value that does not fit.
                if url is not None:
                    setattr(url, name, value)
            return _parts(url)
        case ["encoding", str(label)]:
            encoding = _encoding_named(label)
            return encoding and encoding[0]
        case ["decode", bytes(pending), bytes(data), str(label), bool(fatal), bool(is_last)]:
            if encoding := _encoding_named(label):
                return _decode(pending + data, encoding[1], fatal, is_last)
    raise MalformedMessage("it is not a request")


@functools.cache
def _intl() -> Callable[[str, str, list[Value]], Value]:
    from corbie.sandbox import intl

    return intl.answer


def _parse(text: str, base: str | None) -> Any:
    from ada_url import URL

    try:
        return URL(text, base)
    except ValueError:
        return None


def _parts(url: Any) -> dict[str, str] | None:
    return None if url is None else {name: getattr(url, name) for name in _URL_PARTS.split()}


def _encoding_named(label: str) -> tuple[str, codecs.CodecInfo] | None:
    if label == "utf-8":
        return label, codecs.lookup(label)
    import webencodings

    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name == "replacement":
        return None
    return encoding.name, encoding.codec_info


def _decode(data: bytes, codec: codecs.CodecInfo, fatal: bool, is_last: bool) -> list[Value] | None:
    """The text and the bytes of an unfinished character, or None if `data` is not valid."""
    if codec.name == "cp1252":  # On the web, each of its five unused bytes is that code point.
        table = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]
        return [codecs.charmap_decode(data, "strict", "".join(table))[0], b""]
    decoder = codec.incrementaldecoder("strict" if fatal else "replace")
    try:
        return [decoder.decode(data, is_last), decoder.getstate()[0]]
    except UnicodeError:
        return None
