"""The times that a cron line gives. cronsim finds them, once the line is in the form it takes."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

from corbie.core.clock import zone_named
from corbie.core.errors import UsageError
from corbie.core.jsontext import quote

_ADVICE = 'write minute, hour, day, month and weekday, like "30 7 * * mon-fri"'
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY_NUMBERS = range(8)  # Both 0 and 7 are Sunday.
# For each field, its values and their names.
_FIELDS: list[tuple[range, dict[str, int]]] = [
    (range(60), {}),
    (range(24), {}),
    (range(1, 32), {}),
    (range(1, 13), {name: number for number, name in enumerate(_MONTHS, 1)}),
    (_WEEKDAY_NUMBERS, {name: number for number, name in enumerate(_WEEKDAYS)}),
]
_RANGE = re.compile(r"(\w+)-(\w+)(?:/0*([1-9][0-9]*))?")


def next_time_ms(cron: str, zone: str, after_ms: int) -> int | None:
    """The first time after `after_ms`, if there is one. Raises `UsageError`."""
    try:
        start = datetime.fromtimestamp(after_ms // 1000, zone_named(zone))
    except ValueError as error:
        raise UsageError(str(error)) from None
    try:
        # From within an hour that the clocks repeat, a fixed time in it comes out as past.
        times = (round(time.timestamp()) * 1000 for time in CronSim(_plain(cron), start))
        return next((ms for ms in times if ms > after_ms), None)
    except (CronSimError, ValueError) as error:
        text = f"{quote(cron)} is not a cron line: {str(error).lower()}; {_ADVICE}"
        raise UsageError(text) from None


def _plain(cron: str) -> str:
    """The same line in five fields, with no range that wraps."""
    line = cron.strip().lower()
    if line.startswith("@"):
        if line not in _SHORTHANDS:
            raise ValueError(f"the names with @ are {', '.join(_SHORTHANDS)}")
        return _SHORTHANDS[line]
    if len(fields := line.split()) != len(_FIELDS) or not cron.isascii():
        raise ValueError("it must have five fields")
    return " ".join(
        ",".join(_unwrapped(term, *kind) for term in field.split(","))
        for field, kind in zip(fields, _FIELDS, strict=True)
    )


def _unwrapped(term: str, values: range, names: dict[str, int]) -> str:
    """A range that wraps, like `22-2` or `fri-mon/2`, as a list. Any other term stays as it is."""
    if not (found := _RANGE.fullmatch(term)):
        return term
    first, last = (int(end) if end.isdigit() else names.get(end, -1) for end in found.group(1, 2))
    if first <= last or first not in values or last not in values:
        return term
    covered = [*range(first, values.stop), *range(values.start, last + 1)]
    if values is _WEEKDAY_NUMBERS:
        covered.remove(7)  # Sunday counts once in a step.
    return ",".join(map(str, covered[:: int(found[3] or 1)]))
