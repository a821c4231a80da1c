"""`check` against real runs, on generated trees of files that require each other."""

import json
import posixpath
import random

import pytest

from corbie.authoring.check import check
from corbie.client.http.uploads import upload_of
from corbie.core.encoding import unpack
from corbie.definitions.uploads import load_packed
from corbie.engine.starting import FileFlags, load_source, request_for
from corbie.jobs.model import LoadFiles
from corbie.modules.resolving import Modules
from tests.support.files import lay_out

CODE = ["a.js", "a.cjs", "B.JS", "lib.js", "lib/index.js", "lib/a.js", "lib/deep/c.js", "index.js"]
DATA = ["a.json", "rates.yaml", "rates.json", "DATA.JSON", "lib/d.yml", "lib/deep/c.json"]
OTHER = ["notes.txt", "rates", "../outside.js"]

FORMS = [
    "require({})",
    "require(/* why */ {})",
    "try {{}} finally {{}} require({})",
    "try {{ require({}) }} finally {{}}",
    "try {{ throw 1 }} catch {{ require({}) }}",
    "try {{ require({}) }} catch {{}}",
    "try {{ try {{}} catch {{}} require({}) }} catch {{}}",
    "// require({})",
    "void `require({})`",
]


def request(rng, importer, present):
    """One of the ways to spell a path, usually of a file that exists."""
    target = rng.choice(present if rng.random() < 0.85 else CODE + DATA + OTHER)
    path = posixpath.relpath(f"/top/{target}", posixpath.dirname(f"/top/{importer}"))
    path = path if path.startswith("../") else rng.choice(["./", "./", "./x/../"]) + path
    spellings = [posixpath.splitext(path)[0], path.removesuffix("index.js"), f"/{target}"]
    return json.dumps(rng.choices([path, *spellings], [10, 4, 3, 0.5])[0])


def tree(rng):
    """Libraries catch their failed requires, since `check` lets a library lack a file."""
    present = rng.sample(CODE, 5) + rng.sample(DATA, 3) + rng.sample(OTHER, 1)
    files = dict.fromkeys(present, "1")
    for path in filter(CODE.__contains__, present):
        lines = [f"try {{ require({request(rng, path, present)}) }} catch {{}}" for _ in range(2)]
        umd = "with (Math) typeof module" if rng.random() < 0.3 else ""
        files[path] = ";\n".join([f"loaded.push({json.dumps(path)})", umd, *lines])
    forms = rng.choices(FORMS, k=4)
    lines = [form.format(request(rng, "main.js", present)) for form in forms]
    return files | {"main.js": ";\n".join(["globalThis.loaded = []", *lines, "return loaded"])}


def assert_agreement(report, run):
    assert (run.status == "done") == (not report.problems), (report.problems, run.error)
    if report.problems:
        first = report.problems[0]
        assert f"at line {first.line}," in run.error
        assert first.text.split('"')[1] in run.error


@pytest.mark.parametrize("seed", range(40))
def test_check_predicts_a_job(runs, tmp_path, monkeypatch, seed):
    files = tree(rng := random.Random(seed))
    listed = [path for path in files if path in CODE + DATA and rng.random() < 0.9]
    job = {"script": "./main.js", "files": listed}
    files["main.yaml"] = json.dumps({"flow": "f", "stages": {"a": {"job": job}}})
    monkeypatch.chdir(lay_out(tmp_path / "top", files))
    report, run = check(["main.yaml"]), runs.run("main.yaml")
    assert_agreement(report, run)
    assert all(problem.text in run.error for problem in report.problems[:1])


@pytest.mark.parametrize("seed", range(40, 80))
def test_check_predicts_a_bare_script(runs, tmp_path, monkeypatch, seed):
    monkeypatch.chdir(lay_out(tmp_path / "top", files := tree(random.Random(seed))))
    report = check(["main.js"])
    # A script with problems has no review, so it is given every data file.
    given = report.reviews[0].needs if report.reviews else [path for path in files if path in DATA]
    run = runs.run("main.js", files=FileFlags(given))
    assert_agreement(report, run)
    if report.reviews:
        assert sorted(run.output) == report.reviews[0].files


@pytest.mark.parametrize("seed", range(80, 90))
def test_a_server_loads_the_same_files_from_an_upload(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(lay_out(tmp_path / "top", files := tree(random.Random(seed))))
    given = FileFlags(path for path in files if path in DATA)
    definition = load_source(source := request_for("main.js", {"files": given}).source)
    upload = upload_of(source, definition)
    contents = {path: text.encode() for path, text in upload["files"].items()}
    uploaded = unpack(load_packed(LoadFiles(contents, upload["main"], upload["script"])))
    [here], [there] = definition.scripts.values(), uploaded.scripts.values()
    assert (here.sources, Modules(here).paths()) == (there.sources, Modules(there).paths())


def test_data_is_found_behind_a_file_that_cannot_be_required(tmp_path, monkeypatch):
    files = {"main.js": "require('./rates')", "rates": "text", "rates.json": "1"}
    monkeypatch.chdir(lay_out(tmp_path, files))
    assert [review.needs for review in check(["main.js"]).reviews] == [["rates.json"]]
