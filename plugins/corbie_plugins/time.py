"""Converts between instants and what clocks show in a time zone, and sleeps. A script's own `Date`
is always in UTC.

```js
const start = time.instant({ date: "2027-06-01", time: "09:00" }, { zone: "Europe/Oslo" })
return time.clock(start, { zone: "Asia/Tokyo" })
// output: {"date": "2027-06-01", "time": "16:00:00"}
```

When clocks go forward, a time that they skip means the moment of the jump. When they go back, a
time that they show twice means the first.
"""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, TypedDict

from corbie.core.clock import instant_of, zone_named
from corbie.plugin.api import BadInput, Between, Context, Doc, Plugin, quote
from corbie.plugin.timeouts import SecondsOrZero

plugin = Plugin("time", __doc__)

_MS_MAX = 8_640_000_000_000_000  # The range of a JavaScript Date.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The calendar repeats every 400 years, which brings any year into the range of `datetime`.
_CYCLE_YEARS, _CYCLE_MS = 400, 146_097 * 86_400_000
_FIRST_YEAR, _LAST_YEAR = 1000, 9000

Zone = Annotated[str, Doc("an IANA name, such as Europe/Oslo")]


class Clock(TypedDict):
    date: Annotated[str, Doc("YYYY-MM-DD")]
    time: Annotated[str, Doc("HH:MM:SS; a script may leave out the seconds")]


@plugin.call(errors={BadInput: "the zone is unknown, or the instant is out of range"})
def clock(
    ms: Annotated[float, Between(-_MS_MAX, _MS_MAX), Doc("milliseconds since 1970")],
    *,
    zone: Zone = "UTC",
) -> Clock:
    """The date and time that clocks in the zone show at an instant."""
    cycles = _cycles_away(int(1970 + ms * _CYCLE_YEARS / _CYCLE_MS))
    since_epoch = timedelta(milliseconds=math.floor(ms) - cycles * _CYCLE_MS)
    wall = (_EPOCH + since_epoch).astimezone(_zone(zone))
    year = wall.year + cycles * _CYCLE_YEARS
    return {"date": f"{'-' * (year < 0)}{abs(year):04}-{wall:%m-%d}", "time": f"{wall:%H:%M:%S}"}


@plugin.call(errors={BadInput: "the date or time is impossible, or the zone is unknown"})
def instant(clock: Clock, *, zone: Zone = "UTC") -> int:
    """The milliseconds since 1970 at which clocks in the zone show a date and time."""
    date = re.fullmatch(r"(-?[0-9]{4,6})-([0-9]{2})-([0-9]{2})", clock["date"])
    time = re.fullmatch(r"([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", clock["time"])
    if not date:
        raise BadInput(f"{quote(clock['date'])} is not a date; write YYYY-MM-DD")
    if not time:
        raise BadInput(f"{quote(clock['time'])} is not a time of day; write HH:MM or HH:MM:SS")
    year, month, day = map(int, date.groups())
    hour, minute, second = map(int, time.groups("0"))
    cycles = _cycles_away(year)
    try:
        wall = datetime(year - cycles * _CYCLE_YEARS, month, day, hour, minute, second)
    except ValueError:
        raise BadInput(f"the calendar has no day {quote(clock['date'])}") from None
    ms = instant_of(wall, _zone(zone)) + cycles * _CYCLE_MS
    if abs(ms) > _MS_MAX:
        raise BadInput(f"{quote(clock['date'])} is outside the range of a Date")
    return ms


@plugin.call()
def sleep(
    job: Context, duration: Annotated[SecondsOrZero, Doc('seconds, or a duration such as "250ms"')]
) -> None:
    """Pauses the script. Timers that fall due meanwhile run afterwards."""
    job.sleep(duration)


def _cycles_away(year: int) -> int:
    return (year - min(max(year, _FIRST_YEAR), _LAST_YEAR)) // _CYCLE_YEARS


def _zone(name: str) -> tzinfo:
    try:
        return zone_named(name)
    except ValueError as error:
        raise BadInput(str(error)) from None
