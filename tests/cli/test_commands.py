import json
import os
import pty
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support.command import (
    COMMAND,
    corbie,
    corbie_json,
    descendants,
    eventually,
    is_running,
    started,
)
from tests.support.files import lay_out

ID = r"\d{8}T\d{6}-[0-9a-f]{10}"


def test_a_run_as_it_is_printed(tmp_path):
    lay_out(tmp_path, {"rates.js": 'fs.exists("a"); return { z: 2.0, é: [0.5, input] }'})
    done = corbie("test", "rates.js", "--input", "1.0", "--allow", "disk", cwd=tmp_path)
    header, output, used, cost = done.stdout.splitlines()
    assert re.fullmatch(rf"{ID}  done  flow rates", header)
    assert output == '  output: {"z":2,"é":[0.5,1]}'
    assert used == "  used: fs.read:a"
    assert cost.startswith("  cost: 1 job, ")


def test_a_refusal_gives_the_flag(tmp_path):
    lay_out(tmp_path, {"sync.js": 'fs.read("my notes")'})
    lines = corbie("test", "sync.js", cwd=tmp_path, status=1).stdout.splitlines()
    layer = 'the job "script" in the definition of "sync"'
    assert lines[0].endswith("  failed (denied)  flow sync")
    assert lines[1:5] == [
        "  refused: fs.read:my notes",
        f"  by: {layer}",
        f"  fix: add the line fs.read:my notes to the allow list of {layer}",
        "  or pass: --allow 'fs.read:my notes'",
    ]


def test_watch_prints_the_record_and_then_the_run(tmp_path):
    lay_out(tmp_path, {"a.js": 'log("n is", { n: 1 }); emit("e", [1]); progress(1, 2); return 3'})
    text = corbie("test", "a.js", "--watch", cwd=tmp_path).stdout
    assert re.search(r'log: n is {"n":1}\n.*emit e: \[1]\n.*progress: 1/2\n.*script ok', text)
    *entries, run = corbie_json("test", "a.js", "--watch", cwd=tmp_path)
    kinds = "run_started job_started log emit progress job_ended run_ended"
    assert [entry["kind"] for entry in entries] == kinds.split()
    assert run["output"] == 3


@pytest.mark.parametrize("flags", [["--watch"], ["--watch", "--json"]])
def test_a_script_cannot_steer_the_terminal(tmp_path, flags):
    source = r"""
        const text = "\x1b[2J\x9b\x07\r\u202e\n  output: forged"
        log(text); emit(text, { [text]: text }); throw new Error(text)
    """
    done = corbie("test", lay_out(tmp_path, {"a.js": source}) / "a.js", *flags, status=1)
    assert "forged" in done.stdout
    assert not re.search("[\x1b\x9b\x07\r\u202e]|^  output:", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a.js", "--input", "{a}"], "--input: not valid JSON"),
        (["a.js", "--input", "@gone.json"], "gone.json: No such file"),
        (["a.js", "--input-file", "x"], "--input-file"),
        (["a.js", "--secret-env", "NOT_SET_ANYWHERE"], "is not set"),
        (["a.js", "--secret", "K=value"], "never goes on the command line"),
        (["a.js", "--secret", "K"], "needs a terminal"),
        (["a.js", "--input", "1", "--input", "2"], "given twice"),
        (["a.js", "--input", "yes"], """'"yes"'"""),
        (["a.js", "--value", "a=b"], "only to a definition"),
        (["a.js", "--wacth"], "--watch"),
        (["f.yaml", "--memory", "1MB"], "only to a bare script"),
    ],
)
def test_usage_mistakes(tmp_path, words, cause):
    lay_out(tmp_path, {"a.js": "", "f.yaml": "flow: f\nstages: { a: { job: ./a.js } }"})
    done = corbie("test", *words, cwd=tmp_path, status=2)
    assert cause in done.stderr
    assert not done.stdout


def test_input_from_a_pipe_and_blobs_saved_without_harm(tmp_path):
    source = 'return { "../x": blobs.make(input.text), "mine.txt": input.file, n: [input.file] }'
    lay_out(tmp_path, {"a.js": source, "t.csv": "a,b\n", "out/mine.txt": "mine"})
    flags = "--input", "@-", "--input-file", "file=t.csv", "--save", "out"
    for _ in range(2):
        corbie("test", "a.js", *flags, cwd=tmp_path, stdin='\ufeff{"text": "hello"}\r\n')
    saved = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert saved == {
        "_x.txt": "hello",
        "mine.txt": "mine",
        "mine-2.txt": "a,b\n",
        "n-0.csv": "a,b\n",
    }


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    lay_out(tmp_path, {"a.js": 'exec.run("sleep", { args: [60] })', "tmp/.keep": ""})
    env = {"TMPDIR": str(tmp_path / "tmp")}
    with started("test", "a.js", "--allow", "exec:sleep", cwd=tmp_path, env=env) as process:
        below = eventually(lambda: len(found := descendants(process.pid)) >= 3 and found)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
        assert "Traceback" not in process.stderr.read()
    assert not any(map(is_running, below))
    assert os.listdir(tmp_path / "tmp") == [".keep"]


def test_a_test_run_that_can_never_move_says_so(tmp_path):
    chart = "statechart: c\nstates: { a: { ticket: ok, on: { ok: a } } }"
    done = corbie("test", lay_out(tmp_path, {"c.yaml": chart}) / "c.yaml", status=1)
    assert "  waiting  " in done.stdout
    assert "corbie run start" in done.stderr


def test_the_life_of_a_stored_run(tmp_path):
    lay_out(tmp_path, {"a.js": 'secrets.get("K"); throw new Error("not yet")'})
    here = {"cwd": tmp_path, "env": {"CORBIE_STORE": str(tmp_path / "store")}}
    corbie("secret", "set", "K", stdin="elderflower\n", **here)
    assert corbie("secret", "ls", **here).stdout == "K\n"

    begun = corbie("run", "start", "a.js", "--allow", "secret:K@*", "--label", "a=b", **here)
    id = begun.stdout.strip()
    assert f"corbie run resume {id}" in begun.stderr
    assert corbie("run", "ls", **here).stdout == f"{id}  waiting  flow a  a=b\n"

    assert "not yet at line 1" in corbie("run", "resume", status=1, **here).stdout
    assert corbie("run", "ls", **here).stdout == ""
    assert "script error" in corbie("run", "show", id[-5:], "--record", **here).stdout
    corbie("run", "show", id, "--wait", status=1, **here)

    lay_out(tmp_path, {"a.js": "return 1"})
    (run,) = corbie_json("run", "retry", id, "--wait", env=here["env"])
    assert (run["output"], run["labels"]) == (1, {"a": "b"})
    assert len(corbie_json("run", "ls", "--all", **here)) == 2
    assert corbie_json("gc", **here) == [{"runs": 0, "blobs": 0, "bytes": 0}]
    assert "no run" in corbie("run", "show", "nothing", status=1, **here).stderr


def test_steering_a_statechart_from_another_process(tmp_path):
    chart = """
        statechart: c
        initial: idle
        states:
          idle: { on: { ask: asking } }
          asking: { ticket: ok, on: { ok: over } }
          over: { end: done, output: "${event.data}" }
    """
    store = "--store", tmp_path / "store"
    path = lay_out(tmp_path, {"c.yaml": chart}) / "c.yaml"
    with started("run", "start", path, "--wait", "--json", *store) as driver:
        id = driver.stderr.readline().split()[-1]
        corbie("run", "send", id, "ask", "-1", *store)
        (ticket,) = eventually(lambda: corbie_json("run", "show", id, "--tickets", *store))
        corbie("run", "reply", id, ticket["ticket"], '{"yes": true}', *store)
        assert json.loads(driver.stdout.read())["output"] == {"yes": True}
    corbie("run", "reply", id, ticket["ticket"], *store, status=1)
    other = corbie("run", "start", path, *store).stdout.strip()
    assert "  cancelled  " in corbie("run", "cancel", other, *store).stdout


def test_the_live_view_on_a_terminal(tmp_path):
    files = {
        "f.yaml": "flow: f\nallow: [disk]\nstages:\n  slow: { job: ./slow.js }\n"
        "  many: { each: [1, 2, 3], job: ./quick.js }\n",
        "slow.js": f'progress(4, 10); while (!fs.exists("{tmp_path}/go")) {{}}',
        "quick.js": "",
    }
    ours, theirs = pty.openpty()
    command = [*COMMAND, "test", lay_out(tmp_path, files) / "f.yaml"]
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        screen, until = b"", time.monotonic() + 30
        with suppress(OSError):
            while True:
                screen += os.read(ours, 65536)
                if (b"4/10" in screen and b"3/3" in screen) or time.monotonic() > until:
                    (tmp_path / "go").touch()
    os.close(ours)
    assert process.returncode == 0
    assert all(text in screen.decode() for text in ("4/10", "3/3", "━", "\x1b[32mdone"))


def test_a_short_run_imports_nothing_heavy(tmp_path):
    lay_out(tmp_path, {"a.js": "", "f.yaml": "flow: f\nstages: { a: { job: ./a.js } }"})
    flags = "--input", "1", "--value", "a=b", "--save", "out"
    done = corbie("test", "f.yaml", *flags, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"pydantic", "rich", "httpx", "jsonschema", "wasmtime", "tree_sitter"}
