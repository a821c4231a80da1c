"""The same API, with the runs on a Temporal cluster."""

import httpx
import pytest

from tests.support.command import eventually
from tests.support.server import ASKING, SPIN, Server, definition, script
from tests.support.temporal import on_cluster, private_temporal_server, worker


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with private_temporal_server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture(scope="module")
def server(address, tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("server"), "--temporal", address) as server,
        worker(address, server.store),
    ):
        yield server
        assert [line for line in server.log() if line["event"] == "fault"] == []


def test_a_run_has_its_tenants_blobs_secrets_and_ceiling_and_is_hidden_from_others(server, client):
    blob = client.post("/blobs", content=b"hi").json()
    client.ok("PUT", "/secrets/KEY", {"value": "a value"})
    upload = script("secrets.get('KEY'); return blobs.make(input)", allow=["secret:KEY@*"])
    run = client.run(upload, input=blob, blobs=True)
    assert client.get(f"/blobs/{run['output']['$blob']}").content == b"hi"
    assert "event: end" in client.get(f"/runs/{run['id']}/stream").text
    assert client.name in client.run(script("env.get('HOME')", allow=["all"]))["layer"]
    other = server.tenant()
    for path in (f"/runs/{run['id']}", f"/blobs/{blob['$blob']}"):
        assert other.get(path).status_code == 404


def test_keys_tickets_and_quotas_hold(server):
    client = server.tenant(queued_runs=1, stored="100KB")

    def start(key, input=None):
        body = {"upload": ASKING, "input": input}
        return client.post("/runs", json=body, headers={"idempotency-key": key})

    id = start("a").json()["id"]
    assert start("a").json()["id"] == id
    assert (start("a", 1).status_code, start("b").status_code) == (409, 429)
    statuses = [client.post("/blobs", content=bytes(60_000 + n)).status_code for n in range(2)]
    assert statuses == [201, 429]
    (ticket,) = eventually(lambda: client.ok("GET", f"/runs/{id}/tickets"))
    assert client.ok("GET", "/tickets", machine="asking")["runs"][0]["open_tickets"] == [ticket]
    client.ok("POST", f"/runs/{id}/reply", {"ticket": ticket["value"], "answer": 7})
    assert client.ok("GET", f"/runs/{id}", wait=60)["output"] == 7


def shows(server, line):
    return f"{line}\n" in httpx.get(f"{server.url}/metrics", trust_env=False).text


def test_metrics_count_the_jobs_on_workers(server, client):
    id = client.start(SPIN)["id"]
    eventually(lambda: shows(server, 'corbie_jobs{state="running"} 1.0'))
    client.ok("POST", f"/runs/{id}/cancel", {})
    eventually(lambda: shows(server, 'corbie_jobs{state="running"} 0.0'))


def test_metrics_count_the_jobs_that_no_worker_takes(server, client):
    flow = "flow: f\nstages: { a: { each: [1, 2, 3], job: { script: ./a.js, tags: [gpu] } } }"
    id = client.start(definition(flow, a="1"))["id"]
    eventually(lambda: shows(server, 'corbie_jobs{state="queued"} 3.0'), 60)
    client.ok("POST", f"/runs/{id}/cancel", {})


def test_a_run_whose_workflow_was_terminated_is_reported_as_stuck(address, tmp_path):
    with Server(tmp_path, "--temporal", address) as server:
        client = server.tenant()
        id, _ = (client.start(ASKING)["id"] for _ in range(2))
        [(tenant,)] = server.sql("SELECT id FROM tenants")
        on_cluster(address, lambda c: c.get_workflow_handle(f"corbie/{tenant}/{id}").terminate())
        eventually(lambda: shows(server, "corbie_stuck_runs 1.0"), 60)
        (fault,) = eventually(lambda: [line for line in server.log() if line["event"] == "fault"])
    assert fault["run"] == id
    assert fault["error"] == "the run cannot go on: its workflow was terminated"
