"""What an expression reads, and the syntax in it that tree-sitter accepts but strict mode refuses.

QuickJS would find those errors too, but it runs only in workers, and loading starts none.
"""

import re
from collections import Counter
from collections.abc import Iterator

from tree_sitter import Node

from corbie.formats.schema.patterns import PATTERN_CHARACTERS_MAX, compile_pattern
from corbie.modules.syntax import fields, fixed_key, parse, text_of, without_comments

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


def parse_expression(source: str) -> Node | None:
    """The syntax tree of `source` if it is exactly what can stand between `${` and `}`."""
    text = b"`${" + source.encode() + b"}`"
    root = parse(text)
    # This refuses `a} ${b`, and a comment that swallows the closing brace.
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
    # Holds (node, is called, is in a function), or names to unbind when their scope ends.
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
            elif not bound[name := text_of(root)]:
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


def _split_members(node: Node, is_called: bool) -> tuple[Node, list[str], list[Node]]:
    """For `a.b[c].d`: the root `a`, the fixed path `b`, and the computed key `c`."""
    path: list[str] = []
    computed = []
    while node.type in _ACCESSES:
        if node.type == "parenthesized_expression":
            node = without_comments(node)[0]
            continue
        member = fields(node, "property", "index")[0]
        key = text_of(member) if node.type == "member_expression" else fixed_key(member)
        if key is None:
            computed.append(member)
            path.clear()
        elif not is_called:
            path.append(key)
        node, is_called = fields(node, "object")[0], False
    return node, path[::-1], computed


def _declared_by(scope: Node) -> list[str]:
    """Raises ValueError for a declaration that strict mode refuses."""
    kind = scope.type
    unique = fields(scope, "parameters", "parameter")
    repeatable = [] if kind == "method_definition" else fields(scope, "name")
    if kind == "for_in_statement" and fields(scope, "kind"):
        repeatable += fields(scope, "left")
    if kind in _FUNCTIONS:
        repeatable += _hoisted(scope)
    statements = scope.named_children
    if kind == "switch_body":
        statements = [statement for case in statements for statement in case.named_children]
    for statement in statements:
        if statement.type == "lexical_declaration":
            unique += statement.named_children
        elif statement.type in _DECLARATIONS:
            repeatable += fields(statement, "name")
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
            yield text_of(pattern)
        elif pattern.type == "variable_declarator":
            patterns += fields(pattern, "name")
        elif pattern.type in ("pair_pattern", "assignment_pattern", "object_assignment_pattern"):
            patterns += fields(pattern, "value", "left")
        elif pattern.type.endswith(("_pattern", "_parameters")):
            patterns += pattern.named_children


def _hoisted(function: Node) -> list[Node]:
    """What `var` declares anywhere in a function's own body."""
    found: list[Node] = []
    pending = fields(function, "body")
    for node in pending:
        if node.type == "variable_declaration":
            found += node.named_children
        elif node.type.endswith(("_statement", "_block", "_clause")) or "switch_" in node.type:
            pending += node.named_children
            if any(keyword.type == "var" for keyword in fields(node, "kind")):
                found += fields(node, "left")
    return found


def _check_regex(node: Node) -> None:
    pattern, flags = ("".join(map(text_of, fields(node, part))) for part in ("pattern", "flags"))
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
    if kind == "number" and re.match("0[0-9]", text_of(node)):
        return "a number with a leading zero"
    if kind == "escape_sequence" and re.match(r"\\(0[0-9]|[1-9])", text_of(node)):
        return "an octal escape"
    if kind == "meta_property" and not (in_function and text_of(node).startswith("new")):
        return text_of(node)
    if kind == "unary_expression" and _operator(node) == "delete":
        return "deleting a name" if fields(node, "argument")[0].type in _NAMES else None
    if kind == "update_expression" and fields(node, "argument")[0].type not in _NAMES | _ACCESSES:
        return f"{_operator(node)} on what is not a variable"
    if kind == "binary_expression":
        left, right = fields(node, "left", "right")
        operators = {_operator(part) for part in (node, left, right)}
        if "??" in operators and operators & {"||", "&&"}:
            return "?? beside || or && without parentheses"
        if _operator(node) == "**" and left.type == "unary_expression":
            return "a sign before ** without parentheses"
    return _REFUSED.get(kind) or (None if in_function else _OUTSIDE_FUNCTIONS.get(kind))


def _operator(node: Node) -> str:
    return "".join(operator.type for operator in fields(node, "operator"))
