"""Keeps the values of secrets out of everything that reaches a script or the record."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from corbie.base.errors import Failed
from corbie.base.values import Blob, Value
from corbie.plugin.secrets import encode_text, placeholder, to_bytes

_MASKED_BYTES_MIN = 3  # Shorter values would be found in any text.
_DISTINCT_BYTES_MIN = 8  # From here a match is no accident, even encoded or among raw bytes.
# What a path, a path segment and encodeURIComponent each leave unescaped.
_URL_SAFE = ("", "/", "$&+=:@", "/$&+,;=:@", "!*'()", "!#$%&'()*+,/:;=?@[]")


class Masker:
    """Replaces each known form of the given secrets. `chunks_of` reads a blob."""

    def __init__(
        self, secrets: dict[str, str], chunks_of: Callable[[Blob], Iterable[bytes]]
    ) -> None:
        self._chunks_of = chunks_of
        self._placeholders: dict[str, str] = {}
        self._forms: list[str] = []  # Longest first.
        self._forbidden: dict[bytes, str] = {}
        self._numbers: dict[float, str] = {}
        self._clean_blobs: set[str] = set()
        for name, value in secrets.items():
            self._learn_secret(value, placeholder([name]))

    def learn(self, text: str, shown: str) -> None:
        """Mask one more text from now on, if it is long enough to be told apart."""
        if len(data := to_bytes(text)) >= _DISTINCT_BYTES_MIN and data not in self._forbidden:
            self._forbidden[data] = shown
            self._clean_blobs.clear()
            self._add_form(text, shown)

    def learn_escaped(self, text: str, escaped: str) -> None:
        """If `text` is masked, however short it is, mask another spelling of it too."""
        if shown := self._placeholders.get(text):
            self.learn(escaped, shown)
            self._add_form(escaped, shown)

    def value(self, value: Value) -> Value:
        """`value` with its texts masked. `Failed` if bytes or a blob in it hold a secret."""
        kind = type(value)
        if isinstance(value, str):
            return self.text(value)
        if kind is dict:
            return {self.text(key): self.value(item) for key, item in value.items()}
        if kind is list or kind is tuple:
            return [self.value(item) for item in value]
        if kind is int or kind is float:
            return self._numbers.get(value, value)
        if kind is bytes or kind is bytearray:
            self.refuse_in((value,))
        elif kind is Blob:
            if value.hash not in self._clean_blobs and self._forbidden:
                self.refuse_in(self._chunks_of(value))
                self._clean_blobs.add(value.hash)
            if (shown := self.text(value.type)) != value.type:
                return Blob(value.hash, value.size, shown)
        return value

    def text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                return self._replace(text, [form for form in self._forms if form in text])
        return text

    def raw(self, data: bytes) -> bytes:
        """Bytes masked as if they were UTF-8, before something reads them another way."""
        return to_bytes(self.text(data.decode(errors="surrogateescape"))) if self._forms else data

    def is_in_source(self, data: bytes) -> bool:
        """Whether unparsed data holds a secret. One of digits is masked as a number instead."""
        return any(form in data and not form.isdigit() for form in self._forbidden)

    def refuse_in(self, chunks: Iterable[bytes]) -> None:
        """Raise `Failed` if a stream of bytes holds a secret."""
        overlap = max(map(len, self._forbidden), default=1)
        tail = b""
        for chunk in chunks:
            data = tail + chunk
            for form, shown in self._forbidden.items():
                if form in data:
                    raise _holds_secret(shown)
            tail = data[-overlap:]

    def margin_bytes(self) -> int:
        """How much `window` must see on each side."""
        return len(to_bytes(self._forms[0])) * 4 if self._forms else 0

    def window(self, data: bytes, start: int, end: int, *, as_text: bool) -> bytes:
        """`data[start:end]`, with no part of a secret that the cut runs through."""
        if not as_text:
            for form, shown in self._forbidden.items():
                if _straddling(data, form, start) >= 0 or _straddling(data, form, end) >= 0:
                    raise _holds_secret(shown)
            return data[start:end]
        for text in self._forms:  # Widened to the whole value, which is then masked as usual.
            form = to_bytes(text)
            if (found := _straddling(data, form, start)) >= 0:
                start = found
            if (found := _straddling(data, form, end)) >= 0:
                end = found + len(form)
        return data[start:end]

    def _learn_secret(self, value: str, shown: str) -> None:
        size = len(to_bytes(value))
        if size >= _MASKED_BYTES_MIN:
            self._add_form(value, shown)
        if size < _DISTINCT_BYTES_MIN:
            return
        for form in _encodings_of(value):
            self.learn(form, shown)
        for line in value.splitlines():
            if len(to_bytes(line.strip())) >= _DISTINCT_BYTES_MIN:
                self._add_form(line.strip(), shown)
        if re.fullmatch(r"\s*[1-9][0-9]{7,99}\s*", value, re.ASCII):
            self._numbers[int(value)] = shown  # JSON and YAML would read it as a number.

    def _add_form(self, form: str, shown: str) -> None:
        if form not in self._placeholders:
            self._placeholders[form] = shown
            self._forms.append(form)
            self._forms.sort(key=len, reverse=True)

    def _replace(self, text: str, present: list[str]) -> str:
        # A placeholder stands for itself, so that masking twice changes nothing.
        kept = [shown for shown in set(self._placeholders.values()) if shown in text]
        pieces = [text]  # Open text at the even positions, placeholders between.
        for form in sorted(present + kept, key=len, reverse=True):
            shown = self._placeholders.get(form, form)
            cut: list[str] = []
            for position, piece in enumerate(pieces):
                if position % 2:
                    cut.append(piece)
                    continue
                for part in piece.split(form):
                    cut += (part, shown)
                cut.pop()
            pieces = cut
        return "".join(pieces)


def _encodings_of(value: str) -> Iterator[str]:
    from urllib.parse import quote

    yield value
    yield value.strip()
    yield encode_text(value, "url")
    for safe in _URL_SAFE:
        yield quote(to_bytes(value), safe)
    standard = encode_text(value, "base64")
    for text in (standard, standard.replace("+", "-").replace("/", "_")):
        yield text
        yield text.rstrip("=")
    for text in (encode_text(value, "json"), json.dumps(value)[1:-1]):
        yield text
        yield text.replace("/", "\\/")
        yield text.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


def _straddling(data: bytes, form: bytes, cut: int) -> int:
    """Where `form` starts, if it lies on both sides of `cut`; else -1."""
    return data.find(form, max(cut - len(form) + 1, 0), cut + len(form) - 1)


def _holds_secret(shown: str) -> Failed:
    return Failed(f"the bytes hold the value of {shown}; read them as text, in which it is masked")
