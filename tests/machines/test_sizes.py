"""What a stage with `each` holds, copies and measures, as its items and their values grow."""

import pytest

from corbie.core.limits import WINDOW_ITEMS
from corbie.jobs.worker.compute import compute
from corbie.machines import messages as m
from corbie.machines.state import State
from corbie.machines.step import step
from tests.machines.shorthand import chart, flow, started
from tests.machines.world import PAGE_ROWS, load

TABLE = {f"key {n}": {"n": n} for n in range(200)}


def each(items, input, script="same.js"):
    return {"each": items, "job": {"script": script, "input": input}}


def first_step(machine, input, bytes_max=None):
    """Its commands, and those of the steps that answer its evaluations."""
    definition, state = load(machine), State()
    events, commands = [m.StartRun(run="r", input=input, values={}, seed=bytes(32))], []
    while events:
        given = step(definition, definition.top, state, events, 0, bytes_max=bytes_max)
        events = [m.Evaluated(c.id, compute(c.task)) for c in given if isinstance(c, m.Evaluate)]
        commands += given
    return commands


@pytest.fixture
def small_values(monkeypatch):
    monkeypatch.setattr("corbie.machines.building.EXPRESSION_MEMORY_BYTES", 10_000)


@pytest.mark.usefixtures("small_values")
@pytest.mark.parametrize("items", ["${stages.a.output}", "${stages.a.output.filter((e) => e)}"])
def test_only_each_item_has_a_bound_on_its_size(items):
    machine = flow(a=each(list(range(20)), "${input}"), b=each(items, "${item.output.length}"))
    output = ["${stages.a.output.length}", "${stages.b.output.map((e) => e.output)}"]
    assert started(machine | {"output": output}, "x" * 2000).run().top.end.output == [
        20,
        [2000] * 20,
    ]


@pytest.mark.usefixtures("small_values")
@pytest.mark.parametrize(
    ("input", "cause"), [("${item}", "is larger than"), (None, "nested deeper than")]
)
def test_a_chain_of_stages_cannot_grow_an_item_without_end(input, cause):
    stages = {f"s{n + 1}": each(f"${{stages.s{n}.output}}", input) for n in range(210)}
    end = started(flow(s0=each([1], None), **stages)).run().top.end
    assert cause in end.error


def test_a_worker_is_given_only_the_length_and_the_entries_that_are_read():
    machine = flow(a=each([5, 6, 7], "${item}"))
    output = "${[stages.a.output.length, stages.a.output[1].output, stages.a.output[9] ?? 0]}"
    world = started(machine | {"output": output}).run()
    assert world.top.end.output == [3, 6, 0]
    read = world.given(m.Evaluate)[0].task.scope["stages"]["a"]["output"]
    assert read == {"length": 3, "1": {"output": 6}}


@pytest.mark.parametrize(
    "input",
    [
        {"table": "${input.table}", "n": "${item}"},
        {"table": "${input}", "n": "${item + 1}"},
        {"table": "${Object.values(input.table)}", "n": "${item}"},
        {"table": "the table: ${input.table}", "n": "${item}"},
        {"table": TABLE, "n": "${item}"},
        "${{ table: input.table, n: item }}",
    ],
    ids=["path", "whole", "computed", "text", "literal", "inside-an-expression"],
)
def test_items_share_one_object_and_pay_for_it_once(input):
    machine = flow(a=each(list(range(40)), input))
    commands = first_step(machine, {"table": TABLE}, bytes_max=30_000)
    tables = [job.input["table"] for job in commands if isinstance(job, m.RunScript)]
    assert len(tables) == 40
    assert len(set(map(id, tables))) == 1


def test_values_that_only_python_finds_equal_are_not_shared():
    input = "${{ list: Array(2000).fill(item ? true : 1) }}"
    commands = first_step(flow(a=each([0, 1], input)), None)
    firsts = [job.input["list"][0] for job in commands if isinstance(job, m.RunScript)]
    assert list(map(type, firsts)) == [int, bool]


@pytest.mark.parametrize("source", ["Math.random()", "Math['random']()", "(0, Math).random()"])
def test_each_item_draws_its_own_random_number(source):
    world = started(flow(a=each([1, 2, 3], f"${{{source}}}"))).run()
    assert len({job.input for job in world.given(m.RunScript)}) == 3


def test_nothing_is_evaluated_for_no_items():
    assert started(flow(a=each([], "${input.no.such.thing}"))).run().top.end.status == "done"


@pytest.mark.parametrize(
    "machine",
    [
        flow(**{name: each([1, 2], "${input.table}") for name in "abcdefgh"}),
        flow(a=each([{"b": "${input.table}"}, {"a": "${input.table}"}], ["${item.a}"] * 8)),
        flow(a=each(list(range(40)), "${item} ${input.table}")),
    ],
    ids=["stages", "repeats", "texts"],
)
def test_sharing_is_no_way_past_the_quota(machine):
    end = first_step(machine, {"table": TABLE}, bytes_max=30_000)[-1]
    assert "exceeded the quota" in end.error


def rows_flow(output, **options):
    return flow(a=each({"blob": "${input}", **options}, "${item + 1}")) | {"output": output}


@pytest.mark.parametrize("output", [None, "${stages.a.output.length}"])
def test_a_blob_is_held_a_window_at_a_time(output):
    world = started(rows_flow(output, concurrency=4) | {"limits": {"jobs": 90}}, list(range(90)))
    held = []
    while not world.run(1).top.end:
        held.append(sum(key.startswith(("item:", "result:")) for key in world.top.saved))
    assert max(held) <= 2 * 4 + PAGE_ROWS
    assert (world.top.end.status, world.top.end.output) == ("done", output and 90)
    items = [job for job in world.given(m.RunScript) if job.name[2:].isdigit()]
    assert [(job.name, job.input) for job in items] == [(f"a.{n}", n + 1) for n in range(90)]


def test_a_bad_row_is_one_failed_item():
    world = started(rows_flow("${stages.a.output}"), [0, None, 2, None, None, 5]).run()
    bad = {"item": None, "error": "bad row"}
    good = [{"item": n, "output": n + 1} for n in (0, 2, 5)]
    assert world.top.end.output == [good[0], bad, good[1], bad, bad, good[2]]
    assert started(rows_flow(None), [0, 1, 2, 3, None]).run().top.end.error == "a item 4: bad row"


def test_rows_that_wait_hold_up_no_others():
    count = 2 * WINDOW_ITEMS + 10
    stage = {"each": {"blob": "${input}"}, "job": {"machine": chart(waiting={})}}
    assert len(started(flow(a=stage), [0] * count).run().given(m.StartChild)) == count
