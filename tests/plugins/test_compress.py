import contextlib
import gzip
import io
import random
import stat
import tarfile
import zipfile

import pytest
from corbie_plugins.compress import _archives
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.errors import BadInput, LimitExceeded, NotFound

FORMATS = ["zip", "tar", "tar.gz"]
FILES = {
    "é/" + "long" * 40 + ".csv": b"a,b",
    "empty": b"",
    "b.bin": random.Random(0).randbytes(900),
}


def zipped(*entries, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return file.getvalue()


def tarred(*entries):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, type in entries:
            info = tarfile.TarInfo(name)
            info.type = type
            archive.addfile(info)
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_an_archive_reads_back_here_and_elsewhere(job, format):
    blob = job("compress.archive", FILES, format=format, as_="blob")
    data = job.blobs.read(blob)
    assert data == job("compress.archive", FILES, format=format)
    assert job("compress.list", blob) == [{"name": n, "size": len(FILES[n])} for n in sorted(FILES)]
    assert {name: job("compress.read", data, entry=name) for name in FILES} == FILES
    assert job("compress.read", blob, entry=next(iter(FILES)), as_="blob").type == "text/csv"
    assert job.error("compress.read", blob, entry="none").startswith("not_found")
    assert job("compress.list", job("compress.archive", {}, format=format)) == []
    if format == "zip":
        assert zipfile.ZipFile(io.BytesIO(data)).read("b.bin") == FILES["b.bin"]
    else:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            assert {member.mode for member in archive} == {0o644}


def test_only_regular_files_count(job):
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    kinds = [("d", tarfile.DIRTYPE), ("link", tarfile.SYMTYPE), ("a", tarfile.REGTYPE)]
    for archive in (zipped(("d/", ""), (link, "a"), ("a", "")), tarred(*kinds)):
        assert job("compress.list", archive) == [{"name": "a", "size": 0}]


@pytest.mark.parametrize("name", ["/a", "\\a", "..", "../a", "a/../b", "a\\..\\b"])
def test_unsafe_names(job, name):
    assert job.error("compress.archive", {name: ""}).startswith("bad_input")
    assert job.error("compress.read", zipped(), entry=name).startswith("bad_input")
    for archive in (zipped((name, "")), tarred((name, tarfile.REGTYPE))):
        assert job.error("compress.list", archive).startswith("bad_input")


def test_damage_is_never_a_shorter_list(job):
    tar = job("compress.archive", {"a": "1", "b": "2"}, format="tar")
    packed = gzip.compress(tar)
    damaged = [tar[:1100], tar[:600], tar[:1030] + b"!" + tar[1031:], packed[:-4]]
    for archive in (*damaged, b"", b"words", gzip.compress(b"words"), zipped(("a", "1"))[:-9]):
        assert job.error("compress.list", archive).startswith("bad_input")


@pytest.mark.parametrize("format", [*FORMATS, "tar, then gzip"])
def test_an_archive_cut_anywhere_is_refused(job, format):
    files = FILES | {"inner.zip": zipped(("x", "1")), "none.zip": zipped()}
    if format == "zip":
        data = zipped(*files.items(), method=zipfile.ZIP_STORED)
    else:
        data = job("compress.archive", files, format=format.partition(",")[0])
    is_tar = data.endswith(bytes(1024))
    end = len(data) - 512 * is_tar  # One block of the end mark proves that no file is missing.
    for size in {*range(0, end, 32 if is_tar else 1), end - 1}:
        cut = gzip.compress(data[:size]) if "," in format else data[:size]
        assert job.error("compress.list", cut).startswith("bad_input")
        assert job.error("compress.read", cut, entry="b.bin").startswith("bad_input")
    if format != "tar.gz":
        assert "cut short" in job.error("compress.list", data[:1536] if is_tar else data[:-30])


def test_gzip_cut_anywhere_is_refused(job):
    first, second = gzip.compress(b"high water"), gzip.compress(b"low water")
    for size in set(range(len(first + second))) - {len(first)}:
        for form in ("bytes", "blob"):
            error = job.error("compress.gunzip", (first + second)[:size], as_=form)
            assert error.startswith("bad_input")


def test_a_blank_header_is_not_the_end(job):
    tar = tarred(*((name, tarfile.REGTYPE) for name in "abc"))
    assert "blank" in job.error("compress.list", tar[:512] + bytes(512) + tar[1024:])


def test_a_zip64_archive_is_not_taken_for_a_cut_one(job, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    assert len(job("compress.list", zipped(("a", "1"), ("b", "2")))) == 2


def test_names_that_are_not_utf8_stay_apart(job):
    tar = tarred(("r\udce9", tarfile.REGTYPE), ("r\udce8", tarfile.REGTYPE))
    assert [entry["name"] for entry in job("compress.list", tar)] == ["ré", "rè"]


def test_unpacked_text_is_never_garbled(job):
    for call, data, options in (
        ("compress.gunzip", gzip.compress(b"Ren\xe9e"), {}),
        ("compress.read", zipped(("a.txt", b"Ren\xe9e")), {"entry": "a.txt"}),
    ):
        assert "encoding" in job.error(call, data, as_="text", **options)
        assert job(call, data, as_="text", encoding="latin1", **options) == "Renée"
        blob = job(call, data, as_="blob", encoding="latin1", **options)
        assert job("blobs.read", blob) == "Renée"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(FORMATS), st.integers(0, 10_000), st.binary(min_size=1, max_size=4))
def test_any_damage_is_bad_input(job, format, place, junk):
    data = bytearray(job("compress.archive", FILES, format=format))
    place %= len(data)
    data[place : place + len(junk)] = junk
    with contextlib.suppress(BadInput, NotFound):
        found = job("compress.read", bytes(data), entry="b.bin")
        assert found == FILES["b.bin"] or format == "tar"  # tar keeps no sum of the contents.


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.binary(max_size=20), st.integers(0, 60_000), st.integers(1, 3))
def test_gzip_agrees_with_the_standard_library(job, unit, times, members):
    data = unit * times
    assert gzip.decompress(job("compress.gzip", data)) == data
    assert job("compress.gunzip", gzip.compress(data) * members + bytes(3)) == data * members


@pytest.mark.parametrize(
    "data", [b"", b"words", gzip.compress(b"a", mtime=0)[:-1], gzip.compress(b"", mtime=0) + b"x"]
)
def test_bad_gzip(job, data):
    assert job.error("compress.gunzip", data).startswith("bad_input")


def test_bombs(job, new_job):
    bomb = gzip.compress(bytes(1 << 20)) * 10_000
    assert '{ as: "blob" }' in job.error("compress.gunzip", bomb)
    assert "64 MiB" in job.error("compress.read", zipped(("a", bytes(65 << 20))), entry="a")
    unbounded = zipped(("a", "1"), method=zipfile.ZIP_BZIP2)
    assert "deflate" in job.error("compress.read", unbounded, entry="a")
    header = tarfile.TarInfo("long")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    assert "impossible size" in job.error("compress.list", gzip.compress(header.tobuf()) + bomb)
    with pytest.raises(LimitExceeded):
        new_job(memory=4 << 20)("compress.gunzip", bomb)


def test_the_private_parts_of_zipfile_and_tarfile_are_as_the_plugin_expects():
    data = zipped(("a", "1"))
    end = zipfile._EndRecData(io.BytesIO(data))
    start = data.index(b"PK\1\2")
    assert end[zipfile._ECD_OFFSET] == zipfile.ZipFile(io.BytesIO(data)).start_dir == start
    assert end[zipfile._ECD_SIZE] == data.index(b"PK\5\6") - start
    assert callable(tarfile.TarInfo._proc_member)
    for name in ("EOFHeaderError", "EmptyHeaderError", "TruncatedHeaderError"):
        assert issubclass(getattr(tarfile, name), tarfile.HeaderError)


def test_blobs_stream(new_job):
    job = new_job(memory=4 << 20)
    blob = job("compress.gunzip", gzip.compress(bytes(1 << 20)) * 20, as_="blob")
    for format in FORMATS:
        archive = job("compress.archive", {"a": blob}, format=format, as_="blob")
        assert job("compress.read", archive, entry="a", as_="blob") == blob


def test_a_zip_with_unmarked_utf8_names(job):
    packed = job("compress.archive", {"cafXX": "x"})
    assert job("compress.list", packed.replace(b"cafXX", "café".encode()))[0]["name"] == "café"
    assert job("compress.list", packed.replace(b"cafXX", b"caf\x82s"))[0]["name"] == "cafés"


@pytest.mark.parametrize("format", ["zip", "tar.gz"])
def test_reading_every_entry_opens_the_archive_once(new_job, monkeypatch, format):
    job, opened, members_of = new_job(), [], _archives._members_of
    monkeypatch.setattr(_archives, "_members_of", lambda *a: opened.append(a) or members_of(*a))
    for lead in "ab":
        files = {f"{n}": f"{lead}{n}" for n in range(20)}
        packed = job("compress.archive", files, format=format)
        assert {n: job("compress.read", packed, entry=n, as_="text") for n in files} == files
    assert len(opened) == 2
