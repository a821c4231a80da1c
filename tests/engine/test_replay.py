import zipfile

import cbor2
import pytest
from msgspec.structs import replace

import corbie
from corbie.core.encoding import pack, unpack
from corbie.core.errors import CorbieError, UsageError
from corbie.core.values import Blob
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


def replayed(directory, files, changes=None, **options):
    """`m.yaml`'s run, and its replay after some files have changed."""
    lay_out(directory, files)
    run = corbie.test(directory / "m.yaml", record=directory / "rec", **options)
    lay_out(directory, changes or {})
    return run, corbie.test(directory / "m.yaml", replay=directory / "rec")


@pytest.mark.parametrize(
    ("before", "after", "says"),
    [
        ("allow: [all]", "allow: [env:A]", None),
        ("allow: [env]", "allow: []", "it used env:A, which its lists no longer allow"),
        ("allow: [env]", "allow: [env], deny: [env:*]", "no longer allow"),
        ("allow: []", "allow: [env:A]", "it was refused env:A, which its lists now allow"),
        ("allow: []", "allow: [env:B]", "env:A is not allowed"),
    ],
)
def test_a_changed_list_is_judged(tmp_path, before, after, says):
    machine = "flow: m\nstages: { a: { job: { script: ./a.js, %s } } }"
    files = {"m.yaml": machine % before, "a.js": 'env.get("A")'}
    _, again = replayed(tmp_path, files, {"m.yaml": machine % after})
    assert says in again.error if says else again.status == "done"


def test_a_job_that_no_longer_runs_is_named(tmp_path):
    machine = "flow: m\nstages: { a: { job: ./a.js }, b: { job: ./a.js, when: '${%s}' } }"
    files = {"m.yaml": machine % "true", "a.js": "crypto.uuid()"}
    with pytest.raises(CorbieError, match=r"b: differs .* did not run, but called crypto.uuid\(\)"):
        replayed(tmp_path, files, {"m.yaml": machine % "false"})


def test_a_timer_wins_the_race_that_it_won(tmp_path):
    machine = """
        statechart: m
        initial: work
        states:
          work:
            job: { script: ./slow.js, allow: [exec:sleep] }
            timers: { tick: 500ms }
            on: { tick: { send: { to: parent, event: tick } }, done: end }
          end: { end: done }
    """
    top = """
        flow: m
        stages: { a: { job: { machine: ./chart.yaml } } }
        output: ${stages.a.emitted.length}
    """
    files = {"m.yaml": top, "chart.yaml": machine, "slow.js": 'exec.run("sleep", { args: [0.8] })'}
    run, again = replayed(tmp_path, files)
    assert again.output == run.output == 1


def test_items_that_never_began_do_not_hide_a_failure(tmp_path):
    machine = """
        flow: m
        stages:
          a:
            each: { items: "${[...Array(200).keys()]}", concurrency: 2 }
            job: { script: ./a.js, input: "${item}", allow: [exec:sleep] }
    """
    script = """
        if (input) return exec.run("sleep", { args: [0.3] }).status
        for (let i = 0; i < 1e7; i++);
        throw new Error("the cause")
    """
    run, again = replayed(tmp_path, {"m.yaml": machine, "a.js": script})
    assert again.error == run.error
    assert "the cause" in run.error


def test_every_kind_of_argument_and_reply_is_replayed(tmp_path):
    script = """
        const bytes = new Uint8Array(4), big = blobs.make("x".repeat(3e6))
        emit("made", big)
        let code
        try { yaml.parse(NaN) } catch (error) { code = error.code }
        const copy = blobs.read(blobs.make(bytes), { as: "bytes" })
        return [code, copy, blobs.read(blobs.make([2n ** 70n, new Date(), -0])), big]
    """
    files = {"m.yaml": "flow: m\nstages: { a: { job: ./a.js } }", "a.js": script}
    run, again = replayed(tmp_path, files)
    assert (run.error, again.output) == (None, run.output)
    command.corbie("test", "m.yaml", "--replay", "rec", "--save", "out", cwd=tmp_path)
    assert sorted(path.stat().st_size for path in (tmp_path / "out").iterdir()) == [4, 3_000_000]


def test_a_secret_is_not_recorded_in_part_and_a_short_one_spoils_nothing(tmp_path):
    machine = "flow: m\nstages: { look: { job: { script: ./a.js, allow: [disk] } } }"
    script = f'blobs.make("x".repeat(132) + fs.read("{tmp_path}/key"))'
    lay_out(tmp_path, {"m.yaml": machine, "a.js": script, "key": SECRET})
    corbie.test(tmp_path / "m.yaml", record=tmp_path / "rec", secrets={"KEY": SECRET})
    assert SECRET[:6].encode() not in contents_of(tmp_path / "rec")
    run, again = replayed(tmp_path, {"a.js": "return crypto.uuid()"}, secrets={"KEY": "look"})
    assert again.output == run.output


def with_entry(recording, entry):
    next(iter(recording.jobs.values())).tape.entries.append(entry)
    return recording


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r: pack(r)[:-9],
        lambda r: pack([1]),
        lambda r: pack(replace(r, ids={})),
        lambda r: pack(replace(r, ids={"": "../elsewhere"})),
        lambda r: pack(replace(r, jobs={"script 1": 3})),
        lambda r: pack(replace(r, order=replace(r.order, values=[1]))),
        lambda r: pack(replace(r, order=replace(r.order, input=Blob("../key", 1, "")))),
        lambda r: pack(replace(r, order=replace(r.order, input={1, 2}))),
        lambda r: pack(with_entry(r, b"\xff")),
        lambda r: pack(with_entry(r, cbor2.dumps([[[]]] * 2, value_sharing=True))),
        lambda r: pack(r).replace(b"secret_names", b"secret_games"),
    ],
)
def test_a_recording_that_is_damaged_is_refused(tmp_path, spoil):
    script = lay_out(tmp_path, {"a.js": "return input"}) / "a.js"
    corbie.test(script, record=tmp_path / "rec")
    recording = unpack(contents_of(tmp_path / "rec"))
    with zipfile.ZipFile(tmp_path / "rec", "w") as archive:
        archive.writestr("recording.cbor", spoil(recording))
    with pytest.raises(UsageError, match="is not a recording, or is damaged"):
        corbie.test(script, replay=tmp_path / "rec")


def test_another_zip_file_is_not_replaced(tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.jpg", "")
    with pytest.raises(UsageError, match="will not be replaced"):
        corbie.test(lay_out(tmp_path, {"a.js": ""}) / "a.js", record=tmp_path / "photos.zip")
