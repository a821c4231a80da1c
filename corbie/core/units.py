"""Durations and sizes, as people write them."""

import re

from corbie.core.limits import GIB, KIB, MIB

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_UNIT_BYTES = {"": 1, "k": KIB, "m": MIB, "g": GIB}
_DURATION_MS_MAX = 100 * 366 * _UNIT_MS["d"]


def parse_duration(text: object) -> int:
    """Milliseconds in `250ms`, `1h30m`, `1.5h` or `3d`. Raises ValueError with advice."""
    if not isinstance(text, str) or not re.fullmatch(
        rf"{_NUMBER}d|(?:{_NUMBER}(?:ms|h|m|s))+", text, re.ASCII
    ):
        raise ValueError(
            f"{_shown(text)} is not a duration; write one like 250ms, 45s, 1h30m or 3d"
        )
    parts = re.findall(rf"({_NUMBER})(ms|[dhms])", text)
    total = round(sum(float(number) * _UNIT_MS[unit] for number, unit in parts))
    if total > _DURATION_MS_MAX:
        raise ValueError(f"{_shown(text)} is longer than the longest duration, 100 years")
    return total


def parse_size(text: object) -> int:
    """Bytes in `512`, `64KB` or `1.5GiB` (powers of 1024). Raises ValueError with advice."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmg])i?b|b)?", str(text), re.ASCII | re.IGNORECASE)
    if not match:
        raise ValueError(f"{_shown(text)} is not a size; write one like 512KB, 64MB or 2GB")
    return int(float(match[1]) * _UNIT_BYTES[(match[2] or "").lower()])


def format_duration(ms: float) -> str:
    """A short form that `parse_duration` reads."""
    if ms < 1000:
        return f"{ms:.0f}ms"
    if ms < 60_000:
        return f"{ms / 1000:.3g}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (seconds, "s")) if n)


def format_size(size: int) -> str:
    """A short form that `parse_size` reads."""
    for unit, scale in (("GB", GIB), ("MB", MIB), ("KB", KIB)):
        if size >= scale:
            return f"{round(size / scale, 1):g}{unit}"
    return f"{size}B"


def _shown(value: object) -> str:
    return f'"{value[:60]}"' if isinstance(value, str) else str(value)[:60]
