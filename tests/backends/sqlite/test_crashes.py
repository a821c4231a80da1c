"""A real `kill -9`, at random moments of a fan-out. `just crash` does it 50 times."""

import os
import random
import resource
from collections import Counter

import pytest

import corbie as api
from tests.support.command import corbie, corbie_json, descendants, eventually, is_running, started
from tests.support.files import lay_out

ITEMS = 1500
REPEATS_MAX = 64
FAN_OUT = {
    "fan.yaml": """
        flow: fan
        stages:
          list: { job: { script: ./list.js, input: "${input.count}" } }
          work:
            each: { emitted: list }
            job:
              script: ./work.js
              input: { n: "${item}", trace: "${input.trace}" }
              allow: ["fs.write:${input.trace}"]
        output: ${stages.work.output.map((entry) => entry.output)}
    """,
    "list.js": 'for (let n = 0; n < input; n++) emit("n", n)',
    "work.js": """
        fs.write(input.trace, { text: `${job.request}\\n`, append: true })
        return input.n * 2
    """,
}


def fan_out(directory):
    lay_out(directory, FAN_OUT)
    trace = directory / "trace"
    trace.touch()
    given = f'{{"count": {ITEMS}, "trace": "{trace}"}}'
    return trace, ("run", "start", directory / "fan.yaml", "--input", given, "--wait")


@pytest.mark.parametrize("seed", range(int(os.environ.get("CORBIE_TEST_KILLS", "3"))))
def test_a_killed_fan_out_resumes(tmp_path, seed):
    trace, start = fan_out(tmp_path)
    store, moment = tmp_path / "store", random.Random(seed).randrange(ITEMS * 3 // 4)
    with started(*start, "--store", store) as process:
        id = process.stdout.readline().strip()
        eventually(lambda: trace.read_bytes().count(b"\n") >= moment)
        below = descendants(process.pid)
    eventually(lambda: not any(map(is_running, below)), seconds=10)
    with api.open_store(store, drive=False) as runs:
        recorded = {e.fields["job"] for e in runs.entries(id) if e.kind == "job_ended"}

    (run,) = corbie_json("run", "resume", id, "--store", store)

    assert run["output"] == [n * 2 for n in range(ITEMS)]
    times_run = Counter(line.partition("/")[2] for line in trace.read_text().splitlines())
    repeated = {job for job, times in times_run.items() if times > 1}
    assert len(times_run) == ITEMS
    assert not repeated & recorded
    assert len(repeated) <= REPEATS_MAX


def test_two_processes_never_drive_one_run(tmp_path):
    trace, start = fan_out(tmp_path)
    store = ("--store", tmp_path / "store")
    id = corbie(*start[:-1], *store).stdout.strip()
    with started("run", "resume", *store) as a, started("run", "resume", id, *store) as b:
        assert (a.wait(), b.wait()) == (0, 0)
    assert len(trace.read_text().splitlines()) == ITEMS


def test_a_full_disk_stops_the_run_clearly_and_loses_nothing(tmp_path):
    """A limit on the size of files stands in for the disk: SQLite's writes fail in the same way."""
    _, start = fan_out(tmp_path)
    store = ("--store", tmp_path / "store")
    corbie("test", tmp_path / "list.js", "--input", "0")  # So that the guest is already compiled.

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    stopped = corbie(*start, *store, status=1, preexec_fn=limit_files)

    assert "cannot write the store" in stopped.stderr
    assert "corbie run resume" in stopped.stderr
    with api.open_store(store[1], drive=False) as runs:
        assert runs.store.query("PRAGMA integrity_check") == [("ok",)]
    (run,) = corbie_json("run", "resume", *store)
    assert run["output"] == [n * 2 for n in range(ITEMS)]
