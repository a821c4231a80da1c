from datetime import datetime

import pytest

from corbie.core.clock import due_ms, parse_timer


def ms(text):
    return int(datetime.fromisoformat(text + "Z").timestamp() * 1000)


@pytest.mark.parametrize(
    ("timer", "now", "due"),
    [
        ("1h30m", "2027-01-15 08:00", "2027-01-15 09:30"),
        ("08:01", "2027-01-15 08:00", "2027-01-15 08:01"),
        ("08:00", "2027-01-15 08:00", "2027-01-16 08:00"),
        ("FRI 08:00", "2027-01-15 08:00", "2027-01-22 08:00"),
        ("Saturday 01:00 Asia/Tokyo", "2027-01-15 08:00", "2027-01-15 16:00"),
        ("02:15 Europe/Oslo", "2027-03-27 12:00", "2027-03-28 01:00"),  # The clocks skip it.
        ("02:15 Europe/Oslo", "2027-03-28 01:00", "2027-03-29 00:15"),
        ("02:15 Europe/Oslo", "2027-10-30 12:00", "2027-10-31 00:15"),  # They show it twice.
        ("02:15 Europe/Oslo", "2027-10-31 00:15", "2027-11-01 01:15"),
        ("02:10 Australia/Lord_Howe", "2027-10-02 00:00", "2027-10-02 15:30"),
    ],
)
def test_when_a_timer_fires(timer, now, due):
    assert due_ms(parse_timer(timer), ms(now)) == ms(due)


@pytest.mark.parametrize(
    ("timer", "cause"),
    [
        ("7:30", "two-digit"),
        ("24:00", "not a clock time"),
        ("fr 07:30", "not a weekday"),
        ("07:30 Mars/Base", "not a time zone"),
        ("07:30 Europe", "not a time zone"),
        ("07:30 localtime", "not a time zone"),
        ("07:30 ../UTC", "not a time zone"),
        ("soon", "not a duration"),
        (5, "not a duration"),
    ],
)
def test_a_bad_timer_names_the_cause(timer, cause):
    with pytest.raises(ValueError, match=cause):
        parse_timer(timer)
