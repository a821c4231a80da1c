"""Live runs outlast an upgrade, and what earlier releases stored opens whole."""

import asyncio
import os
import shutil
import signal
import time
from pathlib import Path

import cbor2
import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import RawValue

import corbie
from corbie.backends.temporal import cluster, collect, upgrade
from corbie.backends.temporal.messages import TreeMail
from corbie.machines.messages import Received
from tests.backends.temporal import saved
from tests.support.command import corbie as command
from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.temporal import (
    fields_of,
    histories,
    jobs_started,
    on_cluster,
    recovered,
    temporal_server,
    worker,
)

pytestmark = pytest.mark.xdist_group("temporal")

MOVABLE = sorted({path.stem for path in saved.FOLDER.iterdir()} - {"0.1.0"})
NEW = {"WORKER": "new"}
# A replay of this code would schedule other activities than the histories have.
OTHER_ENGINE = """

_step = step

def step(definition, machine, state, events, now_ms, **options):
    from corbie.machines.entries import JobLog
    commands = _step(definition, machine, state, events, now_ms, **options)
    return [JobLog("engine", "changed"), *commands]
"""


def changed_corbie(directory, **additions):
    """A directory with a copy of the package, in which some modules have more code."""
    package = shutil.copytree(Path(corbie.__file__).parent, directory / "changed/corbie")
    for module, code in (additions or {"machines/step": OTHER_ENGINE}).items():
        with open(package / f"{module}.py", "a") as file:
            file.write(code)
    return package.parent


def check_ends(runs, ids):
    """Of the runs of `saved.stop_midway`, once a worker with `OTHER_ENGINE` can have them."""

    def output(name):
        run = runs.wait(ids[name], 60)
        assert (run.status, run.error) == ("done", None)
        numbers = [entry.number for entry in runs.entries(run.id)]
        assert numbers == list(range(1, len(numbers) + 1))
        assert {"job": "engine", "text": "changed"} in fields_of(runs, run.id, "log")
        return run.output

    assert output("fan") == saved.FAN_OUTPUT
    interrupted = ["items.3", "items.4"]
    once = ["source", "last", *(f"items.{n}" for n in range(6))]
    assert jobs_started(runs, ids["fan"]) == sorted(once + interrupted)
    assert output("mail") == ["ok", "unread"]
    assert runs.wait(ids["cancelled"], 60).status == "cancelled"
    for name in ("ticket", "child"):
        (ticket,) = runs.tickets(ids[name])
        runs.reply(ticket.run, ticket.value, "yes")
    assert output("ticket") == ["ok", "yes"]
    assert output("child") == ["old0", ["ok", "yes"]]
    assert jobs_started(runs, ids["child"]) == ["a"]
    assert [child.status for child in runs.ls(parent=ids["child"])] == ["done"] * 2
    # Timers that are due when an event was sent fire before it.
    in_200_years = Received("quit", "client", None, round(time.time() + 200 * 365 * 86400) * 1000)
    runs._cluster.post(TreeMail("", ids["timer"], ids["timer"], in_200_years))
    assert output("timer") == ["late", None]


@pytest.mark.parametrize("name", MOVABLE)
def test_saved_histories_come_to_the_right_end_under_other_code(name, address, tmp_path):
    ids, old = saved.restore(name, tmp_path)
    store, live = tmp_path / "store", [old[name] for name in old if name not in ("done", "failed")]
    with corbie.open_temporal(address, store=store) as runs:
        for checkpoint in recovered(address, store, live):
            assert runs._cluster.start(checkpoint)
        with worker(address, store, env=NEW, cwd=changed_corbie(tmp_path)) as new:
            check_ends(runs, ids)
            assert not warnings_of(new)


def test_a_new_version_takes_over_from_killed_workers(address, tmp_path):
    lay_out(tmp_path, {"store/key": saved.KEY})
    store, changed = tmp_path / "store", changed_corbie(tmp_path)
    with corbie.open_temporal(address, store=store) as runs:
        ids = saved.stop_midway(runs, address, tmp_path)
        for heartbeat in store.glob("shared/heartbeats/*"):  # Instead of waiting until it is old.
            os.utime(heartbeat, (0, 0))
        with worker(address, store, env=NEW, cwd=changed) as new:
            check_ends(runs, ids)
            assert not warnings_of(new)
    assert not list(store.glob("shared/moves/*"))


def test_a_rolling_upgrade_in_the_middle_of_much_work(alone, address, write, tmp_path):
    machine = f"""
        flow: f
        allow: ["env:WORKER"]
        stages:
          nap:
            job:
              machine:
                statechart: nap
                initial: a
                states: {{ a: {{ timers: {{ up: 8s }}, on: {{ up: b }} }}, b: {{ end: done }} }}
          all:
            each: {{ items: {list(range(120))}, concurrency: 8 }}
            job:
              machine:
                flow: c
                allow: ["env:WORKER"]
                stages: {{ b: {{ job: {{ script: ./b.js, input: "${{input.n}}" }} }} }}
              input: {{ n: "${{item}}" }}
        output: ${{stages.all.output.map((e) => e.output)}}
    """
    script = 'while (input > 99 && env.get("WORKER") == "old"); return [input, env.get("WORKER")]'
    store = tmp_path / "store"
    with worker(address, store, env=NEW, cwd=changed_corbie(tmp_path)) as new:
        with worker(address, store, env={"WORKER": "old"}) as old:
            id = alone.start(write(machine, b=script))
            eventually(lambda: len(fields_of(alone, id, "job_ended")) > 80, 60)
            assert fields_of(alone, id, "log") == []  # The new worker leaves it alone.
            old.send_signal(signal.SIGTERM)
            assert old.wait(10) == 0
        run = alone.wait(id, 60)
        assert not warnings_of(new)
    assert [n for n, _ in run.output] == list(range(120))
    assert (run.output[0][1], run.output[-1][1]) == ("old", "new")
    assert [child.status for child in alone.ls(parent=id)] == ["done"] * 121
    assert sum(job["job"] == "b" for job in fields_of(alone, id, "job_ended")) == 120


def test_a_move_keeps_what_was_saved_but_not_published(alone, address, write, tmp_path):
    machine = """
        flow: f
        stages:
          a: { job: { machine: { flow: c, stages: { b: { job: ./b.js } } } } }
        output: ${stages.a.output}
    """
    stalled = "\nTenantStore.publish = lambda *_: __import__('time').sleep(600)\n"
    old = changed_corbie(tmp_path, **{"backends/temporal/tenant_store": stalled})
    store, path = tmp_path / "store", write(machine, b='log("once"); return "result"')
    with worker(address, store, cwd=old):
        id = alone.start(path)

        def has_ended_unseen():
            (state,) = recovered(address, store, histories(address, id)[:1])
            return state.runs[0].ended_ms

        eventually(has_ended_unseen, 60)
    assert list(alone.entries(id)) == []
    for heartbeat in store.glob("shared/heartbeats/*"):
        heartbeat.unlink()
    with worker(address, store):
        assert alone.wait(id, 60).output == "result"
    assert (jobs_started(alone, id), len(fields_of(alone, id, "log"))) == (["b"], 1)
    assert [child.status for child in alone.ls(parent=id)] == ["done"]


@pytest.mark.parametrize("finisher", ["client", "worker"])
def test_a_move_that_was_cut_off_is_finished(
    finisher, alone, address, write, tmp_path, monkeypatch
):
    store, id = tmp_path / "store", alone.start(write(saved.ASKING))
    alone.send(id, "quit", "first")
    shared = cluster.shared_store(store, None)

    async def die_midway():
        client = await cluster.connect(address, shared)
        found = await client.get_workflow_handle(f"corbie/{id}").describe()
        await upgrade.Mover(client, shared)._move(found.id, found.run_id, found.task_queue)

    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(upgrade, "finish_move", None)
        asyncio.run(die_midway())
    assert status_of(address, id) == WorkflowExecutionStatus.TERMINATED
    if finisher == "client":
        alone.send(id, "quit", "second")
        assert status_of(address, id) == WorkflowExecutionStatus.RUNNING
    with worker(address, store):
        eventually(lambda: alone.show(id).output == ["quit", "first"], 30)


def test_a_run_of_a_later_format_is_left_alone(alone, address, write, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "version", lambda: "99-later")
    id = alone.start(write(saved.ASKING))
    with worker(address, tmp_path / "store") as earlier:
        eventually(lambda: "it has format 99" in earlier.log.read_text(), 30)
    assert status_of(address, id) == WorkflowExecutionStatus.RUNNING


def test_a_step_may_take_longer_than_the_sdks_deadlock_timeout(alone, address, write, tmp_path):
    slow = (
        "\n_step = step\nstep = lambda *a, **k: __import__('time').sleep(2.5) or _step(*a, **k)\n"
    )
    changed = changed_corbie(tmp_path, **{"machines/step": slow})
    with worker(address, tmp_path / "store", cwd=changed) as process:
        id = alone.start(write(saved.ASKING))
        eventually(lambda: alone.tickets(id) or "deadlock" in process.log.read_text(), 30)
        assert alone.tickets(id)


def warnings_of(process):
    return [line for line in process.log.read_text().splitlines() if "no --ceiling" not in line]


def status_of(address, id):
    return on_cluster(address, lambda c: c.get_workflow_handle(f"corbie/{id}").describe()).status


# Corbie 0.1.0 saved no changes, so only its own workers can drive its live runs.


def test_ended_runs_of_the_first_release_open_whole(address, tmp_path, monkeypatch):
    ids, _ = saved.restore("0.1.0", tmp_path)
    store = tmp_path / "store"
    with corbie.open_temporal(address, store=store) as runs, worker(address, store, env=NEW):
        assert {run.id for run in runs.ls()} == set(ids.values())
        for id in ids.values():
            assert runs.nodes(id)
            assert all(entry.details for entry in runs.entries(id))
        assert b"".join(runs.read_blob(runs.show(ids["done"]).output)) == b"old"
        assert fields_of(runs, ids["done"], "log") == [{"job": "a", "text": "making"}]
        retry = runs.wait(runs.retry(ids["failed"]), 60)
        assert (retry.status, jobs_started(runs, retry.id)) == ("done", ["read"])
        assert fields_of(runs, retry.id, "job_ended")[-1]["output"] == "old"
        monkeypatch.setattr(collect, "now_ms", lambda: round(time.time() + 50 * 365 * 86400) * 1000)
        assert runs.collect().runs == 3
        assert {run.id for run in runs.ls()} == set(ids.values()) - {ids["done"], ids["failed"]}


def test_live_runs_of_the_first_release_are_left_to_its_workers(no_real_services, tmp_path):
    ids, old = saved.restore("0.1.0", tmp_path)
    store = tmp_path / "store"
    start = {name: old[name].events[0].workflow_execution_started_event_attributes for name in old}
    queue = queue_of(old["fan"])

    async def start_as_it_did(client):
        for name in ("fan", "ticket"):
            first = RawValue(start[name].input.payloads[0])
            await client.start_workflow("corbie", first, id=f"corbie/{ids[name]}", task_queue=queue)

    async def poll_as_its_worker(client):
        request = PollWorkflowTaskQueueRequest(
            namespace=client.namespace, task_queue=TaskQueue(name=queue), identity="old"
        )
        await client.workflow_service.poll_workflow_task_queue(request)

    with (
        temporal_server(tmp_path) as address,
        corbie.open_temporal(address, store=store) as runs,
    ):
        on_cluster(address, start_as_it_did)
        with worker(address, store, env=NEW):
            fan, id, place = ids["fan"], ids["ticket"], ("--temporal", address, "--store", store)
            assert not runs.is_driven(fan)
            with pytest.raises(corbie.StoreError, match="no worker of that release is running"):
                runs.wait(fan, 30)
            assert "0.1.0 started it" in command("run", "send", fan, "hello", *place).stderr
            assert len(histories(address, id)[0].events) == 2  # No worker has taken its first task.
            runs.cancel(fan)
            retry = runs.retry(fan, secrets={"OWN": "two"})
            assert runs.wait(retry, 60).output == saved.FAN_OUTPUT
            assert queue_of(histories(address, retry)[0]) != queue

            on_cluster(address, poll_as_its_worker)
            assert runs.is_driven(id)
            runs.reply(id, runs.tickets(id)[0].value, "unread")
            runs.send(id, "quit", "too late")
            runs.cancel(id)
            assert status_of(address, id) == WorkflowExecutionStatus.RUNNING
            runs._cluster.terminate("", id)  # Signals enter history once the pending task is over.
            as_it_sent = mail_in(old["mail"]) + mail_in(old["cancelled"])
            assert mail_in(histories(address, id)[0]) == as_it_sent


def queue_of(history):
    return history.events[0].workflow_execution_started_event_attributes.task_queue.name


def mail_in(history):
    """The tags and fields of its signals. A worker fails on one that its version does not have."""
    signals = [event.workflow_execution_signaled_event_attributes for event in history.events]
    letters = [cbor2.loads(one.input.payloads[0].data).value for one in signals if one.signal_name]
    return [
        (tag, set(fields), fields["event"].value[0], set(fields["event"].value[1]))
        for tag, fields in letters
    ]
