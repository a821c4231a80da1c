import json

import pytest

from corbie.core.errors import Denied
from tests.support.models import Busy, Raw, Reply, serve_models

KEY = "plum-plum-plum"
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"name": "count", "description": "Stock", "args": {"part": "string"}}, {"name": "now"}]
MODELS = {
    "anthropic": {"model": "claude-test"},
    "openai": {"model": "gpt-5"},
    "local": {"model": "small-7b", "service": "openai-chat"},
}


@pytest.fixture
def models():
    with serve_models() as server:
        yield server


@pytest.fixture(params=MODELS)
def options(request, models):
    return MODELS[request.param] | {"address": models.url}


def test_a_round_of_tool_calls(job, models, options):
    models.script += [
        Reply(calls=[("count", {"part": "a"}), ("count", '{"part'), ("now", "")]),
        "3",
    ]
    options |= {"tools": TOOLS, "system": "Be brief.", "reply_tokens": 50}
    first = job("llm.chat", HELLO, **options)
    assert (first["stop"], first["text"]) == ("tools", "")
    assert [call["args"] for call in first["calls"]] == [{"part": "a"}, '{"part', {}]

    outcomes = [{"result": {"units": 3}}, {"error": "not JSON"}, {}]
    results = [{"id": c["id"], **o} for c, o in zip(first["calls"], outcomes, strict=True)]
    said = {"role": "assistant", "content": first["text"], "calls": first["calls"]}
    second = job("llm.chat", [*HELLO, said, {"role": "tool", "results": results}], **options)
    assert second == {"text": "3", "calls": [], "stop": "end", "usage": {"input": 11, "output": 7}}
    sent = json.dumps(models.asked[1])
    for text in ("Be brief.", r"{\"units\":3}", "not JSON", '"required": ["part"]', 'tokens": 50'):
        assert text in sent


def test_a_cut_reply_has_no_calls(job, models, options):
    models.script.append(Reply("Half", [("count", {})], is_cut=True))
    reply = job("llm.chat", HELLO, **options)
    assert (reply["text"], reply["calls"], reply["stop"]) == ("Half", [], "length")


def test_the_key_needs_its_entry_and_is_masked(new_job, models, options):
    models.key = KEY
    models.script.append(Busy(400, "x" * 995 + KEY))
    job = new_job("net:127.0.0.1", "secret:K@net:127.0.0.1", secrets={"K": KEY})
    with pytest.raises(Denied, match="unencrypted"):
        job("llm.chat", HELLO, key=job.secret("K"), **options)
    assert models.connections == 0
    job = new_job("net:127.0.0.1", "secret:K@net.unencrypted:127.0.0.1", secrets={"K": KEY})
    assert job.error("llm.chat", HELLO, key=job.secret("K"), **options).endswith("x[secr")
    assert "answered 401" in job.error("llm.chat", HELLO, **options)


def test_the_service_judges_the_pairing_of_results(job, models, options):
    stray = {"role": "tool", "results": [{"id": "none", "result": 1}]}
    error = job.error("llm.chat", [*HELLO, stray], **options)
    assert error == f"refused: {models.address} answered 400: {models.rejected[0]}"


@pytest.mark.parametrize(
    ("script", "tries", "outcome"),
    [
        ([Busy(429), Busy(529), Busy(500), "ok"], 4, "ok"),
        ([Busy(503, retry_after=None), "ok"], 2, "ok"),
        ([Busy(retry_after="Wed, 21 Oct 2015 07:28:00 GMT"), "ok"], 2, "ok"),
        ([Busy(529, "Overloaded")] * 9, 4, "answered 529: Overloaded"),
        ([Busy(retry_after="3600"), "ok"], 1, "answered 429"),
        ([Busy(400, "Too long"), "ok"], 1, "answered 400: Too long"),
        ([Raw(b"<h1>Gone</h1>", 410)], 1, "answered 410: <h1>Gone</h1>"),
        ([Raw(b"<h1>Hello</h1>")], 1, "did not answer as a model service"),
        ([Raw(b'{"choices": []}')], 1, "did not answer as a model service"),
    ],
)
def test_only_a_busy_service_is_tried_again(job, models, script, tries, outcome):
    models.script += script
    options = {"model": "gpt-5", "address": models.url}
    if outcome == "ok":
        assert job("llm.chat", HELLO, **options)["text"] == "ok"
    else:
        error = job.error("llm.chat", HELLO, **options)
        assert error.startswith("refused")
        assert outcome in error
    assert len(models.asked) == tries


def test_the_timeout(job, models):
    models.script.append(Reply("late", seconds=9))
    error = job.error("llm.chat", HELLO, model="claude", address=models.url, timeout=0.05)
    assert error.startswith("timeout")


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/messages"])
def test_forms_of_the_address(job, models, ending):
    models.script.append("ok")
    assert job("llm.chat", HELLO, model="claude", address=models.url + ending)["text"] == "ok"


@pytest.mark.parametrize(("model", "host"), [("claude", "anthropic"), ("gpt-5", "openai")])
def test_the_default_address(new_job, model, host):
    with pytest.raises(Denied, match=f"net:api.{host}.com:443"):
        new_job()("llm.chat", HELLO, model=model)


@pytest.mark.parametrize(
    ("conversation", "options"),
    [
        ([], {}),
        ([{"role": "system", "content": "x"}], {}),
        ([{"role": "user"}], {}),
        ([{"role": "user", "content": "x", "calls": []}], {}),
        (HELLO, {"model": "small-7b"}),
        (HELLO, {"key": "plain text"}),
        (HELLO, {"reply_tokens": 0}),
        (HELLO, {"address": "http://me:word@127.0.0.1"}),
        (HELLO, {"tools": [{"name": "a", "args": {"n": "integer"}}]}),
    ],
)
def test_bad_input(new_job, conversation, options):
    error = new_job().error("llm.chat", conversation, **{"model": "gpt-5", **options})
    assert error.startswith("bad_input")
