"""Scopes that are paths."""

import contextlib
import os

from corbie.permissions.realpaths import is_within, normalise, resolve
from corbie.permissions.wildcards import matches_segments

TREE = ("**",)


class PathScope:
    """A scope as it stands now: real `roots`, and the wildcard `patterns` that follow them.

    A root that is a link counts under both names, since a link can be moved or removed itself.
    """

    __slots__ = ("patterns", "roots")

    def __init__(self, roots: set[str], patterns: tuple[str, ...]) -> None:
        self.roots = roots
        self.patterns = patterns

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

    def covers_in_any_case(self, path: str) -> bool:
        folded = PathScope(set(map(_fold, self.roots)), tuple(map(_fold, self.patterns)))
        return folded.covers(_fold(path))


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
    return PathScope(roots, tuple(segments[literal:]))


def below(root: str, path: str) -> list[str]:
    """The segments of `path` that follow `root`."""
    return [segment for segment in path[len(root) :].split("/") if segment]


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFD", text).casefold()
