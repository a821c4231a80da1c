"""The server's event loop serves every tenant, so it must never wait for SQLite."""

import sys

import httpx

from corbie.server.app import OPERATIONS
from tests.support.command import eventually
from tests.support.server import ASKING, Server, script

# The command, with every statement noted that the main thread runs once its loop has started.
_TRACED = """
import asyncio, runpy, sqlite3, sys, threading

notes, connect = open(sys.argv.pop(1), "a", buffering=1), sqlite3.connect

def trace(statement):
    if threading.current_thread() is not threading.main_thread():
        return print("thread", file=notes)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    print("loop:", statement, file=notes)

def traced(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(trace)
    return db

sqlite3.connect = traced
runpy.run_module("corbie", run_name="__main__")
"""


def use_every_call(client):
    blob = client.post("/blobs", content=b"hi").json()
    client.get(f"/blobs/{blob['$blob']}")
    client.ok("PUT", "/machines/m", ASKING)
    client.ok("PUT", "/schedules/s", {"machine": "m", "cron": "@yearly"})
    client.ok("PUT", "/secrets/K", {"value": "a value"})
    headers = {"idempotency-key": "k"}
    id = client.post("/runs?wait=0.3", json={"machine": "m"}, headers=headers).json()["id"]
    (ticket,) = client.ok("GET", f"/runs/{id}/tickets")
    client.ok("POST", f"/runs/{id}/send", {"event": "other"})
    client.ok("POST", f"/runs/{id}/reply", {"ticket": ticket["value"]})
    for part in "", "/children", "/record", "/nodes", "/order", "/stream":
        assert client.get(f"/runs/{id}{part}").is_success
    failed = client.run(script("throw 1"))["id"]
    client.ok("POST", f"/runs/{failed}/retry", {}, wait=30)
    client.ok("POST", f"/runs/{client.start(ASKING)['id']}/cancel", wait=30)
    lists = "runs", "tickets", "usage", "secrets", "machines", "schedules"
    for path in *lists, "machines/m", "schedules/s":
        client.ok("GET", f"/{path}")


def test_the_event_loop_never_touches_sqlite(tmp_path):
    server, notes = Server(tmp_path), tmp_path / "statements"
    server.command = [sys.executable, "-c", _TRACED, notes]

    def logged(event, field):
        return {line[field] for line in server.log() if line["event"] == event}

    with server:
        client, removed = server.tenant(), server.tenant()
        use_every_call(client)
        server.sql("UPDATE schedules SET due_ms = 1")
        eventually(lambda: logged("schedule", "run"))
        for path in "/schedules/s", "/machines/m", "/secrets/K":
            client.ok("DELETE", path)
        server.operate("tenant", "rm", removed.name)
        assert removed.get("/runs").status_code == 401
        for path in "/health", "/metrics":
            assert httpx.get(server.url + path, trust_env=False).is_success
    assert logged("request", "call") == {each.handler.__name__ for each in OPERATIONS}
    assert logged("collected", "runs")
    assert set(notes.read_text().splitlines()) == {"thread"}
