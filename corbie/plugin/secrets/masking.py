"""Finds the values of secrets in data, and replaces them."""

import re
from collections.abc import Callable, Iterable, Iterator

from corbie.core.errors import Failed
from corbie.core.values import Blob, HostObject, Value
from corbie.plugin.secrets.handles import placeholder, to_bytes
from corbie.plugin.secrets.spellings import Escapes, encodings_of, within_base64

MASKED_BYTES_MIN = 3  # Shorter values would be found in any text.
_DISTINCT_BYTES_MIN = 8  # From here a match is no accident, even encoded or among raw bytes.
_SHORT_BYTES_MIN = 4  # From here the same holds for data that is known to have met the secret.
_ESCAPE_BYTES_MAX = 16  # The most that one escaped character takes.

Names = tuple[str, ...]
"""The secrets whose values a text was made from."""


class Masker:
    """Replaces each known form of the given secrets. `chunks_of` reads a blob.

    `has_met` says whether the data at hand may have got a secret's value from the secret, rather
    than hold the same text by chance. It is asked only when a form is found. Without it all data
    counts, but a short value is not looked for in bytes or numbers.
    """

    def __init__(
        self,
        secrets: dict[str, str],
        chunks_of: Callable[[Blob], Iterable[bytes]],
        has_met: Callable[[str], bool] | None = None,
    ) -> None:
        self._chunks_of = chunks_of
        self._has_met = has_met or (lambda _: True)
        self._raw_bytes_min = _SHORT_BYTES_MIN if has_met else _DISTINCT_BYTES_MIN
        self._met: dict[str, bool] = {}  # The answers of `has_met` for the data at hand.
        self._owners: dict[str, list[Names]] = {}  # A form is one spelling of a secret.
        self._forms: list[str] = []  # Longest first.
        self._forbidden: dict[bytes, str] = {}  # The forms that fail a call, by their bytes.
        # Refused in bytes but not in a blob, which the script can read only through a mask.
        self._short: dict[bytes, str] = {}
        self._escapes: list[tuple[str, Escapes]] = []
        self._numbers: dict[float, str] = {}
        self._clean_blobs: set[str] = set()
        for name, value in secrets.items():
            self._learn_secret(value, (name,))

    def learn(self, text: str, names: Names) -> None:
        """Mask one more text from now on, if it is long enough to be told apart."""
        if len(data := to_bytes(text)) >= _DISTINCT_BYTES_MIN:
            self._add_form(text, names)
            if data not in self._forbidden:
                self._forbidden[data] = text
                self._clean_blobs.clear()

    def learn_escaped(self, text: str, escaped: str) -> None:
        """If `text` is masked, however short it is, mask another spelling of it too."""
        for names in list(self._owners.get(text, ())):
            self.learn(escaped, names)
            self._add_form(escaped, names)

    def value(self, value: Value, on_opaque: Callable[[Value], None] = lambda _: None) -> Value:
        """`value` with its texts masked. `Failed` if bytes or a blob in it hold a secret.

        `on_opaque` is given the parts that cannot be masked: bytes, blobs and objects.
        """
        self._met.clear()
        return self._value(value, on_opaque)

    def text(self, text: str, *, own: str = "") -> str:
        """`text` masked, but for the forms that `own` holds too."""
        self._met.clear()
        return self._text(text, own)

    def raw(self, data: bytes) -> bytes:
        """Bytes masked as if they were UTF-8, before something reads them another way."""
        return to_bytes(self.text(_as_text(data))) if self._forms else data

    def is_in_source(self, data: bytes) -> bool:
        """Whether unparsed data holds a secret. One of digits is masked as a number instead."""
        self._met.clear()
        return any(
            found in data and not found.isdigit() and self._shown(form)
            for found, form in self._forbidden.items()
        )

    def margin_bytes(self) -> int:
        """How many bytes `window` needs on each side of a range to find a secret that it cuts."""
        escaped = (len(value) * _ESCAPE_BYTES_MAX for value, _ in self._escapes)
        return max(len(to_bytes(self._forms[0])) * 4, *escaped, 0) if self._forms else 0

    def window(self, data: bytes, start: int, end: int, *, as_text: bool) -> bytes:
        """`data[start:end]`, with no part of a secret that the cut runs through."""
        self._met.clear()
        self._learn_escapes_in_bytes(data)
        if not as_text:
            for found, form in (self._forbidden | self._short).items():
                if max(_straddling(data, found, start), _straddling(data, found, end)) >= 0:
                    self._refuse(form)
            return data[start:end]
        for form in self._forms:  # Widened to the whole value, which is then masked as usual.
            found = to_bytes(form)
            if (at := _straddling(data, found, start)) >= 0 and self._shown(form):
                start = at
            if (at := _straddling(data, found, end)) >= 0 and self._shown(form):
                end = at + len(found)
        return data[start:end]

    def _value(self, value: Value, on_opaque: Callable[[Value], None]) -> Value:
        kind = type(value)
        if isinstance(value, str):
            return self._text(value)
        if kind is dict:
            return {
                self._value(key, on_opaque): self._value(item, on_opaque)
                for key, item in value.items()
            }
        if kind is list or kind is tuple:
            return [self._value(item, on_opaque) for item in value]
        if kind is int or kind is float:
            return (value in self._numbers and self._shown(self._numbers[value])) or value
        if kind is bytes or kind is bytearray:
            self.refuse_in((value,))
            for found, form in self._short.items():
                if found in value:
                    self._refuse(form)
            on_opaque(value)
        elif kind is Blob:
            is_unread = self._forbidden and value.hash not in self._clean_blobs
            if is_unread and not self.refuse_in(self._chunks_of(value)):
                self._clean_blobs.add(value.hash)
            on_opaque(value)
            if (shown := self._text(value.type)) != value.type:
                return Blob(value.hash, value.size, shown)
        elif isinstance(value, HostObject):
            on_opaque(value)
        return value

    def _text(self, text: str, own: str = "") -> str:
        if self._escapes:
            self._learn_escapes_in(text)
        if not (present := [form for form in self._forms if form in text]):
            return text
        shown = {form: mask for form in present if form not in own and (mask := self._shown(form))}
        return self._replace(text, shown) if shown else text

    def refuse_in(self, chunks: Iterable[bytes]) -> bool:
        """Raise `Failed` if a stream holds a secret. True if it has the same text by chance."""
        holds_form = False
        for data in overlapping(chunks, self.margin_bytes() or 1):
            self._learn_escapes_in_bytes(data)
            for found, form in self._forbidden.items():
                if found in data:
                    self._refuse(form)
                    holds_form = True
        return holds_form

    def _refuse(self, form: str) -> None:
        if shown := self._shown(form):
            raise Failed(
                f"the bytes hold the value of {shown}; read them as text, in which it is masked"
            )

    def _shown(self, form: str) -> str | None:
        """The placeholder for a form that was found, or None if it is there by chance."""
        for names in self._owners[form]:
            for name in names:
                if name not in self._met:
                    self._met[name] = self._has_met(name)
                if self._met[name]:
                    return placeholder(names)
        return None

    def _learn_secret(self, value: str, names: Names) -> None:
        size = len(to_bytes(value))
        if size < MASKED_BYTES_MIN:
            return
        for form in (value, *within_base64(value)):
            self.learn(form, names)
            self._add_form(form, names)
        core = value.strip() if len(value.strip()) >= _DISTINCT_BYTES_MIN else value
        if not (core.isascii() and core.isalnum()):
            self._escapes.append((value, Escapes(core)))
        if size < self._raw_bytes_min:
            return
        for form in encodings_of(value):
            self.learn(form, names)
        digits = value.strip()
        if len(digits) >= self._raw_bytes_min and re.fullmatch("[1-9][0-9]{0,99}", digits):
            self._numbers[int(digits)] = value  # JSON and YAML would read it as a number.
        if size < _DISTINCT_BYTES_MIN:
            self._short[to_bytes(value)] = value
            return
        self._forbidden[in_utf16(value)] = value
        for line in value.splitlines():
            if len(to_bytes(line.strip())) >= _DISTINCT_BYTES_MIN:
                self._add_form(line.strip(), names)

    def _learn_escapes_in(self, text: str) -> None:
        for value, escapes in self._escapes:
            for form in escapes.found_in(text):
                self.learn_escaped(value, form)

    def _learn_escapes_in_bytes(self, data: bytes) -> None:
        if any(escapes.anchor.encode() in data for _, escapes in self._escapes):
            self._learn_escapes_in(_as_text(data))

    def _add_form(self, form: str, names: Names) -> None:
        if form not in self._owners:
            self._owners[form] = []
            self._forms.append(form)
            self._forms.sort(key=len, reverse=True)
        if names not in self._owners[form]:
            self._owners[form].append(names)

    def _replace(self, text: str, shown: dict[str, str]) -> str:
        # A placeholder stands for itself, so that masking twice changes nothing.
        known = {placeholder(names) for owners in self._owners.values() for names in owners}
        shown |= {mask: mask for mask in known if mask in text}
        pieces = [text]  # Open text at the even positions, placeholders between.
        for form in sorted(shown, key=len, reverse=True):
            cut: list[str] = []
            for position, piece in enumerate(pieces):
                if position % 2:
                    cut.append(piece)
                    continue
                for part in piece.split(form):
                    cut += (part, shown[form])
                cut.pop()
            pieces = cut
        return "".join(pieces)


def overlapping(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Each chunk after the `size` bytes before it, so that a search sees across the cuts."""
    data = b""
    for chunk in chunks:
        yield (data := data[-size:] + chunk)


def in_utf16(value: str) -> bytes:
    """The value in UTF-16. If it is ASCII, these bytes are found in either byte order."""
    return value.encode("utf-16-le", "surrogatepass").removesuffix(b"\0")


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _straddling(data: bytes, form: bytes, cut: int) -> int:
    """Where `form` starts, if it lies on both sides of `cut`; else -1."""
    return data.find(form, max(cut - len(form) + 1, 0), cut + len(form) - 1)
