"""The host's half of `Intl`, on ICU, which is also what Node uses.

The guest names a formatter by a key: the JSON of its kind, its locales and its options. A request
is a key, a method and its arguments, so an answer depends on nothing but the request, and a
recording need not hold it. Where ECMA-402 leaves a choice, the answer is that of Node 20.
"""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from corbie.core.values import Value
from corbie.sandbox.intl.dates import DateTimeFormat, RelativeTimeFormat
from corbie.sandbox.intl.locales import Locale, Locales
from corbie.sandbox.intl.names import DisplayNames
from corbie.sandbox.intl.numbers import NumberFormat, PluralRules
from corbie.sandbox.intl.options import IntlError, IntlOptions
from corbie.sandbox.intl.text import Collator, ListFormat, Segmenter
from corbie.sandbox.wire import MalformedMessage

_FORMATTERS_MAX = 256  # Each holds up to about 100 KB of ICU's memory.
_KEY_CHARACTERS_MAX = 4096
_KINDS: dict[str, Callable[[list[str], IntlOptions], object]] = {
    "Collator": Collator,
    "DateTimeFormat": DateTimeFormat,
    "DisplayNames": DisplayNames,
    "ListFormat": ListFormat,
    "Locale": Locale,
    "Locales": Locales,
    "NumberFormat": NumberFormat,
    "PluralRules": PluralRules,
    "RelativeTimeFormat": RelativeTimeFormat,
    "Segmenter": Segmenter,
    **{name: partial(DateTimeFormat, method=name) for name in DateTimeFormat.METHODS},
}


def answer(key: str, method: str, args: list[Value]) -> Value:
    """The method's result, or `{error, message}` for the guest to throw."""
    try:
        if len(key) > _KEY_CHARACTERS_MAX:
            raise IntlError(f"the locales and options exceeded {_KEY_CHARACTERS_MAX} characters")
        if method.startswith("_"):
            raise AttributeError(method)
        return getattr(_formatter(key), method)(*args)
    except IntlError as error:
        return {"error": error.type, "message": str(error)}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise MalformedMessage("it is not a request of Intl") from error


@lru_cache(_FORMATTERS_MAX)
def _formatter(key: str) -> Any:
    kind, locales, options = json.loads(key)
    return _KINDS[kind](locales, IntlOptions(options))
