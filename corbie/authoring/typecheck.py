"""Runs the TypeScript compiler over scripts.

It cannot check them where they lie, because it has no setting that allows `return` at the top of a
file. So it gets copies in which each script is the function that it really is.
"""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from corbie.authoring.syntax import ScriptFile
from corbie.authoring.typescript import COMPILER_OPTIONS, declarations
from corbie.core.errors import CorbieError, Problem

_HEAD = "async function script(requireFile, module, exports)"
# The copies lie apart from the files that they require, so the compiler must not look.
_FILE_REQUIRED = re.compile(r"""\brequire(?=\s*\(\s*["'`]\.)""")
_FINDING = re.compile(r"(?m)^(\d+)\.js\((\d+),\d+\): error TS\d+: (.*(?:\n .*)*)")


def type_problems(scripts: list[ScriptFile]) -> list[Problem]:
    if not (compiler := shutil.which("tsc")):
        raise CorbieError("--types needs tsc on the PATH; get it: npm install --global typescript")
    if not scripts:
        return []
    sources = list({script.file: script.source for script in scripts}.items())
    with tempfile.TemporaryDirectory() as directory:
        files = {
            "tsconfig.json": json.dumps({"compilerOptions": {**COMPILER_OPTIONS, "checkJs": True}}),
            "corbie.d.ts": declarations(),
        }
        for n, (_, source) in enumerate(sources):
            body = re.sub("^#!", "//", _FILE_REQUIRED.sub("requireFile", source))
            files[f"{n}.js"] = f"{_HEAD} {{{body}\n}}"  # No line moves.
        for name, text in files.items():
            Path(directory, name).write_text(text, encoding="utf-8")
        command = [compiler, "--project", ".", "--pretty", "false"]
        done = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")
    findings = sorted((int(n), int(line), text) for n, line, text in _FINDING.findall(done.stdout))
    if done.returncode and not findings:
        raise CorbieError(f"tsc failed: {(done.stdout + done.stderr).strip()}")
    return [
        Problem(sources[n][0], line, "script", " ".join(text.split())) for n, line, text in findings
    ]
