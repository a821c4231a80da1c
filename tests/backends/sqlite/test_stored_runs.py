import os
import sqlite3
import threading

import pytest

import corbie
from corbie.backends.sqlite import collect as collecting
from corbie.backends.sqlite.collect import collect
from tests.support.command import eventually
from tests.support.files import lay_out

APPROVAL = """
    statechart: approval
    initial: asking
    states:
      asking: { ticket: ok, timers: { late: 1h }, on: { ok: agreed, late: gone, quit: gone } }
      agreed: { end: done, output: "${event.data}" }
      gone: { end: done, output: "${event.name}" }
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def jobs_run(runs, id):
    started = (entry.fields for entry in runs.entries(id) if entry.kind == "job_started")
    return sorted(job["job"] for job in started if "kept" not in job and "child" not in job)


def test_a_run_keeps_its_files(tmp_path, store):
    lay_out(tmp_path, {"a.js": 'return require("./b.js").n', "b.js": "exports.n = 5"})
    with corbie.open_store(store, drive=False) as runs:
        id = runs.start(tmp_path / "a.js", files=[tmp_path / "b.js"])
        assert not runs.is_driven(id)
    (tmp_path / "b.js").unlink()
    with corbie.open_store(store) as runs:
        assert runs.resume() == [id]
        assert runs.wait(id[-6:]).output == 5


def test_retry_redoes_only_what_failed_or_changed(tmp_path, store):
    machine = """
        flow: f
        stages:
          list: { job: ./list.js }
          same: { each: { emitted: list }, job: { machine: ./child.yaml, input: { n: "${item}" } } }
          edited: { job: ./edited.js }
          last: { follows: [edited], job: { script: ./last.js, input: "${stages.same.output}" } }
        output: ["${stages.edited.output}", "${stages.last.output}"]
    """
    child = 'flow: c\nstages: { make: { job: { script: ./make.js, input: "${input.n}" } } }'
    files = {
        "f.yaml": machine,
        "child.yaml": child,
        "list.js": 'emit("n", 1); emit("n", 2)',
        "make.js": "return blobs.make(`blob ${input}`)",
        "edited.js": "return 1",
        "last.js": "throw new Error('not yet')",
    }
    with corbie.open_store(store) as runs:
        failed = runs.run(lay_out(tmp_path, files) / "f.yaml")
        lay_out(tmp_path, {"edited.js": "return 2"})
        again = runs.wait(runs.retry(failed.id))
        lay_out(tmp_path, {"last.js": "return input.map((entry) => blobs.read(entry.output))"})
        mended = runs.wait(runs.retry(again.id))
        assert jobs_run(runs, again.id) == ["edited", "last"]
        assert jobs_run(runs, mended.id) == ["last"]
        assert mended.output == [2, ["blob 1", "blob 2"]]
        with pytest.raises(corbie.UsageError, match="is done"):
            runs.retry(mended.id)


@pytest.mark.parametrize("is_driven", [True, False])
def test_cancel_reaches_children_and_jobs_that_wait_to_restart(tmp_path, store, is_driven):
    files = {
        "f.yaml": "flow: f\nstages: { a: { job: { machine: ./c.yaml } } }",
        "c.yaml": "flow: c\nstages: { b: { job: { script: ./b.js, restart: { delay: 1h } } } }",
        "b.js": "throw 1",
    }
    with corbie.open_store(store) as driving, corbie.open_store(store, drive=False) as runs:
        id = driving.start(lay_out(tmp_path, files) / "f.yaml")
        eventually(lambda: any(entry.kind == "restart" for entry in runs.record(id)))
        if not is_driven:
            driving.close()
        runs.cancel(id)
        assert runs.wait(id, 10).status == "cancelled"
        assert [child.status for child in runs.ls(parent=id)] == ["cancelled"]


def test_a_ticket_survives_a_restart_and_takes_one_answer(tmp_path, store):
    files = {"f.yaml": "flow: f\nstages: { a: { job: { machine: ./c.yaml } } }", "c.yaml": APPROVAL}
    with corbie.open_store(store) as runs:
        id = runs.start(lay_out(tmp_path, files) / "f.yaml")
        (ticket,) = eventually(lambda: runs.tickets(id))
    with corbie.open_store(store, drive=False) as runs:
        assert runs.show(ticket.run).status == "waiting"
        with pytest.raises(corbie.UnknownName):
            runs.reply(ticket.run, "0" * 36, "forged")
        runs.reply(ticket.run, ticket.value, "first")
        with pytest.raises(corbie.UnknownName):
            runs.reply(ticket.run, ticket.value, "second")
    with corbie.open_store(store) as runs:
        assert runs.wait(id).output == "first"


def test_an_event_reaches_a_run_that_another_driver_holds(tmp_path, store):
    with corbie.open_store(store) as driving, corbie.open_store(store, drive=False) as runs:
        id = driving.start(lay_out(tmp_path, {"c.yaml": APPROVAL}) / "c.yaml")
        runs.send(id, "quit")
        assert runs.wait(id, 10).output == "quit"
        with pytest.raises(corbie.UnknownName, match="has ended"):
            runs.send(id, "quit")


def test_a_timer_that_was_missed_fires_on_resume(tmp_path, store):
    lay_out(tmp_path, {"c.yaml": APPROVAL.replace("1h", "700ms")})
    with corbie.open_store(store) as runs:
        id = runs.start(tmp_path / "c.yaml")
        eventually(lambda: runs.record(id))
    with corbie.open_store(store, drive=False) as runs:
        assert runs.wait(id, 0.8).is_live
    with corbie.open_store(store) as runs:
        assert runs.wait(id, 10).output == "late"


def test_secrets_are_never_stored_in_the_clear(tmp_path, store):
    source = 'return ["A", "B"].map((name) => fs.write(name, { secret: secrets.get(name) }))'
    allow = ["disk", "secret:A@*", "secret:B@*"]
    lay_out(tmp_path, {"a.js": source})
    with corbie.open_store(store, drive=False) as runs:
        runs.set_secret("A", "stored-elderflower")
        runs.set_secret("B", "stored-elderflower")
        id = runs.start(tmp_path / "a.js", allow=allow, secrets={"B": "own-elderflower"})
        assert not any(b"elderflower" in p.read_bytes() for p in store.rglob("*") if p.is_file())
    assert (store / "key").stat().st_mode & 0o777 == 0o600
    with corbie.open_store(store) as runs:
        assert runs.wait(id).output == [18, 15]
        assert runs.store.query("SELECT secrets FROM trees") == [(None,)]
        runs.remove_secret("A")
        assert runs.secret_names() == ["B"]
        assert "corbie secret set A" in runs.run(tmp_path / "a.js", allow=allow).error


def test_the_wrong_key_is_named(tmp_path, store, monkeypatch):
    lay_out(tmp_path, {"a.js": "return 1", "other": "ab" * 32})
    with corbie.open_store(store, drive=False) as runs:
        id = runs.start(tmp_path / "a.js", allow=["secret:A@*"], secrets={"A": "elderflower"})
    monkeypatch.setenv("CORBIE_KEY_FILE", str(tmp_path / "other"))
    with corbie.open_store(store) as runs, corbie.open_store(store, drive=False) as other:
        with pytest.raises(corbie.StoreError, match="not the key"):
            runs.wait(id)
        eventually(lambda: not other.is_driven(id))
        other.cancel(id)
        assert other.show(id).status == "cancelled"


def test_a_run_has_not_ended_until_its_children_have(tmp_path, store):
    stage = "{ each: '${input}', job: { machine: ./c.yaml } }"
    lay_out(tmp_path, {"f.yaml": f"flow: f\nstages: {{ a: {stage} }}", "c.yaml": APPROVAL})
    with corbie.open_store(store) as runs:
        id = runs.start(tmp_path / "f.yaml", input=list(range(1500)))
        eventually(lambda: len(runs.tickets(id)) == 1500)
    with corbie.open_store(store, drive=False) as runs:
        runs.cancel(id)
        assert {child.status for child in runs.ls(parent=id)} == {"cancelled"}


@pytest.mark.parametrize("name", ["key", "corbie.db"])
def test_no_entry_opens_the_store(tmp_path, store, name):
    lay_out(tmp_path, {"a.js": f'return fs.read("{store}/{name}")'})
    with corbie.open_store(store) as runs:
        assert runs.run(tmp_path / "a.js", allow=["all"]).failure == "denied"


def keeping(directory, keep):
    stage = '{ each: "${input.texts}", job: { script: ./make.js, input: "${item}" } }'
    machine = f"flow: f\nkeep: {keep}\nstages: {{ a: {stage} }}\noutput: ${{stages.a.output}}"
    lay_out(directory, {f"{keep}.yaml": machine, "make.js": "return blobs.make(input)"})
    return directory / f"{keep}.yaml"


def test_gc_removes_what_has_passed_its_keep_and_no_more(tmp_path, store):
    with corbie.open_store(store) as runs:
        old = runs.run(
            keeping(tmp_path, "1ms"),
            input={"texts": ["shared", "alone"]},
            input_files={"file": tmp_path / "make.js"},
        )
        kept = runs.run(keeping(tmp_path, "1h"), input={"texts": ["shared"]})
        gone = collect(runs.store)
        assert (gone.runs, gone.blobs) == (1, 2)
        assert b"".join(runs.read_blob(kept.output[0]["output"])) == b"shared"
        with pytest.raises(corbie.UnknownName):
            runs.show(old.id)
        assert runs.store.query("SELECT DISTINCT root FROM record") == [(kept.id,)]


def test_gc_beside_live_runs_loses_no_blob(tmp_path, store):
    """Short-lived runs keep making the same blobs as the run that is checked."""
    texts, stop = [f"text {n}" for n in range(40)], threading.Event()

    def keep_collecting():
        with corbie.open_store(store, drive=False) as other:
            while not stop.wait(0.001):
                collect(other.store)

    with corbie.open_store(store) as runs:
        collector = threading.Thread(target=keep_collecting)
        collector.start()
        try:
            runs.start(keeping(tmp_path, "1ms"), input={"texts": texts})
            run = runs.run(keeping(tmp_path, "1h"), input={"texts": texts[::-1]})
        finally:
            stop.set()
            collector.join()
        collect(runs.store)
        assert [b"".join(runs.read_blob(e["output"])).decode() for e in run.output] == texts[::-1]


def test_gc_trims_a_run_that_never_ends(tmp_path, store, monkeypatch):
    chart = """
        statechart: c
        keep: 1ms
        initial: making
        states:
          making:
            job: ./make.js
            on: { done: [{ when: "${event.data}", go: resting }, making] }
          resting: { on: { stop: over } }
          over: { end: done, output: "${states.making.output}" }
    """
    make = """
        if (job.name === "making") return null // What the first round gave is kept for a retry.
        emit("passing", blobs.make("passing"))
        return blobs.make("remembered")
    """
    monkeypatch.setattr(collecting, "BLOB_GRACE_MS", 0)
    with corbie.open_store(store) as runs:
        id = runs.start(lay_out(tmp_path, {"c.yaml": chart, "make.js": make}) / "c.yaml")
        eventually(lambda: runs.show(id).status == "waiting")
        runs.wait(id, 0.01)
        assert collect(runs.store).blobs == 1
        assert len(runs.record(id)) == 1
        runs.send(id, "stop")
        assert b"".join(runs.read_blob(runs.wait(id).output)) == b"remembered"


def test_a_damaged_blob_is_an_error_and_never_data(store):
    with corbie.open_store(store, drive=False) as runs:
        blob = runs.put_blob([b"sound"], "text/plain")
        next(store.rglob(blob.hash)).write_bytes(b"wrong")
        with pytest.raises(corbie.StoreError, match="damaged"):
            next(runs.read_blob(blob))


def test_a_newer_or_foreign_store_is_refused_untouched(store, tmp_path):
    corbie.open_store(store, drive=False).close()
    with sqlite3.connect(store / "corbie.db") as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(corbie.StoreError, match="format 99"):
        corbie.open_store(store)
    lay_out(tmp_path, {"other/corbie.db": "notes, and no database " * 20})
    with pytest.raises(corbie.StoreError, match="not a database"):
        corbie.open_store(tmp_path / "other")
    assert os.listdir(tmp_path / "other") == ["corbie.db"]


def test_an_answer_that_comes_after_its_timer_is_too_late(tmp_path, store):
    lay_out(tmp_path, {"c.yaml": APPROVAL.replace("1h", "1500ms")})
    with corbie.open_store(store) as runs:
        id = runs.start(tmp_path / "c.yaml")
        (ticket,) = runs.tickets(id)
    with corbie.open_store(store, drive=False) as runs:
        assert runs.wait(id, 1.6).is_live
        runs.reply(id, ticket.value, "approved")
    with corbie.open_store(store) as runs:
        assert runs.wait(id, 10).output == "late"
