"""Workers as processes: what happens when they are killed, grow, wait or outlive their use."""

import asyncio
import os
import threading
from pathlib import Path

import pytest

import corbie
from corbie.jobs.parent.countdown import Countdown
from corbie.platform.files import remove_tree
from tests.support.command import children, descendants, eventually, is_running
from tests.support.files import lay_out

PID = 'return fs.read("/proc/self/stat").split(" ")[0]'
PROC = ["fs.read:/proc/**"]


@pytest.fixture
def own():
    """Runs with workers of their own, and the process ID of their template."""
    before = set(children(os.getpid()))
    with corbie.open_temporary() as runs:
        (keeper,) = set(children(os.getpid())) - before
        (template,) = eventually(lambda: children(keeper))
        yield runs, template


def start_spinning(runs, directory):
    lay_out(directory, {"spin.js": 'fs.write("a/b", { text: "" }); log("up"); for (;;) {}'})
    id = runs.start(directory / "spin.js", allow=["disk"])
    eventually(lambda: any(entry.kind == "log" for entry in runs.record(id)))
    return id


def scratch_files(runs):
    return list(runs.store.directory.parent.glob("*/scratch"))


@pytest.mark.parametrize("ending", ["return 1", "throw 1", 'env.get("NO")', "for (;;) {}"])
def test_scratch_is_removed_however_the_job_ends(own, tmp_path, ending):
    runs, _ = own
    lay_out(tmp_path, {"a.js": f'fs.write("a/b", {{ text: "" }}); {ending}'})
    run = runs.run(tmp_path / "a.js", allow=["disk"], timeout="2s")
    assert run.used == ["fs.write:a/b"]
    eventually(lambda: not scratch_files(runs))


def test_cancelling_kills_the_worker_and_removes_its_scratch(own, tmp_path):
    runs, template = own
    id = start_spinning(runs, tmp_path)
    (worker,) = children(template)
    assert scratch_files(runs)
    runs.cancel(id)
    assert runs.wait(id).status == "cancelled"
    eventually(lambda: not is_running(worker) and not scratch_files(runs))


def test_closing_leaves_no_process_thread_or_file(tmp_path):
    before, threads = set(descendants(os.getpid())), set(threading.enumerate())
    with corbie.open_temporary() as runs:
        start_spinning(runs, tmp_path)
        processes = set(descendants(os.getpid())) - before
    assert len(processes) == 3
    assert not any(map(is_running, processes))
    assert not runs.store.directory.parent.exists()
    assert not {thread for thread in threading.enumerate() if thread.name == "corbie"} - threads


def test_a_worker_holds_none_of_our_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE_WORD", "gooseberry")
    with corbie.open_temporary() as runs:
        id = runs.start(lay_out(tmp_path, {"pid.js": PID}) / "pid.js", allow=PROC)
        assert b"gooseberry" not in Path(f"/proc/{runs.wait(id).output}/environ").read_bytes()


@pytest.mark.parametrize(("jobs_per_worker", "processes"), [(None, 1), (2, 2), (1, 4)])
def test_jobs_per_worker(tmp_path, jobs_per_worker, processes):
    lay_out(tmp_path, {"pid.js": PID})
    with corbie.open_temporary(jobs_per_worker=jobs_per_worker) as runs:
        pids = {runs.run(tmp_path / "pid.js", allow=PROC).output for _ in range(4)}
    assert len(pids) == processes


def test_a_worker_that_has_grown_is_replaced(own, tmp_path):
    runs, _ = own
    lay_out(tmp_path, {"a.js": f"new Uint8Array(input << 20).fill(1); {PID}"})
    pids = [runs.run(tmp_path / "a.js", input=mb, allow=PROC).output for mb in (1, 200, 1)]
    assert pids[0] == pids[1] != pids[2]


def test_nothing_passes_from_one_job_to_the_next(own, tmp_path):
    runs, _ = own
    source = "const seen = [globalThis.x, [].x]; globalThis.x = Array.prototype.x = 1; return seen"
    lay_out(tmp_path, {"a.js": source})
    assert [runs.run(tmp_path / "a.js").output for _ in range(2)] == [[None, None]] * 2


def test_the_pool_grows_while_jobs_wait(own, tmp_path):
    """Each item waits until all have started, which takes more workers than there are cores."""
    count = min(os.cpu_count() + 6, 60)
    script = """
        fs.write(`${input.dir}/${input.n}`, { text: "" })
        while (fs.list(input.dir).length < input.count) exec.run("sleep", { args: [0.1] })
    """
    machine = f"""
        flow: meet
        stages:
          meet:
            each: {list(range(count))}
            job:
              script: ./meet.js
              input: {{ n: "${{item}}", dir: {tmp_path}/met, count: {count} }}
              allow: [disk, "exec:sleep"]
              timeout: 60s
    """
    lay_out(tmp_path, {"meet.js": script, "meet.yaml": machine})
    assert own[0].run(tmp_path / "meet.yaml").status == "done"


def test_stages_that_compute_do_not_starve_another(tmp_path):
    spinners = "".join(
        f"  a{n}: {{ job: ./spin.js }}\n" for n in range(min(os.cpu_count() + 1, 60))
    )
    files = {
        "spin.js": f'while (!fs.exists("{tmp_path}/go")) {{}}',
        "go.js": f'fs.write("{tmp_path}/go", {{ text: "" }})',
        "m.yaml": f"flow: m\nallow: [disk]\nstages:\n{spinners}  z: {{ job: ./go.js }}\n",
    }
    assert corbie.test(lay_out(tmp_path, files) / "m.yaml", timeout="60s").status == "done"


def test_removing_a_tree_of_any_depth_follows_no_link(tmp_path, monkeypatch):
    lay_out(tmp_path, {"outside/kept": "x", "tree/locked/file": "x"})
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    (tmp_path / "tree/locked").chmod(0)
    monkeypatch.chdir(tmp_path / "tree")
    for _ in range(3000):
        os.mkdir("deep")
        os.chdir("deep")
    os.chdir(tmp_path)
    remove_tree(str(tmp_path / "tree"))
    assert [path.name for path in tmp_path.rglob("*")] == ["outside", "kept"]


def test_a_worker_gives_each_job_its_own_permissions(tmp_path):
    script = corbie.load(lay_out(tmp_path, {"a.js": 'fs.write("a", { text: "" })'}) / "a.js")
    lenient = corbie.load(tmp_path / "a.js", allow=["disk"])
    with corbie.open_temporary(workers=1) as runs:
        order = (lenient, lenient, script, script, lenient)
        assert [runs.run(each).error is None for each in order] == [True, True, False, False, True]


def test_a_brief_job_does_not_shorten_or_stretch_the_next_ones_time():
    async def seconds_until_end(first_s, second_s):
        loop = asyncio.get_running_loop()
        countdown, ended = Countdown(loop), loop.create_future()
        countdown.start(first_s, lambda: ended.set_result(None))
        countdown.stop()
        began_s = loop.time()
        countdown.start(second_s, lambda: ended.set_result(loop.time() - began_s))
        return await ended

    assert 0.29 < asyncio.run(seconds_until_end(0.001, 0.3)) < 5
    assert 0.04 < asyncio.run(seconds_until_end(1000, 0.05)) < 5


def test_a_full_pool_shrinks_once_its_jobs_compute(tmp_path):
    cores = max(2, len(os.sched_getaffinity(0)))
    size = cores + 6
    files = {
        "a.js": f'if (input < {size}) exec.run("sleep", {{ args: [0.5] }});'
        " else for (let n = 0; n < 2e7; n++);",
        "m.yaml": f"flow: m\nallow: [exec]\nstages: {{ a: {{ each: {list(range(4 * size))},"
        " job: { script: ./a.js, input: '${item}' } } }",
    }
    with corbie.open_temporary(workers=size) as runs:
        entries = list(runs.entries(runs.run(lay_out(tmp_path, files) / "m.yaml").id))
    running, at_starts = 0, []
    for entry in entries:
        running += {"job_started": 1, "job_ended": -1}.get(entry.kind, 0)
        at_starts += [running] * (entry.kind == "job_started")
    assert max(at_starts) == size
    assert at_starts[-1] < size


def test_a_worker_inherits_no_descriptor(tmp_path):
    with open(tmp_path / "ours", "w") as ours:
        os.set_inheritable(ours.fileno(), True)
        with corbie.open_temporary() as runs:
            pid = runs.run(lay_out(tmp_path, {"pid.js": PID}) / "pid.js", allow=PROC).output
            assert ours.name not in map(os.readlink, Path(f"/proc/{pid}/fd").iterdir())
