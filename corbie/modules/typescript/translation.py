"""What the handlers share while one file is translated."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tree_sitter import Node

from corbie.modules.typescript.edits import Edits
from corbie.modules.typescript.parsing import TypeScriptError, encode, error_at, parse


@dataclass
class Members:
    """What an enum or a namespace exports. Declarations that merge share one."""

    names: set[str] = field(default_factory=set)
    nested: "dict[str, Members]" = field(default_factory=dict)


@dataclass
class LexicalScope:
    parent: "LexicalScope | None"
    holds_vars: bool = False
    owner: str = ""
    """In the body of an enum or a namespace, the variable that holds its object."""
    members: Members | None = None
    values: set[str] = field(default_factory=set)
    types: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    """Those of `values` that code refers to."""
    namespaces: dict[str, Members] = field(default_factory=dict)


class Translation:
    def __init__(self, text: str) -> None:
        self.source = encode(text)
        self.edits = Edits(self.source)
        self.root, erased = parse(self.source)
        for span in erased:
            self.edits.erase(span)
        self.references: list[Visit] = []
        self.deferred: list[Callable[[], None]] = []
        """Run once references are resolved, last first."""
        self.checked_operators: set[int] = set()
        taken = set(re.findall(r"_\d+", text))
        self._suffixes = (s for n in itertools.count(1) if (s := f"_{n}") not in taken)

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def unique_name(self, stem: str) -> str:
        return stem + next(self._suffixes)

    def error(self, node: Node, cause: str) -> TypeScriptError:
        return error_at(self.source, node.start_byte, cause)


Visit = tuple[Node, LexicalScope]
Handler = Callable[[Translation, Node, LexicalScope], Iterable[Visit] | None]
"""Records the edits for a node, and gives the nodes in it that are still to be visited."""


def parts(node: Node) -> list[Node]:
    """The children that are neither punctuation, keywords nor comments."""
    return [child for child in node.named_children if not child.is_extra]


def part(node: Node, name: str) -> Node:
    """A child that the grammar requires."""
    child = node.child_by_field_name(name)
    assert child, f"{node.type} has no {name}"
    return child


def token(node: Node, *types: str) -> Node | None:
    return next((child for child in node.children if child.type in types), None)


def visit_parts(node: Node, scope: LexicalScope) -> list[Visit]:
    return [(child, scope) for child in node.named_children]
