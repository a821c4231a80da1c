import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import wraps
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from corbie.core.errors import Denied
from corbie.core.values import SearchParams
from corbie.plugin import registry
from corbie.plugin.api import (
    BadInput,
    Between,
    Contents,
    Context,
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


class Dated(TypedDict):
    at: datetime


class Located(TypedDict):
    path: ReadPath


def declared(source):
    """The call `f` of a new plugin, from the line that defines its function."""
    names = globals() | {"Context": Context, "Iterator": Iterator}
    names |= {"Mapping": Mapping, "Sequence": Sequence}
    exec(source, names)
    made = Plugin("new", "")
    made.call()(names["f"])
    return made.calls["f"]


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("def f(a): ...", "its parameter a has no type"),
        ("def f(a: int, b: int): ...", "it must take one value"),
        ("def f(a: int, /): ...", "must not be positional-only"),
        ("def f(a: int, job: Context): ...", "Context must be its first parameter"),
        ("def f(*, job: Context): ...", "Context must be its first parameter"),
        ("def f(*a: int, b: int): ...", "could give it no option"),
        ("def f(**options: int): ...", "must name each of its options"),
        ("def f(*, in_: int, at: int, at_: int): ...", "two of its options are named at"),
        ("async def f(): ...", "neither async nor a generator"),
        ("def f(): yield", "neither async nor a generator"),
        ("f = type('f', (), {})", "it must be a function"),
        ("def f(a: datetime): ...", "a: a script cannot give a value of the type datetime"),
        ("def f(a: list[Path] | None): ...", "of the type Path"),
        ("def f(a: set[str]): ...", "of the type set"),
        ("def f(a: Dated): ...", "of the type datetime"),
        ("def f(a: dict[int, str]): ...", "the keys of a map are text, not int"),
        ("def f() -> dict[int | None, str]: ...", "the keys of a map are text"),
        ("def f(*, a: Seconds = '5s'): ...", "a: its default reaches the body unconverted"),
        ("def f(a: Annotated[str, Between(1)]): ...", "Between is for a number"),
        ("def f(a: Annotated[int, Between(2, 1)]): ...", "no number is between 2 and 1"),
        ("def f(a: list[ReadPath]): ...", "permissions are checked only"),
        ("def f(a: ReadPath | int): ...", "permissions are checked only"),
        ("def f(a: Located): ...", "permissions are checked only"),
        ("def f(a: ReadPath = 'x'): ...", "its default would skip the check"),
        ("def f() -> datetime: ...", "its result holds the type datetime"),
        ("def f() -> list[Dated]: ...", "its result holds the type datetime"),
        ("def f() -> Iterator[int]: ...", "its result holds the type Iterator"),
        ("def f() -> Mapping[int, str]: ...", "the keys of a map are text"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused_at_once(source, says):
    with pytest.raises(TypeError, match=f"^cannot declare new.f: .*{re.escape(says)}"):
        declared(source)


@pytest.mark.parametrize(
    ("source", "given", "result"),
    [
        ("def f(a: list) -> Sequence[int]: return a", [1], [1]),
        ("def f(a: dict | None) -> tuple[str, ...]: return tuple(a)", {"k": 1}, ["k"]),
        ("def f(a: Annotated[Seconds, Between(1)]) -> float | None: return a", "2s", 2),
        ("def f(job: Context, /, a: Node) -> Node: return a", {"tag": "p"}, {"tag": "p"}),
        ("def f(a: list[list[str]] | str): return a", SearchParams("a=1"), [["a", "1"]]),
        ("def f(a: object): return a", SearchParams("a=1&a="), [["a", "1"], ["a", ""]]),
        ("def f(a: str): return a", SearchParams("a=1"), "a=1"),
        ("def f(a: str | None): return a", SearchParams("a=1"), "a=1"),
        (
            "def f(a: Contents): return [a.read(), a.type]",
            SearchParams("a=1"),
            [b"a=1", "application/x-www-form-urlencoded"],
        ),
    ],
)
def test_a_declaration_that_can_work_does(session, source, given, result):
    assert declared(source).run(session, [given]) == result


@pytest.mark.parametrize("source", ["def f(*a: ReadPath): ...", "def f(a: None | ReadPath): ..."])
def test_every_path_that_a_call_takes_needs_its_permission(session, source):
    with pytest.raises(Denied):
        declared(source).run(session, ["note.txt"])


def test_a_decorated_function_is_declared_by_its_own_signature(session):
    def double(n: int) -> int:
        return 2 * n

    made = Plugin("new", "")
    made.call()(wraps(double)(lambda *args, **options: double(*args, **options) + 1))
    assert made.calls["double"].run(session, [2]) == 5


def test_the_rest_of_a_plugin_is_checked_too():
    with pytest.raises(TypeError, match=r"demo\.crash is declared twice"):
        plugin.call()(crash)
    with pytest.raises(TypeError, match="errors lists <class 'KeyError'>"):
        Plugin("new", "").call(errors={KeyError: "never"})(crash)
    with pytest.raises(TypeError, match="could not require"):
        Plugin("./new", "")
    with pytest.raises(TypeError, match="must declare the method batch"):
        type("Rows", (Exposed,), {"is_iterator": True})

    def at(self) -> datetime: ...

    for member in (property(at), method()(at)):
        with pytest.raises(TypeError, match="at: its result holds the type datetime"):
            type("Row", (Exposed,), {"at": member})


@pytest.mark.parametrize(
    ("later", "says"), [("Later = set", "of the type set"), ("", "'Later' is not defined")]
)
def test_a_type_that_is_defined_later_is_checked_on_loading(tmp_path, monkeypatch, later, says):
    (tmp_path / "late_plugin.py").write_text(
        "from corbie.plugin.api import Plugin\n"
        f"plugin = Plugin('late', '')\n@plugin.call()\ndef f(a: 'Later'): ...\n{later}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    point = EntryPoint("late", "late_plugin:plugin", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "_installed", lambda: {"late": point})
    with pytest.raises(Failed, match=f'"late" does not load: .*{says}'):
        registry.plugin_named("late")
    del sys.modules["late_plugin"]


def test_another_package_adds_a_plugin(tmp_path):
    example = Path(__file__).parents[2] / "examples/plugin"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=example, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "note.txt").write_text("row row row your boat", encoding="utf-8-sig")
    (tmp_path / "a.js").write_text(f'return words.count("{tmp_path}/note.txt", {{ unique: true }})')

    def run(*flags):
        command = [sys.executable, "-m", "corbie", "test", tmp_path / "a.js", *flags]
        environ = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(command, env=environ, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "output: 3" in run("--allow", "disk")
    assert f"refused: fs.read:{tmp_path}/note.txt" in run()
