"""Which file a `require` means. The graph and the worker both resolve it here."""

import posixpath
from collections.abc import Callable

from corbie.core.errors import NotFound
from corbie.core.jsontext import quote
from corbie.core.values import Value
from corbie.modules.script import Script
from corbie.sandbox.host import BUILT_IN

REQUIRE_ENDINGS = ("", ".js", ".json", "/index.js")
"""What `require` adds to a path, in order, until it names a file."""
ADVICE_KEY = f"/{BUILT_IN}advice"
"""In a bare script's `data`: how to give it a missing file, which depends on how it was started.

It is not a field of `Script`, because the hash of a packed script is a key in stores. No `require`
reaches it, because it is absolute.
"""


def find_module(from_path: str, request: str, exists: Callable[[str], bool]) -> str | None:
    """The first existing path that `request` can mean in the file `from_path`, if there is one."""
    target = _target(from_path, request)
    paths = (posixpath.normpath(target + ending) for ending in REQUIRE_ENDINGS)
    return next((p for p in paths if not p.startswith(("/", "../")) and exists(p)), None)


class Modules:
    """The files that one script may require: its part of the graph, as a worker gets it."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def paths(self) -> list[str]:
        """The paths of its files, without the script's own."""
        everything = (*self._script.sources, *self._script.data)
        return sorted(path for path in everything if path not in (self._script.main, ADVICE_KEY))

    def resolve(self, from_path: str, request: str) -> str:
        """Raises `NotFound`, in words that do not tell whether such a file is on the disk."""
        if found := find_module(from_path, request, self._has):
            return found
        advice = self._script.data.get(ADVICE_KEY, "list it in files:")
        if extension := self.missing_extension(from_path, request):
            advice = f"write {quote(request + extension)}"
        raise NotFound(f"require: {quote(request)} is not one of the job's files; {advice}")

    def missing_extension(self, from_path: str, request: str) -> str:
        """The extension that would make `request` name one of the files, such as `.yaml`."""
        target, names = _target(from_path, request), map(posixpath.splitext, self.paths())
        return next((extension for stem, extension in names if stem == target), "")

    def load(self, path: str) -> tuple[bool, Value]:
        """`(True, JavaScript)` or `(False, data)`."""
        if path in self._script.sources:
            return True, self._script.sources[path]
        if path in self._script.data:
            return False, self._script.data[path]
        raise NotFound(f"require: {quote(path)} is not one of the job's files")

    def _has(self, path: str) -> bool:
        return path in self._script.sources or path in self._script.data


def _target(from_path: str, request: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(from_path), request))
