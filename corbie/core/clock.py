"""Wall-clock times in a time zone, and the times at which timers fire."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo

from corbie.core.encoding import Stored, tagged
from corbie.core.jsontext import quote
from corbie.core.units import parse_duration

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MS = timedelta(milliseconds=1)


@tagged("ClockTime")
class ClockTime(Stored, frozen=True):
    """A time of day in a zone, on one weekday (Monday is 0) or on every day."""

    weekday: int | None
    hour: int
    minute: int
    zone: str


def zone_named(name: str) -> tzinfo:
    """The IANA zone `name`. Raises ValueError with advice."""
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    # Zone folders also hold files that differ from one computer to the next, such as `localtime`.
    if re.fullmatch(r"[A-Z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", name, re.ASCII):
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
    raise ValueError(f"{quote(name)} is not a time zone; write an IANA name such as Europe/Oslo")


def instant_of(local: datetime, zone: tzinfo) -> int:
    """When clocks in `zone` show the naive time `local`, in milliseconds since 1970.

    A time that the clocks skip gives the moment of the jump; one they show twice gives the first.
    """
    first, second = ((local.replace(tzinfo=zone, fold=fold) - _EPOCH) // _MS for fold in (0, 1))
    if first <= second:
        return first
    before, after = second, first  # In a gap, the two readings lie on either side of the jump.
    while after - before > 1:
        middle = (before + after) // 2
        if _local_at(middle, zone) < local:
            before = middle
        else:
            after = middle
    return after


def parse_timer(text: object) -> int | ClockTime:
    """A duration in milliseconds, or `[weekday] HH:MM [zone]`. Raises ValueError with advice."""
    if not isinstance(text, str) or ":" not in text:
        try:
            return parse_duration(text)
        except ValueError as error:
            raise ValueError(f'{error}, or a clock time like "fri 07:30 Europe/Oslo"') from None
    found = re.fullmatch(r"(?:([A-Za-z]+) +)?([01][0-9]|2[0-3]):([0-5][0-9])(?: +(\S+))?", text)
    if not found:
        raise ValueError(
            f"{quote(text)} is not a clock time; write [weekday] HH:MM [zone] with a two-digit "
            'hour, like "07:30" or "fri 16:00 Europe/Oslo"'
        )
    weekday, hour, minute, zone = found.groups()
    zone_named(zone := zone or "UTC")
    return ClockTime(_weekday_named(weekday) if weekday else None, int(hour), int(minute), zone)


def due_ms(timer: int | ClockTime, now_ms: int) -> int:
    """When a timer that is set at `now_ms` fires. A clock time is always strictly later."""
    if isinstance(timer, int):
        return now_ms + timer
    zone = zone_named(timer.zone)
    local = datetime.combine(_local_at(now_ms, zone).date(), time(timer.hour, timer.minute))
    while timer.weekday not in (None, local.weekday()) or instant_of(local, zone) <= now_ms:
        local += timedelta(days=1)
    return instant_of(local, zone)


def _local_at(ms: int, zone: tzinfo) -> datetime:
    return (_EPOCH + ms * _MS).astimezone(zone).replace(tzinfo=None)


def _weekday_named(name: str) -> int:
    for number, weekday in enumerate(_WEEKDAYS):
        if name.lower() in (weekday, weekday[:3]):
            return number
    raise ValueError(f"{quote(name)} is not a weekday; write one like fri or Friday")
