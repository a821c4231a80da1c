"""The web page, in Chromium, against a real server."""

import json
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.page.machines import DENIED, GATED, PRICES, RELEASE, agent
from tests.support.models import Reply, serve_models
from tests.support.server import definition, script

pytestmark = pytest.mark.xdist_group("page")

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def at(run):
    return f"runs/{run['id']}"


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def expect_status(page, status):
    expect(page.locator(".heading .badge")).to_have_text(status)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.suggested_filename, Path(download.value.path()).read_text()


def test_signing_in_and_out(page, client):
    page.expected.append("401")
    page.goto("/#/usage")
    page.get_by_label("Token").fill("wrong")
    button(page, "Sign in").click()
    expect(page.locator(".problem")).to_contain_text("does not know this token")
    page.get_by_label("Token").fill(f" {client.token} ")
    button(page, "Sign in").click()
    expect(card(page, "Stored bytes")).to_contain_text("0 B of 1 GB")
    page.reload()
    expect(card(page, "Each job")).to_contain_text("256 MB")
    assert not any(client.token in url for url in [page.url, *page.asked])
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_list_is_live_and_has_filters_and_pages(page, visit, client):
    visit(client, "runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    client.run(script("throw new Error('oldest')"), labels={"team": "red"})
    for _ in range(25):
        client.run(script("return 1"))
    rows = page.locator("tbody tr")
    expect(rows.filter(has_text="done")).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_text([re.compile("oldest")])
    page.go_back()
    expect(rows).to_have_count(25)
    page.get_by_role("searchbox").fill("team=red")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="done").click()
    expect(page.get_by_text("No runs match")).to_be_visible()
    page.get_by_role("link", name="failed").click()
    rows.get_by_role("link").press("Enter")
    expect(card(page, "Error")).to_contain_text("oldest")


def test_a_flow_is_started_watched_and_explored(page, visit, client):
    client.ok("PUT", "/machines/prices", PRICES)
    visit(client, "machines")
    button(page, "Start prices").click()
    field = page.get_by_label("Input")
    assert json.loads(field.input_value()) == {"region": "", "shops": 0}
    field.fill('{"region": "Norway", "shops": 40}')
    button(page, "Start").click()
    expect_status(page, "done")
    expect(node(page, "fetch")).to_contain_text("38 of 40 · 2 failed")
    expect(node(page, "alert")).to_contain_text("skipped")
    expect(page.locator(".arrows g")).to_have_count(5)
    expect(button(page, "rates@2, ok")).to_contain_text("restart")
    expect(card(page, "Record")).to_contain_text("wrote the report")
    name, text = downloaded(page, card(page, "Output").locator(".blob"))
    assert (name[-4:], text) == (".csv", "shop,price\n19,40\n")

    node(page, "fetch").click()
    button(page, "Failed").click()
    expect(page.locator(".row")).to_have_count(2)
    button(page, "fetch.9, error").click()
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text("shop 9 lists no price")
    page.keyboard.press("Escape")
    node(page, "report").click()
    expect(node(page, "render")).to_contain_text("done")
    page.get_by_role("link", name="Parent run").click()
    expect(page.locator("h1")).to_have_text("Prices for Norway")


def test_a_statechart_takes_answers_and_events(page, visit, client):
    run = client.start(RELEASE)
    visit(client, at(run))
    active = page.locator(".node[aria-current] .title")
    expect(active).to_have_text(["review", "asking"])
    expect(page.locator(".arrows .taken text")).to_have_text(["done"])
    node(page, "compile").click()
    expect(page.get_by_role("dialog")).to_contain_text("compile passed")
    page.keyboard.press("Escape")
    answer = page.get_by_label("Answer to approval")
    answer.fill("no")
    answer.press("Enter")
    expect(page.locator(".problem")).to_contain_text("must be JSON")
    button(page, "false").click()
    button(page, "Answer").click()
    expect(active).to_have_text(["review", "on_hold"])
    expect(answer).to_be_hidden()

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("combobox", name="Event").fill("withdraw")
    page.get_by_label("Data").fill('{"ref": 9007199254740993}')
    button(page, "Send").click()
    expect(card(page, "Output")).to_contain_text("ref: 9007199254740993")


def test_a_childs_ticket_is_answered_from_its_parent(page, visit, client):
    client.start(GATED)
    client.run(script("1"))
    visit(client, "runs?status=asking")
    expect(page.locator("tbody .note")).to_have_text(["Asks for approval"])
    page.get_by_role("searchbox").fill("gated")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("find=gated"))
    page.locator("a.name").click()
    expect(card(page, "Waiting for an answer")).to_contain_text("Delete the archive")
    page.get_by_label("Answer to approval").fill('"go ahead"')
    button(page, "Answer").click()
    expect(card(page, "Output")).to_contain_text("go ahead")


def test_an_agent_shows_its_turns_and_tools(page, visit, server):
    calls = [("high_water", {"harbour": "Oban"}), ("high_water", {"harbour": "Bergen"})]
    with serve_models([Reply(calls=calls), "Seven."]) as models:
        entry = f"net:{models.url.removeprefix('http://')}"
        client = server.tenant(entry)
        visit(client, at(client.run(agent(models.url))))
    expect(page.locator(".node .state")).to_have_text(["2 turns", "2 calls", "not called"])
    expect(card(page, "Output")).to_contain_text("Seven.")
    expect(card(page, "Permissions used")).to_contain_text(entry)


def test_a_refusal_is_copied_and_its_run_retried(page, visit, client):
    run = client.run(DENIED)
    visit(client, at(run))
    lines = {"refused": "fs.read:/srv/notes.txt", "by": run["layer"], "fix": run["fix"]}
    expect(page.locator(".refusal dd")).to_have_text(list(lines.values()))
    button(page, "Copy the refusal").click()
    expect(button(page, "Copy the refusal")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.splitlines() == [f"{name}: {text}" for name, text in lines.items()]
    button(page, "Retry").click()
    expect(button(page, "first, kept")).to_be_visible()
    expect(page.locator(".facts")).to_contain_text(f"Retry of{run['id'][-6:]}")


def test_progress_shows_until_the_run_is_cancelled(page, visit, server):
    with serve_models([Reply(seconds=60)]) as slow:
        entry = f"net:{slow.url.removeprefix('http://')}"
        client = server.tenant(entry)
        body = {"model": "any", "messages": [{"role": "user", "content": "wait"}]}
        call = f'http.post("{slow.url}/v1/chat/completions", {{ json: {json.dumps(body)} }})'
        run = client.start(script(f"progress(3, 8); {call}", allow=[entry]))
        visit(client, at(run))
        expect(node(page, "script")).to_contain_text("3 of 8")
        button(page, "Cancel run").click()
        button(page, "Stop the run").click()
        expect(button(page, "script, cancelled")).to_be_visible()
    expect_status(page, "cancelled")


def test_hostile_text_stays_text(page, visit, client):
    upload = definition(
        f"""
statechart: hostile
description: {HOSTILE}
title: ${{input.text}}
initial: constructor
states:
  constructor:
    job: {{ script: ./say.js, input: "${{input.text}}" }}
    on: {{ "{HOSTILE}": reading }}
  reading:
    job: {{ script: ./read.js, input: "${{input.text}}" }}
    on: {{ failed: throwing }}
  throwing: {{ job: {{ script: ./throw.js, input: "${{input.text}}" }} }}
""",
        say="""log(input); const page = blobs.make(input, { type: "text/html" });
            emit(input, { [input]: input, page, fake: { $blob: input, size: 1, type: input } });
            for (;;);""",
        read='fs.read("/" + input)',
        throw="throw new Error(input)",
    )
    client.ok("PUT", "/machines/hostile", upload)
    run = client.run(upload, input={"text": HOSTILE}, labels={HOSTILE: HOSTILE})

    def expect_text(*places):
        for place in places:
            expect(place).to_contain_text(HOSTILE[:25])
        assert page.locator("body img, body script").count() == 0

    visit(client, "machines")
    expect_text(page.locator(".machine"))
    page.get_by_label("Sections").get_by_text("Runs").click()
    expect_text(page.locator("a.name"), page.locator(".note"))
    page.locator("a.name").click()
    cards = (card(page, title) for title in ("Error", "States", "Input", "Record"))
    expect_text(page.locator("h1"), page.locator(".tag"), *cards)
    button(page, "Emits").click()
    button(page, "Show all").click()
    expect_text(page.locator(".entry .value"))
    name, text = downloaded(page, page.locator(".entry .blob"))
    assert (name[-4:], text) == (".bin", HOSTILE)
    node(page, "reading").click()
    expect_text(page.locator(".refusal dd").first, page.locator(".refusal dd").last)
    page.goto(f"/#/{at(run)}?node={HOSTILE}")
    expect_text(page.locator(".chip"))


@pytest.mark.parametrize("place", ["runs/nothing", "constructor"])
def test_a_bad_link_leads_back_to_the_list(page, visit, client, place):
    page.expected.append("404")
    visit(client, place)
    page.get_by_role("link", name="All runs").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()


def test_a_long_run_keeps_the_page_small(page, visit, client):
    upload = definition(
        "flow: many\nstages: { work: { each: '${Array(300).fill(0)}', job: ./work.js } }",
        work="for (let line = 0; line < 10; line++) log(`line ${line}`)",
    )
    run = client.run(upload)
    visit(client, at(run))
    expect(card(page, "Record")).to_contain_text("The last 200 of 3,000.")
    assert page.locator(".entries").evaluate("(lines) => lines.scrollTop") > 0
    button(page, "work, 300 jobs, 0 failed").click()
    page.locator(".rows").evaluate("(rows) => rows.scrollTop = rows.scrollHeight")
    expect(button(page, "work.299, ok")).to_be_visible()
    assert page.locator(".row").count() < 30
    page.get_by_label("Find in the record").fill("line")
    expect(card(page, "Record")).to_contain_text("2,000 found in the last 2,000.")
    _, text = downloaded(page, button(page, "Download"))
    assert sum(json.loads(line)["kind"] == "log" for line in text.splitlines()) == 3000


def test_only_the_latest_jobs_and_the_running_ones_are_kept(page):
    page.goto("/")
    kept, dropped, first, last = page.evaluate("""async () => {
      const record = new (await import("/run/record.js")).RunRecord("run");
      const entry = (kind, job) => ({ run: "run", at_ms: 1, kind, fields: { job, status: "ok" } });
      record.take([entry("job_started", "slow")]);
      for (let index = 0; index < 60_000; index++) {
        record.take([entry("job_started", `item.${index}`), entry("job_ended", `item.${index}`)]);
      }
      return [record.jobs.length, record.droppedJobs, record.jobs[0].name, record.jobs.at(-1).name];
    }""")
    assert kept <= 50_000
    assert (kept + dropped, first, last) == (60_001, "slow", "item.59999")


def test_any_graph_is_laid_out_soundly(page):
    page.goto("/")
    assert page.evaluate(Path(__file__).with_name("random_graphs.js").read_text()) == []


def test_the_page_keeps_to_a_tenth_of_the_request_quota(page, visit, server):
    page.clock.install()
    visit(server.tenant(rate=1), "runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    for _ in range(30):
        page.clock.run_for(1000)
        page.wait_for_timeout(15)
    assert 2 <= sum("/v1/runs" in url for url in page.asked) <= 5


def test_the_page_waits_out_a_spent_quota(page, visit, server):
    client = server.tenant(open_requests=1)
    visit(client, "machines")
    expect(page.get_by_text("No machines yet")).to_be_visible()
    page.expected.append("429")
    with client.stream("GET", f"/runs/{client.start(GATED)['id']}/stream"):
        page.get_by_role("link", name="Usage").click()
        expect(page.locator("#trouble")).to_contain_text("quota of requests")
    expect(card(page, "Unfinished runs")).to_contain_text("1 of 10,000")
    expect(page.locator("#trouble")).to_be_empty()


def test_the_page_outlasts_a_restart_but_not_its_token(page, visit, server, client):
    page.expected += "net::ERR_", "401"
    run = client.start(RELEASE)
    visit(client, at(run))
    expect(card(page, "Record").locator(".entry")).to_have_count(2)
    expect_status(page, "waiting")
    server.stop(signal.SIGKILL)
    try:
        expect(page.locator("#trouble")).to_contain_text("cannot be reached")
    finally:
        server.start()
    client.ok("POST", f"/runs/{run['id']}/send", {"event": "rebuild"})
    expect(card(page, "Record").locator(".entry")).to_have_count(4)
    expect(page.locator("#trouble")).to_be_empty()
    (token,) = server.operate("tenant", "token", "ls", client.name)
    server.operate("tenant", "token", "revoke", client.name, token["token_id"])
    expect(page.get_by_role("alert")).to_contain_text("no longer valid")
