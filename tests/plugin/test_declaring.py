import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from corbie.plugin import registry
from corbie.plugin.api import (
    BadInput,
    Between,
    Contents,
    Doc,
    Exposed,
    Failed,
    Plugin,
    ReadPath,
    Seconds,
    method,
)

plugin = Plugin("demo", "")


class Node(TypedDict):
    tag: str
    children: NotRequired[list["Node"]]


class Counter(Exposed):
    @property
    def start(self) -> int:
        return 4

    @method()
    def plus(self, n: int) -> int:
        return self.start + n

    def hidden(self):
        return "host only"


@plugin.call()
def echo(
    first: str,
    *,
    as_: Annotated[Literal["a", "b"], Doc("the form")] = "a",
    n: Annotated[int, Between(1, 9)] = 1,
    wait: Seconds = 10,
    tree: Node | None = None,
    body: Contents | None = None,
    path: ReadPath | None = None,
) -> list:
    return [first, as_, n, wait, tree, body and body.read()]


@plugin.call()
def counter() -> Counter:
    return Counter()


@plugin.call()
def crash(text: str) -> None:
    raise RuntimeError(text)


@pytest.fixture
def session(open_session, monkeypatch):
    monkeypatch.setitem(registry._loaded, "demo", plugin)
    return open_session(secrets={"K": "plum-plum"})


def test_arguments_are_converted_and_null_is_the_default(session):
    options = {"as": None, "n": 2.0, "wait": "250ms", "tree": {"tag": "p"}, "body": {"a": 1}}
    assert session.call("demo", "echo", ["x", options]) == [
        *("x", "a", 2, 0.25, {"tag": "p"}, b'{"a":1}')
    ]


@pytest.mark.parametrize(
    ("args", "says"),
    [
        ([], 'needs its argument "first"'),
        ([1], "first must be text, not 1"),
        (["x", "b"], "takes a map of options"),
        (["x", {}, {}], "too many arguments"),
        (["x", {"form": "a"}], 'no option "form"; it takes "as", "n"'),
        (["x", {"as": "c"}], 'as must be "a" or "b", not "c"'),
        (["x", {"as": []}], "not a list"),
        (["x", {"n": True}], "must be a whole number, not true"),
        (["x", {"n": 10}], "must be from 1 to 9"),
        (["x", {"wait": "soon"}], "not a duration"),
        (["x", {"wait": float("nan")}], "wait must be"),
        (["x", {"tree": {"tag": "p", "children": [{}]}}], 'tree.children[0] needs the field "tag"'),
        (["x", {"tree": {"tga": "p"}}], 'has no field "tga"'),
        (["x", {"body": Counter()}], "body must be text, bytes"),
        (["x", {"path": "refused", "n": 0}], "must be from 1 to 9"),
    ],
)
def test_a_wrong_argument_is_named(session, args, says):
    with pytest.raises(BadInput, match=re.escape(says)):
        session.call("demo", "echo", args)


def test_the_declaration_describes_the_call():
    call = plugin.calls["echo"]
    option = call.signature.options["as"]
    assert (option.doc, option.default, call.needs) == ("the form", "a", ["fs.read:path"])


def test_an_object_shows_only_what_it_declares(session):
    made = session.call("demo", "counter", [])
    assert (session.invoke(made, "start", None), session.invoke(made, "plus", [1])) == (4, 5)
    for member, args in (("hidden", []), ("__class__", None), ("plus", None), ("start", [])):
        with pytest.raises(BadInput):
            session.invoke(made, member, args)


def test_a_plugins_crash_is_a_masked_failure(session):
    with pytest.raises(Failed, match=re.escape("demo.crash failed: [secret K]")):
        session.call("demo", "crash", ["plum-plum"])


def test_another_package_adds_a_plugin(tmp_path):
    example = Path(__file__).parents[2] / "examples/plugin"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=example, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "note.txt").write_text("row row row your boat")
    (tmp_path / "a.js").write_text(f'return words.count("{tmp_path}/note.txt", {{ unique: true }})')

    def run(*flags):
        command = [sys.executable, "-m", "corbie", "test", tmp_path / "a.js", *flags]
        environ = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(command, env=environ, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "output: 3" in run("--allow", "disk")
    assert f"refused: fs.read:{tmp_path}/note.txt" in run()
