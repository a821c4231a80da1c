"""Drives `corbie mcp` with the SDK's own client."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.command import COMMAND, children, corbie, descendants, eventually, is_running
from tests.support.example_com import example_com
from tests.support.files import lay_out
from tests.support.site import serve

ALLOW_ALL = "flow: greedy\nstages: { a: { job: { script: ./greedy.js, allow: [all] } } }"


class Assistant:
    def __init__(self, portal, client, directory):
        self.portal, self.client, self.directory = portal, client, directory

    def write(self, files):
        lay_out(self.directory, files)

    def begin(self, tool, **arguments):
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments))

    def call(self, tool, *, fails=False, **arguments):
        result = self.begin(tool, **arguments).result()
        [content] = result.content
        assert result.is_error == fails, content.text
        return content.text

    def tools(self):
        return [tool.name for tool in self.portal.call(self.client.list_tools).tools]

    def server_pid(self):
        def is_ours(pid):
            return Path(f"/proc/{pid}/cwd").resolve() == self.directory.resolve()

        return next(filter(is_ours, children(os.getpid())))


@contextmanager
def connected(directory, *flags, env=None):
    directory.mkdir(exist_ok=True)
    server = StdioServerParameters(
        command=COMMAND[0],
        args=[*COMMAND[1:], "mcp", *flags],
        cwd=directory,
        env={**os.environ, **(env or {})},
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Assistant(portal, client, directory)


@pytest.fixture(scope="module")
def assistant(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    lay_out(home, {"private/notes.yaml": "hidden-words: 1", "private/x.js": "hidden-words ("})
    with example_com(tmp_path_factory.mktemp("web")) as env:
        env |= {"CORBIE_STORE": str(home / "store"), "TOKEN": "hidden-words"}
        corbie("secret", "set", "TOKEN", stdin="hidden-words", env=env)
        with connected(home / "work", "--allow", "test", env=env) as assistant:
            yield assistant


def test_from_the_manual_to_a_refusal_to_its_fix_to_the_output(assistant):
    assert "first-machine" in assistant.call("manual")
    page = assistant.call("manual", page="first-machine")
    definition = page.partition("```yaml\n")[2].partition("```")[0]
    script = page.partition("```js\n")[2].partition("```")[0]
    bare = definition.replace("[net:example.com]", "[]")
    assistant.write({"uptime.yaml": bare, "probe.js": f"log('asking')\n{script}"})
    assert "touches nothing" in assistant.call("check", path="uptime.yaml")

    asked = {"path": "uptime.yaml", "input": {"site": "example.com", "phrase": "Latest news"}}
    refusal = assistant.call("test", **asked, fails=True)
    entry = refusal.partition("\n  fix: add the line ")[2].split()[0]
    assistant.write({"uptime.yaml": bare.replace("[]", f"[{entry}]")})
    result = assistant.call("test", **asked)
    assert '  output: {"found":true,"status":200}\n' in result
    assert "probe log: asking" in result


def test_allow_all_reaches_nothing_of_the_computer(assistant):
    assistant.write({"greedy.yaml": ALLOW_ALL, "own.txt": "hidden-words"})
    with serve() as site:
        for script in (
            f"fs.read('{assistant.directory}/own.txt')",
            f"fs.write('{assistant.directory}/new.txt', {{ text: 'x' }})",
            "fs.list('/etc')",
            f"http.get('{site.url}')",
            f"http.get('http://localhost:{site.port}')",
            f"http.get('http://example.com/redirect?to={site.url}')",
            "exec.run('true')",
            "env.get('TOKEN')",
        ):
            assistant.write({"greedy.js": f"return {script}"})
            refusal = assistant.call("test", path="greedy.yaml", fails=True)
            assert "  by: the ceiling of this MCP server\n" in refusal
            assert "corbie mcp --allow test --ceiling " in refusal
        assert "the ceiling" in assistant.call("test", path="greedy.js", allow=["all"], fails=True)
        assert site.connections == 0


def test_a_run_has_its_scratch_directory_and_no_stored_secret(assistant):
    assistant.write({"scratch.js": "fs.write('a', { json: input }); return fs.read('a')"})
    result = assistant.call("test", path="scratch.js", input=[1], allow=["disk"])
    assert 'output: "[1]"' in result
    failure = assistant.call("test", path="scratch.js", allow=["secret:TOKEN@*"], fails=True)
    assert "TOKEN is not set" in failure
    assert "A run here has no secrets" in failure


@pytest.mark.parametrize("tool", ["check", "test"])
def test_files_outside_the_directory_cannot_be_named(assistant, tool):
    work, private = assistant.directory, assistant.directory.parent / "private"
    for name, target in {"out": "", "link.yaml": "notes.yaml", "link.js": "x.js"}.items():
        (work / name).unlink(missing_ok=True)
        (work / name).symlink_to(private / target)
    assistant.write(
        {
            "includes.yaml": "flow: a\ninclude: ./link.yaml",
            "runs.yaml": "flow: a\nstages: { a: { job: ./out/x.js } }",
        }
    )
    for path in (
        *("../private/notes.yaml", "../private/none.yaml", "../private", f"{private}/x.js"),
        *("out", "out/x.js", "link.yaml", "link.js", "includes.yaml", "runs.yaml", ".."),
    ):
        refusal = assistant.call(tool, path=path, fails=True)
        assert "outside" in refusal
        assert "hidden-words" not in refusal
    assert "hidden-words" not in assistant.call("check", path=".", fails=True)


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("manual", {"page": "htp"}, 'did you mean "http"'),
        ("check", {"path": "none.yaml"}, "does not exist"),
        ("check", {"path": "a\0.yaml"}, "not a path"),
        ("test", {"path": "a\0.js"}, "not a path"),
        ("test", {"path": "a.js", "allow": ["net:https://a.test"]}, "write net:a.test"),
    ],
)
def test_a_mistake_is_explained_to_the_model(assistant, tool, arguments, says):
    assert says in assistant.call(tool, **arguments, fails=True)


def test_a_table_and_values_can_be_passed(assistant):
    machine = """
        flow: sum
        input: { table: blob }
        stages: { a: { each: { blob: "${input.table}" }, job: ./one.js } }
        output: ${values.unit} ${stages.a.output.map((row) => row.item.count)}
    """
    assistant.write({"sum.yaml": machine, "one.js": "return 1", "t.csv": "part,count\nbolt,4\n"})
    asked = {"path": "sum.yaml", "input_files": {"table": "t.csv"}}
    assert "`input_files`" in assistant.call("test", path="sum.yaml", fails=True)
    assert "`values`" in assistant.call("test", **asked, fails=True)
    assert r'output: "kg [\"4\"]"' in assistant.call("test", **asked, values={"unit": "kg"})
    (assistant.directory / "away.csv").symlink_to("../private/notes.yaml")
    for file in ("../private/notes.yaml", "../private/none", "away.csv"):
        asked["input_files"] = {"table": file}
        assert "is outside" in assistant.call("test", **asked, fails=True)


@pytest.mark.parametrize(
    ("script", "fails", "says"),
    [
        ("return new XMLHttpRequest()", True, "not a Node.js program"),
        ("return fs.read('t.csv')", True, "starts empty"),
        ("function main() { return 1 }; main()", False, "needs a `return`"),
        ("emit('row', 'seen'); return 1", False, "seen"),
    ],
)
def test_a_result_says_what_to_do_next(assistant, script, fails, says):
    assistant.write({"next.js": script})
    assert says in assistant.call("test", path="next.js", allow=["disk"], fails=fails)


def test_advice_does_not_depend_on_the_words_of_an_error(assistant):
    assistant.write({"words.js": "throw new Error('--secret-env \\\"a\\\": no such file')"})
    result = assistant.call("test", path="words.js", fails=True)
    assert '--secret-env "a": no such file' in result
    assert "no secrets" not in result
    assert "starts empty" not in result


def test_results_are_bounded_and_keep_their_last_lines(assistant):
    script = "for (let i = 0; i < 500; i++) log(i, 'y'.repeat(5000))\nreturn 'x'.repeat(1e6)"
    assistant.write({"loud.js": script})
    result = assistant.call("test", path="loud.js")
    assert len(result) <= 60_000
    assert all(part in result for part in ("more characters", "  cost: ", "log: 499 y"))


def test_a_run_that_waits_for_an_event_returns(assistant):
    assistant.write({"waits.yaml": "statechart: waits\nstates: { a: { on: { never: a } } }"})
    assert "nothing can send" in assistant.call("test", path="waits.yaml", fails=True)


def test_a_cancelled_call_ends_its_run_and_blocks_no_other(assistant):
    assistant.write({"spin.js": "while (true) {}"})
    call, server = assistant.begin("test", path="spin.js"), assistant.server_pid()
    eventually(lambda: len(descendants(server)) >= 2)
    assert "# fs" in assistant.call("manual", page="fs")
    call.cancel()
    eventually(lambda: not descendants(server), seconds=10)


def test_the_ceiling_and_the_timeout_are_the_users_to_set(tmp_path):
    data = lay_out(tmp_path / "data", {"a.txt": "shared"})
    with serve() as site:
        flags = ("--ceiling", f"fs.read:{data}/**", "--ceiling", f"net:{site.address}")
        with connected(tmp_path / "work", "--allow", "test", "--timeout", "3s", *flags) as user:
            script = f"return [fs.read('{data}/a.txt'), http.get('{site.url}').status]"
            forever = "statechart: a\nstates: { a: { timers: { t: 1h }, on: { t: a } } }"
            user.write({"greedy.yaml": ALLOW_ALL, "greedy.js": script, "forever.yaml": forever})
            assert 'output: ["shared",200]' in user.call("test", path="greedy.yaml")
            late = user.call("test", path="forever.yaml", fails=True)
            assert "time limit of 3s (corbie mcp --timeout), waiting on " in late


def test_only_allow_test_adds_the_tool(assistant, tmp_path):
    assert assistant.tools() == ["manual", "check", "test"]
    with connected(tmp_path) as reader:
        assert reader.tools() == ["manual", "check"]


@pytest.mark.parametrize(
    "flags",
    [
        *("--allow run", "--ceiling disk", "--allow test --ceiling x", "--allow test --timeout 0s"),
        *("--allow test --ceiling fs.read:./data/**", "--allow test --ceiling secret:A@*"),
    ],
)
def test_a_flag_that_is_wrong_or_idle_is_a_usage_mistake(flags):
    corbie("mcp", *flags.split(), status=2)


def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['mcp'] = None; from corbie.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "mcp"], capture_output=True, text=True)
    assert (done.returncode, '".[mcp]"' in done.stderr) == (1, True)


def test_an_interrupt_ends_it_while_its_input_is_open():
    with subprocess.Popen([*COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mcp:
        mcp.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode() + b"\n")
        mcp.stdin.flush()
        mcp.stdout.readline()
        mcp.send_signal(signal.SIGINT)
        eventually(lambda: not is_running(mcp.pid), seconds=10)
    assert mcp.returncode == 130


@pytest.mark.parametrize("input", ["[1]", '{"a": 1}', "null", "7", [1], {"a": "[1]"}, 7, False])
def test_an_input_keeps_its_type(assistant, input):
    assistant.write({"same.js": "return [input]"})
    output = json.dumps([input], separators=(",", ":"))
    assert f"output: {output}\n" in assistant.call("test", path="same.js", input=input)


def test_a_script_gets_its_code_and_only_the_data_in_files(assistant):
    script = "return require('./twice')(require('./n.json'))"
    assistant.write({"given.js": script, "twice.js": "module.exports = (n) => 2 * n"})
    assistant.write({"n.json": "21"})
    assert "needs --file n.json" in assistant.call("check", path="given.js")
    assert "the argument `files`" in assistant.call("test", path="given.js", fails=True)
    assert "output: 42" in assistant.call("test", path="given.js", files=["n.json"])
    outside = assistant.call("test", path="given.js", files=["../private/notes.yaml"], fails=True)
    assert "not in or below" in outside
