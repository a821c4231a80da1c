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
