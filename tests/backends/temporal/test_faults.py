"""A shared store that fails, loses answers or is slow. No failure may read as "absent"."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

import corbie
from corbie.backends.temporal import collect
from corbie.backends.temporal.client import ClusterClient
from corbie.blobs import shared
from corbie.blobs.bucket import part_bytes
from corbie.blobs.shared import SharedStore, Unreachable
from corbie.core.limits import GIB, MIB
from corbie.engine.model import StartRequest, new_run_id
from tests.support.command import eventually
from tests.support.proxy import Fault, proxy_to
from tests.support.temporal import free_ports, temporal_server, worker

pytestmark = pytest.mark.xdist_group("temporal")

ASKING = """
    statechart: asking
    initial: asking
    states:
      asking: { ticket: first, on: { first: again } }
      again: { ticket: second, on: { second: over } }
      over: { end: done, output: "${event.data}" }
"""
LOST = {"then": lambda: None}
CONFLICT = {"refuse": (409, "ConditionalRequestConflict"), "times": 2}
mishaps = pytest.mark.parametrize("mishap", [LOST, CONFLICT], ids=["lost answer", "409"])


@pytest.fixture
def proxy(bucket, monkeypatch):
    with proxy_to(httpx.URL(os.environ["AWS_ENDPOINT_URL"]).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def impatient(bucket, proxy, monkeypatch):
    """A store behind the proxy that waits two seconds for an answer."""
    monkeypatch.setattr(shared, "_TIMEOUT_S", 2)
    return SharedStore(bucket)


@pytest.fixture
def proxied(address, bucket, proxy, tmp_path):
    with corbie.open_temporal(address, store=tmp_path / "store", blobs=bucket) as runs:
        yield runs


# Conditional writes


@mishaps
def test_a_store_gets_one_id(bucket, proxy, mishap):
    proxy.faults = [fault := Fault("PUT", "/id", **mishap)]
    assert SharedStore(bucket).id == SharedStore(bucket).id != ""
    assert fault.times == 0


@mishaps
def test_only_the_first_writer_wins_even_with_the_same_contents(impatient, proxy, mishap):
    for is_first in (True, False):
        proxy.faults = [fault := Fault("PUT", "/key", **mishap)]
        assert impatient.create("key", b"same") is is_first
        assert fault.times < mishap.get("times", 1)


def test_a_write_whose_answer_never_comes_is_read_back(impatient, proxy):
    proxy.faults = [Fault("PUT", "/key", then=lambda: time.sleep(3))]
    assert impatient.create("key", b"mine")


@pytest.mark.parametrize("refusal", [(409, "ConditionalRequestConflict"), (503, "SlowDown")])
def test_a_write_that_is_always_refused_is_an_error_and_no_lost_race(impatient, proxy, refusal):
    proxy.faults = [Fault("PUT", "/key", times=1000, refuse=refusal)]
    with pytest.raises(Unreachable, match=refusal[1]):
        impatient.create("key", b"mine")


def test_a_link_that_nfs_repeated_has_won(tmp_path, monkeypatch):
    store, link = SharedStore(str(tmp_path)), os.link
    monkeypatch.setattr(os, "link", lambda *paths: (link(*paths), link(*paths)))
    assert [store.create("key", b"same") for _ in range(2)] == [True, False]


@mishaps
def test_a_run_is_started_and_answered_once(proxied, proxy, mishap, address, bucket, write):
    places = ("/commission", "/keys/", "/live/", "/answers/")
    proxy.faults = [Fault("PUT", place, **mishap) for place in places]
    path, id = write(ASKING), new_run_id()
    for given in (id, new_run_id()):
        assert (
            proxied.submit(given, corbie.load(path), StartRequest(), {}, idempotency_key="k") == id
        )
    with worker(address, path.with_name("store"), "--blobs", bucket):
        for answer in (1, 2):
            (ticket,) = eventually(lambda: proxied.tickets(id))
            proxied.reply(id, ticket.value, answer)
        assert proxied.wait(id, 60).output == 2
    assert [run.id for run in proxied.ls()] == [id]
    assert [fault.times for fault in proxy.faults] == [0] * len(places)


def test_an_answer_that_a_rival_delivers_still_wins(proxied, proxy, address, bucket, write):
    path = write(ASKING)
    with worker(address, path.with_name("store"), "--blobs", bucket), ThreadPoolExecutor() as pool:
        id, rivals = proxied.start(path), []
        (ticket,) = eventually(lambda: proxied.tickets(id))

        def rival():
            rivals.append(pool.submit(proxied.reply, id, ticket.value, "late"))
            rivals[0].exception()

        proxy.faults = [Fault("PUT", "/answers/", then=rival)]
        proxied.reply(id, ticket.value, "first")
    assert isinstance(rivals[0].exception(), corbie.UnknownName)


# Failures that could pass for absence


@pytest.mark.parametrize("folder", ["holds", "holds/{id}", "ended", "blobs"])
def test_collecting_stops_at_a_listing_that_fails(alone, write, tmp_path, monkeypatch, folder):
    blob = alone.put_blob([b"held"], "text/plain")
    id = alone.start(write(ASKING), input=blob)
    failing, scandir = str(tmp_path / "store/shared/own" / folder.format(id=id)), os.scandir

    def flaky(path):
        if str(path).rstrip("/") == failing:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(collect, "now_ms", lambda: round(time.time() + 3 * 24 * 3600) * 1000)
        patch.setattr(os, "scandir", flaky)
        with pytest.raises(corbie.StoreError, match="Stale file handle"):
            alone.collect()
    assert b"".join(alone.read_blob(blob)) == b"held"


def test_a_link_to_a_missing_disk_is_not_an_empty_folder(tmp_path):
    store = SharedStore(str(tmp_path))
    (tmp_path / "own").mkdir()
    (tmp_path / "own/holds").symlink_to(tmp_path / "unmounted")
    for folder in ("own/holds", "own"):
        with pytest.raises(Unreachable):
            store.names(folder)


@pytest.mark.parametrize("kind", ["directory", "bucket"])
def test_a_store_that_has_gone_is_not_an_empty_one(kind, request, tmp_path):
    if kind == "bucket":
        store = request.getfixturevalue("impatient")
        request.getfixturevalue("proxy").faults = [Fault("*", "", 1000, (404, "NoSuchBucket"))]
    else:
        store = SharedStore(str(tmp_path / "mount"))
        (tmp_path / "mount").rename(tmp_path / "unmounted")
        (tmp_path / "mount").mkdir()
    for act in (
        *(store.read, store.stat, store.names, store.folders, store.size),
        *(store.remove, store.remove_folder),
        lambda key: store.write(key, b""),
        lambda key: store.create(key, b""),
        lambda key: store.open_blob(key, "0" * 64),
    ):
        with pytest.raises(Unreachable):
            act("key")
    assert not list(tmp_path.glob("mount/*"))


# Transfers


def test_transfers_may_take_longer_than_the_wait_for_an_answer(impatient, proxy):
    proxy.bytes_per_s, contents = 3 * MIB, os.urandom(11 * MIB)
    digest, _ = impatient.put_blob("blobs", [contents], lambda _: None)
    with open(impatient.open_blob("blobs", digest), "rb") as file:
        assert file.read() == contents
    proxy.bytes_per_s, contents = 100_000, contents[:300_000]
    impatient.write("written", contents)
    assert impatient.create("created", contents)
    proxy.bytes_per_s = None
    assert impatient.read("written") == impatient.read("created") == contents


def test_a_download_is_resumed_as_often_as_it_gets_further(impatient, proxy):
    impatient.write("key", contents := os.urandom(3 * MIB))
    proxy.faults = [Fault("GET", "/key", times=1000, cut_after=400_000)]
    assert impatient.read("key") == contents
    proxy.faults = [Fault("GET", "/key", times=1000, cut_after=0)]
    with pytest.raises(Unreachable):
        impatient.read("key")


@pytest.mark.parametrize("size", [0, 50_000 * MIB, 50_000 * MIB + 1, 100 * GIB, 5 * 1024 * GIB])
def test_an_upload_keeps_to_the_parts_that_s3_allows(size):
    assert 5 * MIB <= part_bytes(size) <= 5 * GIB
    assert part_bytes(size) * 10_000 >= size


# The cluster


def test_a_missing_namespace_is_not_a_missing_workflow(no_real_services, tmp_path):
    port, shared = free_ports(1)[0], SharedStore(str(tmp_path / "shared"))
    with temporal_server(tmp_path, port=port, namespace="lost") as address:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TEMPORAL_NAMESPACE", "lost")
            client = ClusterClient(address, shared)
        assert client.trouble("", "run") == "the cluster does not have its workflow"
    with (
        closing(client),
        temporal_server(tmp_path, port=port),
        pytest.raises(corbie.StoreError, match="Namespace lost is not found"),
    ):
        client.terminate("", "run")
