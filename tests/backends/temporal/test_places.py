"""A bucket as the shared store, and places that cannot be reached."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import corbie
from corbie.blobs.shared import SharedStore
from tests.support.command import corbie as command
from tests.support.temporal import free_ports, worker

pytestmark = pytest.mark.xdist_group("temporal")

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "wrong"}


@pytest.mark.parametrize("kind", ["directory", "bucket"])
def test_a_shared_store(kind, request, tmp_path):
    location = request.getfixturevalue(kind) if kind == "bucket" else str(tmp_path / "shared")
    store = SharedStore(location)
    assert store.id == SharedStore(location).id
    with ThreadPoolExecutor() as threads:
        won = list(threads.map(lambda n: store.create("a/b/key", bytes([n])), range(3)))
    assert won.count(True) == 1
    assert store.read("a/b/key") == bytes([won.index(True)])
    store.write("a/empty", b"")
    store.write("ab/other", b"other")
    assert (store.names("a"), store.read("a/empty")) == (["b/key", "empty"], b"")
    assert store.size("a") == store.stat("a/b/key").size + store.stat("a/empty").size
    store.remove_folder("a")
    store.remove_folder("none")
    store.remove("none")
    assert (store.names("a"), store.read("a/empty"), store.stat("a/empty")) == ([], None, None)
    for contents in (b"", os.urandom(12_000_000)):
        held = []
        digest, size = store.put_blob("blobs", [contents], held.append)
        with open(store.open_blob("blobs", digest), "rb") as file:
            assert (file.read(), size, held) == (contents, len(contents), [digest])
    store.write(f"blobs/{digest[:2]}/{digest}", b"forged")
    with pytest.raises(corbie.StoreError, match="does not match its hash"):
        store.open_blob("blobs", digest)
    for unknown in ("0" * 64, "../../id"):
        with pytest.raises(corbie.UnknownName):
            store.open_blob("blobs", unknown)


def test_a_client_and_a_worker_that_share_only_a_bucket(address, bucket, write, tmp_path):
    machine = """
        flow: f
        stages:
          row: { each: { blob: "${input.table}" }, job: { script: ./row.js, input: "${item}" } }
          join: { job: { script: ./join.js, input: "${stages.row.output}" } }
        output: ${stages.join.output}
    """
    (tmp_path / "t.txt").write_text("a\nb\nc\n")
    path = write(
        machine,
        row="return blobs.make(input.toUpperCase())",
        join='return blobs.make(input.map((entry) => blobs.read(entry.output)).join(""))',
    )
    with corbie.open_temporal(address, store=tmp_path / "client", blobs=bucket) as runs:
        with worker(address, tmp_path / "worker", "--blobs", bucket):
            run = runs.run(path, input_files={"table": tmp_path / "t.txt"})
        assert b"".join(runs.read_blob(run.output)) == b"ABC"
        assert [listed.id for listed in runs.ls()] == [runs.show(run.id[-6:]).id]
        assert runs.record(run.id)[-1].kind == "run_ended"


def test_a_bucket_that_refuses_or_is_not_there(bucket, monkeypatch):
    (closed,) = free_ports(1)
    for variables in (KEYS, {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed}"}):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(corbie.StoreError, match=f"cannot use the shared blobs at {bucket}: "):
            SharedStore(bucket)
    with pytest.raises(corbie.UsageError, match="s3://BUCKET/PATH"):
        SharedStore("ftp://127.0.0.1/blobs")


def test_places_that_cannot_be_used_are_named(address, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute, ThreadPoolExecutor(8) as threads:
        silent, closed = (f"127.0.0.1:{port}" for port in (mute.getsockname()[1], *free_ports(1)))
        s3 = {**KEYS, "AWS_ENDPOINT_URL": f"http://{silent}"}
        cases = [
            (["run", "ls", "--temporal", closed], {}, f"{closed}: nothing listens there"),
            (["worker", "--temporal", silent], {}, f"{silent}: it does not answer"),
            (["run", "ls", "--temporal", address], {"TEMPORAL_NAMESPACE": "lost"}, "lost is not"),
            (["run", "ls", "--temporal", address], {"TEMPORAL_API_KEY": "k"}, "not speak TLS"),
            (["worker", "--temporal", address, "--blobs", "s3://b"], s3, "blobs at s3://b: "),
        ]

        def told(case):
            return command(*case[0], "--store", tmp_path, env=case[1], status=1, timeout=30).stderr

        for case, text in zip(cases, threads.map(told, cases), strict=True):
            assert case[2] in text
