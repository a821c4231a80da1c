"""Finds what each name refers to.

That decides which imports are used as values, and which names in an enum or a namespace are its
members, to be written as properties.
"""

from collections.abc import Iterator

from tree_sitter import Node

from corbie.modules.typescript.annotations import keep_arrow_together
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

VARIABLES = ("lexical_declaration", "variable_declaration")
_BINDING_FIELDS = {
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
    "optional_parameter": "pattern",
    "pair_pattern": "value",
    "required_parameter": "pattern",
    "variable_declarator": "name",
}


def bound_names(file: Translation, declaration: Node) -> Iterator[str]:
    """The names that a pattern, a list of parameters or a declaration of variables introduces."""
    pending = [declaration]
    while pending:
        node = pending.pop()
        if node.type in ("identifier", "shorthand_property_identifier_pattern"):
            yield file.text(node)
        elif node.type in _BINDING_FIELDS:
            pending.append(part(node, _BINDING_FIELDS[node.type]))
        else:
            pending += parts(node)


def resolve(file: Translation, node: Node, scope: LexicalScope | None) -> None:
    """Marks a name as used, or qualifies it if it is a member of an enum or a namespace."""
    name = file.text(node)
    while scope:
        if name in scope.values:
            scope.used.add(name)
            return
        if scope.members and name in scope.members.names:
            key = f"{name}: " if node.type.startswith("shorthand") else ""
            file.edits.replace(node, f"{key}{scope.owner}.{name}")
            return
        scope = scope.parent


def resolve_references(file: Translation) -> None:
    for node, scope in file.references:
        resolve(file, node, scope)


def function(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    inner = LexicalScope(scope, holds_vars=True)
    name = node.child_by_field_name("name")
    if name and name.type == "identifier":
        (scope if node.type.endswith("_declaration") else inner).values.add(file.text(name))
    if parameters := node.child_by_field_name("parameters") or node.child_by_field_name(
        "parameter"
    ):
        inner.values.update(bound_names(file, parameters))
    if node.type == "arrow_function":
        keep_arrow_together(file, node)
    outside = ("computed_property_name",)
    return [(child, scope if child.type in outside else inner) for child in node.named_children]


def _reference(file: Translation, node: Node, scope: LexicalScope) -> None:
    file.references.append((node, scope))


def _declare(file: Translation, pattern: Node, scope: LexicalScope, *, is_var: bool) -> None:
    while is_var and not scope.holds_vars and scope.parent:
        scope = scope.parent
    scope.values.update(bound_names(file, pattern))


def _variables(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    _declare(file, node, scope, is_var=node.type == "variable_declaration")
    return visit_parts(node, scope)


def _block(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    return visit_parts(node, LexicalScope(scope, holds_vars=node.type == "class_static_block"))


def _for_each(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    inner = LexicalScope(scope)
    if keyword := token(node, "var", "let", "const"):
        _declare(file, part(node, "left"), inner, is_var=keyword.type == "var")
    return visit_parts(node, inner)


def _catch(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    inner = LexicalScope(scope)
    if parameter := node.child_by_field_name("parameter"):
        _declare(file, parameter, inner, is_var=False)
    return visit_parts(node, inner)


HANDLERS: dict[str, Handler] = {
    "identifier": _reference,
    "shorthand_property_identifier": _reference,
    "shorthand_property_identifier_pattern": _reference,
    "lexical_declaration": _variables,
    "variable_declaration": _variables,
    "arrow_function": function,
    "function_declaration": function,
    "function_expression": function,
    "generator_function": function,
    "generator_function_declaration": function,
    "class_static_block": _block,
    "for_statement": _block,
    "statement_block": _block,
    "switch_body": _block,
    "for_in_statement": _for_each,
    "catch_clause": _catch,
}
