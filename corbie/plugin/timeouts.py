"""The option `timeout`, and other lengths of time."""

from typing import Annotated

from corbie.core.units import parse_duration
from corbie.plugin.checking import Mismatch, Via
from corbie.plugin.context import Context

_SECONDS_MAX = 20 * 24 * 3600  # As good as for ever, and the most that `poll` can wait.


def _to_seconds(job: Context, value: float | str) -> float:
    if not (seconds := _to_seconds_or_zero(job, value, "more than zero")):
        raise Mismatch("must be more than zero")
    return seconds


def _to_seconds_or_zero(_: Context, value: float | str, least: str = "zero or more") -> float:
    try:
        seconds = parse_duration(value) / 1000 if isinstance(value, str) else value
    except ValueError as error:
        raise Mismatch(f"must be seconds or a duration: {error}") from None
    if seconds < 0:
        raise Mismatch(f"must be {least}")
    return min(seconds, _SECONDS_MAX)


Seconds = Annotated[float, Via(float | str, _to_seconds)]
"""A script writes a number of seconds, or a duration such as `"250ms"`."""

SecondsOrZero = Annotated[float, Via(float | str, _to_seconds_or_zero)]
