"""What one load has read, built and found wrong so far."""

from collections.abc import Collection
from typing import NoReturn

from corbie.core.errors import InvalidDefinition, Problem
from corbie.core.limits import DEFINITION_BYTES_MAX, INCLUDES_MAX, WHOLE_BYTES_MAX
from corbie.core.units import format_size
from corbie.definitions.files import Files, Unreadable
from corbie.formats.yaml.reader import YamlError, YamlNode, parse_nodes
from corbie.modules.graph import ModuleGraph
from corbie.modules.script import Script

_PROBLEMS_MAX = 1000
_COMPARISONS_MAX = 100_000  # Bounds the search for similar names, over a whole load.


class LoadContext:
    """Checking goes on after a problem, to report them all, until a limit is exceeded."""

    def __init__(
        self, files: Files, modules: ModuleGraph | None = None, *, is_in_worker: bool = False
    ) -> None:
        self.is_in_worker = is_in_worker
        """The parent process stops a load that takes too long."""
        self.files = files
        self.contents: dict[str, bytes] = {}
        self.modules = modules or ModuleGraph()
        self.modules.parser.is_in_worker = is_in_worker
        self.scripts: dict[str, Script] = {}
        self.script_keys: dict[tuple[str, ...], str] = {}
        """The keys of `scripts`, by the paths of a script and of the files that it is given."""
        self.jobs: dict[tuple[str, str], YamlNode] = {}
        """Where each job is written, by its machine's key and its place."""
        self._documents: dict[str, YamlNode | None] = {}
        self._problems: dict[Problem, None] = {}
        self._read_bytes = self._stored_bytes = self._copied_bytes = 0
        self._includes = self._comparisons = 0

    def report(self, file: str, line: int, place: str, text: str) -> None:
        self._problems[Problem(self.files.shown(file), line, place, text)] = None
        if len(self._problems) == _PROBLEMS_MAX:
            self.give_up(file, 0, "", f"checking stopped after {_PROBLEMS_MAX} problems")

    def give_up(self, file: str, line: int, place: str, text: str) -> NoReturn:
        last = Problem(self.files.shown(file), line, place, text)
        raise InvalidDefinition([*self._sorted_problems(), last])

    def raise_problems(self) -> None:
        if self._problems:
            raise InvalidDefinition(self._sorted_problems())

    def suggest(self, name: str, known: Collection[str], *, is_read: bool = False) -> str:
        """The end of a message: the nearest of the known names, or a list of them if few.

        With `is_read` the name comes from JavaScript, where a - ends it.
        """
        import difflib

        self._comparisons += len(known)
        if self._comparisons <= _COMPARISONS_MAX:
            for whole in (other for other in known if is_read and other.startswith(f"{name}-")):
                return f"; write a name with a - in brackets, as ['{whole[:80]}']"
            lowered = {other[:80].lower(): other for other in known}
            for near in difflib.get_close_matches(name[:80].lower(), lowered, 1):
                return f'; did you mean "{lowered[near][:80]}"?'
        return f"; the choices are: {', '.join(known)[:300]}" if 0 < len(known) <= 16 else ""

    def read(self, path: str) -> bytes:
        """Raises `Unreadable`."""
        if path not in self.contents:
            data = self.files.read(path, DEFINITION_BYTES_MAX + 1)
            self._read_bytes += len(data)
            if self._read_bytes > DEFINITION_BYTES_MAX:
                self._too_large(path, 0, "")
            self.contents[path] = data
        return self.contents[path]

    def text(self, path: str) -> str:
        """Raises `Unreadable`."""
        try:
            return self.read(path).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise Unreadable(f"is not UTF-8 text at line {line}; save it as UTF-8") from None

    def document(self, path: str) -> YamlNode | None:
        """A YAML file's top, or None after reporting why it has none. Raises `Unreadable`."""
        if path not in self._documents:
            try:
                node, errors = parse_nodes(self.read(path), path)
                if node is None or node.value is None:
                    raise YamlError(1, "the file is empty")
            except YamlError as error:
                node, errors = None, [error]
            for found in errors:
                self.report(path, found.line, found.place, found.cause)
            self._documents[path] = node
        return self._documents[path]

    def count_stored(self, size: int, file: str, line: int = 0, place: str = "") -> None:
        """Count what the definition holds, with its aliases and includes written out."""
        self._stored_bytes += size
        if self._stored_bytes > DEFINITION_BYTES_MAX:
            self._too_large(file, line, place)

    def count_copied(self, size: int, file: str, line: int = 0, place: str = "") -> None:
        """Count what is written once but held for each job, such as the top `allow` list."""
        self._copied_bytes += size
        if self._copied_bytes > WHOLE_BYTES_MAX:
            text = "the definition is too large once each job has its files and permissions"
            self.give_up(file, line, place, text)

    def count_include(self, node: YamlNode, place: str) -> None:
        self._includes += 1
        if self._includes > INCLUDES_MAX:
            text = f"the definition expands more than {INCLUDES_MAX} includes, repeats counted"
            self.give_up(node.file, node.line, place, text)

    def _too_large(self, file: str, line: int, place: str) -> NoReturn:
        text = (
            f"the definition is too large: the limit is {format_size(DEFINITION_BYTES_MAX)} with "
            "its scripts, includes and aliases; pass large data with --input-file"
        )
        self.give_up(file, line, place, text)

    def _sorted_problems(self) -> list[Problem]:
        order = {self.files.shown(path): index for index, path in enumerate(self.contents)}
        return sorted(self._problems, key=lambda found: (order.get(found.file, 0), found.line))
