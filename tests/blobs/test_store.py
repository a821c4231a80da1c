"""The local blob store, on a disk that fails."""

import errno
import os

import pytest

from corbie import StoreError, UnknownName
from corbie.blobs.store import BlobStore


def failing(*_, **__):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.mark.parametrize(
    ("call", "act"),
    [
        ("scandir", lambda store, _: list(store.hashes())),
        ("scandir", lambda store, _: store.remove_partial(0)),
        ("scandir", lambda store, _: store.remove_all()),
        ("open", BlobStore.open),
        ("stat", BlobStore.size_of),
        ("unlink", BlobStore.remove),
    ],
)
def test_a_failure_is_not_taken_for_absence(tmp_path, monkeypatch, call, act):
    store = BlobStore(tmp_path, durable=False)
    digest, _ = store.put([b"kept"], lambda *_: None)
    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing)
        with pytest.raises(StoreError, match=f"the blobs in {tmp_path}: Input/output error"):
            act(store, digest)
    assert list(store.hashes()) == [digest]


def test_a_store_that_was_never_written_is_empty(tmp_path):
    store = BlobStore(tmp_path / "blobs", durable=False)
    store.remove_all()
    assert (list(store.hashes()), store.remove("0" * 64)) == ([], 0)
    with pytest.raises(UnknownName):
        store.open("0" * 64)
