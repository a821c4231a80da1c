import zipfile

import pytest

import corbie
from tests.support import command
from tests.support.files import lay_out
from tests.support.site import serve

SECRET = "elderflower-cordial"
FILES = {
    "main.yaml": """
        flow: main
        allow: [all, "secret:KEY@*"]
        stages:
          look: { job: { script: ./look.js, input: "${input}" } }
          each: { each: [1, 2], job: { machine: ./child.yaml, input: { n: "${Math.random()}" } } }
        output: ["${stages.look.output}", "${stages.each.output}", "${[Date.now(), run.id]}"]
    """,
    "child.yaml": """
        flow: child
        stages: { dice: { job: { script: ./dice.js, restart: { limit: 30, delay: 1ms } } } }
        output: ["${stages.dice.output}", "${run.id}", "${input.n}"]
    """,
    "dice.js": """
        if (Math.random() < 0.5) throw new Error("again")
        return [job.name, job.request, Math.random(), Date.now(), crypto.uuid()]
    """,
    "look.js": """
        const page = http.get(input.url, { headers: { "X-Key": secrets.get("KEY") } }).body
        let missing
        try { fs.read("none") } catch (e) { missing = e.code }
        return [
          page, missing, fs.read(input.path), exec.run("date", { args: ["+%N"] }).out,
          html.parse("<p>a<p>b").all("p").map((p) => p.text),
          Array.from(blobs.items(input.table)), blobs.make(String(Math.random())), input.table,
        ]
    """,
    "note.txt": "first",
    "table.csv": "a,b\n1,2\n",
}


@pytest.fixture
def recorded(tmp_path):
    """A run that was recorded. Its server is then stopped, and its files are gone."""
    lay_out(tmp_path, FILES)
    with serve() as site:
        run = corbie.test(
            tmp_path / "main.yaml",
            input={"url": f"http://{site.address}/echo", "path": str(tmp_path / "note.txt")},
            input_files={"table": tmp_path / "table.csv"},
            secrets={"KEY": SECRET},
            record=tmp_path / "run.rec",
        )
    assert run.status == "done", run.error
    (tmp_path / "note.txt").unlink()
    (tmp_path / "table.csv").unlink()
    return run


def contents_of(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_a_replay_gives_the_same_output_and_holds_no_secret(recorded, tmp_path):
    again = corbie.test(tmp_path / "main.yaml", replay=tmp_path / "run.rec")
    assert (again.output, again.used) == (recorded.output, recorded.used)
    assert "[secret KEY]" in again.output[0][0]
    assert SECRET.encode() not in contents_of(tmp_path / "run.rec")


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"none"', '"other"', 'call 3 is fs.read("other"), but was fs.read("none")'),
        ("return [", "return; [", "it ends without call 4, which was fs.read("),
        ("input.table,\n", 'fs.exists("x"),\n', 'is fs.exists("x"), but there was none'),
    ],
)
def test_the_first_call_that_differs_is_named(recorded, tmp_path, old, new, says):
    lay_out(tmp_path, {"look.js": FILES["look.js"].replace(old, new)})
    run = corbie.test(tmp_path / "main.yaml", replay=tmp_path / "run.rec")
    assert run.error.startswith("look: differs from the recording: ")
    assert says in run.error


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ('fs.read("x")', {}),
        ('exec.run("sleep", { args: [30] })', {"allow": ["exec"], "timeout": "300ms"}),
        ("throw new Error(crypto.uuid())", {}),
    ],
)
def test_a_failure_can_be_replayed(tmp_path, source, options):
    script = lay_out(tmp_path, {"a.js": source}) / "a.js"
    run = corbie.test(script, record=tmp_path / "rec", **options)
    again = corbie.test(script, replay=tmp_path / "rec")
    assert run.status == "failed"
    assert (again.failure, again.error, again.fix) == (run.failure, run.error, run.fix)


def test_a_secret_that_reaches_a_job_without_it_is_not_recorded(tmp_path):
    lay_out(tmp_path, {"a.js": f'return fs.read("{tmp_path}/key").length', "key": SECRET})
    options = {"allow": ["disk"], "secrets": {"KEY": SECRET}, "input": SECRET}
    corbie.test(tmp_path / "a.js", record=tmp_path / "rec", **options)
    assert SECRET.encode() not in contents_of(tmp_path / "rec")


def test_on_the_command_line(tmp_path):
    lay_out(tmp_path, {"a.js": 'fs.write(input, { text: "x" }); return crypto.uuid()', "b": "no"})
    flags = "--allow", "disk", "--input", f'"{tmp_path}/made"'
    (run,) = command.corbie_json("test", "a.js", *flags, "--record", "rec", cwd=tmp_path)
    (tmp_path / "made").unlink()
    (again,) = command.corbie_json("test", "a.js", "--replay", "rec", cwd=tmp_path)
    assert again["output"] == run["output"]
    assert not (tmp_path / "made").exists()
    for words, cause in [
        (["--replay", "b"], "not a recording"),
        (["--record", "b"], "will not be replaced"),
        (["--replay", "rec", *flags], "takes only a file"),
    ]:
        assert cause in command.corbie("test", "a.js", *words, cwd=tmp_path, status=2).stderr
