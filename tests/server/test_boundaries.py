"""What keeps a tenant from other tenants, from the server, and from more than its share."""

import json
import re
import select
import shlex
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from corbie.server.app import OPERATIONS
from tests.support.command import corbie, eventually
from tests.support.server import ASKING, SPIN, definition, script
from tests.support.site import serve


def test_another_tenants_things_look_like_things_that_do_not_exist(server):
    owner, other = server.tenant(), server.tenant()
    id = owner.start(ASKING)["id"]
    (ticket,) = eventually(lambda: owner.ok("GET", f"/runs/{id}/tickets"))
    blob = owner.post("/blobs", content=b"private").json()
    owner.ok("PUT", "/machines/theirs", script("1"))
    owner.ok("PUT", "/schedules/theirs", {"machine": "theirs", "cron": "0 0 1 1 *"})
    owner.ok("PUT", "/secrets/theirs", {"value": "private"})
    bodies = {"send_event": {"event": "nudge"}, "answer_ticket": {"ticket": ticket["value"]}}
    theirs = {"id": id, "hash": blob["$blob"], "name": "theirs"}
    absent = {"id": "20200101T000000-0000000000", "hash": "0" * 64, "name": "absent"}

    def answer(operation, names):
        body = bodies.get(operation.handler.__name__)
        response = other.request(operation.method, operation.path.format(**names), json=body)
        return response.status_code, re.sub("|".join(names.values()), "", response.text)

    for operation in OPERATIONS:
        if "{" in operation.path and operation.method != "PUT":
            assert answer(operation, theirs) == answer(operation, absent), operation.path
            assert answer(operation, theirs)[0] == 404
    assert other.get(f"/runs/{id[-4:]}").status_code == 404
    for start in ({"machine": "theirs"}, {"upload": script("1"), "input": blob, "blobs": True}):
        assert other.post("/runs", json=start).status_code == 404
    assert other.ok("GET", "/runs")["runs"] == other.ok("GET", "/tickets")["runs"] == []
    assert [other.ok("GET", path) for path in ("/machines", "/schedules", "/secrets")] == [[]] * 3
    assert "is not set" in other.run(script("1", allow=["secret:theirs@*"]))["error"]
    assert owner.ok("GET", f"/runs/{id}")["status"] == "waiting"


def test_idempotency_keys_are_each_tenants_own(server):
    answers = [
        server.tenant().post(
            "/runs", json={"upload": script("1")}, headers={"idempotency-key": "k"}
        )
        for _ in range(2)
    ]
    assert len({answer.json()["id"] for answer in answers}) == 2


def test_the_operators_runs_are_driven_with_no_ceiling_and_cannot_be_reached(
    server, client, tmp_path
):
    (tmp_path / "own.js").write_text("return env.get('OPERATOR_ONLY')")
    [run] = server.operate("run", "start", tmp_path / "own.js", "--allow", "env:OPERATOR_ONLY")
    [run] = server.operate("run", "show", run["id"], "--wait")
    assert run["output"] == "the operator's own"
    assert client.get(f"/runs/{run['id']}").status_code == 404


def test_an_upload_cannot_name_a_file_on_the_server(client, tmp_path):
    path = tmp_path / "server.js"
    path.write_text("return 'of the server'")
    upward = "../" * 20 + str(path)[1:]
    uploads = [
        *({"main": name, "files": {}} for name in (str(path), upward, "pyproject.toml", "a.js")),
        *(
            definition(f"flow: f\nstages: {{ a: {{ job: {job} }} }}")
            for job in (path, upward, f"{{ machine: {path} }}", "examples/outline/outline.js")
        ),
    ]
    for upload in uploads:
        assert client.post("/runs", json={"upload": upload}).status_code == 422, upload
    for name in (path, upward):
        assert client.run(script(f"return require('{name}')"))["status"] == "failed"
    assert client.post("/runs", json={"upload": SPIN, "source": str(path)}).status_code == 422


def test_a_schema_or_expression_without_end_holds_up_nobody(server, client):
    stage = "stages: { a: { job: { script: ./a.js, input: '${%s}' } } }"
    pattern = "input: { type: object, properties: { a: { type: string, pattern: '^(a+)+$' } } }"
    slow = [
        definition(f"flow: f\n{pattern}\n{stage % 'input'}", a="1"),
        definition(f"flow: f\n{stage % '/^(a+)+$/.test(input.a)'}", a="1"),
    ]
    ids = [client.start(upload, input={"a": "a" * 60 + "!"})["id"] for upload in slow]
    assert server.tenant().run(script("return 1"))["output"] == 1
    assert client.ok("GET", f"/runs/{ids[0]}")["status"] == "running"
    for id in ids:
        assert client.ok("POST", f"/runs/{id}/cancel", wait=30)["status"] != "running"


def test_the_default_ceiling_gives_only_scratch_of_this_computer(server, client, tmp_path):
    (tmp_path / "notes").write_text("private")
    scratch = client.run(script("fs.write('a', { text: 'x' }); return fs.read('a')", allow=["all"]))
    assert scratch["output"] == "x"
    for source in (
        f"fs.read('{tmp_path}/notes')",
        f"fs.write('{tmp_path}/new', {{ text: '' }})",
        "env.get('OPERATOR_ONLY')",
        "exec.run('true')",
    ):
        run = client.run(script(source, allow=["all"]))
        assert run["failure"] == "denied", run
        assert run["layer"] == f'the ceiling of the tenant "{client.name}"'


def test_the_fix_is_the_command_that_widens_the_ceiling_at_once(server, client):
    with serve() as site:
        upload = script(f"return http.get('{site.url}/').status", allow=["network"])
        refused = client.run(upload)
        assert (refused["failure"], site.connections) == ("denied", 0)
        program, *words = shlex.split(refused["fix"].partition("with: ")[2])
        assert program == "corbie"
        corbie(*words, env={"CORBIE_STORE": str(server.store)})
        assert client.run(upload)["output"] == 200
        server.operate("tenant", "set", client.name, "--drop", words[-1])
        assert client.run(upload)["failure"] == "denied"


@pytest.mark.parametrize(
    ("quotas", "source", "says"),
    [
        ({}, "new Uint8Array(300 << 20).fill(1)", "memory"),
        ({"fuel": 10**6}, "for (;;) {}", "fuel"),
        ({"time": "50ms"}, "for (;;) {}", "time"),
        (
            {"scratch": "1MB"},
            "for (const f of 'abc') fs.write(f, { text: 'x'.repeat(5e5) })",
            "1MB",
        ),
        ({"record": "64KB"}, "for (let i = 0; i < 999; i++) emit('e', 'x'.repeat(999))", "record"),
        ({"stored": "1MB"}, "return blobs.make('x'.repeat(2 << 20))", "stored"),
    ],
)
def test_a_job_cannot_ask_its_way_past_a_quota(server, quotas, source, says):
    limits = {"allow": ["all"], "memory": 2**31, "fuel": 2**60, "timeout_ms": 10**7}
    run = server.tenant(**quotas).run(script(source, **limits))
    assert run["status"] == "failed"
    assert says in run["error"]


def test_a_tenants_jobs_queue_behind_its_own_and_not_another_tenants(server):
    client = server.tenant(jobs=1, queued_runs=2)
    spinning, queued = client.start(SPIN), client.start(script("return 1"))
    assert client.post("/runs", json={"upload": SPIN}).json()["code"] == "quota"
    assert server.tenant().run(script("return 2"))["output"] == 2
    assert client.ok("GET", f"/runs/{queued['id']}")["status"] == "running"
    client.ok("POST", f"/runs/{spinning['id']}/cancel")
    assert client.ok("GET", f"/runs/{queued['id']}", wait=30)["output"] == 1


@pytest.mark.parametrize(
    ("quota", "body"),
    [
        ("machines", script("1")),
        ("secrets", {"value": "v"}),
        ("schedules", {"machine": "a", "cron": "0 0 1 1 *"}),
    ],
)
def test_a_count_is_bounded_and_a_replacement_is_not_counted(server, quota, body):
    client = server.tenant(**{quota: 1})
    client.ok("PUT", "/machines/a", script("1"))
    for _ in range(2):
        client.ok("PUT", f"/{quota}/a", body)
    refused = client.put(f"/{quota}/b", json=body)
    assert (refused.status_code, quota in refused.text) == (429, True)
    assert len(client.ok("GET", f"/{quota}")) == 1


def test_sizes_are_bounded(server):
    client = server.tenant(stored="100KB", machine_bytes="10KB", input="1KB")
    assert client.put("/machines/a", json=script("//" + "x" * 20_000)).status_code == 429
    assert client.post("/runs", json={"upload": SPIN, "input": "x" * 2000}).status_code == 413
    client.ok("PUT", "/machines/a", script("1"))
    plan = {"machine": "a", "cron": "0 0 1 1 *", "values": {"v": "x" * 2000}}
    assert client.put("/schedules/s", json=plan).status_code == 413
    assert client.post("/blobs", content=bytes(200_000)).status_code == 413
    assert client.post("/blobs", content=iter([bytes(200_000)])).status_code == 413
    assert client.post("/blobs", content=bytes(60_000)).status_code == 201
    assert client.post("/blobs", content=bytes(60_001)).status_code == 429
    assert client.ok("GET", "/usage")["usage"]["stored_bytes"] == 60_000


def test_the_rate_is_bounded_until_the_operator_raises_it(server):
    client = server.tenant(rate=1)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(client.get, ["/usage"] * 16))
    refused = [answer for answer in answers if answer.status_code == 429]
    assert 0 < len(refused) < 16
    assert refused[0].headers["retry-after"] == "1"
    assert server.tenant().get("/usage").status_code == 200
    server.operate("tenant", "set", client.name, "--quota", "rate=100")
    assert {client.get("/usage").status_code for _ in range(16)} == {200}


def test_open_streams_and_waits_are_bounded_and_freed_when_the_client_leaves(server):
    client = server.tenant(open_requests=2)
    id = client.start(ASKING)["id"]
    with ExitStack() as stack:
        stack.enter_context(client.stream("GET", f"/runs/{id}/stream"))
        stack.enter_context(client.connect(f"GET /v1/runs/{id}?wait=60"))
        eventually(lambda: client.get("/usage").status_code == 429)
    eventually(lambda: client.get("/usage").status_code == 200)
    with client.stream("GET", f"/runs/{id}/stream"):
        eventually(lambda: client.get("/usage").status_code == 200)


def test_uploads_at_once_are_bounded(server):
    client = server.tenant(uploads=1)
    with client.connect("POST /v1/blobs", "content-length: 9", "expect: 100-continue") as held:
        assert b" 100 " in held.recv(100)
        assert client.post("/blobs", content=b"x").status_code == 429
        assert client.put("/machines/a", json=script(" " * 100_000)).status_code == 429
        held.shutdown(socket.SHUT_RDWR)
    eventually(lambda: client.post("/blobs", content=b"x").status_code == 201)


def test_unfinished_uploads_together_stay_within_the_stored_quota(server):
    client = server.tenant(stored="100KB")
    head = "POST /v1/blobs", "content-length: 90000"
    with client.connect(*head) as first, client.connect(*head) as second:
        for connection in (first, second):
            connection.sendall(bytes(80_000))
        answered = select.select([first, second], [], [], 30)[0]
        assert answered[0].recv(12) == b"HTTP/1.1 429"
    eventually(lambda: client.post("/blobs", content=bytes(90_000)).status_code == 201)


def test_answers_that_are_left_unread_hold_up_their_tenant_and_not_the_servers_memory(server):
    client = server.tenant(rate=10_000)
    id = client.start(script("return 'x'.repeat(12e6)"))["id"]
    eventually(lambda: client.ok("GET", "/runs", status="done")["runs"])
    with ExitStack() as stack:
        for _ in range(3):
            assert stack.enter_context(client.connect(f"GET /v1/runs/{id}")).recv(1)
        with pytest.raises(httpx.ReadTimeout):
            client.get(f"/runs/{id}", timeout=0.3)
        assert server.tenant().get("/usage").status_code == 200
    assert len(client.ok("GET", f"/runs/{id}")["output"]) == 12e6


def test_a_revoked_token_stops_even_the_requests_that_have_begun(server, client):
    [second] = server.operate("tenant", "token", "add", client.name)
    doomed = server.client(client.name, second["token"])
    id, blob = doomed.start(ASKING)["id"], doomed.post("/blobs", content=bytes(30 << 20)).json()
    body = json.dumps({"upload": script("1")}).encode()
    with (
        doomed.stream("GET", f"/runs/{id}/stream") as stream,
        doomed.stream("GET", f"/blobs/{blob['$blob']}") as download,
        doomed.connect(f"GET /v1/runs/{id}?wait=60") as wait,
        doomed.connect("POST /v1/runs", f"content-length: {len(body)}") as start,
        doomed.connect("POST /v1/blobs", f"content-length: {len(body)}") as upload,
    ):
        server.operate("tenant", "token", "revoke", client.name, second["token_id"])
        time.sleep(0.2)  # A request believes its last look at its token for a tenth of a second.
        start.sendall(body)
        upload.sendall(body)
        assert doomed.get("/usage").status_code == 401
        assert {each.recv(12) for each in (wait, start, upload)} == {b"HTTP/1.1 401"}
        assert b"event: end" not in stream.read()
        with pytest.raises(httpx.RemoteProtocolError):
            download.read()
    assert [run["status"] for run in client.ok("GET", "/runs")["runs"]] == ["waiting"]


def test_a_removed_tenant_leaves_nothing_to_the_next_of_its_name(server, client):
    ((tenant,),) = server.sql("SELECT id FROM tenants WHERE name = ?", client.name)
    client.start(SPIN, input=client.post("/blobs", content=b"x").json(), blobs=True)
    client.ok("PUT", "/secrets/A", {"value": "v"})
    client.ok("PUT", "/machines/a", SPIN)
    server.operate("tenant", "rm", client.name)
    assert client.get("/usage").status_code == 401
    for table in ("runs", "holds", "secrets", "machines", "tokens", "usage"):
        assert server.sql(f"SELECT 1 FROM {table} WHERE tenant = ?", tenant) == []
    assert not (server.store / "blobs" / f"@{tenant}").exists()
    [again] = server.operate("tenant", "add", client.name)
    assert server.client(client.name, again["token"]).ok("GET", "/runs")["runs"] == []


def test_large_inputs_wait_their_turn_and_small_requests_do_not(server):
    client = server.tenant(rate=2)
    large = json.dumps({"machine": "absent", "input": [[]] * 100_000})
    assert client.post("/runs", content=large).status_code == 404
    with pytest.raises(httpx.ReadTimeout):
        client.post("/runs", content=large, timeout=0.3)
    server.operate("tenant", "set", client.name, "--quota", "rate=100")
    assert client.get("/usage").status_code == 200
