"""The text of a web page's bytes."""

from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding


def decode_page(data: bytes, type: str) -> tuple[str, str]:
    """A charset and the text: by a byte order mark, `type` or a `meta` tag, else as UTF-8."""
    # Given no charset the library would guess one, and a stray byte would spoil UTF-8 text.
    if not (http_content_type_encoding(type) or html_body_declared_encoding(data)):
        type = "text/plain; charset=utf-8"
    return html_to_unicode(type, data)
