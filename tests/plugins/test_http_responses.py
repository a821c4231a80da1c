import gzip
import random
import sys
import tracemalloc
import zlib

import brotli
import pytest

from corbie.core.errors import Failed, LimitExceeded
from corbie.plugin.net.codings import decoded
from corbie.plugin.net.connections import Deadline
from tests.support.server import Server, script

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A name for each way to encode: the value of `Content-Encoding`, and the encoder.
CODINGS = {
    "gzip": ("GZip", gzip.compress),
    "members": ("x-gzip", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
    "zlib": ("deflate", zlib.compress),
    "raw": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    "br": ("br", lambda data: brotli.compress(data, quality=3)),
    "zstd": ("zstd", zstd.compress),
    "frames": ("zstd", lambda data: zstd.compress(data[:3]) + zstd.compress(data[3:])),
    "stacked": ("gzip, identity,br", lambda data: brotli.compress(gzip.compress(data), quality=3)),
}
SINGLE = ["gzip", "zlib", "raw", "br", "zstd"]


@pytest.fixture
def get(job, site):
    """Fetches a given body. Gives the response, or with `fails` the error."""

    def get(body, *header, type="text/plain", status=200, fails=False, by=job, **options):
        site.canned = body
        query = {"header": list(header), "type": type, "status": status}
        return (by.error if fails else by)("http.get", f"{site.url}/canned", query=query, **options)

    return get


@pytest.mark.parametrize("kind", CODINGS)
def test_a_content_encoding_is_undone(get, kind):
    name, encode = CODINGS[kind]
    text = "höhe " * 200_000
    reply = get(encode(text.encode()), f"Content-Encoding:{name}", headers={"Accept-Encoding": "*"})
    assert reply["body"] == text
    assert reply["headers"].keys().isdisjoint({"content-encoding", "content-length"})
    assert get(b"", f"Content-Encoding:{name}")["body"] == ""


@pytest.mark.parametrize("kind", [*SINGLE, "members", "frames"])
def test_where_the_chunks_end_makes_no_difference(kind):
    name, encode = CODINGS[kind]
    draw = random.Random(kind)
    for size in (0, 1, (256 << 10) - 1, 256 << 10, (256 << 10) + 1, 1 << 20):
        noise = draw.randbytes(min(size, draw.choice([0, 3000])))
        data = noise.ljust(size, b"\0")
        packed = encode(data)
        for step in (1, 7, len(packed)):
            chunks = (packed[start : start + step] for start in range(0, len(packed), step))
            assert b"".join(decoded(chunks, [name.lower()], Deadline(60))) == data


@pytest.mark.parametrize("kind", SINGLE)
def test_no_damaged_stream_passes_for_whole(kind):
    name, encode = CODINGS[kind]
    packed = encode(b"ebb and flow, " * 20)
    cut = [[packed[:end]] for end in range(1, len(packed))]
    for chunks in (*cut, [packed + b"more words"], [packed, b"more words"], [b"\xff" * 20]):
        with pytest.raises(Failed, match=r"is cut short|is corrupt"):
            list(decoded(iter(chunks), [name.lower()], Deadline(60)))


@pytest.mark.parametrize("kind", SINGLE)
def test_a_body_that_expands_stays_within_the_limits(get, new_job, kind):
    name, encode = CODINGS[kind]
    packed, header = encode(bytes(65 << 20)), f"Content-Encoding:{name}"
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceeded):
            get(packed, header, by=new_job("net:127.0.0.1", memory=1 << 20))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert "over 64 MiB" in get(packed, header, fails=True)


def test_the_timeout_covers_decompression(get):
    packed = zstd.compress(zstd.compress(b"") * 5_000_000)
    assert get(packed, "Content-Encoding:zstd,zstd", timeout=0.2, fails=True).startswith("timeout")


@pytest.mark.parametrize("name", ["compress", "gzip,dcb", ",".join(["gzip"] * 6)])
def test_an_encoding_that_cannot_be_undone(get, name):
    header, raw = f"Content-Encoding:{name}", {"accept-encoding": "identity"}
    assert "Accept-Encoding: identity" in get(b"\x1f\x9d", header, fails=True)
    assert get(b"\x1f\x9d", header, headers=raw, as_="bytes")["body"] == b"\x1f\x9d"


def test_a_label_that_names_no_encoding_is_ignored(get):
    assert get(b"tide", "Content-Encoding:UTF-8")["body"] == "tide"


def test_a_range_of_an_encoded_body(get):
    packed, header = gzip.compress(b"tide"), "Content-Encoding:gzip"
    part = (packed[4:9], header, f"Content-Range:bytes 4-8/{len(packed)}")
    assert get(*part, status=206, as_="bytes")["body"] == packed[4:9]
    assert "a range of compressed data" in get(*part, status=206, fails=True)
    whole = f"Content-Range:bytes 0-{len(packed) - 1}/{len(packed)}"
    assert get(packed, header, whole, status=206)["body"] == "tide"


@pytest.mark.parametrize(
    ("status", "body", "value"),
    [
        (200, b"", None),
        (204, b"", None),
        (200, b"\r\n", None),
        (500, b"", None),
        (404, b'{"why": "gone"}', {"why": "gone"}),
        (502, b"<h1>Bad gateway \xff</h1>", "<h1>Bad gateway \ufffd</h1>"),
        (302, b"moved", "moved"),
    ],
)
def test_json_and_the_status(get, status, body, value):
    assert get(body, status=status, as_="json")["body"] == value


@pytest.mark.parametrize(
    ("type", "body", "options", "value"),
    [
        ("text/plain;charset=iso-8859-1", b"caf\xe9", {}, "café"),
        ("text/plain;charset=iso-8859-1", "\ufeffcafé".encode(), {}, "café"),
        ("text/plain", "café".encode("utf-16"), {}, "café"),
        ("text/plain;charset=nonsense", "café".encode(), {}, "café"),
        ("text/csv;charset=utf-8", b"caf\xe9", {"encoding": "latin1"}, "café"),
        ("text/html", b"<meta charset=koi8-r>\xc4\xc1", {}, "<meta charset=koi8-r>да"),
        ("text/plain", "<meta charset=koi8-r>é".encode(), {}, "<meta charset=koi8-r>é"),
        ("text/html", '"<meta charset=l1>é"'.encode(), {"as_": "json"}, "<meta charset=l1>é"),
        ("application/json", "\ufeff\n".encode(), {"as_": "json"}, None),
        ("text/html", "café".encode() + b"\xff", {}, "café\ufffd"),
        ("application/json;charset=koi8-r", b'"\xc4\xc1"', {"as": "json"}, "да"),
        ("application/json", '"é"'.encode("utf-16"), {"as": "json"}, "é"),
    ],
)
def test_charsets(get, type, body, options, value):
    assert get(body, type=type, **options)["body"] == value


@pytest.mark.parametrize(
    ("type", "form"), [("text/csv", "text"), ("application/json", "text"), ("text/html", "json")]
)
def test_data_is_never_garbled(get, type, form):
    error = get(b'"caf\xe9"', type=type, as_=form, fails=True)
    assert error.startswith("bad_input: the response (status 200)")
    assert "encoding" in error


@pytest.mark.parametrize(
    ("declared", "options", "type"),
    [
        ('Text/CSV; header=present; Charset="KOI8-R"', {}, "text/csv; charset=koi8-r"),
        ("text/csv; charset=utf-8", {"encoding": "koi8-r"}, "text/csv; charset=koi8-r"),
        ("image/png; name=x", {}, "image/png"),
        ("", {}, "application/octet-stream"),
    ],
)
def test_the_type_of_a_blob(get, declared, options, type):
    assert get(b"a", type=declared, as_="blob", **options)["body"].type == type


def test_the_last_of_two_types_counts(get):
    assert get(b"\xc4\xc1", "Content-Type:text/html;charset=koi8-r")["body"] == "да"


def test_a_confined_worker_can_import_what_it_needs_late(site, tmp_path):
    site.canned = zstd.compress(brotli.compress(b"<meta charset=koi8-r>\xc4\xc1"))
    query = {"to": "/canned?type=text/html&header=Content-Encoding:br,zstd", "cookie": "a=1"}
    source = f"return http.get('{site.url}/redirect', {{ query: input }}).body"
    with Server(tmp_path) as server:
        client = server.tenant(f"net:{site.address}")
        run = client.start(script(source, allow=[f"net:{site.address}"]), input=query)
        assert client.ok("GET", f"/runs/{run['id']}", wait=60)["output"].endswith(">да")
    assert site.requests[-1].headers["cookie"] == "a=1"
