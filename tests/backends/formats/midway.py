"""Machines that reach every kind of stored work, and a writer of stores that stop in each.

To pin a format, run this with the Python of the commit that released it, from the project's root:

    RELEASED/bin/python tests/backends/formats/midway.py

It writes <version>-midway.sql and <version>.recording here. Those of older formats never change.
"""

import json
import sqlite3
import tempfile
import textwrap
import threading
import time
from contextlib import chdir, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cbor2

import corbie
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.store import FORMAT_VERSION
from corbie.core.encoding import pack

HERE = Path(__file__).parent.absolute()
KEY = "5a" * 32
MODEL_AT = "127.77.0.1", 18431  # A stored definition holds its model's address.
FILES = {
    "flow.yaml": """
        flow: stock
        title: ${"count " + input.n}
        input: { type: object, properties: { n: { type: number, default: 2 } } }
        keep: 36500d
        limits: { timeout: 36500d }
        stages:
          find: { when: "${input.n > 1}", job: { script: ./find.js, input: "${input.n + 1}" } }
          found:
            each: { emitted: find, serial: true }
            job: { script: ./add.js, input: "${item * 10}" }
          listed:
            each: { items: "${[1, 2].map((n) => n * input.n)}", concurrency: 1 }
            job: { machine: ./child.yaml, input: { n: "${item}" }, deny: [exec] }
          rows:
            each: { blob: "${stages.find.output}", serial: true }
            job: { script: ./add.js, input: "${Number(item.count)}" }
          shaky: { job: { script: ./shaky.js, restart: { limit: 2, delay: 1ms } } }
          broken: { job: ./broken.js }
          handler: { when: "${stages.broken.failed}", job: { script: ./add.js, input: 0 } }
        output: >-
          ${[stages.found, stages.listed, stages.rows].map((s) => s.output.map((e) => e.output))
          .concat(stages.shaky.output, stages.handler.output, stages.find.emitted.length)}
    """,
    "child.yaml": """
        flow: child
        keep: 36500d
        stages: { add: { job: { script: ./add.js, input: "${input.n}" } } }
    """,
    "chart.yaml": """
        statechart: dock
        keep: 36500d
        initial: filling
        states:
          filling:
            job: { script: ./find.js, input: "${1 + 1}" }
            defer: [n]
            exit: { send: { to: parent, event: left, data: "${1 + 2}" } }
            on:
              done:
                go: asking
                when: ${2 > 1}
                send: { to: parent, event: x, data: "${1 + 3}" }
          asking:
            ticket: ok
            timers: { late: 36500d }
            defer: [n]
            on: { ok: working, late: lost }
          working:
            defer: [n]
            jobs:
              plain: { script: ./add.js, input: "${event.data + 1}" }
              told:
                machine:
                  statechart: listener
                  keep: 36500d
                  initial: idle
                  states:
                    idle: { on: { go: told } }
                    told: { end: done, output: "${event.data}" }
            entry: { send: { to: told, event: go, data: 7 } }
            on: { done: first }
          first: { on: { n: second } }
          second: { on: { n: over } }
          over: { end: done, output: "${[states.working.output, event.data]}" }
          lost: { end: failed }
    """,
    "agent.yaml": f"""
        agent: adder
        keep: 36500d
        model: {{ name: m, service: openai-chat, address: "http://{MODEL_AT[0]}:{MODEL_AT[1]}" }}
        prompt: ${{"add " + 2}}
        reply: {{ type: object, properties: {{ sums: {{ type: array }} }} }}
        tools:
          add:
            description: Adds one
            when: ${{1 < 2}}
            args: {{ type: object, properties: {{ n: {{ type: number }} }} }}
            job: {{ script: ./add.js, input: "${{args.n * 1}}" }}
    """,
    "order.yaml": """
        flow: order
        keep: 36500d
        stages:
          check: { job: ./check.js }
          charge:
            follows: check
            each: { items: [1, 2], serial: true }
            job:
              input: { n: "${item}" }
              machine:
                flow: charge
                keep: 36500d
                stages: { pay: { job: { script: ./pay.js, input: "${input.n}", allow: [disk] } } }
          ship: { job: { script: ./ship.js, input: "${stages.charge.output}" } }
        output: ${stages.ship.output}
    """,
    "recorded.yaml": """
        flow: recorded
        stages:
          draw: { when: "${Math.random() < 2}", job: { script: ./draw.js, allow: [disk] } }
          child: { job: { machine: ./child.yaml, input: { n: "${Math.random()}" } } }
        output: ["${stages.draw.output}", "${stages.child.output}"]
    """,
    "find.js": """
        for (let n = 1; n <= input; n++) emit("n", n)
        for (const until = Date.now() + 80; Date.now() < until; );
        return blobs.make("part,count\\nbolt,40\\nnut,2\\n", { type: "text/csv" })
    """,
    "add.js": "return input + 1",
    "shaky.js": 'if (job.attempt < 2) throw new Error("again"); return job.attempt',
    "broken.js": 'throw new Error("broken")',
    "check.js": "return 1",
    "pay.js": 'fs.write("paid", { text: "" }); return job.request',
    "ship.js": 'throw new Error("slip")',
    "draw.js": """
        fs.write("a", { text: "<b>tide</b>" })
        return [html.parse(fs.read("a")).find("b").text, Date.now(), Math.random()]
    """,
}
OUTPUTS = {
    "flow": [[11, 21, 31], [3, 5], [41, 3], 2, 1, 3],
    "chart": [{"plain": 7, "told": 7}, 2],
    "agent": {"reply": {"sums": [2, 3]}, "tokens": {"input": 2, "output": 2}},
}
ANSWER = 5


def write_files(directory, **changed):
    for name, text in FILES.items():
        (directory / name).write_text(textwrap.dedent(changed.get(Path(name).stem, text)))


class Model(BaseHTTPRequestHandler):
    """Asks for two calls of the tool, then replies with their results."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        if sums := [int(message["content"]) for message in messages if message["role"] == "tool"]:
            message = {"content": json.dumps({"sums": sums})}
        else:
            functions = [{"name": "add", "arguments": json.dumps({"n": n})} for n in (1, 2)]
            calls = [{"id": f"c{n}", "type": "function", "function": functions[n]} for n in (0, 1)]
            message = {"content": None, "tool_calls": calls}
        choice = {"message": message, "finish_reason": "stop" if sums else "tool_calls"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def model():
    with ThreadingHTTPServer(MODEL_AT, Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield
        finally:
            server.shutdown()


def marks_of(key, body):
    """The kind of a cell, the unit of work in it, and the tags of its records."""
    marks = {key.partition(":")[0]}

    def note(parts, _):
        marks.add(parts[0])

    cell = cbor2.loads(body, semantic_decoders={27: note})
    return marks | {f"unit {cell[0]}"} if key.startswith("agenda:") else marks


def _stop_at_each_new_mark(runs, name):
    """Start the machine again and again. A run is left as soon as it stores something new."""
    seen, stopped, act_on = set(), set(), Driver._act_on

    def act_unless_new(driver, tree, stepper):
        cells = [cell for run in tree.runs.values() for cell in run.state.cells.items()]
        marks = {mark for key, cell in cells for mark in marks_of(key, pack(cell))}
        if marks <= seen:
            return act_on(driver, tree, stepper)
        seen.update(marks)
        driver._drop(tree.root)
        stopped.add(tree.root)

    Driver._act_on = act_unless_new
    while True:
        id = runs.start(corbie.load(f"{name}.yaml"), labels={"is": name})
        while id not in stopped and runs.show(id).is_live:
            for ticket in runs.tickets(id):
                runs.reply(ticket.run, ticket.value, ANSWER)
            time.sleep(0.05)
        if id not in stopped:
            assert runs.show(id).output == OUTPUTS[name], runs.show(id)
            Driver._act_on = act_on
            return


def _write():
    write_files(Path())
    Path("store").mkdir()
    Path("store/key").write_text(KEY)
    with model(), corbie.open_store("store") as runs:
        for name in OUTPUTS:
            _stop_at_each_new_mark(runs, name)
        failed = [runs.run(corbie.load("order.yaml"), labels={"is": "failed"}) for _ in range(3)]
        write_files(Path(), check="return slip")
        runs.wait(runs.retry(failed[1].id, machine=corbie.load("order.yaml")))
    write_files(Path(), ship="return input")
    with corbie.open_store("store", drive=False) as runs:
        runs.retry(failed[2].id, machine=corbie.load("order.yaml"))
    with closing(sqlite3.connect("store/corbie.db")) as db:
        names = "application_id", "user_version"
        marks = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
        (HERE / f"{FORMAT_VERSION}-midway.sql").write_text("\n".join([*marks, *db.iterdump(), ""]))
    run = corbie.test("recorded.yaml", record=HERE / f"{FORMAT_VERSION}.recording")
    print("The recording's output:", run.output)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        _write()
