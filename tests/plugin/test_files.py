import contextlib
import ctypes
import errno
import os
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.blobs.job import JobBlobs
from corbie.core.errors import BadInput, CallError, Denied, Failed, LimitExceeded
from corbie.core.limits import MIB
from corbie.core.values import Blob
from corbie.permissions.guard import Guard
from corbie.platform import realpaths

PATHS = st.lists(
    st.sampled_from(["a", "d", "l", "m", "..", ".", "", "open", "closed"]), min_size=1, max_size=4
).map("/".join)
CALLS = {
    "read": {},
    "list": {"deep": True},
    "stat": {},
    "write": {"text": "new"},
    "mkdir": {},
    "remove": {"deep": True},
}


def snapshot(root):
    return {
        str(path.relative_to(root)): path.read_text() if path.is_file() else None
        for path in root.rglob("*")
    }


def lay_out(root):
    for side in ("open", "closed"):
        (root / side / "d").mkdir(parents=True)
        (root / side / "a").write_text(f"{side} words")
        (root / side / "d/a").write_text(f"{side} words")
    (root / "closed/d/closed words").touch()


@settings(derandomize=True, deadline=None, max_examples=250)
@given(PATHS, PATHS, st.lists(st.tuples(st.sampled_from([*CALLS, "move"]), PATHS, PATHS)))
def test_nothing_outside_a_grant_is_read_or_changed(open_session, first, second, calls):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "a/a/a/a")
        lay_out(root)
        (root / "open/l").symlink_to(f"../{first}")
        (root / "open/d/m").symlink_to(f"./{second}")
        before = snapshot(root / "closed")
        session = open_session(f"fs.read:{root}/open/**", f"fs.write:{root}/open/**")
        for call, path, to in calls:
            options = CALLS.get(call, {"to": f"{root}/open/{to}"})
            with contextlib.suppress(CallError, Denied):
                result = session.call("fs", call, [f"{root}/open/{path}", options])
                assert "closed words" not in repr(result)
        assert snapshot(root / "closed") == before
        assert set(os.listdir(root)) <= {"open", "closed"}


@pytest.fixture(params=["openat2", "step by step"])
def either_way_of_opening(request, monkeypatch):
    def missing(*_):
        ctypes.set_errno(errno.ENOSYS)
        return -1

    if request.param != "openat2":
        monkeypatch.setattr(realpaths, "syscall", missing)


@pytest.mark.usefixtures("either_way_of_opening")
@pytest.mark.parametrize("call", CALLS)
def test_a_link_swapped_in_after_the_check_is_not_followed(
    open_session, tmp_path, monkeypatch, call
):
    lay_out(tmp_path)
    before, check = snapshot(tmp_path / "closed"), Guard.path
    session = open_session(f"fs.read:{tmp_path}/open/**", f"fs.write:{tmp_path}/open/**")
    assert session.call("fs", "read", [f"{tmp_path}/open/a"]) == "open words"

    def check_then_swap(*args, **options):
        real = check(*args, **options)
        shutil.rmtree(tmp_path / "open")
        (tmp_path / "open").symlink_to("closed")
        return real

    monkeypatch.setattr(Guard, "path", check_then_swap)
    name = {"list": "d", "mkdir": "new"}.get(call, "a")
    with pytest.raises(CallError):
        session.call("fs", call, [f"{tmp_path}/open/{name}", CALLS[call]])
    assert snapshot(tmp_path / "closed") == before


def test_a_pipe_is_refused_rather_than_waited_for(open_session, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    session = open_session("disk")
    for call, options in (("read", {}), ("read", {"as": "blob"}), ("write", {"text": "x"})):
        with pytest.raises(CallError, match="not a regular file"):
            session.call("fs", call, [f"{tmp_path}/pipe", options])


@pytest.mark.parametrize("append", [False, True])
def test_a_failed_write_leaves_the_old_contents(open_session, tmp_path, append):
    (tmp_path / "damaged").write_bytes(bytes(MIB))
    (tmp_path / "out").write_text("old")
    session = open_session("disk", fetch=lambda _: os.open(tmp_path / "damaged", os.O_RDONLY))
    options = {"blob": Blob("0" * 64, MIB, "a/b"), "append": append}
    with pytest.raises(Failed, match="damaged"):
        session.call("fs", "write", [f"{tmp_path}/out", options])
    assert (tmp_path / "out").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["damaged", "out"]


def test_a_directory_moves_across_file_systems(open_session, tmp_path):
    lay_out(tmp_path)
    (tmp_path / "open/l").symlink_to("a")
    (tmp_path / "open/a").chmod(0o640)
    before = snapshot(tmp_path / "open")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        assert os.stat(other).st_dev != tmp_path.stat().st_dev
        open_session("disk").call("fs", "move", [f"{tmp_path}/open", {"to": f"{other}/x/y"}])
        moved = Path(other, "x/y")
        assert (snapshot(moved), os.readlink(moved / "l")) == (before, "a")
        assert (moved / "a").stat().st_mode & 0o777 == 0o640
    assert not (tmp_path / "open").exists()


@pytest.mark.parametrize("call", ["remove", "move"])
def test_one_refused_entry_keeps_a_whole_directory(open_session, tmp_path, call):
    lay_out(tmp_path)
    before = snapshot(tmp_path)
    session = open_session("disk", deny=[f"fs.write:{tmp_path}/*/d/a"])
    with pytest.raises(Denied):
        session.call("fs", call, [f"{tmp_path}/open", CALLS.get(call, {"to": "new"})])
    assert snapshot(tmp_path) == before


def test_a_large_file_passes_only_as_a_blob_and_in_little_memory(open_session, tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(65 * MIB)
    session = open_session("disk")
    with pytest.raises(BadInput, match='as: "blob"'):
        session.call("fs", "read", [file.name])
    tracemalloc.start()
    blob = session.call("fs", "read", [file.name, {"as": "blob"}])
    written = session.call("fs", "write", [file.name, {"blob": blob}])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    os.unlink(file.name)
    assert written == 65 * MIB
    assert peak < 4 * MIB


def test_a_whole_read_counts_against_memory_until_it_ends(open_session, tmp_path):
    (tmp_path / "one").write_bytes(bytes(MIB))
    (tmp_path / "three").write_bytes(bytes(3 * MIB))
    session = open_session("disk", memory=2 * MIB)
    for _ in range(3):
        session.call("fs", "read", [f"{tmp_path}/one"])
    with pytest.raises(LimitExceeded):
        session.call("fs", "read", [f"{tmp_path}/three"])


def test_many_blobs_take_few_descriptors_and_all_read_back(tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    blobs = JobBlobs(str(tmp_path), None)
    contents = [bytes([n]) * (300_000 if n % 2 else 200_000) for n in range(120)]
    made = [blobs.make_bytes(data, "a/b") for data in contents]
    assert len(os.listdir("/proc/self/fd")) - before < 40
    for blob, data in zip(made, contents, strict=True):
        exported = blobs.export(blob)
        if isinstance(exported, int):
            with open(exported, "rb") as file:
                exported = file.read()
        assert exported == blobs.read(blob) == blobs.open(blob).read() == data
    blobs.close()
    assert len(os.listdir("/proc/self/fd")) == before
