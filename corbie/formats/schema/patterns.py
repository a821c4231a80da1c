"""JavaScript's regular expressions, which are also those of JSON Schema."""

import functools

from regress import Regex, RegressError

PATTERN_CHARACTERS_MAX = 10_000  # Compiling recurses natively, once for each alternative.


def compile_pattern(source: str, flags: str) -> Regex:
    """Raises ValueError with the cause."""
    if len(source) > PATTERN_CHARACTERS_MAX:
        raise ValueError(f"it is longer than {PATTERN_CHARACTERS_MAX} characters")
    try:
        return Regex(source, flags)
    except RegressError as error:
        raise ValueError(str(error).lower()) from None


@functools.lru_cache(maxsize=256)
def schema_pattern(source: str) -> Regex:
    r"""In Unicode mode, unless it uses what only the older mode takes, such as `[\w-.]`."""
    try:
        return compile_pattern(source, "u")
    except ValueError:
        return compile_pattern(source, "")
