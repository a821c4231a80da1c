"""TypeScript and imports as a definition loads: where they are parsed, and where they travel."""

import os
import subprocess

import pytest

import corbie
from corbie.client.http.uploads import upload_of
from corbie.core.encoding import unpack
from corbie.definitions.uploads import load_packed
from corbie.engine.starting import load_source, request_for
from corbie.jobs.model import LoadFiles
from corbie.modules import parser
from corbie.modules.script import Script
from tests.support.files import lay_out

PROJECT = {
    "main.yaml": "flow: f\nstages: { a: { job: ./a.ts }, b: { job: ./a.ts } }\n"
    "output: { a: '${stages.a.output}', b: '${stages.b.output}' }",
    "a.ts": 'import { b } from "./lib/b.js"\nexport default b as number',
    "lib/b.ts": 'import { c } from "c"\nexport const b: number = c',
    "lib/unused.ts": "export {}",
    "vendor/c.js": 'exports.c = require("\\\nd")',
    "vendor/d.js": "module.exports = 1",
}


@pytest.fixture
def children(monkeypatch):
    """The processes that are started."""
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(parser, "_cache", {})
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    return started


@pytest.mark.parametrize("main", ["main.yaml", "a.ts"])
def test_imports_travel_with_an_upload(tmp_path, monkeypatch, children, main):
    monkeypatch.chdir(lay_out(tmp_path, PROJECT))
    definition = load_source(source := request_for(main, {}).source)
    upload = upload_of(source, definition)
    assert upload["files"].keys() == {main, "a.ts", "lib/b.ts", "vendor/c.js", "vendor/d.js"}
    parser._cache.clear()
    contents = {path: text.encode() for path, text in upload["files"].items()}
    uploaded = unpack(load_packed(LoadFiles(contents, upload["main"], upload["script"])))
    [here], [there] = definition.scripts.values(), uploaded.scripts.values()
    assert here.sources == there.sources
    assert "number" not in here.sources["a.ts"]
    # One parser served the first load and has ended. A worker's load starts none.
    assert [child.returncode for child in children] == [-9]


def test_python_gives_a_bare_script_its_imports(runs, tmp_path):
    assert runs.run(lay_out(tmp_path, PROJECT) / "a.ts").output == 1


@pytest.mark.parametrize(
    "source",
    [
        "return 1",
        "// An important export from\n// './b.js'\nreturn log('copied from \"./x.js\"')",
        "import { setTimeout } from 'node:timers/promises'",
    ],
)
def test_a_script_that_brings_no_file_is_not_parsed(tmp_path, children, source):
    [script] = corbie.load(lay_out(tmp_path, {"a.js": source}) / "a.js").scripts.values()
    assert script.sources == {"a.js": source}
    assert not children


def test_an_import_in_a_comment_leaves_the_script_and_its_key_alone(tmp_path):
    source = '// import { b } from "./b.js"\nreturn 1'
    lay_out(tmp_path, {"a.js": source, "b.js": "export const b = 1"})
    assert [*corbie.load(tmp_path / "a.js").scripts.values()] == [Script("a.js", {"a.js": source})]


def test_a_parse_that_takes_too_long_is_stopped(tmp_path, monkeypatch, children):
    boot = parser._BOOT.replace("parser.serve()", "parser.PARSE_TIMEOUT_MS = 200; parser.serve()")
    monkeypatch.setattr(parser, "_BOOT", boot)
    lay_out(tmp_path, {"a.ts": "let a: number = 1;\n" * 200_000})
    with pytest.raises(corbie.InvalidDefinition, match="too much time"):
        corbie.load(tmp_path / "a.ts")
    assert children[0].returncode is not None


@pytest.mark.parametrize("name", ["../outside.js", "@TOP@/outside.js", "./link.js", "linked"])
def test_an_import_does_not_leave_the_directory(runs, tmp_path, name):
    script = f'import a from "{name}"\nexport default a'.replace("@TOP@", str(tmp_path))
    lay_out(tmp_path, {"outside.js": "export default 1", "in/a.js": script, "in/vendor/x": ""})
    os.symlink("../outside.js", tmp_path / "in/link.js")
    os.symlink("../../outside.js", tmp_path / "in/vendor/linked.js")
    run = runs.run(tmp_path / "in/a.js")
    assert run.failure == "error"
    assert "import: " in run.error
