"""Handles to text that holds secrets."""

import json
from collections.abc import Iterable
from typing import Literal

from corbie.core.errors import BadInput
from corbie.core.values import Handle

Encoding = Literal["base64", "url", "json"]

_ENCODINGS_MAX = 2


class Secret(Handle):
    """A handle. A plugin gets its text from `Context.reveal`, which checks where it is going."""

    def __init__(
        self,
        text: str,
        names: tuple[str, ...],
        *,
        lead: str = "",
        encodings: int = 0,
        encoded_parts: tuple["Secret", ...] = (),
    ) -> None:
        self.names = names
        self.lead = lead
        """The plain text before the first secret, such as the start of a URL."""
        self._text = text
        self._encodings = encodings
        self._encoded_parts = encoded_parts

    def __repr__(self) -> str:
        return placeholder(self.names)


def placeholder(names: Iterable[str]) -> str:
    """What is shown in place of secrets."""
    return f"[secret {' '.join(names)}]"


def length_of(piece: str | Secret) -> int:
    """The number of characters in a piece of a handle."""
    return len(piece if isinstance(piece, str) else piece._text)


def joined(pieces: list[str | Secret]) -> Secret:
    """One handle to all of `pieces`, in order."""
    handles = [piece for piece in pieces if isinstance(piece, Secret)]
    lead = []
    for piece in pieces:
        lead.append(piece if isinstance(piece, str) else piece.lead)
        if isinstance(piece, Secret) and piece.names:
            break
    return Secret(
        "".join(piece if isinstance(piece, str) else piece._text for piece in pieces),
        tuple(dict.fromkeys(name for handle in handles for name in handle.names)),
        lead="".join(lead),
        encodings=max((handle._encodings for handle in handles), default=0),
        encoded_parts=tuple({part: 0 for handle in handles for part in handle._encoded_parts}),
    )


def encoded(handle: Secret, encoding: Encoding) -> Secret:
    """A handle to the encoded text of another."""
    if handle._encodings == _ENCODINGS_MAX:
        raise BadInput("a secret can be encoded twice at most")
    text = encode_text(handle._text, encoding)
    if not handle.names:
        return Secret(text, (), lead=text, encodings=handle._encodings + 1)
    parts = (*handle._encoded_parts, Secret(text, handle.names))
    return Secret(text, handle.names, encodings=handle._encodings + 1, encoded_parts=parts)


def encode_text(text: str, encoding: Encoding) -> str:
    """Padded base64, a query's escaping, or the inside of a JSON string."""
    if encoding == "json":
        return json.dumps(text, ensure_ascii=False)[1:-1]
    if encoding == "url":
        from urllib.parse import quote_plus

        return quote_plus(to_bytes(text))
    import binascii

    return binascii.b2a_base64(to_bytes(text), newline=False).decode()


def to_bytes(text: str) -> bytes:
    """UTF-8. A value from the environment keeps any bytes that were not."""
    return text.encode(errors="surrogateescape")
