"""Scopes that are paths."""

import contextlib
import os
from collections.abc import Sequence

from corbie.permissions.wildcards import matches_segments
from corbie.platform.realpaths import ignores_case, is_within, links_in, normalise, resolve

TREE = ("**",)


class PathScope:
    """A scope with its links resolved: real `roots`, and the wildcard `patterns` that follow them.

    A root that is a link counts under both names, since a link can be moved or removed itself.
    `links` are all those on the way to a root: without one, the scope would lead elsewhere.
    """

    __slots__ = ("_folded", "links", "patterns", "roots")

    def __init__(
        self, roots: set[str], patterns: tuple[str, ...], links: Sequence[str] = ()
    ) -> None:
        self.links = links
        self.roots = roots
        self.patterns = patterns
        self._folded: PathScope | None = None

    def covers(self, path: str) -> bool:
        """Whether it covers a real path."""
        if not self.patterns:
            return path in self.roots
        for root in self.roots:
            if is_within(path, root) and (
                self.patterns == TREE or matches_segments(self.patterns, below(root, path))
            ):
                return True
        return False

    def denies(self, path: str) -> bool:
        """Like `covers`, but in any spelling where the file system ignores case."""
        return self.covers(path) or (self.folded().covers(fold(path)) and ignores_case(path))

    def folded(self) -> "PathScope":
        if self._folded is None:
            self._folded = PathScope(set(map(fold, self.roots)), tuple(map(fold, self.patterns)))
        return self._folded


def path_scope(scope: str, scratch: str) -> PathScope:
    """Read a scope, following the links that lie before its first wildcard."""
    segments = os.path.normpath(scope).split("/")
    literal = next((at for at, segment in enumerate(segments) if "*" in segment), len(segments))
    lead = "/".join(segments[:literal])
    root = normalise(f"/{lead}" if scope.startswith("/") else lead, scratch)
    roots = set()
    for follow_last in (False, True):
        with contextlib.suppress(OSError):
            roots.add(resolve(root, follow_last=follow_last))
    return PathScope(roots, tuple(segments[literal:]), links_in(root) if roots != {root} else ())


class PathScopes(dict[str, PathScope]):
    """One job's resolved scopes, by their text. One that is missing is resolved on first use."""

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch

    def __missing__(self, scope: str) -> PathScope:
        return self.setdefault(scope, path_scope(scope, self.scratch))


def below(root: str, path: str) -> list[str]:
    """The segments of `path` that follow `root`."""
    return [segment for segment in path[len(root) :].split("/") if segment]


def fold(text: str) -> str:
    """One spelling for all that a file system which ignores case takes to be the same."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFD", text).casefold()
