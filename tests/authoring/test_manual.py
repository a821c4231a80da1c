import os
import pty
import subprocess
from pathlib import Path

import pytest

from corbie.authoring import manual
from corbie.core.errors import UnknownName
from corbie.plugin.registry import BUNDLED
from tests.support.command import COMMAND, corbie, corbie_json
from tests.support.files import lay_out

DOCS = Path(__file__).parent.parent.parent / "docs"


def test_the_list_has_a_line_for_every_page():
    listed = corbie_json("manual")
    assert {line["page"] for line in listed} == {*BUNDLED, *(p.stem for p in DOCS.glob("*.md"))}
    assert all(line["summary"] for line in listed)
    assert listed[0]["page"] == "first-machine"


def test_a_pipe_gets_the_page_as_it_is_written():
    assert corbie("manual", "First", "machine").stdout == (DOCS / "first-machine.md").read_text()


def test_every_guide_has_its_place_in_the_order():
    assert set(manual._READING_ORDER) == {path.stem for path in DOCS.glob("*.md")}


def test_pictures_are_left_out(tmp_path, monkeypatch):
    lay_out(tmp_path, {"a.md": "# A\n\n![A run](images/a.png)\n\nText.\n", "images/a.png": ""})
    monkeypatch.setattr(manual, "_PAGES", tmp_path)
    assert manual.page("a") == "# A\n\nText.\n"
    assert manual.summaries()["guide"] == {"a": "Text."}


def test_a_terminal_gets_it_rendered():
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([*COMMAND, "manual", "env"], stdout=theirs, env=env) as process:
        shown = b""
        while b"name is empty" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert b"\x1b[" in shown
    assert b"```" not in shown


@pytest.mark.parametrize("asked", ["fs", "FS", "fs.read", "plugins/fs.md", "docs/plugins/fs.md#x"])
def test_a_page_is_found_by_a_link_or_a_call(asked):
    assert manual.page(asked) == (DOCS / "plugins/fs.md").read_text()


def test_a_guide_and_a_plugin_of_one_name_are_one_page():
    parts = [(DOCS / name).read_text() for name in ("secrets.md", "plugins/secrets.md")]
    assert manual.page("secrets") == "\n".join(parts)


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ("permision", '"permissions"'),
        ("A list", '"list"'),
        ("../README", "the pages are"),
        ("/etc/passwd", "the pages are"),
    ],
)
def test_an_unknown_page_suggests_one(asked, advice):
    with pytest.raises(UnknownName, match=advice):
        manual.page(asked)


def test_another_packages_plugin_has_a_page_and_types_even_beside_a_broken_one(tmp_path):
    points = "[corbie.plugins]\nwords = corbie_words:plugin\nbroken = nowhere:plugin\n"
    lay_out(tmp_path / "x-1.dist-info", {"METADATA": "Name: x\n", "entry_points.txt": points})
    env = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{DOCS.parent}/examples/plugin"}
    assert "- `words`: Counts the words in a file." in corbie("manual", env=env).stdout
    assert "does not load" in corbie("manual", "broken", env=env, status=1).stderr
    corbie("init", tmp_path, env=env)
    assert "unique?: boolean" in (tmp_path / ".corbie/corbie.d.ts").read_text()
