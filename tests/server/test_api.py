"""Runs, machines, blobs and secrets over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.command import eventually
from tests.support.server import ASKING, SPIN, definition, script

TWO_STAGES = """
flow: two
stages:
  first: { job: ./first.js }
  second: { job: { script: ./second.js, input: "${stages.first.output}" } }
output: ${stages.second.output}
"""


def events(lines):
    event = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            event[name] = value
        elif "data" in event:
            yield event["event"], json.loads(event["data"])
            event = {}


def test_one_request_starts_a_run_and_waits_for_it(client):
    run = client.run(script("return input.a + 1"), input={"a": 2}, labels={"team": "x"})
    assert (run["status"], run["output"], run["labels"]) == ("done", 3, {"team": "x"})
    assert client.ok("GET", f"/runs/{run['id'][-7:]}") == run
    assert client.ok("GET", f"/runs/{run['id']}/order")["input"] == {"a": 2}
    assert client.ok("GET", "/usage")["usage"]["jobs"] == 1


def test_a_wait_gives_up_in_time_and_a_cancel_stops_the_job(client):
    run = client.start(SPIN, wait=0.05)
    assert run["status"] == "running"
    assert client.ok("POST", f"/runs/{run['id']}/cancel", wait=30)["status"] == "cancelled"


def test_a_registered_machine_runs_as_it_is_now(client):
    old = client.ok("PUT", "/machines/m", script("return 1"))
    new = client.ok("PUT", "/machines/m", script("return 2"))
    assert old["version"] != new["version"]
    assert client.ok("GET", "/machines") == [new] == [client.ok("GET", "/machines/m")]
    run = client.ok("POST", "/runs", {"machine": "m"}, wait=30)
    assert (run["output"], run["registered"]) == (2, "m")
    client.ok("DELETE", "/machines/m")
    assert client.post("/runs", json={"machine": "m"}).status_code == 404


def test_an_idempotency_key_starts_one_run(server):
    client = server.tenant(queued_runs=1)
    client.ok("PUT", "/machines/m", ASKING)

    def start(text):
        return client.post("/runs", content=text, headers={"idempotency-key": "k"})

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(start, ['{"machine":"m","input":{"a":1,"b":2}}'] * 8))
    (id,) = {answer.json()["id"] for answer in answers}
    client.ok("DELETE", "/machines/m")
    assert start('{ "input": { "b": 2, "a": 1 }, "machine": "m" }').json()["id"] == id
    assert start('{"machine":"m","input":{"a":1,"b":3}}').status_code == 409
    assert len(client.ok("GET", "/runs")["runs"]) == 1


def test_a_list_pages_and_filters(client):
    ids = [
        client.run(script("if (input) throw 1"), input=n % 2, labels={"n": f"a={n}"})["id"]
        for n in range(5)
    ]
    first = client.ok("GET", "/runs", limit=3)
    rest = client.ok("GET", "/runs", limit=2, before=first["next"])
    assert [run["id"] for run in first["runs"] + rest["runs"]] == ids[::-1]
    assert rest["next"] is None
    failed = client.ok("GET", "/runs", status=["failed", "cancelled"])["runs"]
    assert [run["id"] for run in failed] == [ids[3], ids[1]]
    assert [run["id"] for run in client.ok("GET", "/runs", label="n=a=2")["runs"]] == [ids[2]]


def test_a_list_filters_by_the_name_of_a_registered_or_uploaded_machine(client):
    client.ok("PUT", "/machines/m", script("1"))
    ids = {"m": client.ok("POST", "/runs", {"machine": "m"}), "asking": client.start(ASKING)}
    for name, run in ids.items():
        assert [each["id"] for each in client.ok("GET", "/runs", machine=name)["runs"]] == [
            run["id"]
        ]


def test_a_tenants_open_tickets_are_listed_by_top_run(client):
    gated = definition("flow: top\nstages: { gate: { job: { machine: ./ask.yaml } } }")
    gated["files"]["ask.yaml"] = ASKING["files"]["main.yaml"]
    idle = definition("statechart: idle\ninitial: a\nstates: { a: { on: { go: a } } }")
    older, _, newer = (client.start(upload)["id"] for upload in (ASKING, idle, gated))
    eventually(lambda: len(client.ok("GET", "/tickets")["runs"]) == 2)
    first = client.ok("GET", "/tickets", limit=1)
    rest = client.ok("GET", "/tickets", limit=1, before=first["next"])
    assert [run["id"] for run in first["runs"] + rest["runs"]] == [newer, older]
    assert rest["next"] is None
    (ticket,) = first["runs"][0]["open_tickets"]
    client.ok("POST", f"/runs/{ticket['run']}/reply", {"ticket": ticket["value"]})
    assert [run["id"] for run in client.ok("GET", "/tickets")["runs"]] == [older]


def test_children_and_nodes(client):
    upload = definition("flow: top\nstages: { below: { job: { machine: ./child.yaml } } }")
    upload["files"] |= {"child.yaml": "flow: child\nstages: { a: { job: ./a.js } }", "a.js": "1"}
    id = client.run(upload)["id"]
    (child,) = client.ok("GET", f"/runs/{id}/children")["runs"]
    assert (child["machine"], child["parent"]) == ("child", id)
    (node,) = client.ok("GET", f"/runs/{id}/nodes")
    assert (node["name"], node["progress"]["status"]) == ("below", "done")


def test_the_stream_is_live_and_can_be_resumed(client):
    id = client.start(ASKING)["id"]
    with client.stream("GET", f"/runs/{id}/stream") as response:
        stream = events(response.iter_lines())
        first = next(stream)
        client.ok("POST", f"/runs/{id}/send", {"event": "nudge", "data": "a\n\nevent: end"})
        *entries, end = [first, *stream]
    assert [data for _, data in entries] == client.ok("GET", f"/runs/{id}/record")
    assert (end[0], end[1]["output"]) == ("end", "a\n\nevent: end")
    resumed = client.get(f"/runs/{id}/stream", headers={"last-event-id": "1"})
    assert list(events(resumed.iter_lines())) == [*entries[1:], end]


def test_a_ticket_takes_one_answer(client):
    id = client.start(ASKING)["id"]
    (ticket,) = eventually(lambda: client.ok("GET", f"/runs/{id}/tickets"))

    def reply(answer):
        body = {"ticket": ticket["value"], "answer": answer}
        return client.post(f"/runs/{id}/reply", json=body).status_code

    with ThreadPoolExecutor(4) as threads:
        statuses = list(threads.map(reply, range(4)))
    assert sorted(statuses) == [204, 404, 404, 404]
    assert client.ok("GET", f"/runs/{id}", wait=30)["output"] == statuses.index(204)
    assert client.post(f"/runs/{id}/send", json={"event": "nudge"}).status_code == 404


@pytest.mark.parametrize("is_registered", [True, False])
def test_a_retry_keeps_finished_jobs_and_takes_the_new_files(client, is_registered):
    broken = definition(TWO_STAGES, first="return Math.random()", second="throw 1")
    mended = definition(TWO_STAGES, first="return Math.random()", second="return input")
    client.ok("PUT", "/machines/m", broken)
    old = client.ok("POST", "/runs", {"machine": "m"} if is_registered else {"upload": broken})
    assert client.ok("GET", f"/runs/{old['id']}", wait=30)["status"] == "failed"
    client.ok("PUT", "/machines/m", mended)
    body = None if is_registered else {"upload": mended}
    new = client.ok("POST", f"/runs/{old['id']}/retry", body, wait=30)
    record = client.ok("GET", f"/runs/{old['id']}/record")
    first = next(entry for entry in record if entry["kind"] == "job_ended")
    assert new["output"] == first["fields"]["output"]
    assert client.post(f"/runs/{new['id']}/retry").status_code == 422


def test_only_what_is_named_in_blobs_is_a_blob(client):
    blob = client.post("/blobs", content=b"hi", headers={"content-type": "text/plain"}).json()
    assert (blob["size"], blob["type"]) == (2, "text/plain")
    run = client.run(
        script("emit('e', input); return [blobs.read(input.real[0]), input]"),
        input={"real": [blob], "fake": blob},
        blobs={"real": {"0": True}},
    )
    assert run["output"] == ["hi", {"real": [blob], "fake": blob}]
    assert run["blobs"] == {"1": {"real": {"0": True}}}
    (emit,) = [e for e in client.ok("GET", f"/runs/{run['id']}/record") if e["kind"] == "emit"]
    assert emit["blobs"] == {"value": {"real": {"0": True}}}
    assert client.run(script("return blobs.read(input)"), input=blob)["status"] == "failed"


@pytest.mark.parametrize("contents", [b"", b"<script>alert(1)</script>" * 200_000], ids=len)
def test_a_blob_is_never_served_as_a_page(client, contents):
    blob = client.post("/blobs", content=contents, headers={"content-type": "text/html"}).json()
    response = client.get(f"/blobs/{blob['$blob']}")
    assert response.content == contents
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"].startswith("attachment")
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in response.headers["content-security-policy"]


def test_no_secret_token_or_ticket_is_logged_or_stored_in_the_clear(server, client):
    client.ok("PUT", "/secrets/STORED", {"value": "stored-value-1"})
    upload = script("log(secrets.get('STORED'), secrets.get('OWN'))", allow=["secret:STORED@*"])
    upload["script"]["allow"].append("secret:OWN@*")
    assert client.run(upload, secrets={"OWN": "own-value-2"})["status"] == "done"
    id = client.start(ASKING)["id"]
    (ticket,) = eventually(lambda: client.ok("GET", f"/runs/{id}/tickets"))
    client.ok("POST", f"/runs/{id}/reply", {"ticket": ticket["value"]})
    client.get(f"/runs/{ticket['value']}?token={client.token}")
    assert client.ok("GET", "/secrets") == ["STORED"]
    eventually(lambda: sum(line.get("tenant") == client.name for line in server.log()) >= 7)
    assert ticket["value"] not in server.log_path.read_text()
    for path in (server.log_path, *server.store.glob("corbie.db*")):
        for text in ("stored-value-1", "own-value-2", client.token):
            assert text.encode() not in path.read_bytes()


def test_what_needs_no_token_names_no_tenant(server, client):
    client.run(script("1"))
    pages = {
        path: client.get(server.url + path, headers={"authorization": ""})
        for path in ("/", "/health", "/metrics", "/openapi.json")
    }
    for response in pages.values():
        assert response.status_code == 200
        assert client.name not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]
    assert 'corbie_requests_total{status="201"}' in pages["/metrics"].text


def test_a_schedule_keeps_its_line_as_written(client):
    client.ok("PUT", "/machines/m", script("1"))
    schedule = client.ok("PUT", "/schedules/s", {"machine": "m", "cron": "@Yearly"})
    assert (schedule["cron"], schedule["next"][4:]) == ("@Yearly", "-01-01T00:00:00.000Z")
