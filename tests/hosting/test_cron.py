from datetime import UTC, datetime

import pytest

from corbie import UsageError
from corbie.hosting.cron import next_time_ms

START_MS = round(datetime(2031, 3, 5, 11, 30, tzinfo=UTC).timestamp() * 1000)


def times(cron):
    found = [START_MS]
    for _ in range(40):
        found.append(next_time_ms(cron, "Europe/Oslo", found[-1]))
    return found


@pytest.mark.parametrize(
    ("cron", "spelled_out"),
    [
        ("0 9 * * sat-sun", "0 9 * * 6,0"),
        ("0 9 * * SAT-Sun", "0 9 * * 6,0"),
        ("0 9 * * 6-0", "0 9 * * 6,0"),
        ("0 9 * * 6-7", "0 9 * * 6,0"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * 7-0", "0 9 * * 0"),
        ("0 9 * * 0-7", "0 9 * * *"),
        ("0 9 * * sun-7", "0 9 * * *"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * sun-sun", "0 9 * * 0"),
        ("0 9 * * wed,fri-mon", "0 9 * * 3,5,6,0,1"),
        ("0 9 * * fri-tue/2", "0 9 * * 5,0,2"),
        ("0 9 13 * sat-sun", "0 9 13 * 6,0"),
        ("0 22-02 * * *", "0 22,23,0,1,2 * * *"),
        ("0 21-4/3 * * *", "0 21,0,3 * * *"),
        ("50-10/7 * * * *", "50,57,4 * * * *"),
        ("0 0 30-2 * *", "0 0 30,31,1,2 * *"),
        ("0 0 1 Nov-FEB *", "0 0 1 11,12,1,2 *"),
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        (" @Daily ", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@WEEKLY", "0 0 * * sun"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 jan *"),
        ("@annually", "0 0 1 jan *"),
    ],
)
def test_a_line_gives_the_times_of_its_long_form(cron, spelled_out):
    assert times(cron) == times(spelled_out)


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("@reboot", "the names with @ are @hourly, @daily"),
        ("@daily 5", "the names with @ are"),
        ("0 24-2 * * *", "bad hour"),
        ("0 22-2/0 * * *", "bad hour"),
        ("0 0 5-0 * *", "bad day-of-month"),
        ("0 0 * sat-sun *", "bad month"),
        ("0 0 * * 8-1", "bad day-of-week"),
        ("0 0 * * 0sat-sun", "bad day-of-week"),
    ],
)
def test_a_bad_line_names_its_cause(cron, cause):
    with pytest.raises(UsageError, match=cause):
        next_time_ms(cron, "UTC", START_MS)
