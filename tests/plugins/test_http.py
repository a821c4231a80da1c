import email
import random
import re
from urllib.parse import quote, unquote_to_bytes

import pytest

from corbie.core.errors import BadInput, Denied, LimitExceeded

SECRET = "plüm plum/{plum}?^"


@pytest.fixture
def keyed(new_job, site):
    entry = f"secret:K@net.unencrypted:{site.address}"
    return new_job("net:127.0.0.1", entry, secrets={"K": SECRET})


@pytest.mark.parametrize(
    ("written", "query", "sent"),
    [
        ('/echo/a b/é/"<>\\^`{|}%41', None, "/echo/a%20b/%C3%A9/%22%3C%3E/%5E%60%7B|%7D%41"),
        ('/echo?a b=é"{|}%41#part', None, "/echo?a%20b=%C3%A9%22{|}%41"),
        ("/echo/\r\nX: y", None, "/echo/X:%20y"),
        ("/a/../echo/./b/%2e%2E/c \n", None, "/echo/c"),
        ("/echo?", None, "/echo?"),
        ("/echo", {"t": ["b", 1], "none": [], "a": "x"}, "/echo?t=b&t=1&a=x"),
        ("/echo", [["t", "b"], ["a", 1], ["t", "c"]], "/echo?t=b&a=1&t=c"),
        ("/echo?z=1", {"b": "x y&", "a": True, "c": 2.0}, "/echo?z=1&b=x+y%26&a=true&c=2"),
        ("?", {"a": 1}, "/?a=1"),
    ],
)
def test_the_target(job, site, written, query, sent):
    assert job("http.get", site.url + written, query=query)["url"] == site.url + sent
    assert site.requests[-1].target == sent


@pytest.mark.parametrize(
    ("options", "type", "body"),
    [
        ({}, None, b""),
        ({"body": "é"}, None, "é".encode()),
        ({"body": b"\0\xff"}, None, b"\0\xff"),
        ({"body": {"a": 1}}, None, b'{"a":1}'),
        ({"json": "a"}, "application/json", b'"a"'),
        ({"json": False, "headers": {"content-TYPE": "x/y"}}, "x/y", b"false"),
        ({"form": {"b": "x y", "a": 1}}, "application/x-www-form-urlencoded", b"b=x+y&a=1"),
        ({"form": {"b": [1, 2]}}, "application/x-www-form-urlencoded", b"b=1&b=2"),
        ({"body": [["a", "b"]]}, None, b'[["a","b"]]'),
        ({"json": [["a", "b"]]}, "application/json", b'[["a","b"]]'),
    ],
)
def test_bodies(job, site, options, type, body):
    job("http.put", f"{site.url}/echo", **options)
    seen = site.requests[-1]
    assert (seen.headers.get("content-type"), seen.body) == (type, body)
    assert seen.headers["content-length"] == str(len(body))


def test_an_upload(job, site):
    upload = {
        "z": 1,
        "raw": [b"\xff", "more"],
        "blob": job.blobs.make_bytes(b"a,b", "text/csv"),
        'a"\r\n': {"data": "text", "name": "n\0.txt"},
    }
    job("http.post", f"{site.url}/echo", upload=upload)
    seen = site.requests[-1]
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + seen.body).get_payload()
    assert [(*part.values(), part.get_payload(decode=True)) for part in parts] == [
        ('form-data; name="z"', b"1"),
        ('form-data; name="raw"; filename="raw"', "application/octet-stream", b"\xff"),
        ('form-data; name="raw"', b"more"),
        ('form-data; name="blob"; filename="blob"', "text/csv", b"a,b"),
        ('form-data; name="a%22%0D%0A"; filename="n%00.txt"', "application/octet-stream", b"text"),
    ]


def test_blobs_stream_both_ways_in_little_memory(new_job, site):
    job = new_job("network", memory=1 << 20)
    url = f"{site.url}/reply?body=0123456789&times=900000&gzip=whole&type=Text/CSV;charset=x"
    blob = job("http.get", url, as_="blob")["body"]
    assert (blob.size, blob.type) == (9_000_000, "text/csv; charset=x")
    job("http.post", f"{site.url}/redirect?status=307&to=/reply", body=blob)
    assert site.requests[-1].body == b"0123456789" * 900_000
    assert site.requests[-1].headers["content-type"] == blob.type
    with pytest.raises(LimitExceeded):
        job("http.get", url)


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        *[(status, "POST", "GET") for status in (301, 302, 303)],
        *[(status, "POST", "POST") for status in (307, 308)],
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
    ],
)
def test_what_a_redirect_repeats(job, site, status, method, then):
    query = {"status": status, "to": "/echo"}
    reply = job("http.request", f"{site.url}/redirect", method=method.lower(), query=query, json=1)
    seen = site.requests[-1]
    assert (reply["url"], seen.method) == (f"{site.url}/echo", then)
    assert (seen.body, "content-type" in seen.headers) == (
        (b"", False) if then == "GET" else (b"1", True)
    )


def test_credentials_never_come_back_after_leaving_the_origin(keyed, site, other_site):
    headers = {"authorization": "a", "Cookie": "c", "X-Key": keyed.secret("K"), "X-Plain": "p"}
    away = f"{other_site.url}/redirect?to={site.url}/echo"
    keyed("http.get", f"{site.url}/redirect?to=" + quote(f"/redirect?to={away}"), headers=headers)
    names = {name.lower() for name in headers}
    assert site.requests[-2].headers.keys() >= names
    for seen in (other_site.requests[-1], site.requests[-1]):
        assert seen.headers.keys() & names == {"x-plain"}


@pytest.mark.parametrize("option", ["body", "form", "upload"])
def test_a_secret_body_does_not_follow_a_redirect(keyed, site, other_site, option):
    secret, before = keyed.secret("K"), other_site.connections
    body = {option: secret if option == "body" else {"k": secret}}
    with pytest.raises(Denied, match=f"secret:K@net.unencrypted:{other_site.address}"):
        keyed("http.post", f"{site.url}/redirect?status=307&to={other_site.url}/echo", **body)
    assert other_site.connections == before


@pytest.mark.parametrize("start", ["/echo/", "/echo?k="])
def test_a_secret_in_a_url_is_masked_as_it_was_escaped(keyed, site, start):
    url = keyed.call("secrets", "text", [site.url + start, keyed.secret("K")])
    reply = keyed("http.get", url, as_="json")
    assert "plum" in site.requests[-1].target
    assert reply["url"] == f"{site.url}{start}[secret K]"
    assert reply["body"]["target"] == f"{start}[secret K]"


@pytest.mark.parametrize("start", ["/echo/", "/echo/.", "/echo?k=", "/x/../echo/%2"])
def test_any_secret_in_a_url_is_sent_whole_and_masked_or_else_refused(new_job, site, start):
    draw, sent = random.Random(start), 0
    for _ in range(60):
        middle = draw.choices([*"\\/?#'\"|^ \t\né\udcff", "/../", "/./", "/%2e%2e/"], k=3)
        secret = "".join(["plum", *middle, "pear", draw.choice(["", " ", "\n"])])
        job = new_job("net:127.0.0.1", "secret:K@*", secrets={"K": secret})
        url = job.call("secrets", "text", [site.url + start, job.secret("K")])
        try:
            reply = job("http.get", url, as_="json")
        except BadInput as error:
            assert "use secrets.encoded" in str(error)
            assert re.search("#|/(\\.|\\.\\.|%2e%2e)/", secret)
            continue
        sent += 1
        assert unquote_to_bytes(site.requests[-1].target).endswith(
            unquote_to_bytes(secret.encode(errors="surrogateescape"))
        )
        assert reply["url"] == site.url + start.removeprefix("/x/..") + "[secret K]"
        job.close()
    assert sent > 20


def test_a_path_cannot_cut_a_secret_short(new_job, site):
    job = new_job("net:127.0.0.1", "secret:K@*", secrets={"K": "plum-plum/pear"})
    url = job.call("secrets", "text", [f"{site.url}/echo/", job.secret("K"), "/.."])
    assert '".." segment' in job.error("http.get", url)


@pytest.mark.parametrize(
    "written",
    ["HTTP://0x7F.1:@P@", " http://127.0.0.1:@P@\\@127.0.0.2/", "http:/\\%31\t27。0。0。1:@P@"],
)
def test_the_host_that_is_judged_is_the_one_that_answers(new_job, site, written):
    job = new_job(f"net:{site.address}")
    job("http.get", written.replace("@P@", str(site.port)))
    assert site.requests[-1].headers["host"] == site.address
    assert job.used == [f"net:{site.address}"]


@pytest.mark.parametrize(
    "start",
    ["", "http://", "http:///", "http://\t/", "http://127.0.0.1:", "http://@A@", "http://@A@/#"],
)
def test_a_secret_outside_the_path_and_query(keyed, site, start):
    url = keyed.call("secrets", "text", [start.replace("@A@", site.address), keyed.secret("K")])
    assert keyed.error("http.get", url).startswith("bad_input")


@pytest.mark.parametrize("start", ["/reply?k=", "/reply/"])
@pytest.mark.parametrize("secret", ["plum {plum} plum", "plum\\'plum'\t^|plum"])
def test_a_secret_in_a_redirect_is_masked_as_it_was_escaped(new_job, site, start, secret):
    job = new_job("net:127.0.0.1", "secret:K@*", secrets={"K": secret})
    to = job.call("secrets", "text", [start, job.secret("K")])
    reply = job("http.get", f"{site.url}/redirect", query={"to": to})
    assert reply["url"] == f"{site.url}{start}[secret K]"


@pytest.mark.parametrize("charset", ["latin1", "utf-16", "shift_jis"])
def test_another_charset_does_not_unmask_a_secret(keyed, site, charset):
    query = {"body": keyed.secret("K"), "type": f"text/plain;charset={charset}"}
    if charset == "utf-16":
        assert "hold a secret" in keyed.error("http.get", f"{site.url}/reply", query=query)
    else:
        assert keyed("http.get", f"{site.url}/reply", query=query)["body"] == "[secret K]"


@pytest.mark.parametrize("form", ["bytes", "blob"])
def test_an_echoed_secret_is_not_given_as_bytes(keyed, site, form):
    query = {"body": keyed.secret("K"), "gzip": "whole"}
    assert keyed.error("http.get", f"{site.url}/reply", query=query, as_=form).startswith("failed")


@pytest.mark.parametrize(
    ("call", "url", "options"),
    [
        *[("get", url, {}) for url in ("", "127.0.0.1", "file:///x", "http://", "http://a b/")],
        *[("get", f"http://127.0.0.1:{port}/", {}) for port in ("0", "65536", "x", "1:2")],
        ("get", "http://me:hunter2@@A@/", {}),
        ("get", "ftp://me:hunter2@@A@/", {}),
        ("get", None, {"body": ""}),
        ("head", None, {"json": 1}),
        ("get", None, {"method": "POST"}),
        ("request", None, {"method": "GET /x"}),
        ("post", None, {"body": "", "form": {}}),
        ("post", None, {"encoding": "nonsense"}),
        *[
            ("get", None, {"query": query})
            for query in ({"a": None}, {"a": [[1]]}, {"a": {}}, ["a"], [["a"]], [["a", 1, 2]])
        ],
        *[
            ("get", None, {"headers": {name: "1"}})
            for name in ("host", "Content-Length", "TRANSFER-ENCODING", "Trailer", "Connection")
        ],
        *[("get", None, {"headers": {name: "1"}}) for name in ("", "a b", "a:", "é", "a\n")],
        *[("get", None, {"headers": {"a": value}}) for value in ("a\r", "a\nb: c", "\0", [1])],
        ("post", None, {"upload": {"f": {"data": "x"}}}),
        ("post", None, {"upload": {"f": {"data": "x", "name": "n", "size": 1}}}),
        ("post", None, {"upload": {"f": {"data": "x", "name": "n", "type": "a\r\nb"}}}),
    ],
)
def test_bad_input_does_nothing(new_job, site, call, url, options):
    job = new_job("net:127.0.0.1")
    url = site.url if url is None else url.replace("@A@", site.address)
    error = job.error(f"http.{call}", url, **options)
    assert error.startswith("bad_input")
    assert "hunter2" not in error
    assert job.used == []


@pytest.mark.parametrize(
    ("target", "options", "error"),
    [
        ("/drip", {"timeout": 0.15}, "timeout"),
        ("/drip?in=headers", {"timeout": "150ms"}, "timeout"),
        ("/slow?seconds=9", {"timeout": 0.05}, "timeout"),
        ("/endless", {}, "bad_input: the contents are over 64 MiB"),
        ("/reply?body=0123456789&times=7000000&gzip=whole", {}, "bad_input: the contents are over"),
        ("/cut", {}, "failed"),
        ("/cut", {"as": "blob"}, "failed"),
        ("/reply?body=some-words&gzip=cut", {}, "failed"),
        ("/reply?body=plain&header=Content-Encoding:gzip", {}, "failed"),
        ("/reply?status=201&body=<", {"as": "json"}, "bad_input: the response (status 201)"),
        ("/hops?left=21", {}, "refused"),
        ("/redirect?to=file:///x", {}, "refused"),
        ("/redirect?to=http://[", {}, "refused"),
    ],
)
def test_failures_leave_the_job_able_to_go_on(job, site, target, options, error):
    assert job.error("http.get", site.url + target, **options).startswith(error)
    assert job("http.get", f"{site.url}/reply?body=next")["body"] == "next"


def test_on_kept_connections_only_the_server_that_got_a_secret_is_masked(new_job, site, other_site):
    job = new_job("net:127.0.0.1", "secret:K@*", secrets={"K": "plum-plum-plum"})
    told, untold = (f"{each.url}/reply?body=plum-plum-plum" for each in (site, other_site))
    job("http.get", site.url, headers={"Key": job.secret("K")})
    for _ in range(2):
        assert job("http.get", told)["body"] == "[secret K]"
        assert job("http.get", untold)["body"] == "plum-plum-plum"
