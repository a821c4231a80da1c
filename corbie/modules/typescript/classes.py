"""Classes: modifiers, members that exist only for the type checker, and parameter properties.

A field without a value stays, and so is defined as `undefined`, unless it is marked `declare`.
"""

from collections.abc import Iterator

from tree_sitter import Node

from corbie.modules.typescript.scopes import function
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

_MODIFIERS = ("accessibility_modifier", "override_modifier", "readonly")


def _class(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    inner = LexicalScope(scope)
    if name := node.child_by_field_name("name"):
        (inner if node.type == "class" else scope).values.add(file.text(name))
    if keyword := token(node, "abstract"):
        file.edits.erase(keyword)
    for member in parts(part(node, "body")):
        if member.type == "method_definition" and file.text(part(member, "name")) == "constructor":
            _assign_parameter_properties(file, node, member)
    return visit_parts(node, inner)


def _assign_parameter_properties(file: Translation, owner: Node, constructor: Node) -> None:
    names = []
    for parameter in parts(part(constructor, "parameters")):
        if token(parameter, *_MODIFIERS):
            name = part(parameter, "pattern")
            if name.type != "identifier":
                raise file.error(name, "a parameter property must be a plain name")
            names.append(file.text(name))
    if not names:
        return
    file.edits.append(part(owner, "body").children[0], "".join(f" {name};" for name in names))
    body = part(constructor, "body")
    heritage = token(owner, "class_heritage")
    is_derived = heritage and token(heritage, "extends_clause")
    after = next(_super_calls(body), None) if is_derived else body.children[0]
    if not after:
        cause = "with parameter properties, super(...) must be a statement of the constructor"
        raise file.error(constructor, cause)
    last = next((c for c in reversed(after.children) if not c.is_extra), after)
    separator = "" if file.text(last) in ("{", ";") else ";"
    file.edits.append(last, separator + "".join(f" this.{name} = {name};" for name in names))


def _super_calls(body: Node) -> Iterator[Node]:
    for statement in parts(body):
        if statement.type == "expression_statement":
            called = parts(statement)[0].child_by_field_name("function")
            if called and called.type == "super":
                yield statement


def _signature(file: Translation, node: Node, scope: LexicalScope) -> None:
    file.edits.replace(node, ";")


def _member(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    if keyword := token(node, "accessor"):
        raise file.error(keyword, "accessor fields are not supported; write a getter and a setter")
    if token(node, "declare", "abstract") and not token(node, "decorator"):
        file.edits.replace(node, ";")
        return []
    for index, child in enumerate(node.children):
        if child.type in (*_MODIFIERS, "?", "!"):
            # The semicolon stops `private [key]` or `private *items()` from continuing a field.
            file.edits.replace(child, "" if index else ";")
    is_method = node.type == "method_definition"
    inside = function(file, node, scope) if is_method else visit_parts(node, scope)
    return [visit for visit in inside if visit[0].type not in _MODIFIERS]


HANDLERS: dict[str, Handler] = {
    "abstract_class_declaration": _class,
    "class": _class,
    "class_declaration": _class,
    "abstract_method_signature": _signature,
    "index_signature": _signature,
    "method_signature": _signature,
    "method_definition": _member,
    "public_field_definition": _member,
}
