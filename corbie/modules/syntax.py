"""Parsing JavaScript with tree-sitter, which is slow to import."""

import re
from collections.abc import Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_javascript.language())


def parse(text: bytes) -> Node:
    return Parser(_LANGUAGE).parse(text).root_node


def requests_in(source: str) -> Iterator[tuple[str, int, bool, str]]:
    """Each literal that is required or imported, its line, whether a `catch` covers it, and how."""
    if not re.search(r"require|import|export", source):
        return
    root = parse(text := source.encode())
    caught_until = 0  # The end of the outermost `try` block with a `catch` so far.
    for word in re.finditer(rb"\b(?:require|import|export|try)\b", text):
        token = root.descendant_for_byte_range(word.start(), word.end())
        if not token or token.type not in ("identifier", "import", "export", "try"):
            continue
        if token.parent and token.parent.type == "import":
            token = token.parent
        if not (parent := token.parent):
            continue
        literals, verb = [], "import"
        if parent.type == "try_statement" and fields(parent, "handler"):
            caught_until = max(caught_until, fields(parent, "body")[0].end_byte)
        elif parent.type in ("import_statement", "export_statement"):
            literals = fields(parent, "source")
        elif parent.type == "call_expression" and text_of(token) in ("require", "import"):
            literals = without_comments(fields(parent, "arguments")[0])[:1]
            verb = "require" if word[0] == b"require" else "import()"
        for request in filter(None, map(fixed_key, literals)):
            yield request, parent.start_point[0] + 1, word.start() < caught_until, verb


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def fields(node: Node, *names: str) -> list[Node]:
    return [child for name in names for child in node.children_by_field_name(name)]


def without_comments(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def fixed_key(node: Node) -> str | None:
    if node.type in ("string", "template_string"):
        is_plain = all(child.type == "string_fragment" for child in node.named_children)
        return text_of(node)[1:-1] if is_plain else None
    is_index = node.type == "number" and re.fullmatch("0|[1-9][0-9]{0,14}", text_of(node))
    return text_of(node) if is_index else None
