"""The option `timeout`."""

from typing import Annotated

from corbie.core.units import parse_duration
from corbie.plugin.checking import Mismatch, Via
from corbie.plugin.context import Context

_SECONDS_MAX = 20 * 24 * 3600  # As good as for ever, and the most that `poll` can wait.


def _to_seconds(_: Context, value: float | str) -> float:
    try:
        seconds = parse_duration(value) / 1000 if isinstance(value, str) else value
    except ValueError as error:
        raise Mismatch(f"must be seconds or a duration: {error}") from None
    if seconds <= 0:
        raise Mismatch("must be more than zero")
    return min(seconds, _SECONDS_MAX)


Seconds = Annotated[float, Via(float | str, _to_seconds)]
"""A script writes a number of seconds, or a duration such as `"250ms"`."""
