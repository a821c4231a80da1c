"""A store that a released Corbie wrote must open whole in this one.

formats/<version>.sql is a dump of a store whose runs stand at many kinds of place. When the format
gets a new version, `python -m tests.runs.test_format` writes its dump. Older ones never change.
"""

import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import pytest
from blake3 import blake3

import corbie
from corbie.runs.local.store import FORMAT_VERSION
from tests.support.command import eventually
from tests.support.files import lay_out

FORMATS = Path(__file__).with_name("formats")
KEY = "5a" * 32
BLOB = b"kept contents"
FILES = {
    "flow.yaml": """
        flow: midway
        input: { type: object, properties: { n: { type: number, default: 2 } } }
        keep: 36500d
        stages:
          source: { job: ./source.js }
          items:
            each: { emitted: source }
            job: { machine: ./chart.yaml, input: { n: "${item * input.n}" }, deny: [exec] }
          last:
            job:
              script: ./last.js
              input: ["${stages.source.output}", "${stages.items.output.map((e) => e.output)}"]
              allow: [disk, "secret:OWN@*", "secret:STORED@*"]
        output: ${stages.last.output}
    """,
    "chart.yaml": """
        statechart: asking
        keep: 36500d
        initial: open
        states:
          open:
            ticket: ok
            timers: { late: 36500d }
            defer: [more]
            on: { ok: working, late: over }
          working:
            job: { script: ./add.js, input: "${input.n}", restart: { limit: 1 } }
            on: { done: over, more: { send: { to: parent, event: more } } }
          over: { end: done, output: "${states.working.output}" }
    """,
    "source.js": f'emit("n", 1); emit("n", 2); return blobs.make("{BLOB.decode()}")',
    "add.js": "return input + 1",
    "last.js": """
        const size = (name) => fs.write(name, { secret: secrets.get(name) })
        return [blobs.read(input[0]), input[1], size("OWN"), size("STORED")]
    """,
    "agent.yaml": """
        agent: unstarted
        model: { name: m, service: openai-chat, address: "http://127.0.0.1:1" }
        tools: { add: { description: Adds, args: { n: number }, job: ./add.js } }
    """,
    "denied.js": 'log("before"); fs.read("a")',
}


def write_dump():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        lay_out(Path(), {**FILES, "store/key": KEY})
        with corbie.open_store("store") as runs:
            runs.set_secret("STORED", "four")
            runs.run(corbie.load("denied.js"), labels={"is": "ended"})
            id = runs.start(corbie.load("flow.yaml"), secrets={"OWN": "two"}, labels={"is": "live"})
            tickets = eventually(lambda: len(runs.tickets(id)) == 2 and runs.tickets(id))
            runs.send(tickets[0].run, "more", 1)
            eventually(lambda: any(entry.kind == "deferred" for entry in runs.entries(id)))
        with corbie.open_store("store", drive=False) as runs:
            runs.reply(tickets[0].run, tickets[0].value)
            runs.start(corbie.load("agent.yaml"), deny=["network"], labels={"is": "new"})
        with closing(sqlite3.connect("store/corbie.db")) as db:
            names = "application_id", "user_version"
            marks = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
            dump = "\n".join([*marks, *db.iterdump(), ""])
    (FORMATS / f"{FORMAT_VERSION}.sql").write_text(dump)


@pytest.mark.parametrize("version", [1])
def test_a_released_store_opens_and_its_runs_go_on(version, tmp_path):
    digest = blake3(BLOB).hexdigest()
    lay_out(tmp_path, {"key": KEY, f"blobs/@/{digest[:2]}/{digest}": BLOB})
    with closing(sqlite3.connect(tmp_path / "corbie.db")) as db:
        db.executescript((FORMATS / f"{version}.sql").read_text())

    with corbie.open_store(tmp_path) as runs:
        ended, live, new = (runs.ls(labels={"is": name})[0].id for name in ("ended", "live", "new"))
        assert runs.show(ended).refused == "fs.read:a"
        assert [e.fields["text"] for e in runs.entries(ended) if e.kind == "log"] == ["before"]
        (ticket,) = runs.tickets(live)
        runs.reply(ticket.run, ticket.value)
        assert runs.wait(live, 30).output == [BLOB.decode(), [3, 5], 3, 4]
        assert runs.wait(new, 30).refused == "net:127.0.0.1:1"


if __name__ == "__main__":
    write_dump()
