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
            "b.js": "\n{\n  import fs from 'fs'\n}",
        },
    )
    problems = corbie_json("check", "main.yaml", cwd=tmp_path, status=1)
    assert [(problem["file"], problem["line"]) for problem in problems] == [
        *(("main.yaml", 3), ("main.yaml", 5), ("child.yaml", 3)),
        *(("a.js", 2), ("b.js", 3)),
    ]
    lines = corbie("check", "main.yaml", cwd=tmp_path, status=1).stdout.splitlines()
    assert lines[0].startswith("main.yaml:3: stages.a.job.alow: ")
    assert "use await import()" in lines[-1]


@pytest.mark.parametrize(
    ("main", "library", "expected"),
    [
        ("return await require('./lib.js')", "const log = 1, input = 2\nexports.a = log", []),
        ("\ufeff#!/usr/bin/env corbie\r\nrequire('./lib.js')", "#!/bin/node\r\nreturn 1", []),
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


def with_files(*files):
    return FLOW.replace("./a.js", f"{{ script: ./a.js, files: [{', '.join(files)}] }}")


@pytest.mark.parametrize(
    ("script", "files", "is_sound"),
    [
        ("require('./u.js')", {"u.js": "with (Math) if (typeof module) exports.n = PI"}, True),
        ("require('./u.js')", {"u.js": "with (Math) exports.n = PI"}, False),
        ("require('./u.js')", {"u.js": "'use strict'; with (Math) typeof module"}, False),
        ("require('./u.js')", {"u.js": "#!/bin/node\nconst input = 1, log = 2"}, True),
        ("require('./u.js')", {"u.js": "const module = 1"}, True),
        ("require('./u.js')", {"u.js": "} {"}, False),
        ("require('./rates')", {"rates.yaml": "1"}, False),
        ("require('./rates')", {"rates.json": "1"}, True),
        ("require('./lib')", {"lib/a.js": ""}, False),
        ("require('./lib/')", {"lib/index.js": ""}, True),
        ("require('./DATA.JSON')", {"DATA.JSON": '{"a": 1, "b": 2}'}, True),
        ("require('/a.js')", {}, False),
        ("try {} finally {}\nrequire('./gone')", {}, False),
        ("try { require('./gone') } finally {}", {}, False),
        ("'try {'; require('./gone')", {}, False),
        ("try { throw 1 } catch { require('./gone') }", {}, False),
        ("try { try {} catch {} require('./gone') } catch {}", {}, True),
    ],
)
def test_check_and_a_run_agree_on_require(checked, runs, script, files, is_sound):
    report = checked({"main.yaml": with_files(*files), "a.js": script, **files})
    assert (not report.problems, runs.run("main.yaml").status == "done") == (is_sound, is_sound)


def test_a_listed_file_that_lacks_its_extension_is_named(checked):
    script = "// ./rates\nrequire('./rates')"
    report = checked({"main.yaml": with_files("rates.yaml"), "a.js": script, "rates.yaml": "1"})
    assert places(report) == ["a.js:2"]
    assert report.problems[0].text.endswith('write "./rates.yaml"')


def test_what_a_script_is_given_is_listed(checked):
    files = {"in/a.js": "require('./b'); require('./c.json')", "in/b.js": "require('./d.yaml')"}
    checked({**files, "in/c.json": "1", "in/d.yaml": "quince: ["}, "in/a.js")
    [review] = check(["in/a.js"], files=["in/c.json"]).reviews
    assert list(review_lines(review))[2:] == [
        *("  is given in/b.js", "  is given in/c.json", "  needs --file in/d.yaml")
    ]
    [review] = checked({"main.yaml": with_files("in/c.json"), "a.js": ""}).reviews
    assert "    is given in/c.json" in review_lines(review)


def test_a_file_that_is_not_code_is_not_compiled(checked):
    [problem] = checked({"a.js": "require('./.env')", ".env": "quince quince"}, "a.js").problems
    assert problem.text == 'require: "./.env" is not a JavaScript, TypeScript, JSON or YAML file'


@pytest.mark.parametrize(
    ("lists", "warning"),
    [
        ("allow: [exec:curl, net:example.com]", "no network from net:example.com"),
        ("allow: [exec, network], deny: [net:example.com]", "net:example.com is denied"),
        ("allow: [exec:curl, net:example.com, network]", None),
        ("allow: [exec:sort]", None),
        ("allow: [net:example.com]", None),
    ],
)
def test_a_program_beside_a_host_is_warned_of(checked, lists, warning):
    main = FLOW.replace("./a.js", f"{{ script: ./a.js, {lists} }}")
    [review] = checked({"main.yaml": main, "a.js": ""}).reviews
    warnings = [line for line in review_lines(review) if "warning:" in line]
    assert [warning in line for line in warnings] == ([True] if warning else [])
