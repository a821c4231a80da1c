import os

import pytest

from corbie.authoring.check import check
from corbie.authoring.review import review_lines
from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out

FLOW = "flow: main\nstages:\n  a: { job: ./a.js }\n"


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """Lays files out, checks paths, and gives the report."""
    monkeypatch.chdir(tmp_path)

    def run(files, *paths):
        lay_out(tmp_path, files)
        return check(paths or ["main.yaml"])

    return run


def places(report):
    return [f"{problem.file}:{problem.line}" for problem in report.problems]


def test_all_problems_come_at_once_and_nothing_runs(tmp_path):
    lay_out(
        tmp_path,
        {
            "main.yaml": "flow: main\nstages:\n"
            "  a: { job: { script: ./a.js, alow: [] } }\n"
            "  b: { job: { machine: ./child.yaml } }\n"
            "  c: { job: ./missing.js }\n",
            "child.yaml": "flow: child\nstages:\n  a: { job: ./b.js, when: '${1 +}' }\n",
            "a.js": "while (true) {}\nlet x = = 1\n",
            "b.js": "\n\nimport fs from 'fs'\n",
        },
    )
    problems = corbie_json("check", "main.yaml", cwd=tmp_path, status=1)
    assert [(problem["file"], problem["line"]) for problem in problems] == [
        *(("main.yaml", 3), ("main.yaml", 5), ("child.yaml", 3)),
        *(("a.js", 2), ("b.js", 3)),
    ]
    lines = corbie("check", "main.yaml", cwd=tmp_path, status=1).stdout.splitlines()
    assert lines[0].startswith("main.yaml:3: stages.a.job.alow: ")
    assert "use require" in lines[-1]


@pytest.mark.parametrize(
    ("main", "library", "expected"),
    [
        ("return await require('./lib.js')", "const log = 1, input = 2\nexports.a = log", []),
        ("\ufeff#!/usr/bin/env corbie\r\nrequire('./lib.js')", "#!/bin/node\r\nreturn", []),
        ("require('./lib.js')", "\nif (true) {\n", ["lib.js:2"]),
        ("require('./lib.js')", "\nawait 1\n", ["lib.js:2"]),
        ("require('./lib.js')\r\nconst a", "", ["a.js:2"]),
        ("require('./lib.js')\nwith (input) {}", "let a\nlet a", ["a.js:2", "lib.js:2"]),
    ],
)
def test_scripts_are_compiled_as_they_would_be_run(checked, main, library, expected):
    assert places(checked({"a.js": main, "lib.js": library}, "a.js")) == expected


def test_a_directory_holds_more_than_machines(checked):
    report = checked(
        {
            "main.yaml": "flow: main\ninclude: ./base.yaml\nstages: { a: { job: ./a.js } }\n",
            "base.yaml": "flow: base\nallow: [env:A]\n",
            "alias.yml": "include: ./main.yaml\n",
            "a.js": "return 1",
            "loose.js": "return require('./lib.js')",
            "lib.js": "const log = 1",
            "data.yaml": "agent: Mozilla\naddress: 10.0.0.1\n",
            "ci.yml": "include: [{ local: x.yml }]\nstages: [build]\nagent: { type: large }\n",
            "template.yaml": "a: {{ b }\n",
            "lint.config.js": "export default []",
            "node_modules/x/index.js": "(",
            ".hidden/bad.yaml": "flow: 1 2",
        },
        ".",
    )
    assert report.problems == []
    assert [review.file for review in report.reviews] == ["alias.yml", "main.yaml", "loose.js"]
    assert report.skipped == ["ci.yml", "data.yaml", "lint.config.js", "template.yaml"]


@pytest.mark.parametrize(
    "files",
    [
        {"x.yaml": "flow: x\n"},
        {"x.yaml": "flow: x\nstagse: {}\n"},
        {"x.yaml": "flow: x\nstages: [\n"},
        {"x.yaml": b"\xef\xbb\xbfflow: x\r\nstages: {}\r\n"},
        {"x.yaml": "flow: x\nstages: {}\n".encode("utf-16")},
        {"x.yaml": '{"flow": "x", "stages": {}}'},
        {"x.js": "return ("},
        {
            "x.yaml": "flow: x\nstages: { a: { job: { machine: ./y.yaml } } }",
            "y.yaml": "flow: y\nstages: { a: { job: { machine: ./z.yaml } } }",
            "z.yaml": "flow: z\nstages: { a: { job: { machine: ./x.yaml } } }",
        },
    ],
)
def test_a_broken_machine_in_a_directory_is_found(checked, files):
    report = checked({"main.yaml": FLOW, "a.js": "", **files}, ".")
    assert any(problem.file.startswith("x.") for problem in report.problems)
    assert [review.file for review in report.reviews] == ["main.yaml"]


def test_what_is_not_there_or_not_a_file_is_a_problem(checked, tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "empty").mkdir()
    report = checked({"data.yaml": "a: 1"}, "no.yaml", "no.js", "pipe.yaml", "empty", "data.yaml")
    files = {problem.file for problem in report.problems}
    assert files == {"no.yaml", "no.js", "pipe.yaml", "empty", "data.yaml"}


def test_the_review_shows_every_job_under_its_limits(checked):
    [review] = checked(
        {
            "main.yaml": """
                statechart: main
                deny: [env]
                initial: one
                states:
                  one:
                    jobs:
                      model: { script: ./a.js, allow: ["fs.read:/a\\n    deny all"] }
                      fenced: { machine: ./agent.yaml, allow: [network], deny: [net:a.test] }
                  two: { job: { machine: ./agent.yaml, allow: [] } }
                """,
            "agent.yaml": """
                agent: helper
                model: { name: claude-x, secret: KEY }
                tools:
                  run: { job: { script: "${input.code}", allow: [exec] } }
                  pure: { job: ./a.js }
                """,
            "a.js": "",
        }
    ).reviews
    assert list(review_lines(review)) == [
        "main.yaml: statechart main",
        "  model runs a.js",
        '    allow "fs.read:/a\\n    deny all"',
        "    deny env",
        "  fenced starts agent helper",
        "    limited to network",
        "    deny net:a.test",
        "    turn runs the model claude-x",
        "      allow net:api.anthropic.com:443",
        "      allow secret:KEY@net:api.anthropic.com:443",
        "    run runs the script in ${input.code}, which is not known until then",
        "      allow exec  <-- BROAD: any program",
        "    pure runs a.js",
        "      touches nothing",
        "  two starts agent helper, listed above",
        "    limited to nothing",
    ]


def test_broad_entries_stand_out(checked):
    broad = [
        *("all", "disk", "network", "exec", "env", "net:*", "net:*:443", "net:0.0.0.0/0", "env:*"),
        *("exec:*", "fs.read:/**", "fs.write://*/**", "fs.read:/home/**", "fs.read:../../**"),
        *("secret:K@*", "secret:K@net:*", "net:${input.host}", "fs.read:${input.dir}/**"),
    ]
    narrow = [
        *("net:a.test", "net:a.test:*", "net:*.a.test", "net:${input.shop}.a.test", "env:A_*"),
        *("fs.write:**", "fs.read:.", "fs.read:/srv/a/**", "exec:jq", "secret:K@net:a.test"),
    ]
    report = checked({"main.yaml": f"{FLOW}allow: {broad + narrow}", "a.js": ""})
    assert list(report.reviews[0].jobs[0].broad) == broad


def test_a_required_file_that_the_job_lacks_is_a_problem(checked):
    script = """
        const listed = require("./listed"), html = require("html")
        try { require("./optional.js") } catch {}
        return require("./forgotten.js")
    """
    machine = "flow: main\nstages: { a: { job: { script: ./a.js, files: [./listed.js] } } }"
    report = checked({"main.yaml": machine, "a.js": script, "listed.js": "", "forgotten.js": ""})
    [problem] = report.problems
    assert problem.text.startswith('require: "./forgotten.js" is not one of the job')
    report = checked({"b.js": "\nrequire('./none.js')"}, "b.js")
    assert places(report) == ["b.js:2"]
