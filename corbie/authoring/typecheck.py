"""Runs the TypeScript compiler over scripts.

No setting allows `return` at the top of a file, and the compiler does not look into what such a
statement returns. So a plain script is checked as a copy, wrapped in the function that it really
is. TypeScript and ES modules are checked where they lie, so that their imports bring their types.
Those that prove to `return` are checked again, as copies that `throw` instead.
"""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from corbie.authoring.programs import Programs
from corbie.authoring.syntax import ScriptFile
from corbie.authoring.typescript import COMPILER_OPTIONS, declarations
from corbie.core.errors import CorbieError, Problem
from corbie.modules.script import is_typescript

_HEAD = "async function script(requireFile, module, exports)"
# The copies lie apart from the files that they require, so the compiler must not look.
_FILE_REQUIRED = re.compile(r"""\brequire(?=\s*\(\s*["'`]\.)""")
_MODULE_STATEMENT = re.compile(r"""(?m)^(?:import[\s{*"']|export[\s{*])""")
_FINDING = re.compile(r"(?m)^(.+?)\((\d+),(\d+)\): error TS(\d+): (.*(?:\n .*)*)")
_OWN_FILES = ("tsconfig.json", "corbie.d.ts")
_RETURN_AT_TOP = 1108
# A module has no types, as a vendored one has none. `check` itself finds those that do not exist.
_NO_TYPES = (2307, 2882, 7016)


class _Finding(NamedTuple):
    file: str
    line: int
    column: int
    code: int
    text: str


def type_problems(scripts: list[ScriptFile], directories: Sequence[Path]) -> list[Problem]:
    """No program is taken from `directories`, which are the machines', or from beside a script."""
    programs = Programs([*directories, *(Path(script.file).parent for script in scripts)])
    if not (compiler := programs.find("tsc")):
        raise CorbieError(
            "--types needs tsc on the PATH, outside the machine's directory; "
            "get it: npm install --global typescript"
        )
    if not scripts:
        return []
    sources = {script.file: script.source for script in scripts}
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(os.path.realpath(temporary))
        checked: dict[str, Path] = {}
        for n, (file, source) in enumerate(sources.items()):
            if is_typescript(file) or _MODULE_STATEMENT.search(source):
                checked[file] = Path(os.path.abspath(file))
            else:
                body = re.sub("^#!", "//", _FILE_REQUIRED.sub("requireFile", source))
                checked[file] = directory / f"{n}.js"
                checked[file].write_text(f"{_HEAD} {{{body}\n}}", "utf-8")  # No line moves.
        findings = _compile(programs, compiler, directory, checked)
        returns = [finding for finding in findings if finding.code == _RETURN_AT_TOP]
        for file in {finding.file for finding in returns}:
            text = checked[file].read_text("utf-8-sig")
            checked[file] = directory / "copies" / checked[file].relative_to("/")
            checked[file].parent.mkdir(parents=True, exist_ok=True)
            places = [finding for finding in returns if finding.file == file]
            checked[file].write_text(_throwing(text, places), "utf-8")
        if returns:
            findings = _compile(programs, compiler, directory, checked)
    order = {file: n for n, file in enumerate(sources)}
    return [
        Problem(finding.file, finding.line, "script", " ".join(finding.text.split()))
        for finding in sorted(findings, key=lambda finding: (order[finding.file], *finding[1:]))
        if finding.code not in (_RETURN_AT_TOP, *_NO_TYPES)
    ]


def _compile(
    programs: Programs, compiler: str, directory: Path, checked: dict[str, Path]
) -> list[_Finding]:
    """`checked` gives, for each file's name, the path that stands for it."""
    # With these roots a copy imports the files that lie beside its original.
    options = {**COMPILER_OPTIONS, "checkJs": True, "rootDirs": ["copies", "/"]}
    project = {"compilerOptions": options, "files": ["corbie.d.ts", *map(str, checked.values())]}
    (directory / "tsconfig.json").write_text(json.dumps(project), "utf-8")
    (directory / "corbie.d.ts").write_text(declarations(), "utf-8")
    command = [compiler, "--project", ".", "--pretty", "false"]
    done = programs.run(command, directory)
    found = _FINDING.findall(done.stdout)
    if done.returncode and all(Path(path).name in _OWN_FILES for path, *_ in found):
        raise CorbieError(f"tsc failed: {(done.stdout + done.stderr).strip()}")
    files = {str(path): file for file, path in checked.items()}
    return [
        _Finding(file, int(line), int(column), int(code), text)
        for path, line, column, code, text in found
        if (file := files.get(os.path.normpath(directory / path)))
    ]


def _throwing(text: str, returns: list[_Finding]) -> str:
    lines = text.split("\n")
    for _, line, column, *_ in returns:
        units = lines[line - 1].encode("utf-16-le")  # The compiler counts columns in these.
        before = units[: 2 * (column - 1)].decode("utf-16-le")
        rest = lines[line - 1][len(before) :]
        is_bare = re.match(r"return\s*(?:[;}]|//|$)", rest)
        lines[line - 1] = before + re.sub("^return", "void 0" if is_bare else "throw ", rest)
    return "\n".join(lines)
