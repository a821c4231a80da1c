"""Pages of rows and keyed emits on the real driver: after a kill, in a retry and in a replay."""

from collections import Counter

import pytest

import corbie as api
from corbie.definitions.reader import PAGE_ROWS_MAX
from tests.support.command import corbie_json, eventually, started
from tests.support.files import lay_out

ROWS = 2 * PAGE_ROWS_MAX + 10
FILES = {
    "rows.yaml": """
        flow: rows
        stages:
          row:
            each: { blob: "${input.table}" }
            job: { script: ./row.js, input: "${Number(item.n)}" }
          last: { follows: row, job: ./last.js }
        output: ${stages.row.output.map((e) => e.output ?? "bad")}
    """,
    "row.js": "return input",
    "last.js": "return 0",
    "table.csv": "n,text\n" + "".join(f"{n},x{',extra' * (n == 1500)}\n" for n in range(ROWS)),
}
OUTPUT = ["bad" if n == 1500 else n for n in range(ROWS)]


def ended_rows(runs, id):
    ends = (entry.fields for entry in runs.entries(id) if entry.kind == "job_ended")
    return Counter(end["job"] for end in ends if end["job"][4:].isdigit())


def test_rows_in_pages_survive_a_kill(tmp_path):
    lay_out(tmp_path, FILES)
    start = "run", "start", "rows.yaml", "--input-file", "table=table.csv", "--wait"
    with started(*start, "--store", "store", cwd=tmp_path) as process:
        id = process.stdout.readline().strip()
        with api.open_store(tmp_path / "store", drive=False) as runs:
            eventually(lambda: runs.show(id).cost.jobs > PAGE_ROWS_MAX // 2)
    (run,) = corbie_json("run", "resume", id, "--store", "store", cwd=tmp_path)
    assert run["output"] == OUTPUT
    with api.open_store(tmp_path / "store", drive=False) as runs:
        assert list(ended_rows(runs, id).values()) == [1] * (ROWS - 1)


def test_a_retry_finds_the_rows_in_pages_again(tmp_path):
    lay_out(tmp_path, FILES | {"last.js": "throw new Error('not yet')"})
    start = "run", "start", "rows.yaml", "--input-file", "table=table.csv", "--wait"
    options = {"cwd": tmp_path, "env": {"CORBIE_STORE": str(tmp_path / "store")}}
    failed = corbie_json(*start, status=1, **options)[-1]
    lay_out(tmp_path, {"last.js": "return 0"})
    run = corbie_json("run", "retry", failed["id"], "--wait", **options)[-1]
    assert run["output"] == OUTPUT
    assert run["cost"]["jobs"] < 5


def test_a_replay_reads_the_pages_again(tmp_path):
    long_rows = "n,text\n" + "".join(f"{n},{'x' * 100_000}\n" for n in range(8))
    lay_out(tmp_path, FILES | {"table.csv": long_rows})
    path, recording = tmp_path / "rows.yaml", tmp_path / "run.rec"
    api.test(path, input_files={"table": tmp_path / "table.csv"}, record=recording)
    assert api.test(path, replay=recording).output == list(range(8))


@pytest.mark.parametrize(
    "source", ['Date["now"]()', "Date(0) + +new Date(...[])", "((m) => m['ran' + 'dom']())(Math)"]
)
def test_a_replay_repeats_the_clock_and_chance_however_they_are_read(source, tmp_path):
    machine = f"flow: f\nstages: {{ a: {{ job: ./a.js }} }}\noutput: ${{{source}}}"
    lay_out(tmp_path, {"f.yaml": machine, "a.js": "return 0"})
    recorded = api.test(tmp_path / "f.yaml", record=tmp_path / "run.rec")
    assert recorded.output
    assert api.test(tmp_path / "f.yaml", replay=tmp_path / "run.rec").output == recorded.output


def test_a_replay_evaluates_a_steady_expression_on_the_new_data(tmp_path):
    machine = "flow: f\nstages: { a: { job: ./a.js } }\noutput: ${Math.abs(stages.a.output)}"
    lay_out(tmp_path, {"f.yaml": machine, "a.js": "return -1"})
    api.test(tmp_path / "f.yaml", record=tmp_path / "run.rec")
    lay_out(tmp_path, {"a.js": "return -2"})
    assert api.test(tmp_path / "f.yaml", replay=tmp_path / "run.rec").output == 2


@pytest.mark.parametrize("options", ["{ key: `user ${id}` }", "{}"], ids=["keyed", "unkeyed"])
def test_emits_that_hold_a_time_start_no_item_twice_after_a_kill(options, tmp_path):
    files = {
        "f.yaml": f"""
            flow: f
            stages:
              find: {{ job: {{ script: ./find.js, allow: ["fs.read:{tmp_path}/go"] }} }}
              mail: {{ each: {{ emitted: find }}, job: {{ script: ./id.js, input: "${{item}}" }} }}
            output: ${{stages.mail.output.map((e) => e.output)}}
        """,
        "find.js": f"""
            for (const id of [1, 2, 3]) emit("user", {{ id, at: Date.now() }}, {options})
            while (!fs.exists("{tmp_path}/go"));
        """,
        "id.js": "return input.id",
    }
    lay_out(tmp_path, files)
    with started("run", "start", "f.yaml", "--wait", "--store", "store", cwd=tmp_path) as process:
        id = process.stdout.readline().strip()
        with api.open_store(tmp_path / "store", drive=False) as runs:
            eventually(lambda: runs.show(id).cost.jobs == 3)
    lay_out(tmp_path, {"go": ""})
    is_keyed = options != "{}"
    resume = "run", "resume", id, "--store", "store"
    (run,) = corbie_json(*resume, cwd=tmp_path, status=0 if is_keyed else 1)
    assert run["output"] == [1, 2, 3] if is_keyed else "{ key: value.id }" in run["error"]
    with api.open_store(tmp_path / "store", drive=False) as runs:
        jobs = [e.fields["job"] for e in runs.entries(id) if e.kind == "job_started"]
    assert sorted(jobs) == ["find", "find", "mail.0", "mail.1", "mail.2"]
