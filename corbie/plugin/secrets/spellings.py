"""The spellings in which a secret's value may come back."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from corbie.plugin.secrets.handles import encode_text, to_bytes

_BASE64_CHARACTERS_MIN = 7  # A shorter run would be found in unrelated base64.
_JSON_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


def encodings_of(value: str) -> Iterator[str]:
    """The value itself, and its usual encodings."""
    yield from (value, value.strip())
    yield from (encode_text(value, "url"), encode_text(value, "json"), json.dumps(value)[1:-1])
    yield from (to_bytes(value).hex(), to_bytes(value).hex().upper())
    for reference in ("&#{};", "&#x{:x};", "&#x{:X};"):  # `Escapes` takes letters as they are.
        yield "".join(reference.format(ord(character)) for character in value)
    standard = encode_text(value, "base64")
    yield from (encode_text(standard, "url"), encode_text(standard, "base64"))
    for text in (standard, _url_safe(standard)):
        yield from (text, text.rstrip("="))


def within_base64(value: str) -> Iterator[str]:
    """The characters that the value fixes in the base64 of a longer text, at each alignment."""
    for inner in {value, encode_text(value, "url"), encode_text(value, "json")}:
        for offset in range(3):
            end_bits = 8 * (offset + len(to_bytes(inner)))
            text = encode_text("\0" * offset + inner, "base64")[(0, 2, 3)[offset] : end_bits // 6]
            if len(text) >= _BASE64_CHARACTERS_MIN:
                yield from (text, _url_safe(text))


class Escapes:
    """Finds a value in which any mix of characters is escaped for HTML, a URL or a string literal.

    Escapers differ in which characters they escape and how, so the spellings cannot be listed.
    """

    def __init__(self, value: str) -> None:
        self._value = value
        self.anchor: str = max(re.findall("[A-Za-z0-9]*", value), key=len)
        """The longest part that is never escaped. Without it there is nothing to find."""

    def found_in(self, text: str) -> set[str]:
        return set(self._pattern.findall(text)) if self.anchor in text else set()

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        from html.entities import html5

        entities: dict[str, list[str]] = {character: [] for character in self._value}
        for name, character in html5.items():
            if character in entities and name.endswith(";"):
                entities[character].append(name)
        return re.compile("".join(_spellings(each, entities[each]) for each in self._value))


def _spellings(character: str, entities: list[str]) -> str:
    """A pattern for one character, escaped once or twice."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    references = "|".join([*entities, f"#0*{code};", f"(?i:#x0*{code:x});"])
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        rf"(?:&|\\u0026)(?:amp;)?(?:{references})",
        "".join(f"%(?:25)?(?i:{byte:02x})" for byte in to_bytes(character)),
        "".join(rf"\\u(?i:{unit})" for unit in units),
        "".join(rf"\\x(?i:{byte:02x})" for byte in to_bytes(character)),
        *([rf"\\{_JSON_ESCAPES[character]}"] if character in _JSON_ESCAPES else []),
        *([r"\+"] if character == " " else []),
        re.escape(character),
    ]
    return rf"\\{{0,3}}(?:{'|'.join(escapes)})"


def _url_safe(base64: str) -> str:
    return base64.replace("+", "-").replace("/", "_")
