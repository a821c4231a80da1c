"""`Intl.DisplayNames`: the names of languages, regions, scripts and currencies."""

import re
from collections.abc import Callable
from ctypes import c_int32
from typing import Any

from corbie.sandbox.intl import icu
from corbie.sandbox.intl.locales import Resolved, Tag
from corbie.sandbox.intl.options import IntlError, IntlOptions, present, quoted

# For each type: the form of a code, how it is made canonical, and ICU's function.
_TYPES: dict[str, tuple[str, Callable[[str], str], str]] = {
    "language": (".+", lambda code: Tag(code).base, "uldn_localeDisplayName"),
    "region": ("[A-Za-z]{2}|[0-9]{3}", str, "uldn_regionDisplayName"),
    "script": ("[A-Za-z]{4}", str, "uldn_scriptDisplayName"),
    "currency": ("[A-Za-z]{3}", str, "uldn_keyValueDisplayName"),
}
# UDisplayContext. Adding 1 gives the other value of each of the last three.
_NO_CAPITALIZATION, _STANDARD_NAMES, _FULL_LENGTH, _SUBSTITUTE = 0x100, 0, 0x200, 0x300


class DisplayNames:
    def __init__(self, locales: list[str], options: IntlOptions) -> None:
        locale = Resolved("", locales, options)
        if "type" not in options:
            raise IntlError('DisplayNames needs a type, as in { type: "region" }', "TypeError")
        self._type = options.choice("type", " ".join(_TYPES))
        style = options.choice("style", "long short narrow")
        fallback = options.choice("fallback", "code none")
        display = options.choice("languageDisplay", "dialect standard")
        is_language = self._type == "language"
        contexts = (c_int32 * 4)(
            _NO_CAPITALIZATION,
            _STANDARD_NAMES + (is_language and display == "dialect"),
            _FULL_LENGTH + (style != "long"),
            _SUBSTITUTE + (fallback == "none"),
        )
        self._names = icu.new("uldn_openForContext", locale.id(), contexts, len(contexts))
        self._resolved = present(
            locale=locale.tag,
            style=style,
            type=self._type,
            fallback=fallback,
            languageDisplay=display if is_language else None,
        )

    def resolved(self) -> dict[str, Any]:
        return self._resolved

    def of(self, code: str) -> str:
        """Empty if there is no name."""
        form, canonical, function = _TYPES[self._type]
        if not re.fullmatch(form, code[:100]):
            raise IntlError(f"{quoted(code)} is not the code of a {self._type}")
        key = [b"currency"] if self._type == "currency" else []
        encoded = canonical(code[:100]).encode()
        try:
            name = icu.text(function, self._names, *key, encoded)
        except IntlError:  # How ICU reports that it has no name, when it may not use the code.
            if self._resolved["fallback"] == "code":
                raise
            return ""
        # ICU gives the code of an unknown currency whatever it is told.
        return "" if key and name == code and self._resolved["fallback"] == "none" else name
