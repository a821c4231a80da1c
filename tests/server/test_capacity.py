"""What the server bounds over all tenants, and what it says of its own health."""

import shutil
from pathlib import Path

import httpx
import pytest

from corbie.jobs.parent.capacity import Slots
from tests.support.command import descendants, eventually
from tests.support.server import Server, definition, script
from tests.support.site import serve


def jobs(server):
    """How many run, and how many are queued."""
    lines = httpx.get(f"{server.url}/metrics", trust_env=False).text.splitlines()
    return [float(line.split()[1]) for line in lines if line.startswith("corbie_jobs{")]


def test_noisy_tenants_leave_room_for_a_quiet_one(tmp_path):
    with serve() as site, Server(tmp_path, "--workers", 4) as server:
        waiting = script(f"http.get('{site.url}/slow?seconds=60')", allow=["network"])
        first, second = (server.tenant(f"net:{site.address}") for _ in range(2))
        ids = [
            (client, client.start(waiting)["id"]) for _ in range(4) for client in (first, second)
        ]
        eventually(lambda: jobs(server) == [3, 5])
        for _ in range(5):
            assert server.tenant().run(script("return 1"))["output"] == 1
        assert jobs(server) == [3, 5]
        # The keeper, the template, 4 for jobs and 2 for computations, with those that are idle.
        eventually(lambda: len(descendants(server.process.pid)) <= 8, 5)
        for client, id in ids:
            client.ok("POST", f"/runs/{id}/cancel")
        eventually(lambda: jobs(server) == [0, 0])
        assert first.run(script("return 2"))["output"] == 2


def test_a_free_slot_goes_to_whoever_holds_fewest_and_then_in_turn():
    slots, started = Slots(3), []

    def queue(tenant):
        def start_one():
            slots.take(tenant)
            started.append(tenant)
            return True

        slots.queue(tenant, start_one)
        slots.serve()

    for tenant in "abcde":
        queue(tenant)
    for tenant in "aaabcde":
        slots.release(tenant)
        slots.serve()
    assert "".join(started) == "aaabcadebc"


@pytest.mark.parametrize(
    "upload",
    [
        script("return Array(4e6).fill({})"),
        script("return Array(40).fill('x'.repeat(1e6))"),
        script("emit('e', Array(4e6).fill([]))"),
        definition(
            "flow: f\nstages: { a: { job: ./a.js } }\noutput: ${Array(4e6).fill([])}", a="1"
        ),
    ],
    ids=["result", "text", "emit", "expression"],
)
def test_a_large_value_is_refused_before_it_is_built(tmp_path, upload):
    with Server(tmp_path) as server:
        assert "the quota memory (256MB)" in server.tenant().run(upload)["error"]
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 150_000


def test_a_large_table_is_within_the_bound(client):
    row = {f"column{n}": "some text" for n in range(10)}
    machine = "flow: f\nstages: { a: { job: ./a.js } }\noutput: 1"
    assert client.run(definition(machine, a=f"return Array(1e5).fill({row})"))["status"] == "done"


def test_health_fails_while_no_job_can_start(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with Server(tmp_path) as server:
        client, upload = server.tenant(), script("fs.write('a', { text: '' })", allow=["disk"])
        client.ok("PUT", "/machines/m", upload)

        def health():
            return httpx.get(f"{server.url}/health", timeout=60, trust_env=False).status_code

        def run():
            return client.ok("POST", "/runs", {"machine": "m"}, wait=60)

        assert (run()["status"], health()) == ("done", 200)
        shutil.rmtree(temporary, ignore_errors=True)
        assert run()["status"] == "done"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.touch()
        eventually(lambda: health() == 503)
        assert run()["error"] == "cannot start a worker; the operator's log has the cause"
        eventually(lambda: any("Not a directory" in line.get("error", "") for line in server.log()))
        temporary.unlink()
        eventually(lambda: health() == 200)
        assert run()["status"] == "done"
