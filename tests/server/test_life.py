"""Starting, crashing, draining, and what the server does unasked."""

import signal
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import datetime

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.errors import UsageError
from corbie.engine.model import now_ms
from corbie.hosting.cron import next_time_ms
from tests.support.command import corbie, descendants, eventually, is_running
from tests.support.server import ASKING, SPIN, Server, definition, script
from tests.support.site import serve

YEARLY = "0 0 1 1 *"


def test_every_acknowledged_run_finishes_after_a_kill(tmp_path):
    with Server(tmp_path) as server:
        client, acknowledged = server.tenant(rate=10_000), {}
        client.ok("PUT", "/machines/m", script("for (let i = 0; i < 3e6; i++); return input"))
        waiting = client.start(ASKING)["id"]
        (ticket,) = eventually(lambda: client.ok("GET", f"/runs/{waiting}/tickets"))

        def flood(first):
            with suppress(httpx.TransportError):
                for n in range(first, 10**9, 4):
                    acknowledged[client.ok("POST", "/runs", {"machine": "m", "input": n})["id"]] = n

        threads = [threading.Thread(target=flood, args=(first,)) for first in range(4)]
        for thread in threads:
            thread.start()
        eventually(lambda: len(acknowledged) > 150)
        workers = descendants(server.process.pid)
        server.stop(signal.SIGKILL)
        for thread in threads:
            thread.join()
        assert server.sql("SELECT count(*) FROM trees WHERE is_live")[0][0] > 1
        eventually(lambda: not any(map(is_running, workers)))
        server.start()
        outputs = {id: client.ok("GET", f"/runs/{id}", wait=60)["output"] for id in acknowledged}
        assert outputs == acknowledged
        client.ok("POST", f"/runs/{waiting}/reply", {"ticket": ticket["value"], "answer": 7})
        assert client.ok("GET", f"/runs/{waiting}", wait=60)["output"] == 7


def test_sigterm_lets_a_running_job_finish_and_keeps_the_rest_for_the_next_start(tmp_path):
    with serve() as site, Server(tmp_path) as server:
        client = server.tenant(f"net:{site.address}", jobs=1)
        upload = script(f"http.get('{site.url}/slow?seconds=' + input)", allow=["network"])
        running, queued = (client.start(upload, input=seconds)["id"] for seconds in (1, 0))
        with (
            client.connect(f"GET /v1/runs/{running}?wait=60") as first,
            client.connect(f"GET /v1/runs/{queued}?wait=60") as second,
        ):
            eventually(lambda: site.requests)
            assert server.stop() == 0
            assert b'"status":"done"' in first.makefile("rb").read()
            assert b'"status":"running"' in second.makefile("rb").read()
        assert len(site.requests) == 1
        server.start()
        assert client.ok("GET", f"/runs/{queued}", wait=60)["status"] == "done"
        assert len(site.requests) == 2


def test_a_drain_has_an_end_and_the_next_start_collects(tmp_path):
    with Server(tmp_path, "--drain", "50ms") as server:
        client = server.tenant()
        old = client.run(definition("flow: f\nkeep: 1ms\nstages: { a: { job: ./a.js } }", a="1"))
        spinning = client.start(SPIN, wait=0.1)
        assert server.stop() == 0
        server.start()
        eventually(lambda: client.get(f"/runs/{old['id']}").status_code == 404)
        assert client.ok("GET", f"/runs/{spinning['id']}")["status"] == "running"
        workers = descendants(server.process.pid)
        assert server.stop(signal.SIGINT) == 130
        eventually(lambda: not any(map(is_running, workers)))


def test_it_does_not_start_without_a_wall_unless_told_to(server, tmp_path):
    assert server.announced["walls"] == ["landlock", "seccomp", "limits"]
    old_kernel = (
        "import corbie.platform.landlock as landlock, corbie.__main__ as command;"
        " landlock.version = lambda: 0; command.main()"
    )
    command = [sys.executable, "-c", old_kernel, "serve", "--listen", "127.0.0.1:0"]
    command += ["--store", tmp_path]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, "--without landlock" in refused.stderr) == (1, True)
    with subprocess.Popen([*command, "--without", "landlock"], stdout=subprocess.PIPE) as told:
        line = told.stdout.readline()
        told.terminate()
    assert line.endswith(b"confinement: wasm, seccomp, limits; without: landlock\n")


def test_an_address_that_cannot_be_used_is_told_plainly(server):
    taken = server.url.removeprefix("http://")
    assert "already in use" in corbie("serve", "--listen", taken, status=1).stderr
    assert "HOST:PORT" in corbie("serve", "--listen", ":80", status=2).stderr
    assert "127.0.0.1:8420" in corbie("serve", "--help").stdout


def test_overlap_missed_times_and_a_time_that_is_served_again_as_after_a_crash(server):
    client, now, years = server.tenant(), now_ms(), 5 * 365 * 24 * 3600 * 1000
    client.ok("PUT", "/machines/m", ASKING)
    # Its plan, the two times that come, how many runs start, and why the second time starts none.
    cases = {
        "again": ({"overlap": "allow", "input": {"a": 1}}, (now, now), 1, None),
        "overlap-skip": ({}, (now, now + 1), 1, "still going"),
        "overlap-allow": ({"overlap": "allow"}, (now, now + 1), 2, None),
        "missed-once": ({"overlap": "allow"}, (now - 2 * years, now - years), 2, None),
        "missed-skip": ({"missed": "skip"}, (now - 2 * years, now - years), 0, "was missed"),
    }
    for name, (plan, *_) in cases.items():
        put = client.ok("PUT", f"/schedules/{name}", {"machine": "m", "cron": YEARLY, **plan})
    for turn in range(2):  # All at once, since the server looks once a second.
        for name, (_, times, *_) in cases.items():
            sql = "UPDATE schedules SET due_ms = ? WHERE tenant LIKE ? AND name = ?"
            server.sql(sql, times[turn], f"{client.name}.%", name)
        eventually(lambda: {s["next"] for s in client.ok("GET", "/schedules")} == {put["next"]})
    for name, (*_, count, why) in cases.items():
        schedule = client.ok("GET", f"/schedules/{name}")
        runs = client.ok("GET", "/runs", label=f"corbie.schedule={name}")["runs"]
        assert [run["schedule"] for run in runs] == [name] * count
        assert schedule["last_run"] == (runs[0]["id"] if runs else None)
        assert why in schedule["skipped"] if why else schedule["skipped"] is None
    again = client.ok("GET", "/schedules/again")["last_run"]
    assert client.ok("GET", f"/runs/{again}/order")["input"] == {"a": 1}


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2031-03-30T00:00+01:00", "2031-03-30T03:00+02:00"),
        ("30 2 * * *", "2031-10-26T00:00+02:00", "2031-10-26T02:30+02:00"),
        ("30 2 * * *", "2031-10-26T02:30+02:00", "2031-10-27T02:30+01:00"),
        ("30 2 * * *", "2031-10-26T02:10+01:00", "2031-10-27T02:30+01:00"),
        ("*/30 * * * *", "2031-10-26T02:30+02:00", "2031-10-26T02:00+01:00"),
        ("0 9 * * mon-fri", "2031-01-03T09:00+01:00", "2031-01-06T09:00+01:00"),
    ],
)
def test_times_around_a_change_of_the_clocks(cron, after, expected):
    after_ms, expected_ms = (
        int(datetime.fromisoformat(t).timestamp()) * 1000 for t in (after, expected)
    )
    assert next_time_ms(cron, "Europe/Oslo", after_ms) == expected_ms


@pytest.mark.parametrize(
    "plan",
    [{"cron": "* * * * * *"}, {"cron": "0 0 31 2 *"}, {"cron": "61 * * * *"}, {"zone": "../UTC"}],
)
def test_a_bad_schedule(client, plan):
    client.ok("PUT", "/machines/m", script("1"))
    response = client.put("/schedules/s", json={"machine": "m", "cron": YEARLY, **plan})
    assert (response.status_code, client.ok("GET", "/schedules")) == (422, [])


PIECES = st.sampled_from([*"*/-,#LW0157", "31", "feb", "mon", "9" * 30])
FIELDS = st.just("*") | st.lists(PIECES, min_size=1, max_size=4).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(FIELDS, min_size=5, max_size=5))
def test_any_cron_line_gives_a_later_time_or_a_clear_error(fields):
    with suppress(UsageError):
        found = next_time_ms(" ".join(fields), "Australia/Lord_Howe", 2 * 10**12)
        assert found is None or found > 2 * 10**12
