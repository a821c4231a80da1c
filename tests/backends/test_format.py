"""What a released Corbie stored must open whole in this one.

formats/ has, for each released format, a dump of a store with secrets and tickets, one whose runs
stand at every kind of work, and a recording. `python -m tests.backends.test_format` writes the
first, and formats/midway.py the others. Those of older formats never change.
"""

import importlib
import pkgutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import msgspec
import pytest
from blake3 import blake3

import corbie
from corbie import Ticket
from corbie.backends.sqlite.store import FORMAT_VERSION
from corbie.core import encoding
from corbie.core.encoding import STORED_TYPES, Stored, pack, tagged, unpack
from corbie.machines.agent.stepper import AgentStepper
from corbie.machines.entries import KINDS
from corbie.machines.flow.stepper import FlowStepper
from corbie.machines.statechart.stepper import ChartStepper
from corbie.machines.units import units_of
from tests.backends.formats import midway
from tests.support.command import eventually
from tests.support.files import lay_out

FORMATS = Path(__file__).with_name("formats")
RELEASED = [1]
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


def restore(directory, dump, blob):
    digest = blake3(blob).hexdigest()
    lay_out(directory, {"key": KEY, f"blobs/@/{digest[:2]}/{digest}": blob})
    with closing(sqlite3.connect(directory / "corbie.db")) as db:
        db.executescript((FORMATS / dump).read_text())
    return directory


@pytest.fixture(params=RELEASED)
def stopped(request, tmp_path):
    """A store whose runs were stopped at each kind of work."""
    return restore(
        tmp_path / "store", f"{request.param}-midway.sql", b"part,count\nbolt,40\nnut,2\n"
    )


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_store_opens_and_its_runs_go_on(version, tmp_path):
    with corbie.open_store(restore(tmp_path, f"{version}.sql", BLOB)) as runs:
        ended, live, new = (runs.ls(labels={"is": name})[0].id for name in ("ended", "live", "new"))
        assert runs.show(ended).refused == "fs.read:a"
        assert [e.fields["text"] for e in runs.entries(ended) if e.kind == "log"] == ["before"]
        (ticket,) = runs.tickets(live)
        runs.reply(ticket.run, ticket.value)
        assert runs.wait(live, 30).output == [BLOB.decode(), [3, 5], 3, 4]
        assert runs.wait(new, 30).refused == "net:127.0.0.1:1"


def test_runs_stopped_at_each_kind_of_work_come_to_the_right_end(stopped):
    with midway.model(), corbie.open_store(stopped) as runs:
        runs.resume()
        for name, output in midway.OUTPUTS.items():
            listed = runs.ls(labels={"is": name})
            assert len(listed) > 5
            for run in listed:
                while (run := runs.wait(run.id, 0.05)).is_live:
                    for ticket in runs.tickets(run.id):
                        runs.reply(ticket.run, ticket.value, midway.ANSWER)
                assert (run.error, run.output) == (None, output)


def test_retries_of_released_runs_repeat_no_finished_job(stopped, tmp_path):
    midway.write_files(tmp_path, ship="return input")
    mended = corbie.load(tmp_path / "order.yaml")
    with corbie.open_store(stopped) as runs:
        plain, chained, awaited, _, unstarted = (
            run.id for run in runs.ls(labels={"is": "failed"})[::-1]
        )
        retries = {
            plain: runs.retry(plain, machine=mended),
            chained: runs.retry(chained, machine=mended),  # Its first retry failed before paying.
            awaited: unstarted,
        }
        for first, retry in retries.items():
            paid = [f"{child.id}/pay" for child in runs.ls(parent=first)[::-1]]
            assert [item["output"] for item in runs.wait(retry, 30).output] == paid


def test_a_mended_script_stops_the_retry_of_a_released_run(stopped, tmp_path):
    midway.write_files(tmp_path, ship="return input.length", pay="throw new Error('paid twice')")
    mended = corbie.load(tmp_path / "order.yaml")
    with corbie.open_store(stopped) as runs:
        id = runs.ls(labels={"is": "failed"})[-1].id
        with pytest.raises(corbie.UsageError, match="2 finished jobs of charge/pay"):
            runs.retry(id, machine=mended)
        assert runs.wait(runs.retry(id, machine=mended, keep=["pay"]), 30).output == 2


def test_a_released_recording_replays(tmp_path):
    midway.write_files(tmp_path)
    run = corbie.test(tmp_path / "recorded.yaml", replay=FORMATS / "1.recording")
    assert run.output == [["tide", 1799078550128, 0.18482675078323796], 1.0352434034274363]


def stored_names():
    """A line for each record and entry with its fields, and each type of machine with its units."""
    for module in pkgutil.walk_packages(corbie.__path__, "corbie."):
        importlib.import_module(module.name)
    lines = [" ".join([tag, *kind.__struct_encode_fields__]) for tag, kind in STORED_TYPES.items()]
    lines += [" ".join([kind, *of.__struct_encode_fields__]) for kind, of in KINDS.items()]
    steppers = {"flow": FlowStepper, "statechart": ChartStepper, "agent": AgentStepper}
    lines += [" ".join([name, *sorted(units_of(kind))]) for name, kind in steppers.items()]
    return sorted(lines)


def test_every_tag_and_field_is_listed():
    """A name may be added to tags.txt. One that a release has stored may not leave it."""
    assert stored_names() == (FORMATS / "tags.txt").read_text().splitlines()


def test_the_pinned_store_holds_every_unit_of_work():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((FORMATS / "1-midway.sql").read_text())
        cells = db.execute("SELECT body FROM cells WHERE key LIKE 'agenda:%'").fetchall()
    tags = {unpack(body)[0].removeprefix("_") for (body,) in cells}
    assert len(tags) == 21
    assert tags <= {*units_of(FlowStepper), *units_of(ChartStepper), *units_of(AgentStepper)}


def test_a_record_keeps_its_stored_form_when_its_python_names_change(monkeypatch):
    stored = pack(Ticket("run", "name", "value"))
    monkeypatch.delitem(STORED_TYPES, "Ticket")
    monkeypatch.setattr(encoding, "_renamed_fields", {})

    @tagged("Ticket")
    class Question(Stored):
        run: str
        name: str
        token: str = msgspec.field(name="value")

    assert unpack(stored) == Question("run", "name", "value")
    assert pack(unpack(stored)) == stored


if __name__ == "__main__":
    write_dump()
