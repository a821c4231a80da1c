"""Each example runs, runs again once tightened, and replays with its servers stopped."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import corbie as api
from tests.support.command import corbie, corbie_json, eventually
from tests.support.files import lay_out
from tests.support.models import Reply, serve_models
from tests.support.site import Handler, serve

EXAMPLES = Path(__file__).parent.parent / "examples"
PAGES = {
    "/": '<a href="good#top">1</a><a href="/good">2</a><a href="gone">3</a><a href="mailto:a@b">',
    "/good": "",
    "/rss": """<rss><channel>
        <item><title>Tides [1]</title><link>/tides</link>
              <pubDate>Tue, 03 Mar 2026 10:00:00 GMT</pubDate></item>
    </channel></rss>""",
    "/atom": """<feed xmlns="http://www.w3.org/2005/Atom">
        <entry><title>Moons</title><link rel="self" href="/no"/><link href="/moons"/>
               <updated>2026-03-05T08:00:00Z</updated></entry>
    </feed>""",
}


class Pages(Handler):
    def answer(self, request):
        self.send(
            PAGES.get(request.target, "").encode(), status=200 if request.target in PAGES else 404
        )


@pytest.fixture
def here(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    return tmp_path


def run_and_tighten(here, file, *flags, **options):
    """The output, which a second run under the tightened lists must repeat."""
    test = "test", file, *flags
    first = corbie_json(*test, "--tighten", "--write", cwd=here, **options)[-1]
    (second,) = corbie_json(*test, "--record", "rec", cwd=here, **options)
    assert second["output"] == first["output"]
    return first["output"]


def replayed(here, file):
    return corbie_json("test", file, "--replay", "rec", "--save", "saved", cwd=here)[0]["output"]


def test_outline(here):
    page = here / "outline/tides.html"
    output = run_and_tighten(here, "outline/outline.yaml", "--value", f"page={page}")
    assert output == {"title": "Tides", "headings": ["Why the sea moves", "Springs & neaps"]}
    page.unlink()
    assert replayed(here, "outline/outline.yaml") == output


def test_link_checker(here):
    with serve(handler=Pages) as site:
        given = json.dumps({"url": site.url})
        output = run_and_tighten(here, "link-checker/links.yaml", "--input", given)
    assert output == {"checked": 2, "broken": [{"url": f"{site.url}/gone", "why": "status 404"}]}
    assert replayed(here, "link-checker/links.yaml") == output


def test_csv_report(here):
    table = "table=csv-report/spending.csv"
    output = run_and_tighten(here, "csv-report/report.yaml", "--input-file", table)
    assert output["largest"] == ["travel", 162.1]
    assert replayed(here, "csv-report/report.yaml") == output
    assert (here / "saved/report.csv").read_text() == (
        '"category","amount"\n"travel",162.1\n"food",39.3\n"books, maps",19.99\n'
    )


@pytest.mark.parametrize(
    ("rows", "largest"),
    [
        *[
            (f"1 May,tea,10\n2 May,Tea ,5.5\n3 May,jam,4\n{totals},19.50", ["tea", 15.5])
            for totals in ("Total,", "Total,3 rows", ",Grand total:", ",", "Итого,", "31 May,TOTAL")
        ],
        ("1 May,tea,10\n,tea Total,10\n2 May,jam,4\n,jam Total,4\n,Sum,14", ["tea", 10]),
        ("1 May,Total,10\n2 May,Total,10\n3 May,tea,15", ["Total", 20]),
        ("1 May,tea,1\n2 May,jam,2\n3 May,,3", ["", 3]),
    ],
)
def test_csv_report_leaves_out_totals_and_nothing_else(here, rows, largest):
    (here / "t.csv").write_text(f"Date,Category,Amount\n{rows}\n", encoding="utf-8")
    flags = "--input-file", "table=t.csv"
    (run,) = corbie_json("test", "csv-report/report.yaml", *flags, cwd=here)
    assert run["output"]["largest"] == largest


def test_feed_digest(here):
    with serve(handler=Pages) as site:
        given = json.dumps({"feeds": [f"{site.url}/{name}" for name in ("rss", "atom", "gone")]})
        output = run_and_tighten(here, "feed-digest/digest.yaml", "--input", given)
    assert replayed(here, "feed-digest/digest.yaml") == output
    *posts, failure = (here / "saved/digest.md").read_text().splitlines()[2:]
    assert posts == [
        f"- 2026-03-05 [Moons](<{site.url}/moons>)",
        rf"- 2026-03-03 [Tides \[1\]](<{site.url}/tides>)",
    ]
    assert failure.startswith(f"- Could not read {site.url}/gone: status 404")


def point_at(models, here):
    common = here / "notes-agent/common.yaml"
    model = "secret: ANTHROPIC_API_KEY"
    common.write_text(common.read_text().replace(model, f'{model}, address: "{models.url}"'))
    lay_out(here, {"notes/tea.md": "Steep for four minutes.", "private": "hidden words"})


def test_the_agent_that_reads(here):
    calls = [("read", {"name": "../private"}), ("read", {"name": "tea.md"})]
    with serve_models([Reply(calls=calls), "Four minutes."] * 2, key="elderflower") as models:
        point_at(models, here)
        output = run_and_tighten(
            here,
            "notes-agent/ask.yaml",
            *("--value", f"notes={here}/notes", "--input", '{"question": "How long?"}'),
            *("--secret-env", "ANTHROPIC_API_KEY"),
            env={"ANTHROPIC_API_KEY": "elderflower"},
        )
    refused, read = models.asked[1]["messages"][-1]["content"]
    assert refused["content"].startswith("denied: ")
    assert "Steep" in read["content"]
    assert output["reply"] == "Four minutes."
    assert replayed(here, "notes-agent/ask.yaml") == output


@pytest.mark.parametrize(("answer", "note"), [(True, "Five."), (False, "Steep for four minutes.")])
def test_the_agent_that_waits_for_approval(here, answer, note):
    script = [Reply(calls=[("write", {"name": "tea.md", "text": "Five."})]), "Finished."]
    with serve_models(script, key="elderflower") as models, api.open_store(here / "store") as runs:
        point_at(models, here)
        id = runs.start(
            here / "notes-agent/edit.yaml",
            input={"task": "Make it five."},
            values={"notes": f"{here}/notes"},
            secrets={"ANTHROPIC_API_KEY": "elderflower"},
        )
        (ticket,) = eventually(lambda: runs.tickets(id))
        store = "--store", here / "store"
        assert "Five." in corbie("run", "show", ticket.run, "--record", *store).stdout
        assert (here / "notes/tea.md").read_text() == "Steep for four minutes."
        corbie("run", "reply", ticket.run, ticket.value, json.dumps(answer), *store)
        assert runs.wait(id).output["reply"] == "Finished."
    assert (here / "notes/tea.md").read_text() == note


def test_the_readme_shows_what_its_first_command_prints():
    readme = (EXAMPLES.parent / "README.md").read_text()
    words = re.search(r"\.venv/bin/corbie (.*)", readme)[1].replace("$PWD", str(EXAMPLES.parent))
    printed = corbie(*shlex.split(words), cwd=EXAMPLES.parent).stdout
    _, *shown = re.search(r"(?s)```text\n(.*?)\n```", readme)[1].splitlines()
    assert printed.replace(str(EXAMPLES.parent), "...").splitlines()[1:3] == shown
