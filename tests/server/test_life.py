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

from corbie.base.errors import UsageError
from corbie.runs.model import now_ms
from corbie.server.schedules import next_time_ms
from tests.support.command import corbie, descendants, eventually, is_running
from tests.support.server import ASKING, SPIN, Server, definition, script
from tests.support.site import serve

YEARLY = "0 0 1 1 *"


def test_every_acknowledged_run_finishes_after_a_kill(tmp_path):
    with Server(tmp_path) as server:
        client, acknowledged = server.tenant(rate=10_000), {}
        client.ok("PUT", "/machines/m", script("for (let i = 0; i < 1e5; i++); return input"))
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
        "import corbie.permissions.landlock as landlock, corbie.__main__ as command;"
        " landlock.version = lambda: 0; command.main()"
    )
    command = [sys.executable, "-c", old_kernel, "serve", "--listen", "127.0.0.1:0"]
    command += ["--store", tmp_path]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, "--without landlock" in refused.stderr) == (1, True)
    with subprocess.Popen([*command, "--without", "landlock"], stdout=subprocess.PIPE) as told:
        line = told.stdout.readline()
        told.terminate()
    assert line.endswith(b"walls up: wasm, seccomp, limits; walls down: landlock\n")


def test_an_address_that_cannot_be_used_is_told_plainly(server):
    taken = server.url.removeprefix("http://")
    assert "already in use" in corbie("serve", "--listen", taken, status=1).stderr
    assert "HOST:PORT" in corbie("serve", "--listen", ":80", status=2).stderr
    assert "127.0.0.1:8420" in corbie("serve", "--help").stdout


def scheduled(server, upload, **plan):
    """A client, and a function that makes a time of its schedule come and gives the schedule."""
    client = server.tenant()
    client.ok("PUT", "/machines/m", upload)
    next = client.ok("PUT", "/schedules/s", {"machine": "m", "cron": YEARLY, **plan})["next"]

    def come(due_ms):
        sql = "UPDATE schedules SET due_ms = ? WHERE tenant LIKE ?"
        server.sql(sql, due_ms, f"{client.name}.%")
        return eventually(lambda: (s := client.ok("GET", "/schedules/s"))["next"] == next and s)

    return client, come


def test_a_time_that_is_served_again_as_after_a_crash_starts_no_second_run(server):
    client, come = scheduled(server, script("return input"), input={"a": 1})
    due_ms = now_ms()
    run = client.ok("GET", f"/runs/{come(due_ms)['last_run']}", wait=30)
    assert (run["output"], run["schedule"]) == ({"a": 1}, "s")
    assert come(due_ms)["last_run"] == run["id"]
    assert len(client.ok("GET", "/runs", label="corbie.schedule=s")["runs"]) == 1


@pytest.mark.parametrize(("overlap", "count"), [("skip", 1), ("allow", 2)])
def test_overlap(server, overlap, count):
    client, come = scheduled(server, ASKING, overlap=overlap)
    come(now_ms())
    assert bool(come(now_ms())["skipped"]) == (overlap == "skip")
    assert len(client.ok("GET", "/runs")["runs"]) == count


@pytest.mark.parametrize(("missed", "count"), [("once", 1), ("skip", 0)])
def test_missed_times(server, missed, count):
    client, come = scheduled(server, script("1"), missed=missed)
    come(now_ms() - 5 * 365 * 24 * 3600 * 1000)
    assert len(client.ok("GET", "/runs")["runs"]) == count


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
