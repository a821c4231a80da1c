"""What JavaScript reads and requires, found with tree-sitter. Import it only when needed."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from corbie.formats.schema.patterns import PATTERN_CHARACTERS_MAX, compile_pattern

_FUNCTIONS = {"arrow_function", "function_expression", "generator_function", "method_definition"}
_FUNCTIONS |= {"function_declaration", "generator_function_declaration"}
_DECLARATIONS = {"function_declaration", "generator_function_declaration", "class_declaration"}
_SCOPES = _FUNCTIONS | {"class", "statement_block", "switch_body", "catch_clause"}
_SCOPES |= {"for_statement", "for_in_statement"}
_NAMES = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
_ACCESSES = {"member_expression", "subscript_expression", "parenthesized_expression"}
# The grammar takes these, and a strict-mode expression does not.
_REFUSED = {
    "jsx_element": "JSX",
    "jsx_self_closing_element": "JSX",
    "import": "import",
    "import_statement": "import",
    "export_statement": "export",
    "with_statement": "with",
    "decorator": "a decorator",
    "html_comment": "an HTML comment",
}
_UNBINDABLE = {"eval", "arguments", "let", "static", "yield", "enum", "implements", "interface"}
_UNBINDABLE |= {"package", "private", "protected", "public"}
_OUTSIDE_FUNCTIONS = {"await_expression": "await", "yield_expression": "yield", "super": "super"}


class RequireCall(NamedTuple):
    request: str
    line: int
    is_caught: bool
    """It stands in a `try` block that has a `catch`."""


def parse_expression(source: str) -> Node | None:
    """The syntax tree of `source` if it is exactly what can stand between `${` and `}`."""
    text = b"`${" + source.encode() + b"}`"
    root = Parser(_language()).parse(text).root_node
    # Neither `a} ${b` nor a comment that swallows the brace may pass.
    found = root.named_descendant_for_byte_range(1, len(text) - 1)
    if root.has_error or found is None or found.type != "template_substitution":
        return None
    return found


def free_reads(expression: Node) -> list[list[str]]:
    """The longest fixed path of each read of a name that the expression does not declare.

    Raises ValueError for syntax that strict mode refuses.
    """
    reads: dict[tuple[str, ...], None] = {}
    bound: Counter[str] = Counter()
    # A list of names ends their scope. A node comes with whether it is called, and in a function.
    pending: list[list[str] | tuple[Node, bool, bool]] = [(expression, False, False)]
    while pending:
        entry = pending.pop()
        if isinstance(entry, list):
            bound.subtract(entry)
            continue
        node, is_called, in_function = entry
        kind = node.type
        if kind in _NAMES or kind in _ACCESSES:
            root, path, children = _split_members(node, is_called)
            if root.type not in _NAMES:
                children.append(root)
            elif not bound[name := _text(root)]:
                reads[name, *path] = None
        else:
            if refused := _refused(node, in_function):
                raise ValueError(f"{refused} is not allowed in an expression")
            if kind == "regex":
                _check_regex(node)
            elif kind in _SCOPES:
                pending.append(names := _declared_by(node))
                bound.update(names)
            children = node.named_children
        in_function |= kind in _FUNCTIONS
        called = children[0] if kind == "call_expression" else None
        pending += [(child, child is called, in_function) for child in reversed(children)]
    return list(map(list, reads))


def require_calls(source: str) -> Iterator[RequireCall]:
    """Each call to `require` whose argument is a literal."""
    text = source.encode()
    root = Parser(_language()).parse(text).root_node
    caught_until = 0  # The end of the outermost such `try` block so far.
    for word in re.finditer(rb"\b(?:require|try)\b", text):
        token = root.descendant_for_byte_range(word.start(), word.end())
        parent = token.parent if token and token.type in ("identifier", "try") else None
        if parent and parent.type == "try_statement" and _fields(parent, "handler"):
            caught_until = max(caught_until, _fields(parent, "body")[0].end_byte)
        elif parent and parent.type == "call_expression" and word[0] == b"require":
            first = _without_comments(_fields(parent, "arguments")[0])[:1]
            for request in filter(None, map(_fixed_key, first)):
                yield RequireCall(request, parent.start_point[0] + 1, word.start() < caught_until)


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_javascript.language())


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _fields(node: Node, *names: str) -> list[Node]:
    return [child for name in names for child in node.children_by_field_name(name)]


def _without_comments(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _fixed_key(node: Node) -> str | None:
    if node.type in ("string", "template_string"):
        is_plain = all(child.type == "string_fragment" for child in node.named_children)
        return _text(node)[1:-1] if is_plain else None
    is_index = node.type == "number" and re.fullmatch("0|[1-9][0-9]{0,14}", _text(node))
    return _text(node) if is_index else None


def _split_members(node: Node, is_called: bool) -> tuple[Node, list[str], list[Node]]:
    """For `a.b[c].d`: the root `a`, the fixed path `b`, and the computed key `c`."""
    path: list[str] = []
    computed = []
    while node.type in _ACCESSES:
        if node.type == "parenthesized_expression":
            node = _without_comments(node)[0]
            continue
        member = _fields(node, "property", "index")[0]
        key = _text(member) if node.type == "member_expression" else _fixed_key(member)
        if key is None:
            computed.append(member)
            path.clear()
        elif not is_called:
            path.append(key)
        node, is_called = _fields(node, "object")[0], False
    return node, path[::-1], computed


def _declared_by(scope: Node) -> list[str]:
    """Raises ValueError for a declaration that strict mode refuses."""
    kind = scope.type
    unique = _fields(scope, "parameters", "parameter")
    repeatable = [] if kind == "method_definition" else _fields(scope, "name")
    if kind == "for_in_statement" and _fields(scope, "kind"):
        repeatable += _fields(scope, "left")
    if kind in _FUNCTIONS:
        repeatable += _hoisted(scope)
    statements = scope.named_children
    if kind == "switch_body":
        statements = [statement for case in statements for statement in case.named_children]
    for statement in statements:
        if statement.type == "lexical_declaration":
            unique += statement.named_children
        elif statement.type in _DECLARATIONS:
            repeatable += _fields(statement, "name")
    counts = Counter(_names_in(unique))
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{twice[0]} is declared twice")
    names = [*counts, *_names_in(repeatable)]
    if reserved := _UNBINDABLE.intersection(names):
        raise ValueError(f"{min(reserved)} is a reserved word; choose another name")
    return [*names, "arguments"] if kind in _FUNCTIONS and kind != "arrow_function" else names


def _names_in(patterns: list[Node]) -> Iterator[str]:
    for pattern in patterns:
        if pattern.type in _NAMES:
            yield _text(pattern)
        elif pattern.type == "variable_declarator":
            patterns += _fields(pattern, "name")
        elif pattern.type in ("pair_pattern", "assignment_pattern", "object_assignment_pattern"):
            patterns += _fields(pattern, "value", "left")
        elif pattern.type.endswith(("_pattern", "_parameters")):
            patterns += pattern.named_children


def _hoisted(function: Node) -> list[Node]:
    """What `var` declares anywhere in a function's own body."""
    found: list[Node] = []
    pending = _fields(function, "body")
    for node in pending:
        if node.type == "variable_declaration":
            found += node.named_children
        elif node.type.endswith(("_statement", "_block", "_clause")) or "switch_" in node.type:
            pending += node.named_children
            if any(keyword.type == "var" for keyword in _fields(node, "kind")):
                found += _fields(node, "left")
    return found


def _check_regex(node: Node) -> None:
    pattern, flags = ("".join(map(_text, _fields(node, part))) for part in ("pattern", "flags"))
    mode = re.sub("[^uv]", "", flags)  # No other flag changes the syntax.
    if len(mode) > 1 or len(set(flags) & set("dgimsuvy")) < len(flags):
        raise ValueError(f"{flags[:20]} are not valid flags of a regular expression")
    try:
        if len(pattern) <= PATTERN_CHARACTERS_MAX:
            compile_pattern(pattern, mode)
    except ValueError as error:
        raise ValueError(f"the regular expression is not valid: {error}") from None


def _refused(node: Node, in_function: bool) -> str | None:
    kind = node.type
    if kind == "number" and re.match("0[0-9]", _text(node)):
        return "a number with a leading zero"
    if kind == "escape_sequence" and re.match(r"\\(0[0-9]|[1-9])", _text(node)):
        return "an octal escape"
    if kind == "meta_property" and not (in_function and _text(node).startswith("new")):
        return _text(node)
    if kind == "unary_expression" and _operator(node) == "delete":
        return "deleting a name" if _fields(node, "argument")[0].type in _NAMES else None
    if kind == "update_expression" and _fields(node, "argument")[0].type not in _NAMES | _ACCESSES:
        return f"{_operator(node)} on what is not a variable"
    if kind == "binary_expression":
        left, right = _fields(node, "left", "right")
        operators = {_operator(part) for part in (node, left, right)}
        if "??" in operators and operators & {"||", "&&"}:
            return "?? beside || or && without parentheses"
        if _operator(node) == "**" and left.type == "unary_expression":
            return "a sign before ** without parentheses"
    return _REFUSED.get(kind) or (None if in_function else _OUTSIDE_FUNCTIONS.get(kind))


def _operator(node: Node) -> str:
    return "".join(operator.type for operator in _fields(node, "operator"))
