"""Runs whose worker was killed, as a version of Corbie left them in Temporal and the shared store.

At a release, `just save-histories NAME` writes histories/NAME.json, which never changes afterwards.
Only the public API is used here, so that any release's Python can run this file.
"""

import base64
import json
import socket
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from temporalio.client import WorkflowHistory

import corbie

if __name__ == "__main__":  # After `corbie` is imported, since that may be another checkout's.
    sys.path.insert(0, str(Path(__file__).absolute().parents[3]))

from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.temporal import fields_of, histories, private_temporal_server, worker

FOLDER = Path(__file__).absolute().with_name("histories")
KEY = "5a" * 32
ASKING = """
    statechart: asking
    keep: 36500d
    initial: open
    states:
      open: { ticket: ok, timers: { late: 36500d }, on: { ok: over, late: over, quit: over } }
      over: { end: done, output: ["${event.name}", "${event.data ?? null}"] }
"""
FILES = {
    "asking.yaml": ASKING,
    "fan.yaml": """
        flow: fan
        keep: 36500d
        allow: ["env:WORKER", disk, "secret:OWN@*"]
        stages:
          source: { job: ./source.js }
          items:
            each: { emitted: source, concurrency: 2 }
            job: { script: ./item.js, input: "${item}" }
          last: { job: { script: ./last.js, input: "${stages.source.output}" }, follows: [items] }
        output: ["${stages.items.output.map((e) => e.output)}", "${stages.last.output}"]
    """,
    "family.yaml": """
        flow: family
        keep: 36500d
        allow: ["env:WORKER"]
        stages:
          early:
            job:
              machine:
                flow: early
                stages: { a: { job: { script: ./item.js, input: 0, allow: ["env:WORKER"] } } }
          ask: { job: { machine: ./asking.yaml }, follows: [early] }
        output: ["${stages.early.output}", "${stages.ask.output}"]
    """,
    "failing.yaml": """
        flow: failing
        allow: ["env:WORKER"]
        stages:
          make: { job: ./make.js }
          read: { job: { script: ./read.js, input: "${stages.make.output}" } }
    """,
    "making.yaml": "flow: making\nallow: ['env:WORKER']\nstages: { a: { job: ./make.js } }",
    "source.js": 'for (let n = 0; n < 6; n++) emit("n", n); return blobs.make("contents")',
    "item.js": """
        const worker = env.get("WORKER")
        while (worker == "old" && input > 2);
        return worker + input
    """,
    "last.js": 'return [blobs.read(input), fs.write("a", { secret: secrets.get("OWN") })]',
    "make.js": 'log("making"); return blobs.make(env.get("WORKER"))',
    "read.js": 'if (env.get("WORKER") == "old") throw "not yet"; return blobs.read(input)',
}
FAN_OUTPUT = [["old0", "old1", "old2", "new3", "new4", "new5"], ["contents", 3]]


def stop_midway(runs, address, directory):
    """Start the runs, and kill their worker once each has got as far as it can. Gives their IDs."""
    lay_out(directory, FILES)

    def start(name, **options):
        with chdir(directory):  # A definition keeps the path that it was loaded by.
            return runs.start(corbie.load(name), **options)

    with worker(address, directory / "store", env={"WORKER": "old"}):
        ids = {name: start("asking.yaml") for name in ("ticket", "timer", "mail")}
        ids |= {"child": start("family.yaml"), "failed": start("failing.yaml")}
        ids |= {"done": start("making.yaml")}
        eventually(lambda: all(map(runs.tickets, list(ids.values())[:4])), 60)
        for status in ("failed", "done"):
            assert (run := runs.wait(ids[status])).status == status, run.error
        ids["fan"] = start("fan.yaml", secrets={"OWN": "two"})
        kinds = "job_started", "job_ended"
        eventually(lambda: [len(fields_of(runs, ids["fan"], kind)) for kind in kinds] == [6, 4], 60)
    runs.reply(ids["mail"], runs.tickets(ids["mail"])[0].value, "unread")
    runs.send(ids["mail"], "quit", "too late")
    runs.cancel(ids.setdefault("cancelled", start("asking.yaml")))
    return ids


def save(name):
    with tempfile.TemporaryDirectory() as made, chdir(made):
        directory, shared = Path(made), Path(made, "store/shared")
        lay_out(directory, {"store/key": KEY})
        with (
            private_temporal_server(directory) as address,
            corbie.open_temporal(address, store="store") as runs,
        ):
            ids = stop_midway(runs, address, directory)
            saved = {name: histories(address, id)[0].to_json_dict() for name, id in ids.items()}
        files = {
            str(path.relative_to(shared)): path.read_bytes()
            for path in sorted(shared.rglob("*"))
            if path.is_file() and path.parent.name != "heartbeats"
        }
    assert not any(made.encode() in data for data in files.values())
    store = {key: base64.b64encode(data).decode() for key, data in files.items()}
    text = json.dumps({"ids": ids, "histories": saved, "store": store})
    (FOLDER / f"{name}.json").write_text(text.replace(f"@{socket.gethostname()}", "@host") + "\n")


def restore(name, directory):
    """Lays out `directory / "store"`. Gives the runs' IDs and histories, by their names."""
    saved = json.loads((FOLDER / f"{name}.json").read_text())
    files = {f"shared/{key}": base64.b64decode(data) for key, data in saved["store"].items()}
    lay_out(directory / "store", {**files, "key": KEY})
    ids = saved["ids"]
    return ids, {
        name: WorkflowHistory.from_json(f"corbie/{ids[name]}", history)
        for name, history in saved["histories"].items()
    }


if __name__ == "__main__":
    save(sys.argv[1])
