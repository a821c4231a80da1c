"""Emits that come again, after a crash or in another attempt."""

import pytest

from corbie.jobs.worker.emits import EmitKeys
from corbie.machines import messages as m
from corbie.machines.step import step
from tests.machines.shorthand import chart, flow, sent_up, started

FEED = {"each": {"emitted": "find"}, "job": {"script": "same.js", "input": "${item}"}}
ECHO = {"send": {"to": "parent", "event": "e", "data": "${event.data}"}}
FIND = {"script": "same.js", "restart": {"delay": "1ms"}}
LISTENERS = {
    "flow": flow(find={"job": FIND}) | {"emit": "find"},
    "chart": chart(find={"job": FIND, "on": {"tick": ECHO}}),
}


class Executions:
    """Plays executions of a run's one job, each of which a crash cuts off."""

    def __init__(self, machine):
        self.world = started(machine).run(0)
        (self.job,) = self.world.given(m.RunScript)
        self.commands = []

    def emit(self, *values, key=lambda _: None):
        keys, world = EmitKeys(), self.world
        events = [
            m.Emitted(self.job.id, "tick", value, *keys.key_for("tick", value, key(value)))
            for value in values
        ]
        definition = world.definition
        self.commands += step(definition, definition.top, world.top.state, events, world.now_ms)

    def given(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    def heard(self):
        return [send.data for send in self.given(m.Send)]


@pytest.mark.parametrize("kind", LISTENERS)
def test_a_rerun_that_repeats_the_record_goes_on(kind):
    job = Executions(LISTENERS[kind])
    job.emit(1, 2, 2)
    job.emit(1)
    job.emit(2, 1, 2, 2, 3)
    assert job.heard() == [1, 2, 2, 2, 3]
    assert not job.given(m.End)


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize("kind", LISTENERS)
def test_a_rerun_that_differs_fails_and_is_not_restarted(kind, is_format_1):
    job = Executions(LISTENERS[kind])
    job.emit("a", "b at 10:00")
    if is_format_1:
        assert job.world.top.state.pop(f"reached:{job.job.id}")
    job.emit("a", "b at 10:05", "c")
    assert job.heard() == ["a", "b at 10:00"]
    assert job.given(m.Cancel) == [m.Cancel(job.job.id)]
    (end,) = job.given(m.End)
    assert "emit number 2" in end.error
    assert 'emit("tick", value, { key: value.id })' in end.error


@pytest.mark.parametrize("kind", LISTENERS)
def test_a_key_makes_a_rerun_safe(kind):
    job = Executions(LISTENERS[kind])
    job.emit("a1", "b1", "plain", key=lambda text: text[0] if text != "plain" else None)
    job.emit("c2", "b2", "a2", "plain", key=lambda text: text[0] if text != "plain" else None)
    assert job.heard() == ["a1", "b1", "plain", "c2"]
    assert not job.given(m.End)


def test_a_handler_can_take_the_failure_of_a_rerun():
    job = Executions(flow(find={"job": FIND}, mail=FEED) | {"output": "${stages.find.error}"})
    job.emit(1)
    job.emit(2, 3)
    assert [started.input for started in job.given(m.RunScript)] == [1]
    assert not job.given(m.End | m.SetTimer)


def test_emits_that_nothing_hears_may_differ():
    job = Executions(flow(find={"job": FIND}))
    job.emit(1)
    job.emit(2)
    assert not job.commands


@pytest.mark.parametrize(
    ("script", "restart", "heard"),
    [
        ("keyed", {}, [1, 2, 3, 4]),
        ("keyed", {"limit": 1}, [1, 2, 3]),
        ("keyed", {"after": "always", "limit": 3}, [1, 2, 3, 4, 1, 2]),  # A success ends a job.
        ("leak", {"limit": 1}, [1, 2, 2] * 2),
    ],
)
def test_only_keyed_emits_are_delivered_once_over_all_attempts(script, restart, heard):
    job = {"script": f"{script}.js", "restart": restart}
    idle = {"job": {"machine": chart(a={})}}
    machine = flow(find={"job": job}, idle=idle) | {"output": "${stages.find.failed}"}
    world = started(machine | {"emit": "find"}).run()
    assert sent_up(world) == heard
    assert not [key for key in world.top.saved if key.startswith(("seen", "reached", "keyed"))]


def test_leaving_a_state_forgets_the_keys_of_a_job_that_waits_to_restart():
    job = {"script": "keyed.js", "restart": {"delay": "1h"}}
    world = started(chart(a={"job": job, "timers": {"up": "1s"}, "on": {"up": "b"}}, b={})).run(100)
    assert any(key.startswith("keyed") for key in world.top.saved)
    assert not any(key.startswith("keyed") for key in world.run().top.saved)
