"""Turns layers into the paths that Landlock lets a process keep.

Landlock can only grant, and a grant on a directory covers all below it. So a tree that holds a
denied path is granted child by child around it, and nothing new can be made in the directories
on the way to that path. A path that is denied for reading must also keep its name, or the job could
read it under the new one.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from corbie.permissions.layers import Layer, is_hosted, rules_of
from corbie.permissions.paths import TREE, PathScope, PathScopes, below, fold, path_scope
from corbie.permissions.rules import Rule
from corbie.permissions.wildcards import positions_after
from corbie.platform import landlock, layout
from corbie.platform.landlock import LIST, READ, WRITE
from corbie.platform.realpaths import ignores_case, is_within

Grant = tuple[str, int]
"""A real path, and the Landlock rights on it and all below it."""

_EVERYTHING = PathScope({"/"}, TREE)


class Reach(NamedTuple):
    """The real paths at and below which a program may read and write, with no regard to denies."""

    readable: tuple[str, ...]
    writable: tuple[str, ...]
    has_network: bool


UNCONFINED = Reach(("/",), ("/",), has_network=True)


def reach_of_program(
    layers: list[Layer], scratch: str, scopes: PathScopes, *, has_network: bool
) -> Reach:
    """The roots of what `reachable_paths` grants, to tell what a program may meet."""

    def roots(kind: str) -> list[str]:
        lists = [rules.allow[kind] for rules in map(rules_of, layers) if not rules.is_open]
        allowed = [[scopes[e.scope] if e.scope else _EVERYTHING for e in each] for each in lists]
        found = {p for p, is_tree in _allowed_by_all(allowed) if is_tree or not os.path.isdir(p)}
        return [scratch, *(path for path in found if not is_within(path, scratch))]

    return Reach((*roots("fs.read"), *layout.SYSTEM), tuple(roots("fs.write")), has_network)


def reachable_paths(
    layers: list[Layer],
    scratch: str,
    protected: list[str],
    scopes: PathScopes | None = None,
    *,
    system: bool = True,
) -> list[Grant]:
    """The scratch directory, what every layer allows and, with `system`, what programs read.

    `scopes` holds scopes that were read earlier, as `Guard.path_scopes` gives them.
    """

    resolved = PathScopes(scratch) if scopes is None else scopes

    def scope_of(rule: Rule) -> PathScope:
        return _EVERYTHING if rule.scope is None else resolved[rule.scope]

    ours = [PathScope({os.path.realpath(path)}, TREE) for path in protected]
    kernel = [path_scope(scope, scratch) for scope in layout.KERNEL_TREES]
    every = [rules_of(layer) for layer in layers]
    grants = [(os.path.realpath(path), READ) for path in layout.SYSTEM_FACTS]
    grants += [(path, READ | WRITE) for path in layout.SINKS]
    if not is_hosted(layers):  # It shows the arguments of other people's programs.
        grants.append((layout.PROCESSES, READ))
    for kind, rights in (("fs.read", READ), ("fs.write", WRITE)):
        denied = [scope_of(rule) for rules in every for rule in rules.deny[kind]]
        allowed = [[scope_of(e) for e in rules.allow[kind]] for rules in every if not rules.is_open]
        grants += _carve(scratch, rights, _rooted_in(scratch, denied))
        for path, is_tree in _allowed_by_all(allowed):
            closed = denied if is_within(path, scratch) else denied + ours + kernel
            if is_tree or not os.path.isdir(path):
                grants += _carve(path, rights, closed)
            elif _is_flat(path) and not any(_reaches(scope, path) for scope in closed):
                grants.append((path, rights & LIST))
        if kind == "fs.read" and system:
            secrets = [path_scope(scope, scratch) for scope in layout.SYSTEM_SECRETS]
            for path in set(map(os.path.realpath, layout.SYSTEM)):
                grants += _carve(path, READ, _rooted_in(path, denied) + ours + secrets)
    denies = [(kind, e) for rules in every for kind in rules.deny for e in rules.deny[kind]]
    of_paths = [(kind, e) for kind, e in denies if e.may_name_path]
    links = {link for _, rule in of_paths for link in scope_of(rule).links}
    unread = [scope_of(rule) for kind, rule in of_paths if kind in ("fs.read", "exec")]
    return [kept for grant in grants for kept in _keeping_names(grant, unread, links)]


def _keeping_names(grant: Grant, denied: list[PathScope], links: set[str]) -> Iterator[Grant]:
    """A grant, less the rights to rename or hard-link what is `denied`, or to change `links`.

    Rights are inherited, so each directory on the way to such a path goes without them too.
    """
    top, rights = grant
    if not rights & landlock.REPARENT or not (denied or links):
        yield grant
        return
    withheld: dict[str, int] = {}
    pinned = {*_denied_in(top, denied), *(link for link in links if is_within(link, top))}
    for path in pinned:
        lost = landlock.REPARENT | landlock.REMOVE_DIRECTORY
        if os.path.islink(path):
            lost |= landlock.REMOVE_FILE
        elif not os.path.isdir(path):
            lost |= landlock.MAKE_FILE
        while path != top:
            path = os.path.dirname(path)
            withheld[path] = withheld.get(path, 0) | lost
    pending = [top]
    while pending:
        path = pending.pop()
        if path in pinned:
            yield path, rights & ~landlock.REPARENT
        elif path in withheld:
            yield path, rights & ~withheld[path]
            pending += [os.path.join(path, name) for name in _names_in(path)]
        else:
            yield path, rights


def _denied_in(top: str, denied: list[PathScope]) -> Iterator[str]:
    """The highest paths at and below `top` that exist and are denied."""
    pending = [(top, denied)]
    while pending:
        path, scopes = pending.pop()
        scopes = [scope for scope in scopes if _reaches(scope, path)]
        if any(scope.denies(path) for scope in scopes):
            yield path
        elif scopes and not os.path.islink(path):
            pending += [(os.path.join(path, name), scopes) for name in _names_in(path)]


def _rooted_in(directory: str, scopes: list[PathScope]) -> list[PathScope]:
    """The denies that name a path in `directory`. A wider one, such as `disk`, leaves it open."""
    return [scope for scope in scopes if any(is_within(root, directory) for root in scope.roots)]


def _allowed_by_all(allowed: list[list[PathScope]]) -> set[tuple[str, bool]]:
    """Each literal path or whole tree that one layer names and all the others cover."""

    def covers(scope: PathScope, path: str, is_tree: bool) -> bool:
        return scope.covers(path) and (not is_tree or scope.patterns[-1:] == TREE)

    named = {
        (root, bool(scope.patterns))
        for scopes in allowed
        for scope in scopes
        if scope.patterns in ((), TREE)
        for root in scope.roots
    }
    return {
        (path, is_tree)
        for path, is_tree in named
        if all(any(covers(scope, path, is_tree) for scope in scopes) for scopes in allowed)
    }


def _carve(top: str, rights: int, denied: list[PathScope]) -> Iterator[Grant]:
    """Grants for all of `top` but what is denied. They list a directory with none denied below."""
    listable: set[str] = set()
    hidden: list[str] = []
    pending = [(top, denied)]
    while pending:
        path, scopes = pending.pop()
        scopes = [scope for scope in scopes if _reaches(scope, path)]
        if not scopes:
            yield path, rights
        elif os.path.islink(path):
            continue
        elif any(scope.denies(path) for scope in scopes):
            hidden += [path] if os.path.isdir(path) else []
        elif os.path.isdir(path):
            listable.add(path)
            pending += [(os.path.join(path, name), scopes) for name in _names_in(path)]
        else:
            yield path, rights
    for path in hidden:
        while path != "/":
            path = os.path.dirname(path)
            listable.discard(path)
    yield from ((path, rights & LIST) for path in listable)


def _reaches(scope: PathScope, path: str) -> bool:
    """Whether a denial could cover `path` or anything below it."""

    def reaches(scope: PathScope, path: str) -> bool:
        return any(
            is_within(root, path)
            or (is_within(path, root) and positions_after(scope.patterns, below(root, path)))
            for root in scope.roots
        )

    return reaches(scope, path) or (reaches(scope.folded(), fold(path)) and ignores_case(path))


def _is_flat(directory: str) -> bool:
    """Whether it holds no directory, which the right to list it would also cover."""
    paths = (os.path.join(directory, name) for name in _names_in(directory))
    return not any(os.path.isdir(path) and not os.path.islink(path) for path in paths)


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
