"""Jobs go on after a cleaner of /tmp has been at Corbie's directory."""

import fcntl
import os
import shutil

import pytest

import corbie
from tests.support.files import lay_out

SCRATCH = 'fs.write("a", { text: "kept" }); return fs.read("a")'


@pytest.fixture
def cleaned(tmp_path, monkeypatch):
    """The temporary directory of runs with an idle worker, and a function that runs a job."""
    lay_out(tmp_path, {"a.js": SCRATCH})
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with corbie.open_store(tmp_path / "store") as runs:

        def run():
            ended = runs.run(tmp_path / "a.js", allow=["disk"])
            return ended.error or ended.output

        assert run() == "kept"
        (root,) = (tmp_path / "tmp").iterdir()
        yield root, run


@pytest.mark.parametrize("depth", [0, 1, 2], ids=["a worker's", "the root", "TMPDIR"])
def test_a_removed_directory_is_made_again(cleaned, depth):
    root, run = cleaned
    (own,) = root.iterdir()
    shutil.rmtree([own, root, root.parent][depth])
    assert run() == "kept"
    assert {path.stat().st_mode & 0o777 for path in (root, *root.iterdir())} == {0o700}


@pytest.mark.parametrize("squatter", ["link", "open directory", "file"])
def test_what_takes_the_name_of_the_root_is_left_alone(cleaned, tmp_path, squatter):
    root, run = cleaned
    shutil.rmtree(root)
    bait = lay_out(tmp_path / "bait", {"1/file": "", "2/file": ""})
    if squatter == "link":
        root.symlink_to(bait)
    elif squatter == "file":
        root.touch()
    else:
        bait = bait.rename(root)
        bait.chmod(0o777)
    assert run() == "kept"
    assert sorted(path.name for path in bait.rglob("*")) == ["1", "2", "file", "file"]


def test_a_job_says_why_there_is_no_directory_and_the_next_recovers(cleaned):
    root, run = cleaned
    shutil.rmtree(root.parent)
    root.parent.touch()
    assert run() == f"cannot start a worker: {root}: Not a directory"
    root.parent.unlink()
    assert run() == "kept"


def test_a_link_in_place_of_tmpdir_is_not_followed(cleaned, tmp_path):
    root, run = cleaned
    shutil.rmtree(root.parent)
    (tmp_path / "bait").mkdir()
    root.parent.symlink_to(tmp_path / "bait")
    assert "it was replaced by a link" in run()
    assert not list((tmp_path / "bait").iterdir())


def test_the_root_has_the_lock_that_systemd_honours(cleaned):
    descriptor = os.open(cleaned[0], os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(descriptor)


def test_temporary_runs_make_blobs_after_their_directory_was_removed(tmp_path):
    lay_out(tmp_path, {"a.js": "return blobs.make(input)"})
    with corbie.open_temporary() as runs:
        runs.run(tmp_path / "a.js", input="before")
        shutil.rmtree(root := runs.store.directory.parent)
        blob = runs.run(tmp_path / "a.js", input="after").output
        assert b"".join(runs.read_blob(blob)) == b"after"
    assert not root.exists()


def test_temporary_runs_store_no_blob_through_a_link(tmp_path):
    (bait := tmp_path / "bait").mkdir()
    with corbie.open_temporary() as runs:
        shutil.rmtree(root := runs.store.directory.parent)
        root.symlink_to(bait)
        blob = runs.put_blob([b"private"], "text/plain")
        assert b"".join(runs.read_blob(blob)) == b"private"
    root.unlink()
    assert not list(bait.iterdir())
