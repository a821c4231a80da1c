"""`Intl.DateTimeFormat` and `Intl.RelativeTimeFormat`.

The options of a date become a skeleton, such as `yMMMd`. ICU gives the locale's pattern for it,
such as `d MMM y`, and the resolved options are read back from that pattern.
"""

import re
from ctypes import byref, c_char_p, c_int32, c_void_p
from functools import cache, lru_cache
from typing import Any

from corbie.sandbox.intl import icu
from corbie.sandbox.intl.locales import HOUR_CYCLES, Resolved
from corbie.sandbox.intl.numbers import number_spans
from corbie.sandbox.intl.options import IntlError, IntlOptions, present, quoted

# Each value of a component, and its symbols in a pattern. The first is the one for a skeleton.
_COMPONENTS = {
    "weekday": {"narrow": "EEEEE ccccc", "long": "EEEE cccc", "short": "E EE EEE ccc"},
    "era": {"narrow": "GGGGG", "long": "GGGG", "short": "GGG"},
    "year": {"2-digit": "yy", "numeric": "y"},
    "month": {
        "narrow": "MMMMM LLLLL",
        "long": "MMMM LLLL",
        "short": "MMM LLL",
        "2-digit": "MM LL",
        "numeric": "M L",
    },
    "day": {"2-digit": "dd", "numeric": "d"},
    "dayPeriod": {"narrow": "BBBBB bbbbb", "long": "BBBB bbbb", "short": "B b"},
    "hour": {"2-digit": "jj hh HH kk KK", "numeric": "j h H k K"},
    "minute": {"2-digit": "mm", "numeric": "m"},
    "second": {"2-digit": "ss", "numeric": "s"},
    "timeZoneName": {
        "long": "zzzz",
        "short": "z",
        "longOffset": "OOOO",
        "shortOffset": "O",
        "longGeneric": "vvvv",
        "shortGeneric": "v",
    },
}
_DATE = ("weekday", "year", "month", "day")
_TIME = ("dayPeriod", "hour", "minute", "second", "fractionalSecondDigits")
_HOUR_SYMBOLS = dict(zip(HOUR_CYCLES.split(), "KhHk", strict=True))
_STYLES = "full long medium short"
_NO_STYLE, _PATTERN_STYLE = -1, -2
_MATCH_HOUR_FIELD_LENGTH = 1 << 11
_TIME_MS_MAX = 8.64e15
_INTERVAL_SPAN_CATEGORY = 0x1005
# By UDateFormatField.
_FIELDS = {
    number: name
    for name, numbers in {
        "era": [0],
        "year": [1, 20],
        "month": [2, 26],
        "day": [3],
        "hour": [4, 5, 15, 16],
        "minute": [6],
        "second": [7],
        "fractionalSecond": [8],
        "weekday": [9, 19, 25],
        "dayPeriod": [14, 35, 36],
        "timeZoneName": [17, 24, 31],
        "yearName": [30],
        "relatedYear": [34],
    }.items()
    for number in numbers
}

_RELATIVE_UNITS = "year quarter month week day hour minute second"
_RELATIVE_STYLES = "long short narrow"
_DECIMAL, _MINIMUM_GROUPING_DIGITS, _GROUPING_AUTO, _NO_CAPITALIZATION = 1, 22, -2, 0x100


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in icu.names("ucal_openTimeZones")}


def _zone(name: str) -> str:
    if name.lower() not in _zones():
        raise IntlError(f'{quoted(name)} is not a time zone; write one like "Europe/Paris"')
    id = icu.utf16(_zones()[name.lower()])
    canonical = icu.text("ucal_getCanonicalTimeZoneID", *id, after=(None,))
    return "UTC" if canonical in ("Etc/UTC", "Etc/GMT", "GMT") else canonical


@lru_cache(32)
def _generator(locale: bytes) -> icu.IcuObject:
    return icu.new("udatpg_open", locale)


def _unquoted(pattern: str) -> str:
    return re.sub("'[^']*'", " ", pattern)


def _hour_cycle_of(pattern: str) -> str | None:
    return next((name for name, sign in _HOUR_SYMBOLS.items() if sign in _unquoted(pattern)), None)


def _skeleton_of(pattern: str) -> str:
    return icu.text("udatpg_getSkeleton", None, *icu.utf16(pattern))


class DateTimeFormat:
    # For each method of Date: the components that stand in for the defaults, and the defaults.
    METHODS = {
        "": (_DATE + _TIME, "year month day"),
        "toLocaleString": (_DATE + _TIME, "year month day hour minute second"),
        "toLocaleDateString": (_DATE, "year month day"),
        "toLocaleTimeString": (_TIME, "hour minute second"),
    }

    def __init__(self, locales: list[str], options: IntlOptions, method: str = "") -> None:
        unwanted = {"toLocaleDateString": "timeStyle", "toLocaleTimeString": "dateStyle"}
        if unwanted.get(method) in options:
            raise IntlError(
                f"{method} takes no {unwanted[method]}; use toLocaleString", "TypeError"
            )
        options.matcher("formatMatcher", "basic")
        cycle = options.optional("hourCycle", HOUR_CYCLES)
        options.pop("hourCycle", None)  # In ICU's locale it would change the styles' patterns.
        self._locale = locale = Resolved("", locales, options, "ca hc nu")
        self._id = locale.id()
        self._zone = _zone(options.get("timeZone", "UTC"))
        self._cycle = self._hour_cycle(options.get("hour12"), cycle)
        self._styles = present(
            dateStyle=options.optional("dateStyle", _STYLES),
            timeStyle=options.optional("timeStyle", _STYLES),
        )
        if self._styles:
            self._formatter = self._with_styles(options)
            self._has_hour = "timeStyle" in self._styles
        else:
            required, defaults = self.METHODS[method]
            if not any(name in options for name in required):
                options.update(dict.fromkeys(defaults.split(), "numeric"))
            self._formatter = self._with_skeleton(self._skeleton(options))
            self._has_hour = "hour" in options
        if ("hour12" in options or cycle) and (
            not self._has_hour or locale.shown.get("hc") != self._cycle
        ):
            locale.shown.pop("hc", None)
        calendar = self._calendar()
        self._calendar_type = icu.call("ucal_getType", calendar, result=c_char_p).decode()
        if self._calendar_type == "gregorian":  # JavaScript has no Julian dates.
            icu.call("ucal_setGregorianChange", calendar, icu.double(-(2**53)))
            icu.function("udat_setCalendar", None)(self._formatter, calendar)

    def _hour_cycle(self, hour12: bool | None, cycle: str | None) -> str:
        number = icu.call("udatpg_getDefaultHourCycle", _generator(self._id))
        default: str = HOUR_CYCLES.split()[number]
        if hour12 is None:
            return cycle or self._locale.keywords.get("hc", default)
        starts_at_zero = default in ("h11", "h23")
        return (("h24", "h12"), ("h23", "h11"))[starts_at_zero][hour12]

    def _skeleton(self, options: IntlOptions) -> str:
        skeleton = "S" * (options.number("fractionalSecondDigits", 1, 3) or 0)
        for name, symbols in _COMPONENTS.items():
            if value := options.optional(name, " ".join(symbols)):
                skeleton += symbols[value].split()[0]
        return skeleton.replace("j", _HOUR_SYMBOLS[self._cycle])

    def _with_skeleton(self, skeleton: str) -> icu.IcuObject:
        pattern = icu.text(
            "udatpg_getBestPatternWithOptions",
            *(_generator(self._id), *icu.utf16(skeleton), _MATCH_HOUR_FIELD_LENGTH),
        )
        hour = _HOUR_SYMBOLS[self._cycle]
        pattern = re.sub("('[^']*')|[hHkK]", lambda found: found[1] or hour, pattern)
        return self._open(_PATTERN_STYLE, _PATTERN_STYLE, pattern)

    def _with_styles(self, options: IntlOptions) -> icu.IcuObject:
        for name in (*_COMPONENTS, "fractionalSecondDigits"):
            if name in options:
                raise IntlError(f"{name} cannot go with dateStyle or timeStyle", "TypeError")
        time, date = (
            _STYLES.split().index(self._styles[name]) if name in self._styles else _NO_STYLE
            for name in ("timeStyle", "dateStyle")
        )
        formatter = self._open(time, date)
        pattern = icu.text("udat_toPattern", formatter, 0)
        if time == _NO_STYLE or _hour_cycle_of(pattern) == self._cycle:
            return formatter
        skeleton = re.sub("[abB]", "", _skeleton_of(pattern))
        return self._with_skeleton(re.sub("[hHkK]", _HOUR_SYMBOLS[self._cycle], skeleton))

    def _open(self, time: int, date: int, pattern: str = "") -> icu.IcuObject:
        zone = icu.utf16(self._zone)
        return icu.new("udat_open", time, date, self._id, *zone, *icu.utf16(pattern))

    def _calendar(self) -> icu.IcuObject:
        own = icu.function("udat_getCalendar", c_void_p)(self._formatter)
        return icu.new("ucal_clone", c_void_p(own))

    def resolved(self) -> dict[str, Any]:
        names = {"gregorian": "gregory", "ethiopic-amete-alem": "ethioaa"}
        resolved: dict[str, Any] = {
            "locale": self._locale.tag,
            "calendar": names.get(self._calendar_type, self._calendar_type),
            "numberingSystem": self._locale.numbering_system(),
            "timeZone": self._zone,
        }
        if self._has_hour:
            resolved |= {"hourCycle": self._cycle, "hour12": self._cycle in ("h11", "h12")}
        if self._styles:
            return resolved | self._styles
        pattern = icu.text("udat_toPattern", self._formatter, 0)
        for name, values in _COMPONENTS.items():
            if name == "timeZoneName" and "S" in pattern:
                resolved["fractionalSecondDigits"] = min(pattern.count("S"), 3)
            # As in Node, a letter in quoted text counts too, and the letters are tried in order.
            found = [
                ("HhkKLcb".find(symbol[0]), value)
                for value, symbols in values.items()
                for symbol in symbols.split()
                if symbol in pattern and "j" not in symbol
            ]
            if found:
                resolved[name] = min(found, key=lambda item: item[0])[1]
        return resolved

    def format(self, ms: float) -> str:
        """Node turns ICU's narrow space before AM into a plain one, here but not in parts."""
        text = icu.text("udat_format", self._formatter, _time(ms), after=(None,))
        return text.replace("\u202f", " ")

    def parts(self, ms: float) -> list[dict[str, str]]:
        fields, start, end = icu.new("ufieldpositer_open"), c_int32(), c_int32()
        text = icu.text("udat_formatForFields", self._formatter, _time(ms), after=(fields,))
        spans = []
        while (field := icu.function("ufieldpositer_next")(fields, byref(start), byref(end))) >= 0:
            spans.append((_FIELDS.get(field, "unknown"), start.value, end.value))
        return icu.parts(text, spans)

    def range(self, first_ms: float, last_ms: float) -> str:
        skeleton = _skeleton_of(icu.text("udat_toPattern", self._formatter, 0))
        id = self._locale.id(hc=self._cycle) if self._has_hour else self._id
        formatter = icu.new("udtitvfmt_open", id, *icu.utf16(skeleton), *icu.utf16(self._zone))
        first, last, result = self._calendar(), self._calendar(), icu.Formatted("udtitvfmt")
        icu.call("ucal_setMillis", first, _time(first_ms))
        icu.call("ucal_setMillis", last, _time(last_ms))
        icu.call("udtitvfmt_formatCalendarToResult", formatter, first, last, result)
        is_range = any(result.fields(_INTERVAL_SPAN_CATEGORY))
        return result.text() if is_range else self.format(first_ms)


def _time(ms: float | None) -> object:
    if ms is None or not abs(ms) <= _TIME_MS_MAX:
        raise IntlError("the date is not valid")
    return icu.double(int(ms))


class RelativeTimeFormat:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        locale = Resolved("", locales, options, "nu")
        style = options.choice("style", _RELATIVE_STYLES)
        numeric = options.choice("numeric", "always auto")
        # The relative formatter takes this one over, and closes it.
        numbers = c_void_p(
            icu.call("unum_open", _DECIMAL, None, 0, locale.id(), None, result=c_void_p)
        )
        icu.function("unum_setAttribute", None)(numbers, _MINIMUM_GROUPING_DIGITS, _GROUPING_AUTO)
        width = _RELATIVE_STYLES.split().index(style)
        self._formatter = icu.new(
            "ureldatefmt_open", locale.id(), numbers, width, _NO_CAPITALIZATION
        )
        self._function = f"ureldatefmt_format{'Numeric' if numeric == 'always' else ''}ToResult"
        self._resolved = {
            "locale": locale.tag,
            "style": style,
            "numeric": numeric,
            "numberingSystem": locale.numbering_system(),
        }

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def format(self, number: str, unit: str) -> str:
        return self._formatted(number, unit).text()

    def parts(self, number: str, unit: str) -> list[dict[str, str]]:
        result = self._formatted(number, unit)
        return [
            part if part["type"] == "literal" else part | {"unit": unit.removesuffix("s")}
            for part in icu.parts(result.text(), number_spans(result, number))
        ]

    def _formatted(self, number: str, unit: str) -> icu.Formatted:
        if number.lstrip("-") in ("NaN", "Infinity"):
            raise IntlError(f"the value must be finite, not {number}")
        unit = IntlOptions(unit=unit.removesuffix("s")).choice("unit", _RELATIVE_UNITS)
        result, index = icu.Formatted("ureldatefmt"), _RELATIVE_UNITS.split().index(unit)
        icu.call(self._function, self._formatter, icu.double(float(number)), index, result)
        return result
