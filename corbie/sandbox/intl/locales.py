"""Language tags: their canonical form, and the choice of one that ICU has data for."""

import re
from ctypes import c_char_p, c_int8
from functools import cache
from typing import Any

from corbie.sandbox.intl import icu
from corbie.sandbox.intl.options import IntlError, IntlOptions, present, quoted

DEFAULT = "en-US"
_DEFAULT_NAMES = ("default", "und")  # As in toLocaleString("default", { month: "long" }).
HOUR_CYCLES = "h11 h12 h23 h24"
_TAG = re.compile(
    r"([a-z]{2,3}|[a-z]{5,8})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?"
    r"((?:-(?:[a-z0-9]{5,8}|[0-9][a-z0-9]{3}))*)(?:-u((?:-[a-z0-9][a-z](?:-[a-z0-9]{3,8})*)+))?"
)
_KEYS = {
    "ca": "calendar",
    "co": "collation",
    "hc": "hourCycle",
    "kf": "caseFirst",
    "kn": "numeric",
    "nu": "numberingSystem",
}
_WITH_LEGACY_ALIASES = 2
_FIRST_DAY_OF_WEEK, _MINIMAL_DAYS_IN_FIRST_WEEK = 1, 2


class Tag:
    """A language tag in its canonical form."""

    def __init__(self, text: str) -> None:
        found = _TAG.fullmatch(text.lower()) if text.isascii() else None
        if not found:
            raise IntlError(f'the locale {quoted(text)} is not supported; write one like "en-US"')
        self.language, self.script, self.region, variants, extension = found.groups("")
        self.script, self.region = self.script.title(), self.region.upper()
        self.variants = sorted(variants.split("-")[1:])
        self.keywords: dict[str, str] = {}
        for key, value in re.findall(r"-(\w\w)((?:-\w{3,})*)", extension):
            if key not in _KEYS:
                raise IntlError(f"the locale's key -u-{key} is not supported; leave it out")
            self.keywords.setdefault(key, _canonical_value(key, value[1:] or "true"))
        if alias := _alias("language", self.language):
            other = Tag(alias.replace("_", "-"))
            self.language = other.language
            self.script, self.region = self.script or other.script, self.region or other.region
        if self.region and (alias := _alias("territory", self.region)):
            if " " in alias:
                raise IntlError(f"the region {self.region} no longer exists; use one of {alias}")
            self.region = alias

    @property
    def base(self) -> str:
        return "-".join(filter(None, [self.language, self.script, self.region, *self.variants]))

    def __str__(self) -> str:
        return _joined(self.base, self.keywords)


def _alias(kind: str, code: str) -> str | None:
    found = icu.resource(None, "metadata", "alias", kind, code, "replacement")
    return icu.string_at("ures_getString", found) if found else None


def _canonical_value(key: str, value: str) -> str:
    convert = icu.function("uloc_toUnicodeLocaleType", c_char_p)
    encoded = value.encode()  # The result may point into it.
    return (convert(key.encode(), encoded) or encoded).decode()


def _joined(base: str, keywords: dict[str, str]) -> str:
    pairs = "".join(f"-{key}-{keywords[key]}".removesuffix("-true") for key in sorted(keywords))
    return f"{base}-u{pairs}" if pairs else base


def _icu_id(tag: str) -> bytes:
    return icu.identifier("uloc_forLanguageTag", tag.encode(), after=(None,)).encode()


@cache
def _available(kind: str) -> frozenset[str]:
    if kind == "PluralRules":
        rules = icu.resource(None, "plurals", "locales")
        items = (
            icu.new("ures_getByIndex", rules, index, None)
            for index in range(icu.function("ures_getSize")(rules))
        )
        ids = [icu.function("ures_getKey", c_char_p)(item).decode() for item in items]
    elif kind == "Collator":
        ids = icu.names("ucol_openAvailableLocales")
    else:
        ids = icu.names("uloc_openAvailableByType", _WITH_LEGACY_ALIASES)
    tags = {id.replace("_", "-") for id in ids}
    return frozenset(tags | {re.sub(r"-[A-Z][a-z]{3}(?=-)", "", tag) for tag in tags})


def _lookup(kind: str, base: str) -> str:
    """The longest start of `base` that has data, or nothing."""
    while base and base not in _available(kind):
        base = base.rpartition("-")[0]
    return base


@cache
def numbering_systems() -> list[str]:
    return sorted(
        name
        for name in icu.names("unumsys_openAvailableNames")
        if not icu.function("unumsys_isAlgorithmic", c_int8)(
            icu.new("unumsys_openByName", name.encode())
        )
    )


def keyword_values(key: str, locale: bytes = b"und") -> list[str]:
    """What a key of the -u- extension may be."""
    if key == "nu":
        return numbering_systems()
    if key in ("ca", "co"):
        family = "ucal" if key == "ca" else "ucol"
        found = icu.names(f"{family}_getKeywordValuesForLocale", _KEYS[key].encode(), locale, 0)
        return sorted({_canonical_value(key, name) for name in found} - {"standard", "search"})
    return {"hc": HOUR_CYCLES, "kf": "upper lower false", "kn": "true false"}[key].split()


class Resolved:
    """The first of the requested locales that has data, with those of its `keys` that apply."""

    def __init__(self, kind: str, locales: list[str], options: IntlOptions, keys: str = "") -> None:
        options.matcher("localeMatcher", "lookup")
        tags = [Tag(text) for text in locales]
        tag = next((tag for tag in tags if _lookup(kind, tag.base)), None)
        if tags and not tag and not any(other.base in _DEFAULT_NAMES for other in tags):
            raise IntlError(f'there is no data for the locale "{tags[0]}"; add "en" to the locales')
        self.base = _lookup(kind, tag.base) if tag else DEFAULT
        self.shown = {key: tag.keywords[key] for key in keys.split() if tag and key in tag.keywords}
        self.keywords = dict(self.shown)
        for key in keys.split():
            if (value := options.get(_KEYS[key])) is not None:
                self.keywords[key] = str(value).lower() if key == "kn" else value
                if self.shown.get(key) != self.keywords[key] and key not in ("kf", "kn"):
                    self.shown.pop(key, None)
        for key, value in self.keywords.items():
            IntlOptions({_KEYS[key]: value}).choice(
                _KEYS[key], " ".join(keyword_values(key, _icu_id(self.base)))
            )

    @property
    def tag(self) -> str:
        return _joined(self.base, self.shown)

    def id(self, **keywords: str | None) -> bytes:
        """ICU's name for it, with some keywords changed or removed."""
        return _icu_id(_joined(self.base, present(**self.keywords | keywords)))

    def numbering_system(self) -> str:
        system = icu.new("unumsys_open", self.id())
        return str(icu.function("unumsys_getName", c_char_p)(system).decode())


class Locales:
    """The functions that take locales and make no formatter."""

    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        self._tags = list({str(tag): tag for tag in map(Tag, locales)}.values())

    def canonical(self) -> list[str]:
        return [str(tag) for tag in self._tags]

    def supported(self, kind: str) -> list[str]:
        kind = kind if kind in ("Collator", "PluralRules") else ""
        return [str(tag) for tag in self._tags if _lookup(kind, tag.base)]

    def lower(self, text: str) -> str:
        return self._with_case("u_strToLower", text)

    def upper(self, text: str) -> str:
        return self._with_case("u_strToUpper", text)

    def _with_case(self, name: str, text: str) -> str:
        language = self._tags[0].language if self._tags else "en"
        return icu.text(name, after=(*icu.utf16(text), language.encode()))


class Locale:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        tag = Tag(locales[0])
        own = {"language": tag.language, "script": tag.script, "region": tag.region}
        wanted = {name: options.get(name, value) for name, value in own.items()}
        keywords = dict(tag.keywords)
        for key, name in _KEYS.items():
            if name in options:
                keywords[key] = str(options[name]).lower()
                if key in ("hc", "kf"):
                    options.choice(name, " ".join(keyword_values(key)))
        base = "-".join(filter(None, [*wanted.values(), *tag.variants]))
        self._tag = Tag(_joined(base, keywords))

    def resolved(self) -> dict[str, Any]:
        tag = self._tag
        return present(
            tag=str(tag),
            baseName=tag.base,
            language=tag.language,
            script=tag.script or None,
            region=tag.region or None,
            **{name: tag.keywords.get(key) for key, name in _KEYS.items() if key != "kn"},
            numeric=tag.keywords.get("kn") == "true",
        )

    def maximize(self) -> str:
        return self._converted("uloc_addLikelySubtags")

    def minimize(self) -> str:
        return self._converted("uloc_minimizeSubtags")

    def _converted(self, name: str) -> str:
        id = icu.identifier(name, _icu_id(str(self._tag)))
        return icu.identifier("uloc_toLanguageTag", id.encode(), after=(0,))

    def week(self) -> dict[str, Any]:
        calendar = icu.new("ucal_open", *icu.utf16("UTC"), _icu_id(str(self._tag)), 0)
        attribute = icu.function("ucal_getAttribute")
        # ICU's day 1 is Sunday, and JavaScript's is Monday.
        return {
            "firstDay": attribute(calendar, _FIRST_DAY_OF_WEEK) - 1 or 7,
            "weekend": [
                day
                for day in range(1, 8)
                if icu.call("ucal_getDayOfWeekType", calendar, day % 7 + 1)
            ],
            "minimalDays": attribute(calendar, _MINIMAL_DAYS_IN_FIRST_WEEK),
        }
