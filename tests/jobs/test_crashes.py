"""When one of Corbie's processes dies, the job says why, and no program is left."""

import os
import signal
from contextlib import closing

import pytest

import corbie
from corbie.client import api
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.probe import start_failure
from corbie.jobs.policy import DEFAULT_CEILING, Policy
from corbie.permissions.layers import Layer
from corbie.platform import resources
from tests.support.command import descendants, eventually, is_running, started
from tests.support.files import lay_out

HOSTED = Policy(ceiling=Layer(kind="ceiling", name="the ceiling", allow=DEFAULT_CEILING))
KEEPER, TEMPLATE, WORKER = range(3)
# The second `sleep` leaves the program's process group and session.
PROGRAMS = 'exec.run("sh", { args: ["-c", "sleep 60 & setsid sleep 60; true"] })'


def kill_during_a_job(tmp_path, victim, how):
    """The failed run, and whichever of its job's processes are still running when it has failed."""
    lay_out(tmp_path, {"a.js": PROGRAMS, "next.js": "return 7"})
    before = set(descendants(os.getpid()))

    def ours():
        return [pid for pid in descendants(os.getpid()) if pid not in before]

    with corbie.open_temporary() as runs:
        id = runs.start(tmp_path / "a.js", allow=["exec"])
        eventually(lambda: len(ours()) == 6)
        processes = ours()
        os.kill(processes[victim], how)
        run = runs.wait(id, 20)
        left = list(filter(is_running, processes[WORKER:]))
        assert runs.run(tmp_path / "next.js").output == 7
    return run, left


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("victim", [KEEPER, TEMPLATE, WORKER])
def test_a_signal_is_named_and_no_program_outlives_the_job(tmp_path, victim, how):
    run, left = kill_during_a_job(tmp_path, victim, how)
    process = "worker" if victim == WORKER else "template"
    assert (run.failure, run.error) == ("error", f"the {process} process was killed by {how.name}")
    assert not left


def test_a_kill_for_lack_of_memory_is_told_apart(tmp_path, monkeypatch):
    counts = iter(range(resources.out_of_memory_kills(), 10**9))
    monkeypatch.setattr(resources, "out_of_memory_kills", lambda: next(counts))
    run, _ = kill_during_a_job(tmp_path, WORKER, signal.SIGKILL)
    assert run.error == "the worker process was killed by the kernel, which ran out of memory"


def test_a_program_dies_when_all_of_corbie_is_killed_at_once(tmp_path):
    lay_out(tmp_path, {"a.js": PROGRAMS.replace("setsid ", "")})
    with started("test", tmp_path / "a.js", "--allow", "exec", env={"TMPDIR": tmp_path}) as process:
        eventually(lambda: len(descendants(process.pid)) == 6)
        below = descendants(process.pid)
        ours, programs = [process.pid, *below[: WORKER + 1]], below[WORKER + 1 :]
        for how in (signal.SIGSTOP, signal.SIGKILL):  # Stopped first, none of them can clean up.
            for pid in reversed(ours):
                os.kill(pid, how)
    eventually(lambda: not any(map(is_running, programs)), 10)


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    """Has every new template run some Python first, as part of importing one of its libraries."""

    def with_code(code):
        lay_out(tmp_path, {"first/blake3.py": LOADER + code, "a.js": "return 1"})
        monkeypatch.syspath_prepend(tmp_path / "first")
        return tmp_path / "a.js"

    return with_code


LOADER = """
import os, resource, sys
sys.path.remove(os.path.dirname(__file__))
del sys.modules["blake3"]
import blake3
def fail(*_):
    raise ValueError("the operator's business")
"""
CRASHES = {
    "fail()": "the template process, which starts workers, crashed",
    "import gc; gc.freeze = fail": "the template process, which starts workers, crashed",
    "os.fork = fail": "the template process, which starts workers, crashed",
    "os.register_at_fork(after_in_child=lambda: setattr(os, 'mkdir', fail))": (
        "the worker process crashed"
    ),
    "import corbie.jobs.worker.scratch as s; s.scratch_in = fail": "the worker process crashed",
}


@pytest.mark.parametrize("code", CRASHES)
def test_an_exception_is_the_jobs_error(sabotage, code):
    error = corbie.test(sabotage(code)).error
    assert error == f"{CRASHES[code]}: ValueError: the operator's business"


@pytest.mark.parametrize("code", CRASHES)
def test_under_a_ceiling_an_exception_goes_to_the_log(sabotage, code, caplog):
    script = sabotage(code)
    with api.temporary_under(HOSTED) as runs:
        assert runs.run(script).error == f"{CRASHES[code]}; the operator's log has the cause"
    assert "ValueError" in caplog.text
    has_seen_the_job = "scratch_in" in code
    assert ("business" in caplog.text) != has_seen_the_job


def test_a_crash_of_a_job_with_secrets_quotes_nothing(sabotage):
    script = sabotage("import corbie.jobs.worker.scratch as s; s.scratch_in = fail")
    run = corbie.test(script, allow=["secret:KEY@*"], secrets={"KEY": "business"})
    assert run.error == "the worker process crashed: ValueError"


def test_a_probe_finds_that_no_worker_starts(sabotage):
    with closing(Forker()) as forker:
        assert start_failure(forker, HOSTED) is None
    sabotage("os._exit(3)")
    with closing(Forker()) as forker:
        assert str(start_failure(forker, HOSTED)) == "the template process exited with status 3"
