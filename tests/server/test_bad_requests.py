"""A bad request gets the right 4xx, and nothing is stored."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from corbie.server.app import OPERATIONS
from tests.support.server import ASKING, Server, definition, script

UPLOAD = json.dumps(script("1")).encode()
POST = "POST /v1/blobs HTTP/1.1\r\nauthorization: Bearer %s\r\n"


def start(**fields):
    return json.dumps({"upload": script("1"), **fields})


def with_input(text):
    return b'{"upload":%s,"input":%s}' % (UPLOAD, text)


@pytest.fixture(scope="module")
def client(server):
    client = server.tenant()
    yield client
    assert set(client.ok("GET", "/usage")["usage"].values()) == {0}


@pytest.fixture(scope="module", autouse=True)
def stalled(server, client):
    """Requests that stop short. They time out while the tests before the last one run."""
    post = POST % client.token
    texts = [
        *("", "GET /health HT", "GET /health HTTP/1.1\r\nx: y\r\n"),
        f"{post}content-length: 9\r\n\r\nabc",
        f"{post.replace('blobs', 'runs')}content-length: 9\r\n\r\n{{",
    ]
    with ExitStack() as stack:
        yield [stack.enter_context(server.connect(text)) for text in texts]


BODIES = {
    "cut-short": (b'{"upload":', 400),
    "trailing-text": (with_input(b"1") + b"x", 400),
    "not-utf-8": (with_input(b'"\xff"'), 400),
    "utf-16": (start().encode("utf-16"), 400),
    "not-a-number": (with_input(b"NaN"), 400),
    "infinite": (with_input(b"1e999"), 400),
    "endless-digits": (with_input(b"9" * 100_000), 400),
    "deep": (with_input(b"[" * 201 + b"]" * 201), 400),
    "very-deep": (with_input(b"[" * 400_000 + b"]" * 400_000), 400),
    "half-a-pair": (start(labels={"a": "\ud800"}), 400),
    "large-input": (start(input="x" * 2**20), 413),
    "large-body": (b" " * 10 * 2**20, 413),
    "a-list": (b"[]", 422),
    "empty": (b"", 422),
    "both-sources": (start(machine="m"), 422),
    "unknown-field": (start(inptu=1), 422),
    "bad-entry": (start(allow=["net:https://x"]), 422),
    "bad-script-entry": (start(upload=script("1", allow=["disc"])), 422),
    "bad-secret-name": (start(secrets={"a b": "v"}), 422),
    "own-label": (start(labels={"corbie.machine": "m"}), 422),
    "no-such-place": (start(input={}, blobs={"a": True}), 422),
    "not-a-blob": (start(input={"a": 1}, blobs={"a": True}), 422),
    "bad-places": (start(input=[1], blobs=[True]), 422),
    "path-as-hash": (start(input={"$blob": "../key", "size": 1, "type": ""}, blobs=True), 422),
    "invalid-definition": (start(upload=definition("flow: f\nstagez: {}")), 422),
    "deep-definition": (start(upload=definition("[" * 100_000)), 422),
}


@pytest.mark.parametrize(("body", "status"), BODIES.values(), ids=BODIES)
def test_a_bad_body(server, client, body, status):
    response = client.post("/runs", content=body)
    assert response.status_code == status, response.text
    assert response.json()["error"]
    assert str(server.store) not in response.text


def test_a_body_may_start_with_a_byte_order_mark(server):
    response = server.tenant().post("/runs", content=start().encode("utf-8-sig"))
    assert response.status_code == 201


def test_a_definitions_problems_come_with_their_lines(client):
    upload = definition("flow: f\nstages:\n  a: { job: ./missing.js }")
    (problem,) = client.put("/machines/m", json=upload).json()["problems"]
    assert (problem["file"], problem["line"]) == ("main.yaml", 3)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("GET /runs?limit=0", 422),
        ("GET /runs?status=asleep", 422),
        ("GET /runs?label=a", 422),
        ("GET /runs?lmit=1", 422),
        ("GET /runs/x?wait=nan", 422),
        ("GET /runs/x/record?after=99999999999999999999", 422),
        ("GET /runs/%00%ff", 404),
        ("GET /machines/a%20", 422),
        ("GET /blobs/..%2F..%2Fkey", 404),
        ("GET /nothing", 404),
        ("PATCH /runs", 405),
    ],
)
def test_a_bad_target(client, line, status):
    response = client.request(*line.split())
    assert (response.status_code, bool(response.json()["code"])) == (status, True)


@pytest.mark.parametrize("path", ["/../app.py", "/%2e%2e/app.py", "/%00", "/" + "a" * 5000])
def test_the_page_serves_only_its_own_files(client, path):
    with client.connect(f"GET {path}") as connection:
        assert connection.recv(12) == b"HTTP/1.1 404"


def test_every_call_asks_for_a_token_before_it_reads_a_body(server, client):
    wrong = ["", client.token[:-1], client.token + "x", "\xe9"]
    with ExitStack() as stack:
        connections = [
            stack.enter_context(
                server.connect(
                    f"{operation.method} /v1{operation.path.replace('{', '').replace('}', '')}"
                    f" HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-length: 9\r\n\r\n"
                )
            )
            for operation in OPERATIONS
            for token in wrong
        ]
        assert {connection.recv(12) for connection in connections} == {b"HTTP/1.1 401"}


def test_oversized_and_broken_http(server, client):
    post = POST % client.token
    cases = {
        f"{post}content-length: 99999999999\r\n\r\n": b"413",
        f"GET /health HTTP/1.1\r\nx: {'y' * 40_000}\r\n\r\n": b"431",
        f"GET /{'y' * 40_000}": b"431",
        f"{post}content-length: -1\r\n\r\n": b"400",
        f"{post}content-length: 1\r\ntransfer-encoding: chunked\r\n\r\n": b"400",
        f"{post}transfer-encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n": b"400",
        "\x16\x03\x01 not HTTP\r\n\r\n": b"400",
    }
    with ExitStack() as stack:
        connections = [stack.enter_context(server.connect(text)) for text in cases]
        endless = stack.enter_context(server.connect("GET /health HTTP/1.1\r\nx: "))
        assert client.get("/usage").status_code == 200
        endless.sendall(b"y" * 40_000)
        assert [connection.recv(12)[9:] for connection in connections] == list(cases.values())
        assert endless.recv(12)[9:] == b"431"


def test_a_store_that_fails_shows_its_path_only_in_the_log(tmp_path):
    with Server(tmp_path) as server:
        (server.store / "blobs").touch()
        response = server.tenant().post("/blobs", content=b"y")
        assert (response.status_code, str(server.store) in response.text) == (503, False)
    assert any(str(server.store) in line.get("error", "") for line in server.log())


def test_generated_requests_get_no_5xx_and_answers_fit_the_document(server, tmp_path):
    client = server.tenant(rate=100_000)
    client.ok("PUT", "/machines/0", ASKING)
    client.start(ASKING)
    run = client.run(script("log(1); throw 1"))
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = "{run["id"]}"\n"query.wait" = 0\n'
    )
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {client.token}", "--checks", checks),
            *("--seed", "1", "--max-examples", "10", "--phases", "examples,fuzzing"),
            *("--suppress-health-check", "all", "--generation-database", "none", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(OPERATIONS)}" in done.stdout


def test_slow_http(server, client, stalled):
    assert [connection.recv(12)[9:] for connection in stalled] == [b"", *[b"408"] * 4]
    assert list(server.store.glob(f"blobs/@{client.name}.*/*/*")) == []
