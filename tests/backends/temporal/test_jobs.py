"""Jobs on workers: streaming, cancelling, fanning out, tags and ceilings."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import descendants, eventually, is_running
from tests.support.temporal import (
    WAIT,
    check_saved_changes,
    fields_of,
    histories,
    jobs_started,
    replay,
    worker,
)

pytestmark = pytest.mark.xdist_group("temporal")


def test_emits_and_results_do_not_wait_for_a_long_job(cluster, write, gate):
    machine = f"""
        flow: f
        allow: ["fs.read:{gate}", "exec:sleep"]
        stages:
          source: {{ job: ./source.js }}
          item: {{ each: {{ emitted: source }}, job: {{ script: ./item.js, input: "${{item}}" }} }}
    """
    source = WAIT + f'for (const n of [0, 1, 2, 3]) emit("n", n); wait("{gate}")'
    id = cluster.start(write(machine, source=source, item=WAIT + f'if (!input) wait("{gate}")'))
    eventually(lambda: len(fields_of(cluster, id, "job_ended")) == 3)
    gate.touch()
    assert cluster.wait(id).status == "done"


def test_cancel_stops_a_childs_running_job_and_one_that_no_worker_takes(cluster, write):
    machine = """
        flow: f
        stages:
          tagged: { job: { script: ./a.js, tags: [nobody] } }
          child:
            job: { machine: { flow: c, stages: { a: { job: { script: ./a.js, allow: [all] } } } } }
    """
    script = 'exec.run("sleep", { args: [987.654] })'
    id = cluster.start(write(machine, a=script))
    (pid,) = eventually(lambda: sleepers("987.654"))
    eventually(lambda: jobs_started(cluster, id))
    cluster.cancel(id)
    run = cluster.wait(id, 8)  # Sooner than a silent worker is given up.
    assert (run.status, run.used) == ("cancelled", ["exec:sleep"])
    eventually(lambda: not is_running(pid), 5)
    assert [child.status for child in cluster.ls(parent=id)] == ["cancelled"]
    assert [job["status"] for job in fields_of(cluster, id, "job_ended")] == ["cancelled"] * 2


def sleepers(seconds):
    found = []
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_text().endswith(f"\0{seconds}\0"):
                found.append(pid)
    return found


def test_nothing_is_lost_or_repeated_across_continue_as_new(cluster, address, store, write, gate):
    machine = f"""
        statechart: s
        initial: working
        states:
          working:
            jobs:
              long: {{ script: ./long.js, allow: ["fs.read:{gate}", "exec:sleep"] }}
              fan: {{ machine: ./fan.yaml, input: "${{input}}" }}
              count: {{ machine: ./count.yaml }}
            on:
              tick: {{ send: {{ to: count, event: tick }} }}
              done: over
          over: {{ end: done, output: "${{event.data.long}}" }}
    """
    fan = """
        flow: fan
        stages: { a: { each: "${input.items}", job: { script: ./item.js, input: "${item}" } } }
        output: ${stages.a.output.reduce((sum, entry) => sum + entry.output, 0)}
    """
    count = """
        statechart: count
        initial: counting
        states:
          counting:
            output: ${(states.counting.output ?? 0) + 1}
            on: { tick: [{ when: "${states.counting.output === 40}", go: full }, counting] }
          full: { end: done, output: forty }
    """
    long = WAIT + f'emit("n", 1); wait("{gate}"); emit("n", 2); return "at last"'
    path = write(machine, long=long, item="return input * 2")
    path.with_name("fan.yaml").write_text(fan)
    path.with_name("count.yaml").write_text(count)
    id = cluster.start(path, input={"items": list(range(600))})
    for _ in range(40):
        cluster.send(id, "tick")
    eventually(lambda: [run.status for run in cluster.ls(parent=id)] == ["done"] * 2, 60)
    gate.touch()
    assert cluster.wait(id).output == "at last"
    outputs = {run.machine: cluster.show(run.id).output for run in cluster.ls(parent=id)}
    assert outputs == {"fan": 599 * 600, "count": "forty"}
    assert jobs_started(cluster, id) == sorted(["long", *(f"a.{n}" for n in range(600))])
    assert [emit["value"] for emit in fields_of(cluster, id, "emit")] == [1, 2]
    numbers = [entry.number for entry in cluster.entries(id)]
    assert numbers == list(range(1, len(numbers) + 1))
    assert [entry.number for entry in cluster.record(id, after=-3, limit=2)] == numbers[-3:-1]

    executions = histories(address, id)
    assert len(executions) > 1
    replay(address, store, executions)
    check_saved_changes(address, store, executions)


def test_tags_choose_workers_and_each_worker_has_its_ceiling(alone, address, write, tmp_path):
    machine = """
        flow: f
        allow: ["env:WHO", "env:OTHER"]
        stages:
          both: { job: { script: ./a.js, input: WHO, tags: [ssd, gpu] } }
          one: { job: { script: ./a.js, input: WHO, tags: [gpu] } }
          fenced: { job: { script: ./a.js, input: OTHER, tags: [ssd] }, follows: [both] }
    """
    id, store = alone.start(write(machine, a="return env.get(input)")), tmp_path / "store"
    with worker(address, store, "--tag=gpu", env={"WHO": "small"}) as small:
        eventually(lambda: fields_of(alone, id, "job_ended"))
        flags = ("--tag=ssd", "--tag=gpu", "--ceiling=env:WHO")
        with worker(address, store, *flags, env={"WHO": "large", "OTHER": "x"}):
            run = alone.wait(id)
        processes = descendants(small.pid)
        small.send_signal(signal.SIGINT)
        assert small.wait(5) == 0
        assert not any(map(is_running, processes))
        assert "Traceback" not in small.log.read_text()
    ended = [(job["job"], job.get("output")) for job in fields_of(alone, id, "job_ended")]
    assert ended == [("one", "small"), ("both", "large"), ("fenced", None)]
    assert (run.refused, run.layer) == ("env:OTHER", "the ceiling of the worker")
    assert "--ceiling env:WHO --ceiling env:OTHER" in run.fix


def test_a_value_that_items_share_is_stored_once(cluster, store, write):
    machine = f"""
        flow: f
        stages:
          table: {{ job: ./table.js }}
          pick:
            each: {{ items: {list(range(60))}, concurrency: 3 }}
            job: {{ script: ./pick.js, input: ["${{stages.table.output}}", "${{item}}"] }}
        output: ${{stages.pick.output[59].output}}
    """
    table = "return Array.from({ length: 5000 }, (_, n) => `${n}`.padEnd(100))"
    run = cluster.run(write(machine, table=table, pick="return input[0][input[1]].trim()"))
    assert run.output == "59"
    stored = sum(file.stat().st_size for file in store.glob(f"**/{run.id}/**/*") if file.is_file())
    assert 500_000 < stored < 6_000_000  # A copy for each item would take 30 MB.
