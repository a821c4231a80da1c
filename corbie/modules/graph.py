"""The module graph: the files that one load has read for scripts, and what each one requires.

The loader fills it and cuts each job's `Script` from it. `check` asks the same graph which
requires will fail, and resolves them with `Modules`, exactly as a worker will.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from corbie.core.errors import NotFound
from corbie.core.values import Value
from corbie.modules.resolving import ADVICE_KEY, Modules, find_module
from corbie.modules.script import Script, is_data


class Dependency(NamedTuple):
    """An edge: a `require` of a literal path."""

    importer: str
    request: str
    line: int
    is_caught: bool
    """It is inside a `try` block that has a `catch`."""


class ModuleGraph:
    def __init__(self) -> None:
        self.files: dict[str, Value] = {}
        """By path: the source of a JavaScript file, or the value of a data file."""
        self._edges: dict[str, list[Dependency]] = {}

    def dependencies(self, path: str) -> list[Dependency]:
        """The edges from a file, which is parsed only when they are first asked for."""
        if is_data(path) or "require" not in self.files.get(path, ""):
            return []
        if path not in self._edges:
            from corbie.modules.syntax import require_calls

            found = (Dependency(path, *call) for call in require_calls(self.files[path]))
            self._edges[path] = [e for e in found if e.request.startswith(("./", "../", "/"))]
        return self._edges[path]

    def reachable(self, roots: Sequence[str], read: Callable[[str], bool]) -> list[str]:
        """`roots`, and all that they require, directly or not.

        `read` adds a file to `files`, or gives False. A `require` of such a file is no error
        yet, because the script may never get to it.
        """
        paths, seen = list(roots), set(roots)
        for path in paths:
            for edge in self.dependencies(path):
                target = find_module(path, edge.request, lambda to: to in seen or read(to))
                if target and target not in seen:
                    seen.add(target)
                    paths.append(target)
        return paths

    def script(self, paths: Sequence[str], advice: str | None) -> Script:
        """The script `paths[0]`, which may require the rest. For `advice`, see `ADVICE_KEY`."""
        sources = {path: self.files[path] for path in paths if not is_data(path)}
        data = {path: self.files[path] for path in paths if is_data(path)}
        if advice and "require" in sources[paths[0]]:
            data[ADVICE_KEY] = advice
        return Script(paths[0], sources, data)

    def unresolved(self, script: Script) -> Iterator[tuple[Dependency, NotFound]]:
        """Each edge that leads out of the script's files, with the error that its job would get."""
        modules = Modules(script)
        for edge in (edge for path in script.sources for edge in self.dependencies(path)):
            try:
                modules.resolve(edge.importer, edge.request)
            except NotFound as error:
                yield edge, error
