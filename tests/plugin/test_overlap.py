"""Overlapping calls, through an installed plugin that uses only what any author may."""

import socket
import sys
from contextlib import closing

import pytest

import corbie
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.core.limits import OVERLAPPING_CALLS_MAX
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import CONFINEMENTS, Policy
from corbie.permissions.layers import Layer
from corbie.plugin.api import Plugin
from tests.support import command
from tests.support.files import lay_out
from tests.support.site import serve

SECRET = "elderflower-cordial"
LATER = '''
import os, socket, threading, time
from corbie.plugin.api import Context, NotFound, Plugin, Secret, Value
from corbie_plugins.http import request

plugin = Plugin("later", "Gives things later.")
counts = {"now": 0, "most": 0}

@plugin.call(overlaps=True, errors={NotFound: "value is null"})
def give(job: Context, value: Value, *, after: float = 0, env: str = "", borrow: int = 0) -> Value:
    """Gives its value."""
    job.borrow(borrow)
    counts["now"] += 1
    counts["most"] = max(counts.values())
    try:
        job.sleep(after)
    finally:
        counts["now"] -= 1
    if value == "missing":
        raise NotFound("it is missing")
    return job.variable(env) if env else value

@plugin.call(overlaps=True)
def get(
    job: Context, url: str, *, key: Secret | None = None, timeout: float = 30, trust: str = ""
) -> str:
    """A page."""
    headers = {"X-Key": key} if key else {}
    return request(job, url, headers=headers, timeout=timeout, trust=trust or None)["body"]

@plugin.call(overlaps=True)
def stuck(job: Context) -> None:
    """Waits, and cannot be interrupted."""
    with job.waiting():
        time.sleep(600)

@plugin.call()
def block(seconds: float) -> None:
    """Lets nothing else run."""
    time.sleep(seconds)

@plugin.call()
def worker() -> Value:
    """What the worker holds."""
    most, counts["most"] = counts["most"], 0
    files = len(os.listdir("/proc/self/fd"))
    return {"pid": os.getpid(), "threads": threading.active_count(), "files": files, "most": most}

@plugin.call()
def silence_the_resolver() -> None:
    """From now on no lookup ends."""
    socket.getaddrinfo = lambda *_, **__: time.sleep(600)
'''


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    files = {
        "later.py": LATER,
        "later-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: later\nVersion: 1\n",
        "later-1.dist-info/entry_points.txt": "[corbie.plugins]\nlater = later:plugin\n",
    }
    return str(lay_out(tmp_path_factory.mktemp("packages"), files))


@pytest.fixture(scope="module")
def runs(packages):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, packages])
        with corbie.open_temporary() as runs:
            yield runs


@pytest.fixture(scope="module")
def site():
    with serve() as site:
        yield site


@pytest.fixture
def run(run_script, site):
    """Runs a script whose input is the site's URL, and holds it to a few seconds."""

    def run(source, allow=(), **options):
        allow = [f"net:{site.address}", *allow]
        return run_script(source, input=site.url, allow=allow, **{"timeout": "20s", **options})

    return run


def test_calls_finish_in_their_own_order(run):
    source = """
        const seen = []
        const note = (promise) => promise.then((v) => seen.push(v), (e) => seen.push(e.code))
        note(later.give("slow", { after: 0.9 }))
        note(later.give("missing", { after: 0.3 }))
        note(later.give(1, { wrong: 1 }))
        setTimeout(() => seen.push("timer"), 600)
        seen.push("script")
        return seen"""
    assert run(source).output == ["script", "bad_input", "not_found", "timer", "slow"]


def test_a_limited_number_run_at_once_and_the_rest_queue(run):
    source = """
        later.worker()
        const all = Array.from({ length: 250 }, (_, n) => later.give(n, { after: 0.5 }))
        return [await Promise.all(all), later.worker().most]"""
    assert run(source).output == [list(range(250)), OVERLAPPING_CALLS_MAX]


def test_requests_overlap_with_and_without_tls(run):
    with serve(tls=True) as secure:
        source = f"""
            const slow = (url, trust) => later.get(url + "/slow?seconds=1", {{ trust }})
            const pair = () => [slow(input), slow("{secure.url}", {secure.authority!r})]
            return new Set(await Promise.all(Array.from({{ length: 30 }}, pair).flat()))"""
        assert run(source, [f"net:{secure.address}"]).output == ["done"]


def test_an_unhandled_failure_names_the_line_of_its_call(run):
    error = run('\n\nlater.give("missing", { after: 0.01 }); return 1').error
    assert "it is missing at line 3" in error


@pytest.mark.parametrize(
    "meanwhile",
    [
        "await later.get(input + '/slow?seconds=600')",
        "http.get(input + '/slow?seconds=600')",
        "time.sleep('10m')",
        "for (;;) await new Promise(setImmediate)",
    ],
)
def test_a_denial_stops_the_job_at_once(run, meanwhile):
    source = f"""
        later.give(1, {{ after: 0.1, env: "HOME" }}).catch(() => env.get("CAUGHT"))
        try {{ {meanwhile} }} finally {{ env.get("FINALLY") }}"""
    ended = run(source, ["env:CAUGHT", "env:FINALLY"])
    assert ended.refused == "env:HOME"
    assert not {"env:CAUGHT", "env:FINALLY"} & {*ended.used}


def test_a_denial_before_the_first_wait_stops_the_script_at_its_call(run):
    with serve() as other:
        ended = run(f'later.get("{other.url}").catch(() => {{}}); env.get("AFTER")', ["env"])
    assert (ended.refused, ended.used, other.connections) == (f"net:{other.address}", [], 0)


def test_a_signal_cancels_calls_whether_they_run_queue_or_have_finished(run):
    source = """
        const controller = new AbortController(), { signal } = controller
        const calls = [later.give(1, { signal })]
        for (let i = 0; i < 120; i++) calls.push(later.get(input + "/slow?seconds=600", { signal }))
        controller.abort("enough")
        calls.push(later.give(1, { signal }), later.give(1, { signal: "no" }))
        calls.push(later.get(input + "/drip", { signal: AbortSignal.timeout(100) }))
        const reasons = (await Promise.allSettled(calls)).map(({ reason }) => reason.name ?? reason)
        return [new Set(reasons), await later.give({ signal: 5 })]"""
    assert run(source).output == [["enough", "TypeError", "TimeoutError"], {"signal": 5}]


def test_a_signal_interrupts_a_connection_and_a_handshake(run):
    # It accepts nothing, so one connection stays in its queue and the others stay half open.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf:
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        source = f"""
            const get = () => later.get("https://{address}", {{ signal: AbortSignal.timeout(200) }})
            const ends = await Promise.allSettled(Array.from({{ length: 5 }}, get))
            while (later.worker().threads > 1) time.sleep(0.01)
            return new Set(ends.map(({{ reason }}) => reason.name))"""
        assert run(source, [f"net:{address}"]).output == ["TimeoutError"]


@pytest.mark.parametrize("ending", ["throw 1", "env.get('HOME')", "controller.abort(); return"])
def test_no_thread_or_socket_outlives_its_job(run, ending):
    before = run("http.get(input); return later.worker()").output
    run(f"""
        const controller = new AbortController(), {{ signal }} = controller
        for (let i = 0; i < 20; i++) later.get(input + "/drip", {{ signal }}).catch(() => {{}})
        await later.give(1, {{ after: 0.1 }})
        {ending}""")
    after = run("http.get(input); return later.worker()").output
    assert after | {"most": 0} == before | {"most": 0}
    assert after["threads"] == 1


@pytest.mark.parametrize(
    "call", ["later.stuck()", "later.silence_the_resolver(); later.get('http://slow.test')"]
)
def test_a_worker_whose_thread_cannot_be_ended_is_replaced(run, call):
    ended = run(f"{call}; throw later.worker().pid", ["net:slow.test"])
    command.eventually(lambda: not command.is_running(int(ended.error.split()[0])))


def test_each_call_is_masked_by_its_own_origin(run, site):
    with serve() as other:
        source = f"""
            const key = secrets.get("K")
            const echo = later.get(input + "/redirect?to=/echo", {{ key }})
            const plain = later.get("{other.url}/reply?body=plain")
            time.clock(0)
            return [JSON.parse(await echo).headers["x-key"], await plain]"""
        ended = run(source, [f"net:{other.address}", "secret:K@*"], secrets={"K": SECRET})
    assert ended.output == ["[secret K]", "plain"]


@pytest.mark.parametrize(
    "call",
    [
        "later.give(1, { after: 5, borrow: 4e6 })",
        "later.give(text, { after: 5 })",
        "later.get(input + '/reply?body=0123456789&times=400000'); time.sleep(0.05)",
    ],
)
def test_calls_in_flight_share_the_memory_limit(run, call):
    source = f"const text = 'a'.repeat(4e6); for (let i = 0; i < 30; i++) {{ {call} }}"
    assert "exceeded the memory limit of 32MB" in run(source, memory="32MB").error


def test_memory_is_released_as_results_are_taken(run):
    source = "for (let i = 0; i < 30; i++) await later.give('a'.repeat(4e6), { borrow: 4e6 })"
    assert run(source, memory="32MB").status == "done"


def test_a_timeout_does_not_count_the_time_in_which_the_script_held_a_call_up(run):
    source = "const p = later.get(input + '/once', { timeout: 1 }); later.block(1.2); return p"
    assert run(source).output == "once"


def test_the_option_signal_cannot_be_declared():
    def call(*, signal: str = "") -> None: ...

    with pytest.raises(TypeError, match='"signal"'):
        Plugin("a", "").call(overlaps=True)(call)


def test_its_page_and_its_types_say_that_it_gives_a_promise(packages, tmp_path):
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": packages}}
    page = command.corbie("manual", "later", **options).stdout
    assert "| `later.get(url, { key, timeout, trust, signal })` | a promise of text |" in page
    command.corbie("init", **options)
    types = (tmp_path / ".corbie/corbie.d.ts").read_text()
    assert "signal?: AbortSignal\n  }): Promise<string>" in types


@pytest.mark.skipif(available_confinement() != list(CONFINEMENTS), reason="it needs confinement")
def test_a_confined_worker_has_room_for_every_call(packages, site, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, packages])
    allow = [f"net:localhost:{site.port}", f"net:{site.address}"]
    ceiling = Layer(kind="ceiling", name="the ceiling", allow=allow)
    policy = Policy(ceiling=ceiling, memory_max=16 << 20, confinement=list(CONFINEMENTS))
    source = """
        const get = () => later.get(input + "/slow?seconds=1")
        return new Set(await Promise.all(Array.from({ length: 200 }, get)))"""
    script = lay_out(tmp_path, {"a.js": source}) / "a.js"
    with closing(Forker()) as forker, closing(Store(tmp_path / "store")) as store:
        driver = Driver(store, forker, policy_of=lambda _: policy)
        with closing(driver):
            runs = LocalRuns(store, driver, "tenant")
            ended = runs.run(script, input=f"http://localhost:{site.port}", allow=allow)
    assert ended.output == ["done"], ended.error


# Recordings

RACE = """
    const seen = [], start = Date.now()
    const ticks = setInterval(() => seen.push(Date.now()), 7)
    const race = (n) => later.give(n, { after: Math.random() / 5 }).then((v) => seen.push(v))
    await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map(race))
    clearInterval(ticks)
    await later.give("missing").catch((e) => seen.push(e.code))
    const signal = AbortSignal.timeout(20)
    await later.give(1, { after: 60, signal }).catch((e) => seen.push(e.name))
    return [seen, performance.now(), Date.now() - start]
"""


@pytest.fixture
def cli(packages, tmp_path):
    def cli(source, *words, status=0):
        lay_out(tmp_path, {"a.js": source})
        words = ("test", "a.js", *words)
        return command.corbie_json(
            *words, cwd=tmp_path, env={"PYTHONPATH": packages}, status=status
        )[-1]

    return cli


def test_a_replay_keeps_the_order_of_completion(cli):
    recorded = cli(RACE, "--record", "a.rec")
    assert cli(RACE, "--replay", "a.rec")["output"] == recorded["output"]
    changed = RACE.replace("await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map(race))", "await race(0)")
    assert "it waits for later.give(0" in cli(changed, "--replay", "a.rec", status=1)["error"]


def test_a_replay_repeats_a_late_denial(cli):
    source = 'await later.give(1, { after: 0.05, env: "HOME" })'
    recorded = cli(source, "--record", "a.rec", status=1)
    assert cli(source, "--replay", "a.rec", status=1)["error"] == recorded["error"]
