"""Agents from end to end, against a loopback service that speaks both wire formats."""

import json

import pytest

from tests.support.files import lay_out
from tests.support.models import INPUT_TOKENS, OUTPUT_TOKENS, Busy, Reply, serve_models

SCRIPTS = {
    "same.js": "return input",
    "name.js": "return job.name",
    "read.js": "return fs.read(input)",
    "fail.js": 'throw new Error("boom")',
}
SAME = {"description": "Repeats", "args": {"x": "any"}}
SAME["job"] = {"script": "same.js", "input": "${args.x}"}


@pytest.fixture(scope="module")
def service():
    with serve_models() as server:
        yield server


@pytest.fixture(params=["anthropic", "openai-chat"])
def models(request, service):
    service.key, service.asked, service.rejected = None, [], []
    service.script.clear()
    service.model = {"name": "m", "service": request.param, "address": service.url}
    yield service
    assert service.rejected == []


@pytest.fixture
def agent(models):
    return lambda **fields: {"agent": "a", "model": models.model, "prompt": "Go", **fields}


@pytest.fixture
def run(runs, models, tmp_path):
    def run(machine, *script, files=(), **options):
        models.script.extend(script)
        machines = {"main.yaml": machine, **dict(files)}
        lay_out(tmp_path, SCRIPTS | {name: json.dumps(data) for name, data in machines.items()})
        return runs.run(tmp_path / "main.yaml", **options)

    return run


def results(request):
    """What a request shows the model of every call so far."""
    shown = []
    for message in request["messages"]:
        if message["role"] == "tool":
            shown.append(message["content"])
        elif message["role"] == "user" and isinstance(message["content"], list):
            shown += [block["content"] for block in message["content"] if "tool_use_id" in block]
    return shown


def offered(request):
    tools = [tool.get("function", tool) for tool in request.get("tools", [])]
    return {tool["name"]: tool.get("parameters", tool.get("input_schema")) for tool in tools}


def last_said(request):
    return json.dumps(request["messages"][-1]["content"])


def test_a_reply_without_calls_ends_the_run(run, agent, models):
    machine = agent(system="Be ${input.tone}.", prompt={"ask": "${input.q + 1}"})
    ended = run(machine, "Hello", input={"tone": "brief", "q": 1})
    tokens = {"input": INPUT_TOKENS, "output": OUTPUT_TOKENS}
    assert ended.output == {"reply": "Hello", "tokens": tokens}
    assert ended.used == [f"net:{models.address}"]
    assert "Be brief." in json.dumps(models.asked[0])
    assert json.dumps('{"ask":2}') in last_said(models.asked[0])


def test_an_agent_needs_no_prompt(run, models):
    assert run({"agent": "a", "model": models.model}, "Hello").output["reply"] == "Hello"


def test_the_key_reaches_the_service_and_not_the_record(run, runs, agent, models):
    models.key = "key-of-the-service"
    machine = agent(model=models.model | {"secret": "KEY"})
    ended = run(machine, "Hello", secrets={"KEY": models.key})
    assert f"secret:KEY@net.unencrypted:{models.address}" in ended.used
    assert models.key not in str([entry.fields for entry in runs.entries(ended.id)])


def test_results_come_in_call_order_under_numbered_names(run, agent, models):
    tools = {"who": {"description": "Names itself", "job": "name.js"}, "same": SAME}
    calls = [("who", {}), ("same", {"x": {"b": None}}), ("who", {}), ("same", {"x": None})]
    ended = run(agent(tools=tools), Reply(calls=calls), Reply(calls=calls[:1]), "Done")
    assert list(offered(models.asked[0])) == ["same", "who"]
    assert results(models.asked[2]) == ["who", '{"b":null}', "who.1", "null", "who#2"]
    assert ended.output["tokens"] == {"input": 3 * INPUT_TOKENS, "output": 3 * OUTPUT_TOKENS}


def test_a_call_outside_its_grant_is_refused_and_the_agent_carries_on(run, agent, models, tmp_path):
    lay_out(tmp_path, {"open.txt": "for all", "closed.txt": "private words"})
    job = {"script": "read.js", "input": "${args.path}", "allow": f"fs.read:{tmp_path}/open.txt"}
    tools = {"read": {"description": "Reads", "args": {"path": "string"}, "job": job}}
    calls = [("read", {"path": f"{tmp_path}/{name}.txt"}) for name in ("closed", "open")]
    ended = run(agent(tools=tools), Reply(calls=calls), "Done")
    refused, allowed = results(models.asked[1])
    assert f"denied: fs.read:{tmp_path}/closed.txt" in refused
    assert (allowed, ended.status) == ("for all", "done")
    assert "private words" not in json.dumps(models.asked)


def test_the_model_is_told_why_a_call_did_not_work(run, agent, models):
    schema = {"type": "object", "properties": {"x": {"type": "integer", "default": 7}}}
    broken = {"statechart": "c", "states": {"bad": {"end": "failed", "output": "half of it"}}}
    tools = {
        "same": SAME,
        "strict": SAME | {"args": schema},
        "hidden": SAME | {"when": "${input.is_admin}"},
        "fail": {"description": "Fails", "job": "fail.js"},
        "half": {"description": "Fails later", "job": {"machine": broken}},
    }
    told = [
        ("hidden", {"x": 1}, 'no tool named "hidden"'),
        ("same", {}, "x: missing"),
        ("same", {"x": 1, "y": 2}, "y: unknown name"),
        ("strict", {"x": 1.5}, "bad arguments for strict: x"),
        ("strict", {}, "7"),
        ("fail", {}, "boom at line 1"),
        ("half", {}, "output: half of it"),
    ]
    if models.model["service"] == "openai-chat":
        told.append(("same", '{"x": ', "bad arguments for same"))
    ended = run(agent(tools=tools), Reply(calls=[call[:2] for call in told]), "Done")
    assert ended.status == "done"
    assert "hidden" not in offered(models.asked[0])
    for (*_, expected), shown in zip(told, results(models.asked[1]), strict=True):
        assert expected in shown


def test_a_long_result_is_cut_between_characters(run, agent, models):
    machine = agent(tools={"same": SAME}, limits={"show": "5B"})
    run(machine, Reply(calls=[("same", {"x": "å" * 9})]), "Done")
    assert results(models.asked[1]) == ["åå\n[cut: these are the first 5 of 18 bytes]"]


@pytest.mark.parametrize("text", ["Let me", ""])
def test_the_calls_of_a_cut_reply_are_not_run(run, agent, models, text):
    cut = Reply(text, [("same", {"x": 1})], is_cut=True)
    assert run(agent(tools={"same": SAME}), cut, "Done").output["reply"] == "Done"
    assert results(models.asked[1]) == []
    assert "cut off" in last_said(models.asked[1])


def test_a_final_reply_must_be_json_that_fits(run, agent, models):
    replies = ['Sure: {"n": 1}', '{"n": "one"}', "", '```json\n{"n": 1, "more": 2}\n```\n']
    assert run(agent(reply={"n": "number"}), *replies).output["reply"] == {"n": 1, "more": 2}
    assert "not valid JSON" in last_said(models.asked[1])
    assert "n: expected a number" in last_said(models.asked[2])
    assert "properties" in last_said(models.asked[2])


def test_turns_are_limited(run, agent, models):
    ended = run(agent(limits={"turns": 2}), *[Reply(calls=[("none", {})])] * 3)
    assert (ended.failure, len(models.asked)) == ("error", 2)
    assert "limits.turns" in ended.error


def test_a_busy_service_is_tried_again_but_not_for_ever(run, agent):
    assert run(agent(), Busy(429), Busy(503), "Hello").output["reply"] == "Hello"
    ended = run(agent(), *[Busy(429, "Slow down")] * 10)
    assert ended.error.startswith("turn: ")
    assert "Slow down" in ended.error


def test_an_outer_layer_binds_a_turn(run, agent, models):
    ended = run(agent(), "Hello", deny=["network"])
    assert (ended.failure, ended.refused, models.asked) == ("denied", f"net:{models.address}", [])


def test_each_type_of_machine_is_a_tool(run, agent, models):
    common = {"description": "A machine", "input": {"x": "number", "fixed": "string"}}
    stages = {"s": {"job": {"script": "same.js", "input": "${input}"}}}
    files = {
        "flow.yaml": common | {"flow": "f", "stages": stages},
        "chart.yaml": common | {"statechart": "c", "states": {"s": {"end": "done", "output": 5}}},
        "agent.yaml": common | agent(),
    }
    tools = {name[:-5]: {"machine": name, "input": {"fixed": "${input.who}"}} for name in files}
    calls = [(name, {"x": 1}) for name in tools] + [("flow", {"x": 1, "fixed": "mine"})]
    script = Reply(calls=calls), "From below", "Done"
    run(agent(tools=tools), *script, files=files, input={"who": "Ada"})
    assert list(offered(models.asked[0])["flow"]["properties"]) == ["x"]
    *worked, refused = results(models.asked[2])
    assert worked == ['{"fixed":"Ada","x":1}', "5", "From below"]
    assert "fixed: unknown name" in refused


def test_an_agent_is_a_job_of_a_flow_and_of_a_statechart(run, agent):
    job = {"machine": agent()}
    flow = {"flow": "f", "stages": {"ask": {"job": job}}}
    states = {"ask": {"job": job, "entry": {"send": {"to": "ask", "event": "ignored"}}}}
    states["ask"]["on"] = {"done": "over"}
    states["over"] = {"end": "done", "output": "${event.data}"}
    for machine in flow, {"statechart": "c", "initial": "ask", "states": states}:
        assert run(machine, "Hello").output["reply"] == "Hello"
