"""What depends on time or on the order of commands, on a virtual clock."""

import pytest

from corbie.core.encoding import pack
from corbie.core.limits import WINDOW_ITEMS
from corbie.machines import messages as m
from corbie.machines.entries import JobRestart
from corbie.machines.view import Edge, NodeProgress, graph, progress
from tests.machines.shorthand import chart, flow, send, sent_up, started, starts

HOUR_MS = 3_600_000


def announced(name, **state):
    """A state that tells its parent of every entry and exit."""
    for action, sign in ("entry", "+"), ("exit", "-"):
        state[action] = {"send": {"to": "parent", "event": "e", "data": sign + name}}
    return state


@pytest.mark.parametrize(
    ("script", "restart", "expected"),
    [
        ("fail", {"limit": 2}, {0: "a", 1001: "a@2", 3002: "a@3"}),
        (
            "fail",
            {"limit": 3, "delay": "2s to 5s"},
            {0: "a", 2001: "a@2", 6002: "a@3", 11003: "a@4"},
        ),
        ("fail", {"limit": "2 in 1m", "delay": "9ms"}, {0: "a", 10: "a@2", 20: "a@3"}),
        ("flaky", {"limit": "1 in 5ms", "delay": "9ms"}, {0: "a", 10: "a@2", 20: "a@3"}),
        ("same", {"limit": 2}, {0: "a"}),
        ("deny", {"after": "always"}, {0: "a"}),
        (
            "flaky",
            {"after": "always", "limit": 4, "delay": "9ms"},
            {0: "a", 10: "a@2", 20: "a@3", 30: "a#2", 40: "a#2@2"},
        ),
    ],
)
def test_restarts(script, restart, expected):
    world = started(flow(a={"job": {"script": f"{script}.js", "restart": restart}})).run()
    assert dict(starts(world)) == expected
    for job in world.given(m.RunScript):
        name, _, attempt = job.name.partition("@")
        assert (job.request, job.attempt) == (f"top/{name}", int(attempt or 1))


def test_the_delay_starts_over_after_a_long_attempt():
    slow = chart(wait={"timers": {"up": "8s"}, "on": {"up": "bad"}}, bad={"end": "failed"})
    job = {"machine": slow, "restart": {"limit": 3, "delay": "1s to 4s"}}
    world = started(flow(a={"job": job})).run()
    assert [entry.delay_ms for entry in world.given(JobRestart)] == [1000] * 3


def test_only_a_restart_after_success_counts_as_a_job():
    job = {"script": "flaky.js", "restart": {"after": "always"}}
    world = started(flow(a={"job": job}) | {"limits": {"jobs": 2}}).run()
    assert [name for _, name in starts(world)] == ["a", "a@2", "a@3", "a#2", "a#2@2", "a#2@3"]
    assert "limits.jobs" in world.top.end.error


def test_a_cancel_reaches_a_job_that_waits_to_restart():
    world = started(flow(a={"job": {"script": "fail.js", "restart": {}}})).run(10)
    assert world.given(m.Describe)[-1].waiting_on == ["a job's restart"]
    world.tell(world.top, m.CancelRun())
    assert world.run().top.end == m.End(status="cancelled")
    assert len(starts(world)) == 1


@pytest.mark.parametrize(("outside", "at_ms"), [(None, 2000), (500, 500), (9000, 2000)])
def test_the_shorter_deadline_applies(outside, at_ms):
    world = started(chart(a={}) | {"limits": {"timeout": "2s"}}, timeout_ms=outside).run()
    assert (world.commands[-1][0], world.top.end.failure) == (at_ms, "timeout")


def test_stages_that_are_ready_together_start_in_name_order():
    world = started(
        flow(
            z={"job": "same.js"},
            skipped={"when": "${1 > 2}", "job": "same.js"},
            a={"when": "${stages.skipped.skipped}", "job": "same.js"},
        )
    )
    assert starts(world.run()) == [(1, "a"), (1, "z")]


def test_no_job_starts_once_the_last_handler_is_skipped():
    world = started(
        flow(
            a={"job": "fail.js"},
            b={"job": {"script": "same.js", "input": "${stages.a.failed}"}},
            c={"when": "${!stages.a.failed}", "job": "same.js"},
        )
    )
    assert starts(world.run()) == [(0, "a")]
    assert world.top.end.error == "a: boom"


@pytest.mark.parametrize(
    ("each", "at_once"), [({"serial": True}, 1), ({"concurrency": 300}, 300), ({}, WINDOW_ITEMS)]
)
def test_items_start_in_order_through_a_window(each, at_once):
    count = 2 * at_once + 1
    stage = {"each": {"items": "${input.list}", **each}, "job": "same.js"}
    world = started(flow(a=stage), {"list": [0] * count}).run()
    assert starts(world) == [(n // at_once, f"a.{n}") for n in range(count)]


def test_a_worker_gets_only_what_is_read_and_only_a_few_times():
    job = {"script": "same.js", "input": ["${input.table[item]}", "${input.other}"]}
    input = {"list": list(range(1500)), "table": list(range(1500)), "other": 1}
    world = started(flow(a={"each": "${input.list}", "job": job}), input).run()
    scopes = [evaluate.task.scope for evaluate in world.given(m.Evaluate)]
    assert scopes == [{"input": {"table": input["table"]}}] * 3
    assert [job.input for job in world.given(m.RunScript)] == [[n, 1] for n in range(1500)]


@pytest.mark.parametrize("now", ["Date.now()", "+new Date()", "+new Date"])
def test_an_item_reads_the_time_at_which_it_starts(now):
    job = {"script": "same.js", "input": f"${{{now} % 1000}}"}
    world = started(flow(a={"each": {"items": [1, 2, 3], "serial": True}, "job": job})).run()
    assert [job.input for job in world.given(m.RunScript)] == [0, 2, 4]


def test_date_is_the_time_of_the_step_and_random_repeats():
    output = ["${new Date().toISOString()}", "${Math.random()}", "${Math.random()}"]
    machine = flow(a={"job": "same.js"}) | {"output": output}
    first, second = (started(machine).run().top.end.output for _ in range(2))
    assert first == second
    assert first[0] == "2027-01-15T08:00:00.001Z"
    assert first[1] != first[2]


@pytest.mark.parametrize(
    ("go", "expected"),
    [
        ("leaf", "-leaf +leaf"),
        ("other", "-leaf +other"),
        ("holder", "-leaf -holder +holder +leaf"),
        ("sibling", "-leaf -holder +sibling"),
        ("top", "-leaf -holder -top +top +holder +leaf"),
        ("far", "-leaf -holder -top +away +far"),
    ],
)
def test_the_states_that_a_transition_leaves(go, expected):
    inside = {"leaf": announced("leaf"), "other": announced("other")}
    holder = announced("holder", initial="leaf", states=inside, on={"move": go})
    below = {"holder": holder, "sibling": announced("sibling")}
    top = announced("top", initial="holder", states=below)
    away = announced("away", initial="near", states={"near": {}, "far": announced("far")})
    world = send(started(chart(top=top, away=away)), "move")
    assert sent_up(world) == ["+top", "+holder", "+leaf", *expected.split()]


def test_a_cancelled_chart_sends_nothing_on_exit():
    world = started(chart(a=announced("a"))).run()
    world.tell(world.top, m.CancelRun())
    assert sent_up(world.run()) == ["+a"]


def test_a_ticket_is_new_at_each_entry_and_answered_once():
    echo = {"send": {"to": "parent", "event": "e", "data": "${[tickets.ok, event.data]}"}}
    world = started(chart(a={"ticket": "ok", "on": {"ok": echo, "again": "a"}})).run()
    assert world.given(m.Describe)[-1].waiting_on == ["ticket ok", "event again"]
    void = world.top.tickets["ok"]
    ticket = send(world, "ok", "again").top.tickets["ok"]
    for answer, tried in enumerate([void, "ok", ticket, ticket]):
        world.tell(world.top, m.Replied(tried, answer))
    assert sent_up(world.run()) == [[ticket, 2]]
    assert len(bytes.fromhex(ticket)) == 18
    assert world.top.tickets == {}


def test_a_schedule_keeps_its_times_and_its_size():
    asleep = {"timers": {"daily": "10:00 Europe/Oslo"}, "defer": "tick", "on": {"daily": "work"}}
    job = {"script": "emit.js", "input": "${event.name + 1}"}
    rules = {"done": "asleep", "tick": {"when": "${event.data > 5}", "go": "asleep"}}
    world = started(chart(asleep=asleep, work={"job": job, "on": rules}))
    early = dict(world.run(2 * 24 * HOUR_MS).top.saved)
    late = world.run(30 * 24 * HOUR_MS).top.saved
    assert [at for at, _ in starts(world)] == [(1 + 24 * day) * HOUR_MS + 1 for day in range(32)]
    assert late.keys() - early.keys() == {f"request:{next(iter(world.top.open))}"}
    assert len(pack(late)) < len(pack(early)) + 20


def test_a_value_cannot_double_without_end(monkeypatch):
    monkeypatch.setattr("corbie.machines.building.EXPRESSION_MEMORY_BYTES", 10_000)
    for output in (["${states.a.output}"] * 2, "x${states.a.output}${states.a.output}"):
        world = started(chart(a={"output": output, "on": {"done": "a"}})).run()
        assert "is larger than" in world.top.end.error


@pytest.mark.parametrize(
    "job",
    [
        {"machine": chart(waiting={"ticket": "ok"})},
        {"machine": flow(ask={"job": {"machine": chart(waiting={"ticket": "ok"})}})},
        {"script": "same.js", "restart": {"after": "always", "delay": "1h"}},
        {"script": "fail.js", "input": "${item + 1}", "restart": {"delay": "1h"}},
    ],
)
def test_items_that_wait_hold_up_no_others(job):
    count = WINDOW_ITEMS + 5
    world = started(flow(a={"each": list(range(count)), "job": job})).run(1000)
    assert len(world.given(m.StartChild | m.RunScript)) == count


def test_items_that_wait_keep_their_place_in_a_written_concurrency():
    job = {"script": "fail.js", "restart": {"delay": "1h"}}
    world = started(flow(a={"each": {"items": [1, 2], "serial": True}, "job": job})).run(1000)
    assert starts(world) == [(0, "a.0")]


@pytest.mark.parametrize(
    ("after_ms", "limits", "expected"),
    [
        (HOUR_MS - 1, {}, "approved"),
        (HOUR_MS, {}, "expired"),
        (HOUR_MS, {"timeout": "1m"}, "timeout"),
    ],
)
def test_an_answer_that_waited_for_a_driver_counts_from_when_given(after_ms, limits, expected):
    ask = {"ticket": "ok", "timers": {"late": "1h"}, "on": {"ok": "approved", "late": "expired"}}
    ends = {name: {"end": "done", "output": name} for name in ("approved", "expired")}
    world = started({**chart(ask=ask, **ends), "limits": limits}).run(10)
    world.tell(world.top, m.Replied(world.top.tickets["ok"], None, world.now_ms + after_ms))
    end = world.run(10).top.end
    assert (end.failure or end.output) == expected


def test_stages_with_items_start_in_name_order_too():
    world = started(flow(b={"job": "same.js"}, a={"each": [1], "job": "same.js"})).run()
    assert [name for _, name in starts(world)] == ["a.0", "b"]


def test_a_step_saves_little_however_many_stages_wait_for_a_worker():
    job = {"script": "same.js", "input": "${item + 1}"}
    world = started(flow(**{f"s{n}": {"each": [1], "job": job} for n in range(100)})).run(0)
    assert max(len(cell) for key, cell in world.top.saved.items() if "agenda" in key) < 40


def test_large_inputs_fill_the_window_over_several_steps():
    job = {"machine": chart(waiting={}), "input": "${input}"}
    world = started(flow(a={"each": list(range(9)), "job": job}), "x" * 2_000_000).run()
    assert len(world.given(m.StartChild)) == 9
    assert len(world.given(m.SetTimer)) == 2


def test_the_graph_and_the_progress_of_a_flow():
    items = {"each": {"emitted": "source"}, "job": {"script": "picky.js", "input": "${item}"}}
    world = started(
        flow(
            source={"job": "emit.js"},
            items=items,
            idle={"when": "${input.no}", "job": "same.js"},
            bad={"when": "${stages.items.output}", "job": "fail.js"},
            slow={"job": {"machine": chart(a={})}},
            last={"follows": "slow", "job": "same.js"},
        )
    ).run()
    definition = world.definition
    nodes = {node.name: node for node in graph(definition, definition.top)}
    assert nodes["source"].edges == [Edge("items", "emits")]
    assert (nodes["items"].kind, nodes["items"].edges) == ("each", [Edge("bad")])
    assert definition.machines[nodes["slow"].machine].name == "c"
    assert progress(definition, definition.top, world.top.state) == {
        "source": NodeProgress("done"),
        "items": NodeProgress("done", done=1, failed=2, total=3),
        "idle": NodeProgress("skipped"),
        "bad": NodeProgress("failed"),
        "slow": NodeProgress("cancelled"),
        "last": NodeProgress("waiting"),
    }
    assert {key.partition(":")[0] for key in world.top.saved} == {"node", "ended"}


def test_the_graph_and_the_progress_of_a_statechart():
    inner = {"jobs": {"quick": "same.js", "slow": {"machine": chart(a={})}}}
    outer = {"states": {"inner": inner}, "on": {"stop": "over"}}
    world = started(chart(outer=outer, over={"end": "done"})).run()
    definition = world.definition

    def statuses():
        nodes = progress(definition, definition.top, world.top.state)
        return {name: node.status for name, node in nodes.items()}

    nodes = graph(definition, definition.top)
    assert {node.name: (node.kind, node.parent, node.edges) for node in nodes} == {
        "outer": ("state", None, [Edge("over", "stop")]),
        "inner": ("state", "outer", []),
        "quick": ("job", "inner", []),
        "slow": ("job", "inner", []),
        "over": ("final", None, []),
    }
    active = {"outer": "active", "inner": "active", "quick": "done", "slow": "running"}
    assert statuses() == active | {"over": "waiting"}
    send(world, "stop")
    assert statuses() == dict.fromkeys(statuses(), "done") | {"slow": "cancelled"}
