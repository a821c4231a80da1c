"""The same API, with the runs on a Temporal cluster."""

import os

import pytest

from tests.support.command import eventually
from tests.support.server import ASKING, Server, script
from tests.support.temporal import temporal_server, worker


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("temporal")
    (directory / "temporal.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
            patch.delenv(name)
        patch.setenv("TEMPORAL_CONFIG_FILE", str(directory / "temporal.toml"))
        with (
            temporal_server(directory) as address,
            Server(directory, "--temporal", address) as server,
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
