"""What a client can do with runs on a cluster."""

import os
import time

import pytest

import corbie
from corbie.backends.temporal import collect
from corbie.backends.temporal.client import ClusterClient
from corbie.backends.temporal.tenant_store import TenantStore
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import Policy
from corbie.permissions.layers import Layer
from tests.support.command import corbie as command
from tests.support.command import corbie_json, eventually
from tests.support.files import lay_out
from tests.support.models import Reply, serve_models
from tests.support.temporal import fields_of, histories, jobs_started, on_cluster, replay, worker

pytestmark = pytest.mark.xdist_group("temporal")

APPROVAL = """
    statechart: approval
    initial: asking
    states:
      asking: { ticket: ok, timers: { late: 1h }, on: { ok: agreed, late: gone, quit: gone } }
      agreed: { end: done, output: "${event.data}" }
      gone: { end: done, output: "${event.name}" }
"""
ONE_JOB = "flow: f\nstages: { a: { job: { script: ./a.js, input: '${input}' } } }"
WRITES_SECRETS = """
    flow: f
    stages: { a: { job: { script: ./a.js, allow: [disk, "secret:K@*", "secret:KEPT@*"] } } }
"""


def test_an_answer_counts_when_another_client_delivers_it(cluster, write, monkeypatch):
    id = cluster.start(write(APPROVAL))
    (ticket,) = eventually(lambda: cluster.tickets(id))
    post = ClusterClient.post

    def overtaken(client, mail):
        monkeypatch.undo()
        with pytest.raises(corbie.UnknownName, match="open ticket"):
            cluster.reply(id, ticket.value, "second")
        eventually(lambda: client.trouble("", id))
        return post(client, mail)

    monkeypatch.setattr(ClusterClient, "post", overtaken)
    cluster.reply(id, ticket.value, "first")
    assert cluster.show(id).output == "first"


def test_a_ticket_can_be_answered_as_soon_as_a_job_hands_it_out(cluster, write, tmp_path):
    machine = """
        statechart: s
        initial: asking
        states:
          asking:
            ticket: ok
            job: { script: ./a.js, input: "${tickets.ok}", allow: [all] }
            on: { ok: agreed }
          agreed: { end: done, output: "${event.data}" }
    """
    letter = tmp_path / "letter"
    id = cluster.start(write(machine, a=f'fs.write("{letter}", {{ text: input }}); while (true);'))
    cluster.reply(id, eventually(lambda: letter.exists() and letter.read_text()), "yes")
    assert cluster.wait(id).output == "yes"


def test_an_agent_calls_a_tool_and_answers(cluster, runs, write):
    machine = """
        agent: a
        model: { name: m, service: openai-chat, address: "URL" }
        prompt: How many?
        tools: { count: { description: Counts., args: { part: string }, job: ./count.js } }
    """
    turns = [Reply(calls=[("count", {"part": "bolt"})]), lambda ask: ask["messages"][-1]["content"]]
    with serve_models(turns * 2) as models:
        path = write(machine.replace("URL", models.url), count="return 7")
        here, there = runs.run(path), cluster.run(path)
    assert (there.status, there.output, there.used) == ("done", here.output, here.used)
    assert jobs_started(cluster, there.id) == jobs_started(runs, here.id)
    assert len(jobs_started(cluster, there.id)) == 3


def test_large_values_and_secrets_stay_out_of_the_history(cluster, address, store, write):
    script = """
        fs.write("k", { secret: secrets.text(secrets.get("K"), secrets.get("KEPT")) })
        return ["small enough for history", fs.read("k"), fs.stat("k").size]
    """
    cluster.set_secret("KEPT", "plum-pudding")
    run = cluster.run(write(WRITES_SECRETS, a=script), secrets={"K": "quince-jelly"})
    assert run.output[1:] == ["[secret K][secret KEPT]", 24]
    large = cluster.run(
        write(ONE_JOB, a="return input.text + '!'"), input={"text": "x" * 5_000_000}
    )
    assert len(large.output) == 5_000_001
    history = b"".join(
        event.SerializeToString()
        for id in (run.id, large.id)
        for event in histories(address, id)[0].events
    )
    assert b"small enough for history" in history
    assert len(history) < 50_000
    stored = b"".join(path.read_bytes() for path in store.glob("shared/**/*") if path.is_file())
    for value in (b"quince-jelly", b"plum-pudding"):
        assert value not in history + stored
    assert not list(store.glob(f"shared/own/trees/{run.id}/secrets"))
    cluster.remove_secret("KEPT")
    assert cluster.secret_names() == []


def test_a_computer_with_another_key_is_told_before_it_stores_a_secret(
    alone, address, write, tmp_path, monkeypatch
):
    alone.set_secret("KEPT", "plum-pudding")
    (tmp_path / "wrong").write_text("ab" * 32)
    for name, cause in (("wrong", "is not the key"), ("missing", "cannot read the key")):
        monkeypatch.setenv("CORBIE_KEY_FILE", str(tmp_path / name))
        with corbie.open_temporal(address, store=tmp_path / "store") as other:
            with pytest.raises(corbie.StoreError, match=cause):
                other.set_secret("K", "quince-jelly")
            with pytest.raises(corbie.StoreError, match=cause):
                other.start(write(APPROVAL), secrets={"K": "quince-jelly"})
    assert (alone.secret_names(), alone.ls()) == (["KEPT"], [])
    assert not (tmp_path / "missing").exists()


def test_a_damaged_blob_is_never_data(cluster, store, write):
    blob = cluster.put_blob([b"honest contents"], "text/plain")
    next(store.glob(f"shared/own/blobs/*/{blob.hash}")).write_bytes(b"forged contents")
    with pytest.raises(corbie.StoreError, match="does not match its hash"):
        next(cluster.read_blob(blob))
    run = cluster.run(write(ONE_JOB, a="return blobs.read(input.file)"), input={"file": blob})
    assert "does not match its hash" in run.error
    view = store / "shared/own/ended" / run.id
    whole = view.read_bytes()
    view.write_bytes(whole.replace(b"failed", b"FAILED"))
    with pytest.raises(corbie.StoreError, match="does not match its hash"):
        cluster.show(run.id)
    view.write_bytes(whole)


def test_a_job_cannot_reach_the_shared_store(cluster, store, write, tmp_path):
    write(ONE_JOB, a=f'return fs.read("{store}/shared/id")')
    assert cluster.run(tmp_path / "a.js", allow=[f"fs.read:{store}/**"]).failure == "denied"


def test_tenants_are_kept_apart_and_under_their_policies(cluster, write, tmp_path, monkeypatch):
    ceiling = Layer(kind="ceiling", name="Ada's ceiling", allow=["fs.read:**"])
    hers = Policy(ceiling=ceiling, record_bytes_max=20_000, confinement=available_confinement())
    policies = {"ada": hers, "bob": Policy()}
    monkeypatch.setattr(cluster, "policy_of", lambda name: policies.get(name, Policy()))
    ada, bob = map(cluster.for_tenant, policies)
    blob = ada.put_blob([b"hers"], "text/plain")
    ada.set_secret("K", "quince-jelly")
    run = ada.run(write(ONE_JOB, a="return blobs.read(input.file)"), input={"file": blob})
    assert (run.output, [listed.id for listed in ada.ls()]) == ("hers", [run.id])
    assert (bob.ls(), bob.secret_names()) == ([], [])
    for other in (bob, cluster):
        for act in (other.show, other.record, other.cancel, other.is_driven, other.request_of):
            with pytest.raises(corbie.UnknownName, match=f'^there is no run "{run.id}"$'):
                act(run.id)
        with pytest.raises(corbie.UnknownName, match="there is no blob"):
            other.start(tmp_path / "main.yaml", input={"file": blob})
    lay_out(tmp_path, {"w.js": 'fs.write("a", { text: "" })', "l.js": 'while (true) log("more")'})
    denied, done, loud = (
        runs.start(tmp_path / script, allow=["disk"])
        for runs, script in ((ada, "w.js"), (bob, "w.js"), (ada, "l.js"))
    )
    assert ada.wait(denied).layer == "Ada's ceiling"
    assert bob.wait(done).status == "done"
    assert "for its record" in ada.wait(loud).error


def test_a_run_is_cancelled_without_a_worker(alone, write):
    id = alone.start(write(APPROVAL))
    alone.cancel(id)
    assert alone.show(id).status == "cancelled"
    assert fields_of(alone, id, "run_ended") == [{"status": "cancelled"}]


def test_runs_wait_for_a_worker(alone, write):
    first, second = (alone.start(write(APPROVAL)) for _ in range(2))
    assert not alone.is_driven(first)
    assert alone.wait(first, 0.05).waiting_on == ["a worker"]
    assert alone.resume() == [first, second]


def test_a_workflow_that_is_ended_with_temporals_tools(cluster, address, write):
    cancelled, terminated = (cluster.start(write(APPROVAL)) for _ in range(2))
    eventually(lambda: cluster.tickets(cancelled) and cluster.tickets(terminated))
    on_cluster(address, lambda client: client.get_workflow_handle(f"corbie/{cancelled}").cancel())
    on_cluster(address, lambda c: c.get_workflow_handle(f"corbie/{terminated}").terminate())
    with pytest.raises(corbie.StoreError, match="its workflow was terminated"):
        cluster.wait(terminated, 10)
    with pytest.raises(corbie.StoreError, match="its workflow was terminated"):
        cluster.send(terminated, "quit")
    cluster.cancel(terminated)
    assert [cluster.wait(id).status for id in (cancelled, terminated)] == ["cancelled"] * 2


def test_collecting_removes_only_what_has_passed_its_keep(cluster, store, write, monkeypatch):
    runs = cluster.for_tenant("tidy")
    machine = """
        flow: f
        keep: KEEP
        stages: { a: { job: { machine: { flow: c, stages: { b: { job: ./b.js } } } } } }
    """
    brief, kept = (
        runs.run(write(machine.replace("KEEP", keep), b=f'return blobs.make("{keep}")'))
        for keep in ("1h", "30d")
    )
    (child,) = runs.ls(parent=brief.id)
    live = runs.start(write(APPROVAL))
    eventually(lambda: runs.tickets(live))
    assert runs.collect() == collect.Collected(0, 0, 0)
    monkeypatch.setattr(collect, "now_ms", lambda: round(time.time() + 3 * 24 * 3600) * 1000)
    gone = runs.collect()
    assert (gone.runs, gone.blobs) == (1, 2)  # Its output and its definition.
    assert not [path for id in (brief.id, child.id) for path in store.glob(f"**/{id}")]
    assert b"".join(runs.read_blob(kept.output)) == b"30d"
    assert len(fields_of(runs, kept.id, "run_ended")) == 2
    assert list(store.glob(f"**/{live}/parcels/*"))
    assert not list(store.glob(f"**/{kept.id}/parcels/*"))


def test_collecting_spares_a_blob_that_a_run_takes_meanwhile(alone, write, tmp_path, monkeypatch):
    blob = alone.put_blob([b"uploaded long ago"], "text/plain")
    os.utime(next(tmp_path.glob(f"**/{blob.hash}")), (0, 0))
    names = TenantStore.names

    def overtaken(shelf, folder):
        if folder == "ended":  # The holds have been read.
            monkeypatch.undo()
            alone.start(write(APPROVAL), input=blob)
        return names(shelf, folder)

    monkeypatch.setattr(TenantStore, "names", overtaken)
    alone.collect()
    assert alone.ls()
    assert b"".join(alone.read_blob(blob)) == b"uploaded long ago"


def test_collecting_spares_what_a_replay_needs_after_a_long_wait_for_a_worker(
    alone, address, write, tmp_path, monkeypatch
):
    monkeypatch.setattr(collect, "BLOB_GRACE_MS", 400)
    id, store = alone.start(write(APPROVAL)), tmp_path / "store"
    time.sleep(0.5)
    with worker(address, store):
        eventually(lambda: alone.tickets(id))
    alone.collect()
    replay(address, store, histories(address, id))


def test_the_command_line(cluster, address, store, tmp_path):
    place = ("--temporal", address, "--store", store)
    lay_out(tmp_path, {"a.js": 'log("hello"); return 7'})
    *entries, run = corbie_json("run", "start", tmp_path / "a.js", "--watch", *place)
    assert [entry["kind"] for entry in entries] == [
        *("run_started", "job_started", "log", "job_ended", "run_ended")
    ]
    assert cluster.is_driven(run["id"])
    assert "output: 7" in command("run", "show", run["id"][-8:], *place).stdout
