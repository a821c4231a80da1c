"""What Node makes of the scripts in node/, which a language model wrote as it would for Node.

cases.json has each script's `input`, and the `output` and `log` that Node gave. After adding a
script and its input, fill those in with `python -m tests.scripts.reference`.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.scripts.api import Api
from tests.support.site import serve

HERE = Path(__file__).parent
SCRIPTS = HERE / "node"
CASES = json.loads((HERE / "cases.json").read_text())
NODE = shutil.which("node")
TSC = shutil.which("tsc", path=HERE.parents[1] / "node_modules/.bin")


def input_of(name, server):
    return json.loads(json.dumps(CASES[name]["input"]).replace("@BASE@", server.url))


def compile_scripts(directory):
    """Writes every script to `directory` as JavaScript."""
    for path in SCRIPTS.glob("*.js"):
        shutil.copy(path, directory)
    options = ["--noCheck", "--target", "es2022", "--module", "preserve", "--outDir", directory]
    subprocess.run([TSC, *options, *SCRIPTS.glob("*.ts")], cwd=directory, check=True)


def run_in_node(name, directory):
    script = Path(directory, name).with_suffix(".js")
    with serve(handler=Api) as server:
        printed = subprocess.check_output(
            [NODE, HERE / "run_in_node.mjs", script, json.dumps(input_of(name, server))],
            env={"PATH": os.environ["PATH"], "TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        )
    return json.loads(printed)


def main():
    with tempfile.TemporaryDirectory() as directory:
        compile_scripts(directory)
        cases = {name: CASES[name] | run_in_node(name, directory) for name in sorted(CASES)}
    (HERE / "cases.json").write_text(json.dumps(cases, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
