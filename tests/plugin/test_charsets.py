import pytest

from corbie.core.errors import BadInput
from corbie.plugin.api import decode, in_form

META = b"<meta charset=koi8-r>"
EQUIV = b'<META HTTP-EQUIV="Content-Type" CONTENT="text/html; charset=KOI8-R">'
XML = b"<?xml version='1.0' encoding='KOI8-R'?>"
SECRET = "s3cr3t-välue,x"


@pytest.fixture(scope="module")
def job(open_session):
    return open_session()


@pytest.mark.parametrize(
    ("data", "type", "encoding", "text"),
    [
        ("café".encode(), "", None, "café"),
        *[
            ("\ufeffcafé😀".encode(name), "text/plain; charset=koi8-r", "latin1", "café😀")
            for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        ],
        (b"5\xa4", 'text/plain; Charset="ISO-8859-15"', None, "5€"),
        (b"5\xa4", "text/plain; charset=utf-8", "iso-8859-15", "5€"),
        (b"\x80\x81\xe9", "text/plain;charset=iso-8859-1", None, "€\x81é"),
        (b"\x80\x81\xe9", "", "latin-1", "€\x81é"),
        (b"\x82", "", "cp850", "é"),
        ("价€😀".encode("gb18030"), "text/plain; charset=gb2312", None, "价€😀"),
        ("é".encode(), "", "utf-8-sig", "é"),
        ("é".encode(), "text/plain; charset=nonsense", None, "é"),
        (META + b"\xc4\xc1", "text/html", None, META.decode() + "да"),
        (EQUIV + b"\xc4\xc1", "Text/HTML", None, EQUIV.decode() + "да"),
        (XML + b"\xc4\xc1", "application/rss+xml", None, XML.decode() + "да"),
        (META + "да".encode(), "text/html; charset=utf-8", None, META.decode() + "да"),
        (META + "да".encode(), "text/plain", None, META.decode() + "да"),
        (XML + "да".encode(), "text/plain", None, XML.decode() + "да"),
        (
            "<!--<meta charset=koi8-r>-->é".encode(),
            "text/html",
            None,
            "<!--<meta charset=koi8-r>-->é",
        ),
        ("<meta charset=utf-16>é".encode(), "text/html", None, "<meta charset=utf-16>é"),
    ],
)
def test_what_decides_the_charset(job, data, type, encoding, text):
    assert decode(job, data, "text", type=type, encoding=encoding) == text


def test_json_is_read_by_the_same_rule(job):
    assert decode(job, '["é"]'.encode("utf-16"), "json") == ["é"]
    assert decode(job, b'"5\xa4"', "json", type="application/json;charset=l9") == "5€"


@pytest.mark.parametrize("form", ["text", "json"])
def test_invalid_bytes_are_an_error_that_names_the_line_and_the_option(job, form):
    with pytest.raises(BadInput, match=r'line 2 is not UTF-8 text.*encoding: "windows-1252"'):
        decode(job, b'[\n"Ren\xe9e"]', form)


def test_lossy_text_is_on_request(job):
    assert decode(job, b"a\xff", "text", lossy=True) == "a\ufffd"


@pytest.mark.parametrize("name", ["", "zlib", "unicode_escape", "utf-7", "klingon", "é", "a\0"])
def test_what_is_no_encoding(job, name):
    with pytest.raises(BadInput, match="is not an encoding"):
        decode(job, b"a", "text", encoding=name)


def test_a_blob_keeps_the_encoding_that_was_named(job):
    blob = in_form(job, [b"\xe9"], "blob", "text/csv", encoding="latin1")
    assert blob.type == "text/csv; charset=windows-1252"


def read(job, data, type="text/plain", **options):
    return job.call("blobs", "read", [job.blobs.make_bytes(data, type), options])


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "utf-32", "shift_jis", "iso-2022-jp"])
@pytest.mark.parametrize("length", [1, 2, 3, 5])
def test_adjacent_parts_join_up(job, charset, length):
    text = "a表示\nソb" + "😀\ufeff" * charset.startswith("utf")
    data = text.encode(charset)
    type = f"text/plain; charset={charset}"
    parts = [
        read(job, data, type, **{"from": at, "length": length})
        for at in range(0, len(data), length)
    ]
    assert "".join(parts) == text


def test_only_the_part_itself_must_decode(job):
    data = b"\xe9PNG\xe9 x"
    assert read(job, data, **{"from": 1, "length": 3}) == "PNG"
    for length in (4, 5):
        with pytest.raises(BadInput, match=r"from byte 1 is not UTF-8.*encoding"):
            read(job, data, **{"from": 1, "length": length})


@pytest.mark.parametrize(
    ("stored", "named"),
    [("utf-8", "utf-8"), ("utf-16-le", "utf-16le"), ("cp1252", "latin1"), ("utf-8", "koi8-r")],
)
def test_no_part_holds_a_piece_of_a_secret(open_session, stored, named):
    job = open_session(secrets={"KEY": SECRET})
    data = f"<<{SECRET}>>".encode(stored)
    for at in range(len(data)):
        for length in (1, 4, 11):
            part = read(job, data, encoding=named, length=length, **{"from": at})
            assert part.strip("<>") in ("", "[secret KEY]")


def test_a_blob_of_text_is_utf8_whatever_it_declares(job):
    for type in ("text/html", "text/plain; charset=koi8-r"):
        blob = job.call("blobs", "make", [META.decode() + "é", {"type": type}])
        assert job.call("blobs", "read", [blob]) == META.decode() + "é"


def test_a_blob_under_a_new_type_keeps_its_charset(job):
    blob = job.blobs.make_bytes(b"\xc4\xc1", "text/plain; charset=koi8-r")
    table = job.call("blobs", "make", [blob, {"type": "text/csv"}])
    assert (table.type, job.call("blobs", "read", [table])) == ("text/csv; charset=koi8-r", "да")


def test_another_encoding_is_no_way_round_masking(open_session):
    job = open_session(secrets={"KEY": SECRET})
    data = f"={SECRET}".encode()
    assert decode(job, data, "text", encoding="koi8-r") == "=[secret KEY]"
    for wide in ("utf-16le", "utf-16be", "cp037"):
        with pytest.raises(BadInput, match="hold a secret"):
            decode(job, data, "text", encoding=wide)
    with pytest.raises(BadInput, match="hold a secret"):
        decode(job, b"\xff\xfe" + data, "text")
