import re
from textwrap import dedent

import pytest

from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out

SCRIPTS = {
    "read.js": 'fs.exists(input ?? "in.txt"); env.get("HOME_TOWN")',
    "write.js": 'fs.write("out/${a}, b.txt", { text: "" })',
    "pure.js": "return 1",
    "handle.js": 'secrets.get("KEY")',
}
BEFORE = """\
    # The nightly job.
    flow: nightly
    allow: [all]  # for now

    stages:
      short: { job: ./read.js }  # one line
      block:
        job:
          script: ./write.js  # writes
          timeout: 1s
      lines:
        job:
          allow:
            # Why we need this.
            - env:HOME_TOWN  # stays
            - network
          script: ./read.js
      filled:
        job:
          script: ./read.js
          input: ${values.dir}/a
          allow: ["fs.read:${values.dir}/**", "net:${values.dir.length}"]
      pure: { job: { allow: [disk], script: ./pure.js } }
      handle: { job: { script: ./handle.js, allow: ["secret:KEY@*", "secret:KEY2@*"] } }
      never:
        when: ${false}
        job: ./read.js
      child: { job: { machine: ./child.yaml } }
    # The end.
"""
AFTER = """\
    # The nightly job.
    flow: nightly
    # for now

    stages:
      short: { job: { script: ./read.js, allow: [env:HOME_TOWN, fs.read:in.txt] } }  # one line
      block:
        job:
          script: ./write.js  # writes
          allow: ["fs.write:out/$*{a}, b.txt"]
          timeout: 1s
      lines:
        job:
          allow:
            # Why we need this.
            - env:HOME_TOWN  # stays
            - fs.read:in.txt
          script: ./read.js
      filled:
        job:
          script: ./read.js
          input: ${values.dir}/a
          allow: [env:HOME_TOWN, "fs.read:${values.dir}/**"]
      pure: { job: { script: ./pure.js } }
      handle: { job: { script: ./handle.js, allow: [secret:KEY@*] } }
      never:
        when: ${false}
        job: { script: ./read.js, allow: [all] }
      child: { job: { machine: ./child.yaml } }
    # The end.
"""
CHILD = """\
flow: child
stages:
  a: { job: &same { script: ./read.js, allow: [%s] } }
  b: { job: *same }
"""


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_writing_keeps_comments_and_layout_and_the_machine_still_runs(tmp_path, save):
    lay_out(tmp_path, {**SCRIPTS, "m.yaml": save(dedent(BEFORE)), "child.yaml": CHILD % "all"})
    here = {"cwd": tmp_path, "env": {"KEY": "k", "KEY2": "k"}}
    keys = "--secret-env", "KEY", "--secret-env", "KEY2"

    corbie("test", "m.yaml", "--value", "dir=/srv/one", *keys, "--tighten", "--write", **here)

    assert (tmp_path / "m.yaml").read_bytes().decode() == save(dedent(AFTER))
    assert (tmp_path / "child.yaml").read_text() == CHILD % "env:HOME_TOWN, fs.read:in.txt"
    corbie("test", "m.yaml", "--value", "dir=/srv/other", *keys[:2], **here)


def test_printing(tmp_path):
    machine = "flow: m\nallow: [all]\nstages: { a: { job: ./read.js } }\n"
    lay_out(tmp_path, {**SCRIPTS, "m.yaml": machine})
    printed = corbie("test", "m.yaml", "--tighten", cwd=tmp_path).stdout
    assert printed.endswith("m: stages.a.job: allow: [env:HOME_TOWN, fs.read:in.txt]\n")
    least, run = corbie_json("test", "m.yaml", "--tighten", cwd=tmp_path)
    assert least["allow"] == run["used"]
    assert (tmp_path / "m.yaml").read_text() == machine
    flags = "--input", '"my file"', "--allow", "all", "--tighten"
    printed = corbie("test", "read.js", *flags, cwd=tmp_path).stdout
    assert printed.endswith("--allow env:HOME_TOWN --allow 'fs.read:my file'\n")
    assert "ends done" in corbie("test", "read.js", "--tighten", cwd=tmp_path, status=1).stderr


def test_a_list_that_cannot_be_rewritten_in_place_changes_nothing(tmp_path):
    machine = "flow: m\ninclude: ./shared.yaml\nstages: { a: { job: ./read.js } }\n"
    lay_out(tmp_path, {**SCRIPTS, "m.yaml": machine, "shared.yaml": "allow: [all]\n"})
    done = corbie("test", "m.yaml", "--tighten", "--write", cwd=tmp_path, status=1)
    assert "nothing was written" in done.stderr
    assert (tmp_path / "m.yaml").read_text() == machine


def tightened(directory, machine, files):
    """The machine's text once it is tightened. It must run as before, and need nothing more."""
    lay_out(directory, {**SCRIPTS, **files, "m.yaml": machine})
    before = (directory / "m.yaml").read_text()
    *_, first = corbie_json("test", "m.yaml", "--tighten", "--write", cwd=directory)
    after = (directory / "m.yaml").read_text()
    *_, second = corbie_json("test", "m.yaml", "--tighten", "--write", cwd=directory)
    assert second.get("output") == first.get("output")
    assert (directory / "m.yaml").read_text() == after
    assert sorted(re.findall("# .*", after)) == sorted(re.findall("# .*", before))
    return after


LAYOUTS = """
    statechart: m
    initial: a
    allow: # one
      - env # two
      # three
      - "fs.read:/a#b"
    meta:
      base: &base { script: ./pure.js, allow: [all] }
    states:
      a:
        jobs:
          merged: { <<: *base }
          included:
            include: ./job.yaml
          lines:
            script: ./read.js
            allow: &broad
            - disk # four
            - network # five
          alias: { script: ./pure.js, allow: *broad }
          brackets: {
            script: ./pure.js, # six
            allow: [all, # seven
              disk] }
          single:
            allow: all # eight
            script: ./write.js
          inline:
            machine:
              flow: inner
              allow: [all] # nine
              stages: { b: { job: ./read.js } }
        on: { done: z }
      z: { end: done }
"""


def test_no_layout_loses_a_comment(tmp_path):
    after = tightened(tmp_path, LAYOUTS, {"job.yaml": "script: ./pure.js\nallow: [all]\n"})
    [review] = corbie_json("check", "m.yaml", cwd=tmp_path)
    reads = ["env:HOME_TOWN", "fs.read:in.txt"]
    assert {job["job"]: job["allow"] for job in review["jobs"] if job["allow"]} == {
        "lines": reads,
        "single": ["fs.write:out/$*{a}, b.txt"],
        "b": reads,
    }, after


def test_a_list_that_an_anchor_shares_with_a_deny_is_not_changed(tmp_path):
    machine = """
        flow: m
        stages:
          a:
            job:
              script: ./read.js
              allow: &list
                - env
                - disk
          b: { job: { script: ./pure.js, deny: *list } }
    """
    before = (lay_out(tmp_path, {**SCRIPTS, "m.yaml": machine}) / "m.yaml").read_text()
    done = corbie("test", "m.yaml", "--tighten", "--write", cwd=tmp_path, status=1)
    assert "through an anchor" in done.stderr
    assert (tmp_path / "m.yaml").read_text() == before


@pytest.mark.parametrize(
    ("script", "broad", "least"),
    [
        ('fs.write(`out/${crypto.uuid()}.txt`, { text: "" })', "all", "fs.write:out/*.txt"),
        ('fs.write(`${Math.random()}/a.txt`, { text: "" })', "all", "fs.write:*/a.txt"),
        ('fs.write(`@/${Date.now()}.log`, { text: "" })', "all", "fs.write:@/*.log"),
        ('fs.exists("@"); fs.read("@/a.txt")', "all", "fs.read:@ fs.read:@/a.txt"),
        ('fs.list("@")', "all", "fs.read:@ fs.read:@/*"),
        ('fs.list("@/none")', "all", "fs.read:@/none fs.read:@/none/*"),
        ('fs.list("@", { deep: true })', "all", "fs.read:@/**"),
        ('fs.list("@")', "fs.read:@ fs.read:@/*.txt env", "fs.read:@ fs.read:@/*.txt"),
        (
            'fs.write("a", { text: "" }); return fs.list(".").length',
            "all",
            "fs.read:* fs.read:. fs.write:a",
        ),
        (
            'fs.mkdir(`t/${crypto.uuid()}/x`); fs.remove("t", { deep: true })',
            "all",
            "fs.write:t/**",
        ),
        (
            'return exec.run("cat", { args: ["@/a.txt"] }).out',
            "exec env fs.read:@/**",
            "exec:cat fs.read:@/**",
        ),
        ('return exec.run("cat", { args: ["@/a.txt"] }).out', "all", "disk exec:cat network"),
    ],
)
def test_the_list_serves_the_next_run_and_never_grows(tmp_path, script, broad, least):
    data = lay_out(tmp_path / "data", {"a.txt": "text"})
    (data / "none").mkdir()
    script, broad, least = (text.replace("@", str(data)) for text in (script, broad, least))
    machine = f"flow: m\nstages: {{ a: {{ job: {{ script: ./a.js, allow: {broad.split()} }} }} }}"
    tightened(tmp_path, machine, {"a.js": script})
    [review] = corbie_json("check", "m.yaml", cwd=tmp_path)
    assert sorted(review["jobs"][0]["allow"]) == least.split()


def test_a_job_that_failed_halfway_keeps_its_list(tmp_path):
    machine = """
        flow: m
        stages: { a: { job: { script: ./a.js, allow: [disk] } } }
        output: ${stages.a.failed}
    """
    assert "[disk]" in tightened(tmp_path, machine, {"a.js": 'fs.read("x"); fs.read("y")'})
