"""Finds the machines among some files and directories, and all that is wrong with them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path

import msgspec

from corbie.authoring.review import Review, review_of
from corbie.authoring.syntax import Importer, ScriptFile, engine_problems
from corbie.core.errors import InvalidDefinition, Problem, UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import DEFINITION_BYTES_MAX
from corbie.definitions.context import LoadContext
from corbie.definitions.fields import TYPES
from corbie.definitions.files import DiskFiles, Unreadable
from corbie.definitions.load import load_from
from corbie.definitions.model import Definition
from corbie.engine.starting import FileFlags, load_source, request_for
from corbie.formats.yaml.reader import YamlError, parse_yaml
from corbie.modules.graph import ModuleGraph
from corbie.modules.resolving import VENDOR_DIRECTORY, Modules, find_module
from corbie.modules.script import is_data, is_script
from corbie.sandbox.host import BUILT_IN

_SKIPPED_SHOWN_MAX = 10
_FOREIGN_DIRECTORIES = ("node_modules", "__pycache__", "site-packages")
_TYPE_KEY = re.compile(rf"""(?m)(?:^|[{{,]\s*)["']?(?:{"|".join(TYPES)})["']?\s*:""")
_INCLUDE_KEY = re.compile(r"""(?m)(?:^|[{,]\s*)["']?include["']?\s*:""")
_EXPORT = re.compile(r"(?m)^export[\s{*]")
_OUTPUT = re.compile(r"(?m)^(?:export\s+default\b|export\s*=|(?:if\b.*\)\s*)?return\b)")
_OTHER_TOOLS_FILE = re.compile(r"\.(?:config|d)\.[cm]?[jt]s$")


class Report(msgspec.Struct):
    problems: list[Problem]
    reviews: list[Review]
    """One for each machine or script that has no problem."""
    skipped: list[str]
    """Files in a directory that are neither a machine nor used by one."""

    def skipped_text(self) -> str:
        shown, rest = self.skipped[:_SKIPPED_SHOWN_MAX], self.skipped[_SKIPPED_SHOWN_MAX:]
        more = f" and {len(rest):,} more" if rest else ""
        return f"not machines, so not checked: {', '.join(shown)}{more}"


class _Candidate(DiskFiles):
    """A file that may be a machine or a script, and what came of loading it."""

    def __init__(self, path: Path, root: Path | None) -> None:
        super().__init__(path, Path(), root, is_script=is_script(str(path)))
        self.path = path
        self.root = root
        self.real = str(self.directory / self.main)
        self.texts: dict[str, str] = {}
        """Every file that was read for it."""
        self.modules = ModuleGraph()
        self.definition: Definition | None = None
        self.problems: list[Problem] = []

    def read(self, path: str, bytes_max: int) -> bytes:
        contents = super().read(path, bytes_max)
        self.texts[path] = contents.decode(json.detect_encoding(contents), errors="replace")
        return contents

    def own_text(self) -> str:
        try:
            self.read(self.main, DEFINITION_BYTES_MAX)
        except Unreadable:
            return ""
        return self.texts[self.main]

    def load(self, files: Sequence[str] = ()) -> "_Candidate":
        try:
            if is_script(str(self.path)):
                source = request_for(self.path, {"files": FileFlags(files)}).source
                assert source
                self.definition = load_source(source, root=self.root, modules=self.modules)
            else:
                self.definition = load_from(LoadContext(self, self.modules), self.main)
        except InvalidDefinition as error:
            self.problems = error.problems
        return self

    def scripts(self) -> list[ScriptFile]:
        graph = self.modules

        def file(path: str, is_required: bool) -> ScriptFile:
            is_imported = is_required and path in graph.imported
            return ScriptFile(self.shown(path), graph.files[path], is_required, is_imported)

        if self.definition is None:
            paths = [(path, path in graph.imported) for path in graph.files if is_script(path)]
        else:
            scripts = self.definition.scripts.values()
            paths = [(path, path != script.main) for script in scripts for path in script.sources]
        return [
            file(path, is_required)
            for path, is_required in paths
            if not path.startswith(BUILT_IN) and path not in graph.packages
        ]

    def importers(self) -> list[Importer]:
        """Its scripts that name a module which only the engine can look for, or look into."""
        found = []
        for script in self.definition.scripts.values() if self.definition else ():
            names = [[edge.request, edge.line] for edge in self.modules.required_names(script.main)]
            if names or self.modules.may_import(script.main):
                found.append(Importer(script, names, self.shown))
        return found

    def unresolved(self) -> tuple[list[Problem], list[str]]:
        """The files that its scripts require but lack, and those that `--file` can supply.

        A missing file is a problem only in an import statement, or in a job's own script if no
        `catch` expects it: a library may require files in code that is never called.
        """
        problems, needed = [], set()
        is_bare = is_script(str(self.path))
        for script in self.definition.scripts.values() if self.definition else ():
            for edge, error in self.modules.unresolved(script):
                path, request, text = edge.importer, edge.request, str(error)
                if is_bare and (found := find_module(path, request, self._is_data_file)):
                    needed.add(found)
                    continue
                named = f"{edge.verb.removesuffix('()')}: {quote(request)}"
                if is_bare and find_module(path, request, self._exists):
                    text = f"{named} is not a JavaScript, TypeScript, JSON or YAML file"
                elif is_bare and not Modules(script).missing_extension(path, request):
                    where = "in or below the script's directory"
                    text = f"{named} does not exist {where}"
                if edge.verb == "import" or (path == script.main and not edge.is_caught):
                    problems.append(Problem(self.shown(path), edge.line, "script", text))
        return problems, sorted(needed)

    def _is_data_file(self, path: str) -> bool:
        return is_data(path) and self._exists(path)

    def _exists(self, path: str) -> bool:
        try:
            super().read(path, 0)
        except Unreadable:
            return False
        return True

    def uses(self) -> set[str]:
        """The real paths of the other files that it is made of."""
        read = {
            os.path.realpath(self.directory / path) for path in {*self.texts, *self.modules.files}
        }
        return read - {self.real}


def check(
    paths: Sequence[str],
    *,
    files: Sequence[str] = (),
    root: Path | None = None,
    types: bool = False,
) -> Report:
    """Check without running anything. With `root`, no file outside that directory is read.

    `files` are given to each bare script. `types` adds what the TypeScript compiler finds.
    """
    if files and not all(map(is_script, paths)):
        raise UsageError("--file applies only to a bare script; name the script itself")
    report = Report([], [], [])
    chosen: list[_Candidate] = []
    for path in map(Path, dict.fromkeys(paths)):
        if _is_directory(path, root):
            found = _choose([_Candidate(file, root) for file in _files_in(path)], report.skipped)
            chosen += found
            if not found:
                report.problems.append(Problem(str(path), 0, "", "it holds no machine or script"))
        else:
            chosen.append(_Candidate(path, root).load(files))
    scripts = [script for each in chosen for script in each.scripts()]
    unresolved, importers = {}, []
    for each in chosen:
        with closing(each.modules):
            unresolved[each] = each.unresolved()
            importers.append([] if any(unresolved[each]) else each.importers())
    faults, import_faults = engine_problems(scripts, importers)
    if types:
        from corbie.authoring.typecheck import type_problems

        broken = {fault.file for fault in faults}
        sound = [script for script in scripts if script.file not in broken]
        faults += type_problems(sound, [*map(Path, paths), *(each.path.parent for each in chosen)])
    faults_by_file: dict[str, list[Problem]] = {}
    for fault in faults:
        faults_by_file.setdefault(fault.file, []).append(fault)
    for each, in_imports in zip(chosen, import_faults, strict=True):
        in_scripts = (faults_by_file.get(script.file, []) for script in each.scripts())
        missing, needed = unresolved[each]
        problems = [*each.problems, *missing]
        problems += (fault for found in in_scripts for fault in found)
        problems = problems or in_imports  # Those would repeat a syntax error.
        report.problems += problems
        if each.definition and not problems:
            report.reviews.append(review_of(str(each.path), each.definition, each.shown, needed))
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _is_directory(path: Path, root: Path | None) -> bool:
    """False outside `root`, so that the error does not reveal what kind of thing is there."""
    if not os.path.isdir(path):
        return False
    return root is None or path.resolve().is_relative_to(root.resolve())


def _files_in(directory: Path) -> Iterator[Path]:
    for parent, below, names in os.walk(directory):
        below[:] = sorted(d for d in below if d[0] != "." and d not in _FOREIGN_DIRECTORIES)
        if Path(parent).name == VENDOR_DIRECTORY and "packages.json" in names:
            below.clear()
            continue
        for name in sorted(names):
            if name[0] != "." and (name.lower().endswith((".yaml", ".yml")) or is_script(name)):
                yield Path(parent, name)


def _choose(files: list[_Candidate], skipped: list[str]) -> list[_Candidate]:
    """Of a directory's files, the machines and scripts that stand on their own, loaded."""
    machines = [each for each in files if not is_script(str(each.path)) and _is_machine(each)]
    used = {real for each in machines for real in each.uses()}
    scripts = [
        each.load()
        for each in files
        if is_script(str(each.path))
        and each.real not in used
        and (text := each.own_text())
        and not _OTHER_TOOLS_FILE.search(each.path.name)
        and (not _EXPORT.search(text) or _OUTPUT.search(text))
    ]
    uses = {each.real: each.uses() for each in (*machines, *scripts)}
    # Files that require each other in a cycle are not parts of one another: each is checked.
    parts = {part for real, its in uses.items() for part in its if real not in uses.get(part, ())}
    skipped += [
        str(each.path) for each in files if each.real not in uses and each.real not in parts
    ]
    return [
        *(each for each in machines if each.definition or each.real not in parts),
        *(each for each in scripts if each.real not in parts),
    ]


def _is_machine(candidate: _Candidate) -> bool:
    """Loads it, if it or a file that it includes names a type."""
    text = candidate.own_text()
    if not _looks_like_machine(text) and not _INCLUDE_KEY.search(text):
        return False
    return any(map(_looks_like_machine, candidate.load().texts.values()))


def _looks_like_machine(text: str) -> bool:
    """Other YAML has keys such as `agent` too, so a machine must also have a field of its type."""
    if not _TYPE_KEY.search(text):
        return False
    try:
        top = parse_yaml(text.encode())
    except YamlError:
        return True
    for type, block in TYPES.items():
        if isinstance(top, dict) and not isinstance(top.get(type, {}), dict):
            others = top.keys() - {type}
            near = [*block.required, "include"]
            if any(get_close_matches(key.lower(), near, 1, 0.7) for key in others):
                return True
            if isinstance(top[type], str) and others <= block.fields.keys():
                return True
    return False
