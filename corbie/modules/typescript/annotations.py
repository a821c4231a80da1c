"""Erases the syntax that only describes types."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from corbie.modules.typescript.edits import Span
from corbie.modules.typescript.parsing import CASTS
from corbie.modules.typescript.translation import (
    Handler,
    LexicalScope,
    Translation,
    Visit,
    part,
    parts,
    token,
    visit_parts,
)

_COMPUTED_KEY = re.compile(rb"\[\s*([\w$]+)[\w$.]*\s*\](?=\s*[?:(<])")
_ENDED_BY_SEMICOLON = frozenset(
    {
        "expression_statement",
        "export_statement",
        "lexical_declaration",
        "public_field_definition",
        "return_statement",
        "throw_statement",
        "variable_declaration",
    }
)
_PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["< > <= >= in instanceof as satisfies", "<< >> >>>", "+ -", "* / %", "**"], start=1
    )
    for operator in operators.split()
}
"""Of the binary operators that bind at least as tightly as `as`."""


def keep_statement_end(file: Translation, node: Node) -> None:
    """Without its type and a semicolon, `a as T` would run on into a next line such as `(b)`."""
    if node.type in _ENDED_BY_SEMICOLON:
        last = next(c for c in reversed(node.children) if c.type != ";" and not c.is_extra)
        if b";" not in (file.source[end - 1 : end] for end in (node.end_byte, last.end_byte + 1)):
            file.edits.end_statement(last.end_byte)


def keep_arrow_together(file: Translation, arrow: Node) -> None:
    """JavaScript allows no line break after `async` or `return`, or before `=>`.

    So where an erased type has one, the nearest parenthesis of the parameters moves across it.
    """
    if not (parameters := arrow.child_by_field_name("parameters")):
        return
    opening, closing = parameters.children[0], parameters.children[-1]
    generics = arrow.child_by_field_name("type_parameters")
    if generics and _has_line_break(file, generics.start_byte, opening.start_byte):
        file.edits.replace(Span(generics.start_byte, opening.end_byte), "(")
    result = arrow.child_by_field_name("return_type")
    if result and _has_line_break(file, closing.end_byte, result.end_byte):
        file.edits.erase(closing)
        file.edits.append(result, ")")


def _has_line_break(file: Translation, start: int, end: int) -> bool:
    return len(f"{file.source[start:end].decode()}.".splitlines()) > 1


def note_computed_keys(file: Translation, erased: Node, scope: LexicalScope) -> None:
    """`tsc` keeps the import of `key` for a type such as `{ [key]: T }`, and so runs its module."""
    for match in _COMPUTED_KEY.finditer(file.source, erased.start_byte, erased.end_byte):
        key = erased.descendant_for_byte_range(*match.span())
        name = erased.descendant_for_byte_range(*match.span(1))
        if key and name and key.type == "computed_property_name":
            file.references.append((name, scope))


def _erase(file: Translation, node: Node, scope: LexicalScope) -> None:
    file.edits.erase(node)
    note_computed_keys(file, node, scope)


def _suffixed(file: Translation, node: Node, scope: LexicalScope) -> Iterator[Visit]:
    """`value!`, `value as T` and `value satisfies T`."""
    if suffix := token(node, "!", "as", "satisfies"):
        file.edits.erase(Span(suffix.start_byte, node.end_byte))
    yield parts(node)[0], scope


def _prefixed(file: Translation, node: Node, scope: LexicalScope) -> Iterator[Visit]:
    """`<T>value`, which needs parentheses where the value could be read as a statement."""
    cast, value = parts(node)
    if _has_line_break(file, cast.start_byte, value.start_byte) or file.source.startswith(
        (b"{", b"function", b"class", b"async"), value.start_byte
    ):
        file.edits.replace(cast, "(")
        file.edits.append(value, ")")
    else:
        file.edits.erase(cast)
    yield value, scope


def _binary(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    """Refuses `a + b as T * c`, which means `(a + b) * c`, and would not once it is erased."""
    if node.id not in file.checked_operators:
        waiting: list[int] = []  # The levels of the operators whose right operand is still open.
        closed_by_cast = None
        for operator in _operators(file, node):
            level = _PRECEDENCE.get(operator.type, 0)
            if closed_by_cast and (level > closed_by_cast or operator.type == "**"):
                raise file.error(operator, f"put the cast before {operator.type} in parentheses")
            is_cast = operator.type in ("as", "satisfies")
            closed_by_cast = closed_by_cast if is_cast else None
            while waiting and waiting[-1] >= level:
                closed = waiting.pop()
                closed_by_cast = closed if is_cast else None
            if not is_cast:
                waiting.append(level)
    return visit_parts(node, scope)


def _operators(file: Translation, chain: Node) -> Iterator[Node]:
    """The operators and casts of an expression that are not in brackets, from left to right."""
    pending = [chain]
    while pending:
        node = pending.pop()
        if node.type == "binary_expression":
            file.checked_operators.add(node.id)
            pending += [part(node, name) for name in ("right", "operator", "left")]
        elif node.type in CASTS:
            pending += filter(None, [token(node, "as", "satisfies"), parts(node)[0]])
        elif not node.is_named:
            yield node


def _declarator(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    if definite := token(node, "!"):
        file.edits.erase(definite)
    return visit_parts(node, scope)


def _parameters(file: Translation, node: Node, scope: LexicalScope) -> Iterator[Visit]:
    for parameter in parts(node):
        if part(parameter, "pattern").type == "this":
            file.edits.erase(Span(parameter.start_byte, (token(node, ",") or parameter).end_byte))
            continue
        for child in parameter.children:
            if child.type in ("?", "readonly"):
                file.edits.erase(child)
        yield parameter, scope


def _decorator(file: Translation, node: Node, scope: LexicalScope) -> None:
    raise file.error(node, "decorators are not supported; call the function yourself")


HANDLERS: dict[str, Handler] = {
    "accessibility_modifier": _erase,
    "asserts_annotation": _erase,
    "implements_clause": _erase,
    "override_modifier": _erase,
    "type_annotation": _erase,
    "type_arguments": _erase,
    "type_parameters": _erase,
    "type_predicate_annotation": _erase,
    "as_expression": _suffixed,
    "non_null_expression": _suffixed,
    "satisfies_expression": _suffixed,
    "type_assertion": _prefixed,
    "binary_expression": _binary,
    "variable_declarator": _declarator,
    "formal_parameters": _parameters,
    "decorator": _decorator,
}
