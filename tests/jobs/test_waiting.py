"""Jobs that wait in the event loop: their timers, their pool, and their recordings."""

import random

import pytest

import corbie
from corbie.jobs.parent import pool
from corbie.sandbox.host import Meter
from corbie.sandbox.script import run_script
from tests.support.command import eventually
from tests.support.files import lay_out

WAITS = ["time.sleep(600)", "await new Promise((resolve) => setTimeout(resolve, 600e3))"]


class SimulatedHost:
    """Its clock moves only while the script waits, by `pace` times as much."""

    def __init__(self, pace=1):
        self._now_ms, self._pace = 1e9, pace

    def calls_of(self, plugin):
        return None

    def now_ms(self):
        return self._now_ms

    def lingers(self):
        pass

    def wait(self, ms):
        self._now_ms += ms * self._pace

    def run(self, source, input=None):
        meter = Meter(None, 10**10)
        return run_script(source, "a.js", input=input, job={}, host=self, meter=meter, seed=0)


@pytest.mark.parametrize("pace", [1, 0, -3], ids=["steady", "stopped", "set back"])
@pytest.mark.parametrize("seed", range(3))
def test_timers_fire_in_order_whatever_the_clock_does(seed, pace):
    dice = random.Random(seed)
    delays = [dice.randint(1, 200) for _ in range(1000)]
    cleared = dice.sample(range(1000), 400)
    source = """
        const seen = [], note = (n) => seen.push([Math.round(performance.now()), n])
        const timers = input.delays.map((delay, n) => setTimeout(note, delay, n))
        for (const n of input.cleared) clearTimeout(timers[n])
        return seen"""
    seen = SimulatedHost(pace).run(source, {"delays": delays, "cleared": cleared})
    assert seen == sorted([delay, n] for n, delay in enumerate(delays) if n not in cleared)


@pytest.mark.parametrize("wait", WAITS)
def test_the_pool_is_told_of_a_wait_and_a_cancel_ends_it(wait, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "is_computing", lambda _: True)
    monkeypatch.setattr(pool, "core_count", lambda: 2)
    machine = "flow: f\nstages: { a: { each: [1, 2, 3, 4, 5, 6], job: { script: ./a.js } } }"
    lay_out(tmp_path, {"main.yaml": machine, "a.js": f"log('asleep'); {wait}"})
    with corbie.open_temporary() as runs:
        id = runs.start(tmp_path / "main.yaml")
        eventually(lambda: sum("asleep" in str(e.fields) for e in runs.entries(id)) == 6)
        runs.cancel(id)
        assert runs.wait(id).status == "cancelled"


def record_and_replay(tmp_path, source, changed=None, **options):
    path, recording = tmp_path / "a.js", tmp_path / "a.rec"
    path.write_text(source)
    recorded = corbie.test(path, record=recording, **options)
    path.write_text(changed or source)
    return recorded, corbie.test(path, replay=recording)


def test_a_replay_supplies_the_clock(tmp_path):
    source = """
        const times = [Date.now()]
        time.sleep(1)
        times.push(Date.now())
        await new Promise((resolve) => setTimeout(resolve, 1000))
        return [...times, Date.now(), performance.now()]"""
    recorded, replayed = record_and_replay(tmp_path, source)
    assert replayed.output == recorded.output
    assert replayed.cost.time_ms < 1000 < 2000 <= recorded.cost.time_ms


def test_a_replay_lets_timers_change(tmp_path):
    source = """
        const start = Date.now()
        for (const ms of DELAYS) await new Promise((resolve) => setTimeout(resolve, ms))
        return [time.clock(0).date, Date.now() - start >= 3600e3]"""
    before, after = (source.replace("DELAYS", each) for each in ("[5]", "[5, 3600e3, 5]"))
    assert record_and_replay(tmp_path, before, after)[1].output == ["1970-01-01", True]


@pytest.mark.parametrize("wait", [*WAITS, "setInterval(() => {}, 20)"])
def test_a_replay_times_out_where_its_recording_did(tmp_path, wait):
    recorded, replayed = record_and_replay(tmp_path, wait, timeout="300ms")
    assert (recorded.failure, replayed.failure) == ("timeout", "timeout")


def test_a_timeout_says_when_a_timer_outlasted_the_script(run_script):
    lost_race = "return Promise.race([1, new Promise((resolve) => setTimeout(resolve, 600e3))])"
    for source in ("setInterval(() => {}, 5); return 1", lost_race):
        run = run_script(source, timeout="500ms")
        assert run.failure == "timeout" and "clearInterval or clearTimeout" in run.error
    assert run_script(WAITS[1], timeout="500ms").error == "the time limit of 500ms ran out"
