"""`Intl.NumberFormat` and `Intl.PluralRules`. Their options become an ICU number skeleton.

Numbers arrive as decimal text, which keeps every digit of a BigInt.
"""

import re
from typing import Any

from corbie.sandbox.intl import icu
from corbie.sandbox.intl.locales import Resolved
from corbie.sandbox.intl.options import IntlError, IntlOptions, present, quoted

UNITS = (
    "acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit "
    "gigabyte gram hectare hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte "
    "meter microsecond mile mile-scandinavian milliliter millimeter millisecond minute month "
    "nanosecond ounce percent petabyte pound second stone terabit terabyte week yard year"
)
NUMBER_CATEGORY = 2
_FIELDS = (
    "integer fraction decimal exponentSeparator exponentMinusSign exponentInteger group currency "
    "percentSign literal sign unit compact approximatelySign"
)
_FRACTION_DIGITS_MAX = 100
_INCREMENTS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000)
_ROUNDING_MODES = {
    "halfExpand": "half-up",
    "ceil": "ceiling",
    "floor": "floor",
    "expand": "up",
    "trunc": "down",
    "halfCeil": "half-ceiling",
    "halfFloor": "half-floor",
    "halfTrunc": "half-down",
    "halfEven": "half-even",
}
_SIGNS = {
    "auto": ("auto", "accounting"),
    "never": ("never", "never"),
    "always": ("always", "accounting-always"),
    "exceptZero": ("except-zero", "accounting-except-zero"),
    "negative": ("negative", "accounting-negative"),
}
_CURRENCY_WIDTHS = {
    "symbol": "short",
    "narrowSymbol": "narrow",
    "code": "iso-code",
    "name": "full-name",
}
_UNIT_WIDTHS = {"short": "short", "narrow": "narrow", "long": "full-name"}
_GROUPINGS = {"auto": "auto", "always": "on-aligned", "min2": "min2", False: "off"}
_COLLAPSE_AUTO, _IDENTITY_APPROXIMATELY = 0, 2


class _Digits:
    """The options for digits and rounding: ECMA-402's SetNumberFormatDigitOptions."""

    def __init__(
        self, options: IntlOptions, least: int, most: int, is_compact: bool = False
    ) -> None:
        integer = options.number("minimumIntegerDigits", 1, 21) or 1
        priority = options.choice("roundingPriority", "auto morePrecision lessPrecision")
        increment = options.number("roundingIncrement", 1, 5000) or 1
        mode = options.choice("roundingMode", " ".join(_ROUNDING_MODES))
        zeros = options.choice("trailingZeroDisplay", "auto stripIfInteger")
        has_significant = any(name.endswith("SignificantDigits") for name in options)
        has_fraction = any(name.endswith("FractionDigits") for name in options)
        most = most if increment == 1 else least
        fraction = significant = None
        if has_significant or priority != "auto":
            significant = _bounds(options, "SignificantDigits", 1, 21, 1, 21)
        if priority != "auto" or not (has_significant or (is_compact and not has_fraction)):
            fraction = _bounds(options, "FractionDigits", 0, _FRACTION_DIGITS_MAX, least, most)
        if not fraction and not significant:
            fraction, significant, priority = (0, 0), (1, 2), "morePrecision"

        stems = []
        if fraction:
            stems.append("." + ("0" * fraction[0]).ljust(fraction[1], "#"))
        if significant:
            stems.append(("@" * significant[0]).ljust(significant[1], "#"))
        precision = "/".join(stems) + {"auto": "", "morePrecision": "r"}.get(priority, "s")
        if increment not in _INCREMENTS:
            raise IntlError(f"roundingIncrement must be one of {', '.join(map(str, _INCREMENTS))}")
        if increment != 1:
            if significant or not fraction:
                raise IntlError("roundingIncrement takes only fraction digits", "TypeError")
            if fraction[0] != fraction[1]:
                raise IntlError("roundingIncrement needs equal minimum and maximumFractionDigits")
            digits = str(increment).zfill(fraction[1] + 1)
            point = len(digits) - fraction[1]
            precision = f"precision-increment/{digits[:point]}.{digits[point:]}".rstrip(".")
        self.skeleton = [
            precision + ("" if zeros == "auto" else "/w"),
            f"rounding-mode-{_ROUNDING_MODES[mode]}",
            f"integer-width/*{'0' * integer}",
        ]
        self.digits = present(
            minimumIntegerDigits=integer,
            minimumSignificantDigits=significant and significant[0],
            maximumSignificantDigits=significant and significant[1],
            minimumFractionDigits=fraction and fraction[0],
            maximumFractionDigits=fraction and fraction[1],
        )
        self.rounding = {
            "roundingMode": mode,
            "roundingIncrement": increment,
            "trailingZeroDisplay": zeros,
            "roundingPriority": priority,
        }


def _bounds(
    options: IntlOptions, name: str, floor: int, ceiling: int, least: int, most: int
) -> tuple[int, int]:
    low = options.number(f"minimum{name}", floor, ceiling)
    high = options.number(f"maximum{name}", floor, ceiling)
    if high is None:
        high = max(most, low or 0)
    if low is None:
        low = min(least, high)
    if low > high:
        raise IntlError(f"maximum{name} is below minimum{name}")
    return low, high


def _style(options: IntlOptions) -> tuple[dict[str, Any], list[str]]:
    """The resolved options for what is counted, and their part of the skeleton."""
    style = options.choice("style", "decimal percent currency unit")
    currency, unit = options.get("currency"), options.get("unit")
    if style in ("currency", "unit") and style not in options:
        raise IntlError(f'the style "{style}" needs the option {style}', "TypeError")
    if currency is not None and not re.fullmatch("[A-Za-z]{3}", currency):
        raise IntlError(f'currency must be a code like "USD", not {quoted(currency)}')
    for simple in [] if unit is None else unit.split("-per-", 1):
        IntlOptions(unit=simple).choice("unit", UNITS)
    currency_display = options.choice("currencyDisplay", " ".join(_CURRENCY_WIDTHS))
    currency_sign = options.choice("currencySign", "standard accounting")
    unit_display = options.choice("unitDisplay", " ".join(_UNIT_WIDTHS))
    if style == "currency":
        code = options["currency"].upper()
        shown = {"currency": code, "currencyDisplay": currency_display}
        stems = [f"currency/{code}", f"unit-width-{_CURRENCY_WIDTHS[currency_display]}"]
        return {"style": style, **shown, "currencySign": currency_sign}, stems
    if style == "unit":
        stems = [f"unit/{unit}", f"unit-width-{_UNIT_WIDTHS[unit_display]}"]
        return {"style": style, "unit": unit, "unitDisplay": unit_display}, stems
    return {"style": style}, ["percent", "scale/100"] if style == "percent" else []


def _grouping(options: IntlOptions, is_compact: bool) -> str | bool:
    value = options.get("useGrouping", "true")
    if isinstance(value, bool):
        return value and "always"
    if value in ("true", "false"):
        return "min2" if is_compact else "auto"
    return options.choice("useGrouping", "auto always min2")


def number_spans(
    result: icu.Formatted, number: str, is_unit: bool = False
) -> list[tuple[str, int, int]]:
    names = _FIELDS.split()
    special = {"sign": "minusSign" if number.startswith("-") else "plusSign"}
    if is_unit:
        special["percentSign"] = "unit"
    if number.lstrip("-") in ("NaN", "Infinity"):
        special["integer"] = "nan" if number == "NaN" else "infinity"
    return [
        (special.get(names[field], names[field]), start, end)
        for field, start, end in result.fields(NUMBER_CATEGORY)
    ]


class _Formatter:
    def __init__(self, skeleton: list[str], locale: bytes) -> None:
        self._arguments = (*icu.utf16(" ".join(skeleton)), locale)
        self._formatter = icu.new("unumf_openForSkeletonAndLocale", *self._arguments)
        self._result = icu.Formatted("unumf")

    def _formatted(self, number: str) -> icu.Formatted:
        icu.call("unumf_formatDecimal", self._formatter, number.encode(), -1, self._result)
        return self._result


class NumberFormat(_Formatter):
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        locale = Resolved("", locales, options, "nu")
        style, skeleton = _style(options)
        notation = options.choice("notation", "standard scientific engineering compact")
        length = options.choice("compactDisplay", "short long")
        sign = options.choice("signDisplay", " ".join(_SIGNS))
        if sign == "never" and "currencySign" in style:
            style["currencySign"] = "standard"
        is_compact = notation == "compact"
        grouping = _grouping(options, is_compact)
        least, most = 0, 0 if style["style"] == "percent" else 3
        if "currency" in style:
            code = icu.utf16(style["currency"] + "\0")[0]
            least = most = icu.call("ucurr_getDefaultFractionDigits", code)
        digits = _Digits(options, least, most, is_compact)
        if notation != "standard":
            skeleton.append(f"compact-{length}" if is_compact else notation)
        skeleton.append(f"group-{_GROUPINGS[grouping]}")
        skeleton.append(f"sign-{_SIGNS[sign][style.get('currencySign') == 'accounting']}")
        super().__init__(skeleton + digits.skeleton, locale.id())
        self._resolved = present(
            locale=locale.tag,
            numberingSystem=locale.numbering_system(),
            **style,
            **digits.digits,
            useGrouping=grouping,
            notation=notation,
            compactDisplay=length if is_compact else None,
            signDisplay=sign,
            **digits.rounding,
        )

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def format(self, number: str) -> str:
        return icu.text("unumf_resultToString", self._formatted(number))

    def parts(self, number: str) -> list[dict[str, str]]:
        result = self._formatted(number)
        spans = number_spans(result, number, is_unit=self._resolved["style"] == "unit")
        return icu.parts(result.text(), spans)

    def range(self, first: str, last: str) -> str:
        if "NaN" in (first, last):
            raise IntlError("a range cannot start or end with NaN")
        if {first, last} == {"0", "-0"} and self._resolved["signDisplay"] == "never":
            last = first
        skeleton, length, locale = self._arguments
        formatter = icu.new(
            "unumrf_openForSkeletonWithCollapseAndIdentityFallback",
            *(skeleton, length, _COLLAPSE_AUTO, _IDENTITY_APPROXIMATELY, locale, None),
        )
        result = icu.Formatted("unumrf")
        icu.call(
            "unumrf_formatDecimalRange", formatter, first.encode(), -1, last.encode(), -1, result
        )
        return result.text()


class PluralRules(_Formatter):
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        locale = Resolved("PluralRules", locales, options)
        type = options.choice("type", "cardinal ordinal")
        for name in options:
            if name.startswith(("notation", "rounding", "trailing")):
                raise IntlError(f"PluralRules does not support {name}; round the number first")
        digits = _Digits(options, 0, 3)
        super().__init__(digits.skeleton, locale.id())
        self._rules = icu.new("uplrules_openForType", locale.id(), int(type == "ordinal"))
        self._resolved = {
            "locale": locale.tag,
            "type": type,
            **digits.digits,
            "pluralCategories": icu.names("uplrules_getKeywords", self._rules),
        }

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def select(self, number: str) -> str:
        return icu.text("uplrules_selectFormatted", self._rules, self._formatted(number))
