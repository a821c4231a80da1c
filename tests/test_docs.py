"""Runs the manual's examples.

A fenced block that starts with a comment naming a file is that file. A `console` block is run in
bash, and must print what it shows: `...` is any text, and IDs and `cost:` lines are not compared.
A `js` block with an `// output:` line is run as a script, with the entries of its `// allow:` line
and a made-up value for the name on its `// secret:` line.
Only `sh` blocks, which install things, are not run.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from corbie.authoring import manual
from corbie.authoring.plugin_pages import bundled_pages
from corbie.definitions.fields import BLOCKS
from tests.support.command import corbie, corbie_json
from tests.support.example_com import example_com
from tests.support.files import lay_out
from tests.support.models import Completions, Reply
from tests.support.npm import need_installed, npm_registry
from tests.support.server import Server
from tests.support.site import SiteHandler

DOCS = Path(__file__).parent.parent / "docs"
# These pages show servers, clusters and benchmarks, which have tests of their own.
ELSEWHERE = ("hosting", "scaling", "performance", "architecture")
GUIDES = [name for name in manual._READING_ORDER if name not in ELSEWHERE]
FENCED = r"(?ms)^```(\w*)\n(.*?)^```$"
EXAMPLE_SERVER = "http://127.0.0.1:8420"
SEPARATOR = "--- next command ---"


class SiteWithModel(SiteHandler):
    """At models.example.com, a model that looks up a tide if it has a tool, or else greets."""

    def answer(self, request):
        if request.headers["host"] != "models.example.com":
            return super().answer(request)
        asked = json.loads(request.body)
        last = asked["messages"][-1]
        if last["role"] == "tool":
            reply = Reply(json.dumps({"leave": last["content"]}))
        elif "tools" in asked:
            reply = Reply(calls=[("high_water", {"harbour": "Oban"})])
        else:
            reply = Reply("Ahoy!")
        body = Completions.reply(asked["model"], reply, itertools.count())
        self.send(json.dumps(body).encode(), "application/json")


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with example_com(tmp_path_factory.mktemp("web"), SiteWithModel) as variables:
        yield variables


@pytest.fixture
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def registry(tmp_path_factory):
    need_installed("zod")
    with npm_registry(tmp_path_factory.mktemp("npm")) as registry:
        yield registry


def comparable(text):
    text = re.sub(r"\d{8}T\d{6}-[0-9a-f]{10}", "ID", text)
    return re.sub(r"(?m)^  cost: .*\n", "", text)


def run_console(block, directory, env):
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)
    printed = subprocess.run(
        ["bash", "-c", f"\necho '{SEPARATOR}'\n".join(command for command, _ in steps)],
        cwd=directory,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=60,
    ).stdout.split(SEPARATOR + "\n")
    for (command, shown), actual in zip(steps, printed, strict=True):
        pattern = ".*".join(map(re.escape, comparable(shown).split("...")))
        assert re.fullmatch(pattern, comparable(actual), re.DOTALL), f"$ {command}\n{actual}"


def run_snippet(block, directory, env):
    notes = dict(re.findall(r"(?m)^// (allow|secret|output): (.*)", block))
    lay_out(directory, {"snippet.js": block})
    flags = [f"--allow={entry}" for entry in notes.get("allow", "").split()]
    if name := notes.get("secret"):
        flags.append(f"--secret-env={name}")
        env = env | {name: "correct-horse-battery"}
    [run] = corbie_json("test", "snippet.js", *flags, cwd=directory, env=env)
    assert run.get("output") == json.loads(notes["output"])


def install(project, env):
    """What pip would leave of a package with entry points, without the time that it takes."""
    about = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    points = [
        f"[{group}]\n{name} = {target}\n"
        for group, names in about["entry-points"].items()
        for name, target in names.items()
    ]
    files = {"METADATA": f"Name: {about['name']}\n", "entry_points.txt": "".join(points)}
    lay_out(project / "installed-1.dist-info", files)
    env["PYTHONPATH"] += f"{os.pathsep}{project}"


@pytest.mark.parametrize(
    "page", [*(f"{n}.md" for n in GUIDES), *(f"plugins/{n}" for n in bundled_pages())]
)
def test_examples_do_what_the_page_shows(page, web, tmp_path, request):
    directory = tmp_path / "work"
    directory.mkdir()
    env = web | {
        "CORBIE_STORE": os.fspath(tmp_path / "store"),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
    }
    text = (DOCS / page).read_text()
    if "$ corbie vendor" in text:
        env = request.getfixturevalue("registry").env | env
    if f'open_server("{EXAMPLE_SERVER}")' in text:
        server = request.getfixturevalue("server")
        text, env["CORBIE_TOKEN"] = text.replace(EXAMPLE_SERVER, server.url), server.tenant().token
    assert "\n\n    " not in re.sub(FENCED, "", text), "nothing runs an indented block"
    for language, block in re.findall(FENCED, text):
        if named := re.match(r"(?:#|//) ([\w/-]+\.\w+)\n", block):
            lay_out(directory, {named[1]: block})
            if named[1].endswith("pyproject.toml"):
                install((directory / named[1]).parent, env)
        elif language == "console":
            run_console(block, directory, env)
        elif language == "js":
            run_snippet(block, directory, env)
        else:
            assert language == "sh", f"nothing runs this block:\n{block}"


def test_the_copies_of_plugin_pages_are_current():
    copies = {path.name: path.read_text() for path in (DOCS / "plugins").iterdir()}
    assert copies == bundled_pages(), "rewrite them with: just docs"


def test_links_lead_to_pages():
    missing = [
        f"{path.name}: {target}"
        for path in DOCS.rglob("*.md")
        for target in re.findall(r"\]\(([\w./-]+\.md)", path.read_text())
        if not (path.parent / target).exists()
    ]
    assert not missing


def test_every_field_of_a_definition_is_in_the_manual():
    text = "".join(map(manual.page, ("definitions", "flows", "statecharts", "agents")))
    written = {word for code in re.findall(r"`(.+?)`", text) for word in re.findall(r"\w+", code)}
    assert {name for block in BLOCKS.values() for name in block.fields} <= written


def test_every_flag_of_test_is_in_the_manual():
    flags = set(re.findall(r"--[a-z-]+", corbie("test", "--help").stdout)) - {"--help"}
    assert flags <= set(re.findall(r"--[a-z-]+", manual.page("testing")))
