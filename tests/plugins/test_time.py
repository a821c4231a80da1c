import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SECONDS_MAX = 8_640_000_000_000


@pytest.mark.parametrize(
    ("ms", "zone", "shown"),
    [
        (-0.5, "UTC", "1969-12-31 23:59:59"),
        (0, "Asia/Kolkata", "1970-01-01 05:30:00"),
        (-62135596800000, "UTC", "0001-01-01 00:00:00"),
        (8.64e15, "America/New_York", "275760-09-12 20:00:00"),
        (-8.64e15, "UTC", "-271821-04-20 00:00:00"),
    ],
)
def test_clock(job, ms, zone, shown):
    assert " ".join(job("time.clock", ms, zone=zone).values()) == shown


@pytest.mark.parametrize(
    ("date", "time", "utc"), [("2027-03-14", "02:30", "07:00"), ("2027-11-07", "01:30", "05:30")]
)
def test_skipped_and_repeated_times(job, date, time, utc):
    ms = job("time.instant", {"date": date, "time": time}, zone="America/New_York")
    assert job("time.clock", ms) == {"date": date, "time": f"{utc}:00"}


@settings(derandomize=True, deadline=None)
@given(st.integers(-SECONDS_MAX, SECONDS_MAX))
def test_instant_undoes_clock(job, seconds):
    clock = job("time.clock", seconds * 1000, zone="Etc/GMT+5")
    assert job("time.instant", clock, zone="Etc/GMT+5") == seconds * 1000


@pytest.mark.parametrize(
    ("call", "first", "zone"),
    [
        *[("clock", ms, "UTC") for ms in (8.65e15, float("nan"), "0")],
        *[("clock", 0, zone) for zone in ("Mars/Base", "../x", "", "localtime")],
        *[("instant", {"date": d, "time": "00:00"}, "UTC") for d in ("2027-02-29", "2027-1-2")],
        *[("instant", {"date": "2027-01-02", "time": t}, "UTC") for t in ("24:00", "00:00:60")],
        ("instant", {"date": "999999-01-01", "time": "00:00"}, "UTC"),
        ("instant", {"date": "2027-01-02"}, "UTC"),
        ("instant", {"date": "2027-01-02", "time": "00:00", "zone": "UTC"}, "UTC"),
    ],
)
def test_bad_input(job, call, first, zone):
    assert job.error(f"time.{call}", first, zone=zone).startswith("bad_input")
