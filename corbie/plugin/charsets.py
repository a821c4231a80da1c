"""Chooses the character encoding in which bytes are read as text.

The first of these decides: a byte order mark, the option `encoding`, the `charset` of the media
type, an HTML or XML document's own declaration, UTF-8. Nothing is guessed from the contents.
"""

import codecs
import re

import webencodings
from webencodings import UTF8
from webencodings import Encoding as Charset

from corbie.core.errors import BadInput
from corbie.core.jsontext import quote
from corbie.core.limits import KIB
from corbie.core.media import BYTES_TYPE, charset_in, essence_of

__all__ = ["HEAD_BYTES", "UTF8", "Charset", "charset_of", "strict_errors", "undecodable"]

HEAD_BYTES = 16 * KIB  # How far into a document its declaration is looked for.

_XML_DECLARATION = rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)"""
# Python codecs that unescape text or rearrange it, rather than map bytes to characters.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
_UTF32_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"}


def charset_of(head: bytes, type: str, encoding: str | None = None) -> Charset:
    """The charset of contents that start with `head`. `BadInput` if `encoding` names none."""
    charset = _declared(head, type) if encoding is None else _named(encoding)
    if charset is None:
        raise BadInput(
            f'{quote(encoding or "")} is not an encoding, such as "utf-16" or "windows-1252"'
        )
    if name := _UTF32_MARKS.get(head[:4]):  # The library would take this for UTF-16's mark.
        return Charset(name, codecs.lookup(name))
    if head[:1].isascii():  # No other byte order mark starts so.
        return charset
    return webencodings.decode(head[:3], charset, "ignore")[1]


def strict_errors(charset: Charset) -> str:
    """The name of the codec error handler that refuses all that is not valid in `charset`."""
    return "corbie-latin1" if charset.name == "windows-1252" else "strict"


def undecodable(place: str, charset: Charset, head: bytes) -> BadInput:
    """The error for contents that start with `head` and are not valid at `place`."""
    example = "utf-16" if b"\0" in head[:8] and charset is UTF8 else "windows-1252"
    return BadInput(
        f"{place} is not {'UTF-8' if charset is UTF8 else charset.name} text; "
        f'name its encoding, as in {{ encoding: "{example}" }}, or save it as UTF-8'
    )


def _declared(head: bytes, type: str) -> Charset:
    if type == BYTES_TYPE:
        return UTF8
    if charset := _named(charset_in(type)):
        return charset
    essence, label = essence_of(type), ""
    is_html = essence in ("text/html", "application/xhtml+xml")
    if (is_html or essence.endswith(("/xml", "+xml"))) and (
        found := re.match(_XML_DECLARATION, head)
    ):
        label = found[1].decode()
    if is_html:
        label = _meta_charset(head[:HEAD_BYTES]) or label
    charset = _named(label)
    # A declaration that could be read as ASCII is wrong if it says UTF-16 or UTF-32.
    return charset if charset and not charset.name.startswith("utf-") else UTF8


def _meta_charset(head: bytes) -> str:
    if b"charset" not in head.lower():
        return ""
    from selectolax.lexbor import LexborHTMLParser

    for meta in LexborHTMLParser(head).css("meta[charset], meta[http-equiv=content-type i]"):
        fields = meta.attributes
        if label := fields.get("charset") or charset_in(fields.get("content") or ""):
            return label
    return ""


def _named(label: str) -> Charset | None:
    """By the web's labels, and else by Python's, which add code pages such as cp850."""
    if not label or not label.isascii():
        return None
    if (charset := webencodings.lookup(label)) and charset.name != "replacement":
        # Browsers read GB2312 and GBK as their superset, so documents that say so hold all of it.
        return webencodings.lookup("gb18030") if charset.name == "gbk" else charset
    try:
        name = codecs.lookup(label).name.removesuffix("-sig")
        "".encode(name)  # Refuses the codecs that are not about text, such as zlib.
    except (LookupError, ValueError):
        return None
    if name in _NOT_CHARSETS:
        return None
    name = "utf-32-le" if name == "utf-32" else name
    charset = webencodings.lookup(name)
    return (
        charset if charset and charset.name != "replacement" else Charset(name, codecs.lookup(name))
    )


def _as_latin1(error: UnicodeError) -> tuple[str, int]:
    """Python's windows-1252 lacks five bytes, which on the web mean what they do in Latin-1."""
    assert isinstance(error, UnicodeDecodeError)
    return chr(error.object[error.start]), error.start + 1


codecs.register_error("corbie-latin1", _as_latin1)
