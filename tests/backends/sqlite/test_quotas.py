"""What a policy imposes on a tenant, below the server."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

import corbie
from corbie.backends.sqlite.collect import collect
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.core.errors import QuotaExceeded
from corbie.hosting.machines import loaded_definition
from corbie.jobs.model import LoadFiles
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import DEFAULT_CEILING, Policy
from corbie.permissions.layers import Layer
from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.site import SiteHandler, serve

MB = 1 << 20
POLICY = Policy(
    ceiling=Layer(kind="ceiling", name="the ceiling", allow=DEFAULT_CEILING),
    memory_max=64 * MB,
    fuel_max=10**10,
    timeout_ms_max=20_000,
    workers_max=2,
    scratch_bytes_max=2 * MB,
    record_bytes_max=MB,
    stored_bytes_max=4 * MB,
    confinement=["limits"],
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    forker, store = Forker(), Store(tmp_path_factory.mktemp("quotas"))
    driver = Driver(store, forker, policy_of=lambda _: POLICY)
    yield driver
    driver.close()
    forker.close()
    store.close()


@pytest.fixture
def runs(driver, tmp_path):
    """A new tenant."""
    return LocalRuns(driver.store, driver, tmp_path.name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("new Uint8Array(100 << 20)", "memory limit of 64MB"),
        ("for (;;) {}", "fuel limit"),
        ('fs.write("a", { bytes: new Uint8Array(3 << 20) })', "2MB of scratch space"),
        ('for (let n = 0; n < 40; n++) fs.write(`${n}`, { text: "x".repeat(1e5) })', "scratch"),
        ("for (let n = 0; ; n++) fs.mkdir(`${n}`)", "scratch"),
        ('for (let n = 0; n < 9; n++) blobs.make(n + "x".repeat(5e5))', "scratch"),
        ('for (;;) log("x")', "of log lines"),
        ("for (let n = 0; ; n++) emit('n', n)", "of emits"),
        ('return "x".repeat(2 << 20)', "2MB of outputs"),
        ('return "x".repeat(20 << 20)', "use a blob"),
    ],
)
def test_a_script_cannot_catch_a_quota(runs, tmp_path, source, cause):
    lay_out(tmp_path, {"a.js": f"try {{ {source} }} catch (e) {{ return 'caught' }}"})
    run = runs.run(tmp_path / "a.js", allow=["disk"], memory="1GB")
    assert run.failure == "error"
    assert cause in run.error
    assert runs.usage().stored_bytes < 2 * MB


def test_an_error_that_only_sounds_like_the_scratch_quota_can_be_caught(runs, tmp_path):
    lay_out(tmp_path, {"a.js": 'try { fs.read("file too large") } catch (e) { return e.code }'})
    assert runs.run(tmp_path / "a.js", allow=["disk"]).output == "not_found"


def test_a_talkative_job_is_slowed_and_loses_nothing(runs, tmp_path, monkeypatch):
    slow = replace(POLICY, messages_per_s_max=1000)
    monkeypatch.setattr(runs.driver._pools, "_policy_of", lambda _: slow)
    script = lay_out(tmp_path, {"a.js": "for (let n = 0; n < 2000; n++) log(n)"}) / "a.js"
    run = runs.run(script)
    logged = [entry.fields["text"] for entry in runs.entries(run.id) if entry.kind == "log"]
    assert logged == list(map(str, range(2000)))
    assert run.cost.time_ms > 500


def test_scratch_space_that_is_given_back_can_be_used_again(runs, tmp_path):
    source = 'for (let n = 0; n < 20; n++) fs.write("a", { text: "x".repeat(5e5) })'
    assert runs.run(lay_out(tmp_path, {"a.js": source}) / "a.js", allow=["disk"]).status == "done"


@pytest.mark.parametrize(
    "machine",
    [
        # Each item's request holds a large text of its own.
        """
        flow: f
        stages:
          a: { each: "${input.n}", job: { script: ./a.js, input: "${item} ${input.big}" } }
        """,
        # A parent and its child talk without end, and never start a job.
        """
        statechart: parent
        states:
          a:
            entry: { send: { to: a, event: ping } }
            on: { pong: { send: { to: a, event: ping } } }
            job:
              machine:
                statechart: child
                states: { b: { on: { ping: { send: { to: parent, event: pong } } } } }
        """,
    ],
)
def test_a_definition_cannot_swamp_the_driver(driver, runs, tmp_path, machine):
    lay_out(tmp_path, {"m.yaml": machine, "a.js": "return 1"})
    id = runs.start(tmp_path / "m.yaml", input={"n": list(range(200)), "big": "x" * 100_000})
    assert LocalRuns(driver.store, driver, "bystander").run(tmp_path / "a.js").output == 1
    assert "the quota of 1MB" in runs.wait(id, 30).error


def test_stored_bytes_are_counted_refused_and_given_back(runs, tmp_path):
    machine = 'flow: f\nkeep: 1ms\nstages: { a: { job: { script: ./a.js, input: "${input}" } } }'
    lay_out(tmp_path, {"m.yaml": machine, "a.js": "return blobs.make(input.repeat(1.5e6))"})
    endings = [runs.run(tmp_path / "m.yaml", input=letter) for letter in "aabc"]
    assert [run.status for run in endings] == ["done", "done", "done", "failed"]
    assert "4MB of stored bytes" in endings[-1].error
    with pytest.raises(QuotaExceeded):
        runs.start(tmp_path / "m.yaml", input="x" * 2 * MB)
    with pytest.raises(QuotaExceeded):
        runs.put_blob([b"x" * 2 * MB], "text/plain")
    usage = runs.usage()
    assert (usage.runs, usage.jobs, usage.live_runs) == (4, 4, 0)
    assert usage.fuel == sum(run.cost.fuel for run in endings)
    collect(runs.store)
    assert runs.usage().stored_bytes == 0


def test_what_a_waiting_run_holds_counts_as_stored(runs, tmp_path):
    chart = "statechart: c\nstates: { a: { defer: [e], on: { go: b } }, b: { on: { e: a } } }"
    path = lay_out(tmp_path, {"c.yaml": chart.replace("states:", "initial: a\nstates:")}) / "c.yaml"

    def stored():
        return runs.usage().stored_bytes

    id = runs.start(path, input=[{}] * 10_000, secrets={"A": "x" * 500_000})
    assert stored() > 500_000 + 10_000 * 64
    with suppress(QuotaExceeded, corbie.UnknownName):
        for _ in range(5):
            runs.send(id, "e", "x" * 900_000)
            eventually(lambda: not runs.store.query("SELECT 1 FROM inbox"))
    assert "4MB of stored bytes" in runs.wait(id, 30).error
    assert stored() < 600_000


def test_concurrent_jobs_are_bounded_for_each_tenant_alone(driver, runs, tmp_path):
    lay_out(tmp_path, {"spin.js": "for (;;) Date.now()", "a.js": "return 1"})
    ids = [runs.start(tmp_path / "spin.js") for _ in range(5)]
    eventually(lambda: driver.job_counts() == (2, 3))
    assert LocalRuns(driver.store, driver, "bystander").run(tmp_path / "a.js").output == 1
    assert driver.job_counts() == (2, 3)
    for id in ids:
        runs.cancel(id)
    assert {runs.wait(id).status for id in ids} == {"cancelled"}


def test_a_question_that_fails_on_the_drivers_thread_raises(driver):
    with pytest.raises(TypeError, match="unhashable"):
        driver.is_stalled([])
    assert not driver.is_stalled("no such run")


def test_uploads_are_checked_in_a_worker(driver, runs):
    def load(files, main, script=None):
        answer = driver.compute(runs.tenant, LoadFiles(files, main, script)).result()
        return loaded_definition(main, answer)

    files = {"m.yaml": b"flow: f\nstages: { a: { job: ./a.js } }", "a.js": b"return 1"}
    assert runs.run(load(files, "m.yaml")).output == 1
    assert runs.run(load(files, "a.js", {"fuel": 10**7})).output == 1
    with pytest.raises(corbie.InvalidDefinition, match="absolute"):
        load({"m.yaml": b"flow: f\nstages: { a: { job: /etc/hostname } }"}, "m.yaml")


class Stalling(SiteHandler):
    def route_stall(self, request, query):
        self.start(200, [("Connection", "close")])
        self.wfile.write(b"." * MB)
        self.server.stopping.wait()


def test_unfinished_downloads_count_against_the_scratch_quota(runs, tmp_path, monkeypatch):
    source = "await Promise.allSettled(Array.from({ length: 100 }, () => fetch(input)))"
    with serve(handler=Stalling) as site:
        allow = [f"net:localhost:{site.port}"]
        local = replace(POLICY, ceiling=Layer(kind="ceiling", name="the ceiling", allow=allow))
        monkeypatch.setattr(runs.driver._pools, "_policy_of", lambda _: local)
        script = lay_out(tmp_path, {"a.js": source}) / "a.js"
        run = runs.run(script, allow=allow, input=f"http://localhost:{site.port}/stall")
    assert "2MB of scratch space" in run.error
