"""Generates calls of `Intl` from a seed, for `intl_cases.js` to run."""

from random import Random

LOCALES = (
    "en en-US en-GB en-IN en-AU en-CA en-ZA en-SG de de-DE de-CH de-AT fr fr-FR fr-CA fr-CH es "
    "es-ES es-MX es-419 it pt pt-BR pt-PT nl sv-SE nb no da fi pl cs sk hu ro ru uk bg el tr he ar "
    "ar-EG ar-SA fa hi bn ta th vi id ms ja ja-JP ko zh zh-CN zh-TW zh-Hant-HK sr-Latn lt lv cy sw "
    "my ne EN-us en-UK iw tl en-JP de-XX ca-ES-valencia en-u-nu-arab de-u-co-phonebk en-u-kn "
    "en-u-hc-h23 fr-u-hc-h12 ja-u-ca-japanese th-u-nu-thai zh-u-ca-chinese en-u-kf-upper "
    "default"
)
ZONES = (
    "UTC utc GMT Etc/UTC Etc/GMT+5 America/New_York america/los_angeles America/Sao_Paulo EST "
    "America/St_Johns America/Argentina/Buenos_Aires US/Pacific Europe/London Europe/Berlin CET "
    "Europe/Kyiv Europe/Dublin Africa/Cairo Asia/Kolkata Asia/Kathmandu Asia/Tokyo Asia/Shanghai "
    "Australia/Lord_Howe Pacific/Auckland Pacific/Apia Mars/Olympus"
)
UNITS = (
    "meter kilometer-per-hour byte megabyte celsius percent hour day liter-per-mile pound parsec"
)
LETTERS = [*"aAbBcChHiIzZ  -_.,'019\t\x01éÉèäÄöåñßçø\u0131İłжЖё中日あア😀", "e\u0301", "ch", "10"]
NAMES = "narrow short long"
WIDTHS = "numeric 2-digit"
STYLES = "full long medium short"
BOOLEAN = [True, False]
NUMBERING = (0.05, "latn arab deva hanidec")
# For each option, how often it is given, and its values.
DIGITS = {
    "minimumIntegerDigits": (0.1, [1, 2, 5, 0]),
    "minimumFractionDigits": (0.25, [0, 1, 2, 4, "2"]),
    "maximumFractionDigits": (0.3, [0, 1, 2, 2.5, 6, 20]),
    "minimumSignificantDigits": (0.08, [1, 3, 5]),
    "maximumSignificantDigits": (0.12, [1, 3, 8, 21]),
}
NUMBER = DIGITS | {
    "roundingPriority": (0.05, "auto morePrecision lessPrecision"),
    "roundingMode": (0.15, "ceil floor expand trunc halfCeil halfFloor halfTrunc halfEven"),
    "trailingZeroDisplay": (0.08, "auto stripIfInteger"),
    "roundingIncrement": (0.03, [1, 5, 25, 50, 3]),
    "style": (0.7, "decimal percent currency currency unit"),
    "currency": (0.95, "USD EUR JPY GBP inr KWD CHF BRL CAD HUF XYZ"),
    "currencyDisplay": (0.3, "symbol narrowSymbol code name"),
    "currencySign": (0.2, "standard accounting"),
    "unit": (0.9, UNITS),
    "unitDisplay": (0.5, NAMES),
    "notation": (0.3, "standard scientific engineering compact compact"),
    "compactDisplay": (0.3, "short long"),
    "signDisplay": (0.2, "auto never always exceptZero negative"),
    "useGrouping": (0.2, [True, False, "auto", "always", "min2", 0]),
    "numberingSystem": NUMBERING,
}
ANY_DATE = {
    "timeZone": (0.7, ZONES),
    "hour12": (0.2, BOOLEAN),
    "hourCycle": (0.15, "h11 h12 h23 h24"),
    "calendar": (0.06, "gregory iso8601 buddhist japanese hebrew islamic persian chinese roc"),
    "numberingSystem": NUMBERING,
}
STYLED_DATE = ANY_DATE | {"dateStyle": (0.7, STYLES), "timeStyle": (0.6, STYLES)}
DATE = ANY_DATE | {
    "weekday": (0.3, NAMES),
    "era": (0.1, NAMES),
    "year": (0.5, WIDTHS),
    "month": (0.6, f"{WIDTHS} {NAMES}"),
    "day": (0.5, WIDTHS),
    "dayPeriod": (0.06, NAMES),
    "hour": (0.5, WIDTHS),
    "minute": (0.4, WIDTHS),
    "second": (0.3, WIDTHS),
    "fractionalSecondDigits": (0.08, [1, 2, 3]),
    "timeZoneName": (0.25, "short long shortOffset longOffset shortGeneric longGeneric"),
    "dateStyle": (0.01, STYLES),
}
COLLATOR = {
    "usage": (0.1, "sort search"),
    "sensitivity": (0.4, "base accent case variant"),
    "numeric": (0.3, BOOLEAN),
    "caseFirst": (0.15, "upper lower false"),
    "ignorePunctuation": (0.15, BOOLEAN),
}
PLURAL = DIGITS | {"type": (0.5, "cardinal ordinal")}
LIST = {"type": (0.7, "conjunction disjunction unit"), "style": (0.7, NAMES)}
RELATIVE = {"numeric": (0.6, "always auto"), "style": (0.6, NAMES), "numberingSystem": NUMBERING}
DISPLAY = {
    "style": (0.4, NAMES),
    "fallback": (0.4, "code none"),
    "languageDisplay": (0.3, "dialect standard"),
}
CODES = {
    "language": "en en-GB fr-CA zh-Hant pt-br iw xx de-XX en-u-kn",
    "region": "US GB de 419 HK XX UK USA",
    "script": "Latn cyrl Hans Xxxx",
    "currency": "USD eur JPY XYZ",
}
LOCALE = {"region": (0.2, "US fr"), "hourCycle": (0.1, "h12 h23"), "numeric": (0.1, BOOLEAN)}


class Cases(Random):
    """Each method named for a class gives `[kind, method, locale, options, arguments]`."""

    def pick(self, values):
        return self.choice(values.split() if isinstance(values, str) else values)

    def case(self, table, *calls):
        kind, method, *args = self.choice(calls)
        given = {name: self.pick(of) for name, (odds, of) in table.items() if self.random() < odds}
        locale = self.pick([None, "en-US", self.pick(LOCALES), self.pick(LOCALES)])
        return [kind, method, locale, given if self.random() < 0.9 else {}, args]

    def number(self):
        special = self.pick("0 -0 1 -1 2 NaN Infinity -Infinity 1.005 2.5 999999.5 1e21 5e-324")
        scaled = round(self.uniform(-1, 3) * 10 ** self.randint(-4, 13), self.randint(0, 8))
        return ["number", str(self.choice([special, scaled, scaled, self.randint(-3, 130)]))]

    def date(self):
        midnight = self.randint(0, 21_000) * 86_400_000
        usual = self.randint(0, 2 * 10**12)
        ancient = self.randint(-(10**14), 10**14)
        return ["date", self.choice([midnight, midnight + 43_200_000, usual, usual, ancient])]

    def word(self):
        letters = self.choice([LETTERS, [chr(code) for code in range(128)], "aAbB"])
        return "".join(self.choices(letters, k=self.randint(0, 4)))

    def words(self):
        return [self.word() for _ in range(self.randint(0, 5))]

    def NumberFormat(self):
        whole = self.randint(-(10**25), 10**25)
        value = self.choice([*[self.number()] * 8, ["bigint", str(whole)]])
        return self.case(
            NUMBER,
            ("NumberFormat", "format", self.choice([value, value, f" {whole}.125", "0x1f", None])),
            ("NumberFormat", "formatToParts", value),
            ("NumberFormat", "formatRange", value, self.number()),
            ("NumberFormat", "resolvedOptions"),
            ("method", "toLocaleString", value),
        )

    def DateTimeFormat(self):
        date = self.date()
        return self.case(
            self.choice([DATE, DATE, STYLED_DATE]),
            ("DateTimeFormat", "format", date),
            ("DateTimeFormat", "formatToParts", date),
            ("DateTimeFormat", "formatRange", date, date[1] + 7 ** self.randint(0, 13)),
            ("DateTimeFormat", "resolvedOptions"),
            ("method", self.pick("toLocaleString toLocaleDateString toLocaleTimeString"), date),
        )

    def Collator(self):
        a = self.word()
        b = self.choice([self.word(), a.swapcase(), a + self.word()])
        return self.case(
            COLLATOR,
            ("Collator", "compare", a, b),
            ("Collator", "resolvedOptions"),
            ("method", "localeCompare", a, b),
            ("method", self.pick("toLocaleUpperCase toLocaleLowerCase"), a),
        )

    def PluralRules(self):
        select = ("PluralRules", "select", self.number())
        return self.case(PLURAL, select, select, ("PluralRules", "resolvedOptions"))

    def ListFormat(self):
        items = self.words()
        calls = [("ListFormat", method, items) for method in ("format", "formatToParts")]
        return self.case(LIST, *calls, ("ListFormat", "resolvedOptions"))

    def RelativeTimeFormat(self):
        value = self.choice([self.number(), self.randint(-2, 2)])
        unit = self.pick("year quarter month weeks day days hour minute seconds decade")
        calls = [("RelativeTimeFormat", name, value, unit) for name in ("format", "formatToParts")]
        return self.case(RELATIVE, *calls, ("RelativeTimeFormat", "resolvedOptions"))

    def DisplayNames(self):
        type = self.pick([*CODES])
        of = ("DisplayNames", "of", self.pick(CODES[type]))
        case = self.case(DISPLAY, of, of, ("DisplayNames", "resolvedOptions"))
        case[3]["type"] = type
        return case

    def Segmenter(self):
        segment = ("Segmenter", "segment", self.pick([" ", ". ", ""]).join(self.words()))
        table = {"granularity": (0.8, "grapheme word sentence")}
        return self.case(table, segment, segment, ("Segmenter", "resolvedOptions"))

    def Locale(self):
        members = "toString baseName language script region numeric weekInfo maximize minimize"
        kind, member, _, options, args = self.case(LOCALE, ("Locale", self.pick(members)))
        return [kind, member, self.pick(LOCALES), options, args]
