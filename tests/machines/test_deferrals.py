"""A statechart keeps every event that it defers, at a cost that does not grow with their number."""

import random

import pytest

from corbie.core.encoding import pack
from corbie.machines import messages as m
from corbie.machines.entries import EventDropped
from corbie.machines.step import step
from tests.machines.shorthand import chart, send, sent_up, started
from tests.machines.world import World, load

ECHO = {"send": {"to": "parent", "event": "e", "data": "${event.data}"}}


def holding_then_echoing():
    return chart(
        both={"defer": ["x", "y"], "on": {"go": "only_y"}},
        only_y={"defer": ["y"], "on": {"x": ECHO, "go": "neither", "all": "neither"}},
        neither={"on": {"x": ECHO, "y": ECHO, "new": ECHO}},
    )


@pytest.mark.parametrize("seed", range(3))
def test_deferred_events_come_in_order_and_before_newer_ones(seed):
    names = random.Random(seed).choices("xy", k=700)
    world = World(load(holding_then_echoing()), faults=seed).start()
    for number, name in enumerate(names):
        world.tell(world.top, m.Received(name, "client", number))
    send(world, "go", "go", "new")
    in_order = sorted(range(len(names)), key=names.__getitem__)
    assert sent_up(world) == [*in_order, "new"]
    assert not any(key.startswith("queued:") for key in world.top.saved)


def test_events_of_several_names_keep_their_order():
    waiting = {"defer": ["x", "y"], "on": {"go": "b"}}
    world = started(chart(a=waiting, b={"on": {"x": ECHO, "y": ECHO}}))
    assert sent_up(send(world, *"xyyxy", "go")) == list("xyyxy")


class Unsearchable(dict):
    def items(self):
        raise AssertionError("the step looked through every cell")

    __iter__ = items


def test_a_step_does_little_however_many_are_deferred():
    world = send(started(holding_then_echoing()), *["x"] * 3000)
    state, definition = world.top.state, world.definition
    state.cells = Unsearchable(state.cells)

    def take(name):
        event = m.Received(name, "client", None, world.now_ms)
        return step(definition, definition.top, state, [event], world.now_ms)

    take("x")
    assert len(pack(state.take_changes())) < 1000
    assert 0 < sum(isinstance(command, m.Send) for command in take("go")) <= 256


def test_the_record_says_what_a_chart_left_deferred():
    waiting = {"defer": ["x"], "on": {"stop": "over", "go": "b"}}
    world = started(chart(a=waiting, b={"on": {"x": "a"}}, over={"end": "done"}))
    last = send(world, "x", "x", "stop").given(EventDropped)[-1]
    assert last == EventDropped("x", "the chart ended with 2 still deferred")
