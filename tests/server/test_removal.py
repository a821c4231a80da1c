"""A removed tenant leaves nothing behind, and nobody else loses anything."""

import os
from contextlib import closing

import pytest

import corbie
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.backends.temporal.tenant_store import home_of
from corbie.hosting.tenants import Tenants
from tests.support.command import eventually
from tests.support.server import ASKING, SPIN, Server
from tests.support.temporal import on_cluster, private_temporal_server, worker

pytestmark = pytest.mark.xdist_group("removal")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with private_temporal_server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


class Furnished:
    """A new tenant with a secret, a blob and a live run."""

    def __init__(self, server, upload=ASKING):
        self.client = client = server.tenant()
        [(self.id,)] = server.sql("SELECT id FROM tenants WHERE name = ?", client.name)
        client.ok("PUT", "/secrets/KEY", {"value": "a value"})
        self.blob = client.post("/blobs", content=b"data").json()
        self.run = client.start(upload, input=self.blob, blobs=True, secrets={"A": "b"})["id"]

    def is_whole(self):
        return (
            self.client.ok("GET", "/secrets") == ["KEY"]
            and self.client.get(f"/blobs/{self.blob['$blob']}").content == b"data"
            and not self.client.ok("GET", f"/runs/{self.run}").get("ended")
        )

    def workflow_status(self, address):
        name = f"corbie/{self.id}/{self.run}"
        return on_cluster(address, lambda c: c.get_workflow_handle(name).describe()).status.name


def faults(server):
    return [line for line in server.log() if line["event"] == "fault"]


def test_a_running_server_clears_the_cluster_of_its_own_tenant_only(address, tmp_path):
    shared = tmp_path / "shared"
    place = ("--temporal", address, "--blobs", shared)
    (tmp_path / "other").mkdir()
    with (
        Server(tmp_path, *place) as server,
        Server(tmp_path / "other", *place) as other,
        worker(address, server.store, "--blobs", shared) as process,
        corbie.open_temporal(address, store=server.store, blobs=str(shared)) as own,
    ):
        own.set_secret("OWN", "the owner's")
        gone, neighbour, namesake = Furnished(server, SPIN), Furnished(server), Furnished(other)
        assert gone.client.name == namesake.client.name
        record = f"/runs/{gone.run}/record"
        eventually(lambda: "job_started" in gone.client.get(record).text)
        server.operate("tenant", "rm", gone.client.name)
        home = shared / home_of(gone.id)
        eventually(lambda: not home.exists())
        assert gone.workflow_status(address) != "RUNNING"
        (home / "blobs").mkdir(parents=True)  # As a job would that was still running.
        (home / "blobs/late").touch()
        eventually(lambda: not home.exists())
        assert (neighbour.is_whole(), namesake.is_whole()) == (True, True)
        assert own.secret_names() == ["OWN"]
        assert faults(server) == faults(other) == []
        assert "Traceback" not in process.log.read_text()


@pytest.mark.parametrize("cleaner", ["server", "gc"])
def test_a_tenant_that_is_removed_while_no_server_or_worker_runs(address, tmp_path, cleaner):
    with Server(tmp_path, "--temporal", address) as server:
        gone, kept = Furnished(server), Furnished(server)
        server.stop()
        server.operate("tenant", "rm", gone.client.name)
        home = server.store / "shared" / home_of(gone.id)
        assert home.exists()
        if cleaner == "gc":
            server.operate("gc", "--temporal", address)
            assert not home.exists()
        server.start()
        eventually(lambda: not home.exists())
        assert gone.workflow_status(address) == "TERMINATED"
        assert (kept.workflow_status(address), kept.is_whole()) == ("RUNNING", True)


def test_a_local_tenant_that_is_removed_while_no_server_runs(tmp_path):
    with Server(tmp_path) as server:
        gone, kept = Furnished(server, SPIN), Furnished(server)
        server.stop(9)
        server.operate("tenant", "rm", gone.client.name)
        assert server.sql("SELECT tenant FROM trees") == [(kept.id,)]
        assert len(server.sql("SELECT 1 FROM definitions")) == 1
        assert [path.name for path in (server.store / "blobs").iterdir()] == [f"@{kept.id}"]
        with closing(Store(server.store)) as store:  # As requests would that were under way.
            for id in (gone.id, ""):
                LocalRuns(store, None, id).set_secret("LATE", "a value")
                LocalRuns(store, None, id).put_blob([b"late"], "")
        server.start()
        eventually(lambda: not (server.store / "blobs" / f"@{gone.id}").exists())
        assert server.sql("SELECT tenant FROM secrets ORDER BY 1") == [("",), (kept.id,)]
        assert (kept.is_whole(), faults(server)) == (True, [])


def test_a_removal_that_fails_says_so_and_is_not_final(tmp_path, monkeypatch):
    def refusing(path):
        raise PermissionError(13, os.strerror(13))

    with closing(Store(tmp_path)) as store:
        tenants = Tenants(store)
        id = tenants.add("acme", lambda tenant: tenant).id
        LocalRuns(store, None, id).put_blob([b"to be removed"], "")
        with monkeypatch.context() as patch:
            patch.setattr("corbie.blobs.store.remove_tree", refusing)
            with pytest.raises(corbie.CorbieError, match="locked out, but cannot remove the blobs"):
                tenants.remove("acme")
        assert tenants.removed() == set()
        tenants.remove("acme")
        assert tenants.removed() == {id}
