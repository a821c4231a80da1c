"""Losing a worker, the cluster or the shared store in the middle of a run."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import corbie
from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.temporal import (
    WAIT,
    fields_of,
    free_ports,
    jobs_started,
    temporal_server,
    worker,
)

pytestmark = pytest.mark.xdist_group("temporal")

# It leaves a file for each time that it starts, whatever the record says.
MARKING = f"""{WAIT}
    fs.write(`${{input}}/started-${{Math.random()}}`, {{ text: "" }})
    wait(`${{input}}/gate`)
    return env.get("WHO")
"""


def start_marking(runs, directory):
    lay_out(directory, {"marking.js": MARKING})
    id = runs.start(directory / "marking.js", input=str(directory), allow=["all"])
    eventually(lambda: jobs_started(runs, id) and marks(directory))
    return id


def marks(directory):
    return len(list(directory.glob("started-*")))


def killing_one_of_two_workers_loses_nothing(runs, address, directory):
    store, gate = directory / "store", directory / "gate"
    machine = f"""
        flow: f
        allow: ["fs.read:{gate}", "exec:sleep", "env:WHO"]
        stages:
          source: {{ job: ./source.js }}
          item: {{ each: {{ emitted: source }}, job: {{ script: ./item.js, input: "${{item}}" }} }}
        output:
          source: ${{stages.source.output}}
          items: ${{stages.item.output.map(entry => entry.output)}}
    """
    source = f"""{WAIT}
        log(env.get("WHO"), job.request)
        for (let n = 0; n < 200; n++) {{ if (n === 100) wait("{gate}"); emit("n", n) }}
        return env.get("WHO")
    """
    item = WAIT + f'if (input % 20 === 0) wait("{gate}"); return input'
    lay_out(directory, {"main.yaml": machine, "source.js": source, "item.js": item})
    with worker(address, store, env={"WHO": "first"}) as first:
        id = runs.start(directory / "main.yaml")
        eventually(lambda: fields_of(runs, id, "log"))
        with worker(address, store, env={"WHO": "second"}):
            eventually(lambda: len(fields_of(runs, id, "job_ended")) == 95)
            recorded = {job["job"] for job in fields_of(runs, id, "job_ended")}
            first.kill()
            first.wait()
            gate.touch()
            run = runs.wait(id, 60)
    assert run.output == {"source": "second", "items": list(range(200))}
    logs = [entry["text"] for entry in fields_of(runs, id, "log")]
    assert logs == [f"first {id}/source", f"second {id}/source"]
    assert sorted(recorded) == [job for job in jobs_started(runs, id) if job in recorded]


def a_dead_worker_is_noticed_by_a_run_that_keeps_continuing_as_new(runs, address, directory):
    machine = """
        statechart: s
        initial: working
        states:
          working:
            job: { script: ./marking.js, input: "${input}", allow: [all] }
            on: { done: over }
          over: { end: done, output: "${event.data}" }
    """
    lay_out(directory, {"main.yaml": machine, "marking.js": MARKING})
    store, until_s = directory / "store", time.monotonic() + 60
    with worker(address, store, env={"WHO": "first"}):
        id = runs.start(directory / "main.yaml", input=str(directory))
        eventually(lambda: jobs_started(runs, id) and marks(directory))
    with worker(address, store, env={"WHO": "second"}):
        while marks(directory) == 1:
            assert time.monotonic() < until_s
            runs.send(id, "noise")
            time.sleep(0.05)
        (directory / "gate").touch()
        assert runs.wait(id, 60).output == "second"


def a_terminated_worker_hands_back_its_jobs_and_counts_as_gone(runs, address, directory):
    store = directory / "store"
    with worker(address, store, env={"WHO": "first"}) as first:
        id = start_marking(runs, directory)
        first.terminate()
        assert first.wait(5) == 0
    assert not runs.is_driven(id)
    (directory / "gate").touch()
    with worker(address, store, env={"WHO": "second"}):
        assert runs.wait(id, 60).output == "second"


def a_job_runs_once_though_its_result_cannot_be_stored_at_first(runs, address, directory):
    lay_out(directory, {"large.js": MARKING.replace('env.get("WHO")', '"x".repeat(9000)')})
    drafts = directory / "store/shared/drafts"
    with worker(address, directory / "store") as process:
        id = runs.start(directory / "large.js", input=str(directory), allow=["all"])
        eventually(lambda: jobs_started(runs, id) and marks(directory))
        drafts.rename(directory / "away")
        drafts.write_text("")  # Now every write fails, as on a full disk.
        (directory / "gate").touch()
        eventually(lambda: "cannot use the shared blobs" in process.log.read_text())
        time.sleep(1)
        drafts.unlink()
        assert runs.wait(id, 60).output == "x" * 9000
    assert marks(directory) == 1


def a_restart_of_the_cluster_repeats_no_job_and_ends_no_wait(_runs, _address, directory):
    place = {"port": free_ports(1)[0], "database": directory / "temporal.db"}
    store = directory / "store"
    with ExitStack() as stack:
        with temporal_server(directory, **place) as address:
            runs = stack.enter_context(corbie.open_temporal(address, store=store))
            stack.enter_context(worker(address, store, env={"WHO": "the same"}))
            id = start_marking(runs, directory)
            time.sleep(1)
        assert runs.wait(id, 10).is_live
        with temporal_server(directory, **place):
            (directory / "gate").touch()
            assert runs.wait(id, 60).output == "the same"
    assert marks(directory) == 1


def a_cancel_just_after_a_restart_of_the_cluster_reaches_the_worker(_runs, _address, directory):
    place = {"port": free_ports(1)[0], "database": directory / "temporal.db"}
    store = directory / "store"
    with ExitStack() as stack:
        with temporal_server(directory, **place) as address:
            process = stack.enter_context(worker(address, store))
            with corbie.open_temporal(address, store=store) as runs:
                id = start_marking(runs, directory)
            process.send_signal(signal.SIGSTOP)  # So it has not polled again by the cancel.
        with (
            temporal_server(directory, **place),
            corbie.open_temporal(address, store=store) as runs,
        ):
            runs.cancel(id)
            assert runs.show(id).is_live
            process.send_signal(signal.SIGCONT)
            assert runs.wait(id, 60).status == "cancelled"
            assert [job["status"] for job in fields_of(runs, id, "job_ended")] == ["cancelled"]


LOSSES = [
    killing_one_of_two_workers_loses_nothing,
    a_dead_worker_is_noticed_by_a_run_that_keeps_continuing_as_new,
    a_terminated_worker_hands_back_its_jobs_and_counts_as_gone,
    a_job_runs_once_though_its_result_cannot_be_stored_at_first,
    a_restart_of_the_cluster_repeats_no_job_and_ends_no_wait,
    a_cancel_just_after_a_restart_of_the_cluster_reaches_the_worker,
]


@pytest.fixture(scope="module")
def outcomes(request, address, tmp_path_factory):
    """They mostly wait for time to pass, so all that are selected run at once."""

    def suffer(loss, directory):
        with corbie.open_temporal(address, store=directory / "store") as runs:
            loss(runs, address, directory)

    tests = [test for test in request.session.items if test.module is request.module]
    with ThreadPoolExecutor(len(LOSSES)) as threads:
        yield {
            loss: threads.submit(suffer, loss, tmp_path_factory.mktemp("loss"))
            for loss in (test.callspec.params["loss"] for test in tests)
        }


@pytest.mark.parametrize("loss", LOSSES)
def test_loss(loss, outcomes):
    outcomes[loss].result()
