"""What is flushed to disk, and when, seen at the calls that do it."""

import errno
import os

import pytest
from corbie_plugins.fs import _disk

from corbie.core.errors import Failed


@pytest.fixture
def synced(monkeypatch, tmp_path):
    """The paths flushed so far, relative to the test's directory. A draft is shown as `#`."""
    paths = []

    def note(descriptor):
        path = os.path.relpath(os.readlink(f"/proc/self/fd/{descriptor}"), tmp_path)
        paths.append("#" if "#" in path or ".corbie-" in path else path)

    def note_file_systems(reals):
        paths.extend(["file system"] if list(reals) else [])

    monkeypatch.setattr(os, "fsync", note)
    monkeypatch.setattr("corbie.platform.flushing._sync_file_systems", note_file_systems)
    return paths


@pytest.fixture
def job(open_session, tmp_path):
    tops = ("", f"{tmp_path}/")
    return open_session(
        "exec", *(f"fs.{kind}:{top}**" for kind in ("read", "write") for top in tops)
    )


def end(job):
    job.close()
    job.sync()


def test_a_new_file_is_flushed_with_the_directories_made_for_it(job, synced, tmp_path):
    job.call("fs", "write", [f"{tmp_path}/a/b/c", {"text": "x"}])
    job.call("fs", "write", ["scratch", {"text": "x"}])
    end(job)
    assert synced == ["a/b/c", "a/b", "a", "."]


def test_new_contents_are_flushed_before_they_replace_the_old(job, synced, tmp_path):
    (tmp_path / "a").write_text("old")
    job.call("fs", "write", [f"{tmp_path}/a", {"text": "new"}])
    assert synced == ["#"]
    end(job)
    assert synced[-1] == "."


def test_a_thousand_appends_are_flushed_once(job, synced, tmp_path):
    for _ in range(1000):
        job.call("fs", "write", [f"{tmp_path}/log", {"text": "x", "append": True}])
    end(job)
    assert synced == ["log", "."]


def test_many_files_are_flushed_together(job, synced, tmp_path):
    for number in range(300):
        job.call("fs", "write", [f"{tmp_path}/{number}", {"text": "x"}])
    end(job)
    assert synced == ["file system"]


def test_a_move_flushes_the_contents_first_and_then_both_directories(job, synced, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    job.call("fs", "write", [f"{tmp_path}/a/f", {"text": "x"}])
    job.call("fs", "move", [f"{tmp_path}/a/f", {"to": f"{tmp_path}/b/f"}])
    end(job)
    assert synced == ["a/f", "b", "a"]


def test_a_file_from_the_scratch_directory_is_flushed_when_it_leaves(job, synced, tmp_path):
    job.call("fs", "write", ["f", {"text": "x"}])
    job.call("fs", "move", ["f", {"to": f"{tmp_path}/f"}])
    end(job)
    assert (os.path.basename(synced[0]), synced[1:]) == ("f", ["."])


def test_mkdir_and_remove_flush_their_directories(job, synced, tmp_path):
    (tmp_path / "a/old/deep").mkdir(parents=True)
    job.call("fs", "remove", [f"{tmp_path}/a/old", {"deep": True}])
    job.call("fs", "mkdir", [f"{tmp_path}/b"])
    end(job)
    assert synced == ["b", "a", "."]


def test_what_a_program_wrote_is_flushed(job, synced, tmp_path):
    job.call("exec", "run", ["sh", {"args": ["-c", f"cd {tmp_path}; mkdir a; echo > a/f"]}])
    end(job)
    assert synced == ["a/f", "a", "."]


def test_a_failed_flush_fails_the_job(job, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    job.call("fs", "write", [f"{tmp_path}/a", {"text": "x"}])
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(Failed, match="could not be flushed to disk: Input/output error"):
        end(job)


@pytest.mark.parametrize(("others", "left"), [(b"", b"old"), (b"+", b"oldnew+")])
def test_a_failed_append_is_undone_unless_that_would_cut_another(job, tmp_path, others, left):
    def chunks():
        yield b"new"
        with open(tmp_path / "a", "ab") as file:
            file.write(others)
        raise Failed("the blob is damaged")

    (tmp_path / "a").write_text("old")
    with pytest.raises(Failed):
        _disk.write(job.unsynced, f"{tmp_path}/a", chunks(), append=True, mode=0, force_mode=False)
    assert (tmp_path / "a").read_bytes() == left
