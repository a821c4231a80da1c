"""The module graph: the files that one load has read for scripts, and what each one loads.

The loader fills it and cuts each job's `Script` from it. `check` asks the same graph which
requests will fail, and resolves them with `Modules`, exactly as a worker will.

Parsing takes a process, so a JavaScript file is parsed only if its text mentions something that
could be brought in.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

from corbie.core.errors import NotFound
from corbie.core.values import Value
from corbie.modules.parser import Parser, SourceError
from corbie.modules.resolving import ADVICE_KEY, Modules, find_module, is_path
from corbie.modules.script import Script, is_data, is_typescript

# A keyword and the literal after it, wherever they stand. A comment between them hides the literal.
# A bundler may wrap a long line inside a string.
_MENTION = (
    r"(require|import|from)(?=\s*(?:(?:\?\.\s*)?\(\s*)?"
    r"""(?:"((?:[^"\n\\]++|\\\n)*+)"|'([^'\n]*)'|`([^`\n]*)`)"""
    r"|[ \t]*/\*|\s*\(\s*/[/*])"
)


class Dependency(NamedTuple):
    """An edge: a `require` or an `import` of a literal."""

    importer: str
    request: str
    line: int
    is_caught: bool
    """It is inside a `try` block that has a `catch`."""
    verb: str
    """`require`, `import` (or `export ... from`) or `import()`."""


class Loader(Protocol):
    def may_read(self, path: str, is_imported: bool) -> bool:
        """Whether there is such a file, and a script gets it just by asking for it."""

    def read(self, path: str) -> bool:
        """Add a file to the graph, or give False."""

    def report(self, path: str, error: SourceError) -> None: ...


class ModuleGraph:
    def __init__(self) -> None:
        self.files: dict[str, Value] = {}
        """By path: a file's JavaScript, or the value of a data file."""
        self.imported: set[str] = set()
        """The files that an import leads to."""
        self.packages: set[str] = set()
        """The files that a package's name leads to, and those that they bring in."""
        self.parser = Parser()
        self._edges: dict[str, list[Dependency]] = {}
        self._mentions: dict[str, set[tuple[str, str]]] = {}

    def add_code(self, path: str, source: str) -> None:
        """Erases TypeScript's types. After a `SourceError` the file counts as empty."""
        if is_typescript(path):
            self.files[path] = ""
            source = self._parse(path, source, is_typed=True)
        self.files[path] = source

    def dependencies(self, path: str) -> list[Dependency]:
        """The edges from a file, which is parsed only when they are first asked for.

        Raises `SourceError`, once.
        """
        if path not in self._edges and self._mentioned(path):
            self._parse(path, self.files[path], is_typed=False)
        return self._edges.get(path, [])

    def reachable(
        self, roots: Sequence[str], loader: Loader, *, follows_require: bool
    ) -> list[str]:
        """`roots`, and all that they import, directly or not.

        A `require` counts as an import if it names a package, or is in a file that was imported.
        With `follows_require`, any other brings its file in too. A file that `loader` does not give
        is no error yet, because the script may never get to it.
        """
        if not any(map(self._mentioned, roots)):
            return list(roots)
        imported = dict.fromkeys(roots, False)  # By path: whether an import leads to it.
        pending = [(path, False) for path in roots]

        def find(path: str, request: str, verb: str) -> tuple[str, bool] | None:
            is_import = verb != "require" or not is_path(request) or imported[path]
            if not (is_import or follows_require):
                return None
            may_read = partial(loader.may_read, is_imported=is_import)
            target = find_module(path, request, lambda to: to in imported or may_read(to))
            is_news = target and (target not in imported or is_import > imported[target])
            return (target, is_import) if target and is_news else None

        for path, is_package in pending:
            requests = sorted(self._mentioned(path))
            # A bundle is large, and requires only other packages, by plain calls.
            if not is_package and any(not r or find(path, r, verb) for r, verb in requests):
                try:
                    requests = [(edge.request, edge.verb) for edge in self.dependencies(path)]
                except SourceError as error:
                    loader.report(path, error)
            for request, verb in requests:
                if request and (found := find(path, request, verb)) and loader.read(found[0]):
                    imported[found[0]] = found[1]
                    pending.append((found[0], not is_path(request)))
                    if is_package or not is_path(request):
                        self.packages.add(found[0])
        self.imported.update(filter(imported.get, imported))
        return list(imported)

    def script(self, paths: Sequence[str], advice: str | None) -> Script:
        """The script `paths[0]`, which may load the rest. For `advice`, see `ADVICE_KEY`."""
        sources = {path: self.files[path] for path in paths if not is_data(path)}
        data = {path: self.files[path] for path in paths if is_data(path)}
        if advice and ("require" in sources[paths[0]] or self._seems_to_import(paths[0])):
            data[ADVICE_KEY] = advice
        return Script(paths[0], sources, data)

    def unresolved(self, script: Script) -> Iterator[tuple[Dependency, NotFound]]:
        """Each path that leads out of the script's files, with the error that its job would get."""
        modules = Modules(script)
        for path in script.sources:
            if path in self.packages or all(
                request and (not is_path(request) or find_module(path, request, modules.has))
                for request, _ in self._mentioned(path)
            ):
                continue
            try:
                edges = self.dependencies(path)
            except SourceError:
                continue
            for edge in (edge for edge in edges if is_path(edge.request)):
                try:
                    modules.resolve(edge.importer, edge.request, edge.verb)
                except NotFound as error:
                    yield edge, error

    def required_names(self, path: str) -> list[Dependency]:
        """Each `require` of a plugin, a built-in module or a package that no `catch` covers."""
        if all(verb != "require" or is_path(name) for name, verb in self._mentioned(path)):
            return []
        with suppress(SourceError):
            self.dependencies(path)
        edges = (edge for edge in self._edges[path] if edge.verb == "require")
        return [edge for edge in edges if not edge.is_caught and not is_path(edge.request)]

    def may_import(self, path: str) -> bool:
        return any(verb == "import" for _, verb in self._mentioned(path))

    def close(self) -> None:
        """End the parser's process. Another is started if one is needed."""
        self.parser.close()

    def _parse(self, path: str, source: str, *, is_typed: bool) -> str:
        self._edges[path] = []
        parsed = self.parser.parse(source, is_typed=is_typed)
        self._edges[path] = [Dependency(path, *request) for request in parsed.requests]
        return parsed.javascript

    def _mentioned(self, path: str) -> set[tuple[str, str]]:
        """The request and verb of each edge, among others from comments and strings.

        An empty request stands for one that only parsing can find.
        """
        if path not in self._mentions:
            source = "" if is_data(path) else self.files.get(path, "")
            may_load = "require" in source or "import" in source or "export" in source
            self._mentions[path] = {
                (
                    "".join(literal).replace("\\\n", ""),
                    "require" if keyword == "require" else "import",
                )
                for keyword, *literal in (re.findall(_MENTION, source) if may_load else ())
            }
        return self._mentions[path]

    def _seems_to_import(self, path: str) -> bool:
        """Strict, because the answer changes the key of a script that may have been stored."""
        statement = (
            r"""(?m)(?:^|;)[ \t]*(?:import|export)(?=[ \t]*[{*"']|[ \t]+[\w$]+(?:,| from\b))"""
        )
        return bool(self._mentioned(path)) and bool(
            re.search(rf"{statement}|\bawait import\(", self.files[path])
        )
