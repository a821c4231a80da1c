"""`Intl.Collator`, `Intl.ListFormat` and `Intl.Segmenter`."""

from ctypes import c_char_p, c_int32
from typing import Any

from corbie.sandbox.intl import icu
from corbie.sandbox.intl.locales import Resolved
from corbie.sandbox.intl.options import IntlOptions

# UColAttribute and UColAttributeValue.
_ALTERNATE, _CASE_FIRST, _CASE_LEVEL, _NORMALIZATION, _STRENGTH, _NUMERIC = 1, 2, 3, 4, 5, 7
_ON, _SHIFTED = 17, 20
_STRENGTHS = {"variant": 2, "base": 0, "accent": 1, "case": 0}
_CASE_ORDERS = {16: "false", 24: "lower", 25: "upper"}

_LIST_TYPES, _LIST_STYLES = "conjunction disjunction unit", "long short narrow"
_LIST_CATEGORY, _ELEMENT_FIELD = 3, 1

_BREAK_TYPES = {"grapheme": 0, "word": 1, "sentence": 3}
_WORD_STATUS_MIN = 100


class Collator:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        if options.get("collation") == "default":  # As `resolvedOptions` gives it.
            del options["collation"]
        locale = Resolved("Collator", locales, options, "co kf kn")
        usage = options.choice("usage", "sort search")
        sensitivity = options.choice("sensitivity", " ".join(_STRENGTHS))
        if usage == "search":
            locale.shown.pop("co", None)
        id = locale.id(co="search") if usage == "search" else locale.id()
        self._collator = collator = icu.new("ucol_open", id)
        icu.call("ucol_setAttribute", collator, _NORMALIZATION, _ON)
        icu.call("ucol_setAttribute", collator, _STRENGTH, _STRENGTHS[sensitivity])
        if sensitivity == "case":
            icu.call("ucol_setAttribute", collator, _CASE_LEVEL, _ON)
        if options.get("ignorePunctuation"):
            icu.call("ucol_setAttribute", collator, _ALTERNATE, _SHIFTED)
        self._resolved = {
            "locale": locale.tag,
            "usage": usage,
            "sensitivity": sensitivity,
            "ignorePunctuation": icu.call("ucol_getAttribute", collator, _ALTERNATE) == _SHIFTED,
            "collation": locale.keywords.get("co", "default") if usage == "sort" else "default",
            "numeric": icu.call("ucol_getAttribute", collator, _NUMERIC) == _ON,
            "caseFirst": _CASE_ORDERS[icu.call("ucol_getAttribute", collator, _CASE_FIRST)],
        }

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def compare(self, a: str, b: str) -> int:
        return int(icu.function("ucol_strcoll")(self._collator, *icu.utf16(a), *icu.utf16(b)))


class ListFormat:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        locale = Resolved("", locales, options)
        type, style = options.choice("type", _LIST_TYPES), options.choice("style", _LIST_STYLES)
        numbers = _LIST_TYPES.split().index(type), _LIST_STYLES.split().index(style)
        self._formatter = icu.new("ulistfmt_openForType", locale.id(), *numbers)
        self._resolved = {"locale": locale.tag, "type": type, "style": style}

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def format(self, items: list[str]) -> str:
        return self._formatted(items).text()

    def parts(self, items: list[str]) -> list[dict[str, str]]:
        result = self._formatted(items)
        fields = result.fields(_LIST_CATEGORY)
        spans = [("element", start, end) for field, start, end in fields if field == _ELEMENT_FIELD]
        return icu.parts(result.text(), spans)

    def _formatted(self, items: list[str]) -> icu.Formatted:
        encoded, count = [icu.utf16(item) for item in items], len(items)
        texts = (c_char_p * count)(*(text for text, _ in encoded))
        lengths = (c_int32 * count)(*(length for _, length in encoded))
        result = icu.Formatted("ulistfmt")
        icu.call("ulistfmt_formatStringsToResult", self._formatter, texts, lengths, count, result)
        return result


class Segmenter:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        self._locale = Resolved("", locales, options)
        self._granularity = options.choice("granularity", " ".join(_BREAK_TYPES))

    def resolved(self) -> dict[str, Any]:
        return {"locale": self._locale.tag, "granularity": self._granularity}

    def segments(self, text: str) -> list[int]:
        """Where each segment ends, negated if it is a word."""
        encoded = icu.utf16(text)  # ICU keeps the pointer.
        breaks = icu.new("ubrk_open", _BREAK_TYPES[self._granularity], self._locale.id(), *encoded)
        advance, status = icu.function("ubrk_next"), icu.function("ubrk_getRuleStatus")
        has_words = self._granularity == "word"
        return [
            -end if has_words and status(breaks) >= _WORD_STATUS_MIN else end
            for end in iter(lambda: advance(breaks), -1)
        ]
