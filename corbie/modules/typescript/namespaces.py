"""Enums, namespaces, and the declarations that have no value at all.

An enum or a namespace becomes a function that fills an object, as it does with `tsc`:

    enum E { A }    var E; (function (E_1) { E_1[E_1["A"] = 0] = "A"; })(E || (E = {}));
"""

from collections.abc import Iterator

from tree_sitter import Node

from corbie.modules.typescript.annotations import note_computed_keys
from corbie.modules.typescript.edits import Span
from corbie.modules.typescript.scopes import VARIABLES, bound_names
from corbie.modules.typescript.translation import (
    Handler,
    LexicalScope,
    Members,
    Translation,
    Visit,
    part,
    parts,
    token,
    visit_parts,
)

_TYPES = ("interface_declaration", "type_alias_declaration")
_NAMESPACES = ("internal_module", "module")
CONTAINERS = ("enum_declaration", *_NAMESPACES)
_STRINGS = ("string", "template_string")


def has_no_value(declaration: Node) -> bool:
    """Whether a declaration is erased whole."""
    if declaration.type in ("ambient_declaration", "function_signature"):
        return True
    return _holds_only_types(declaration)


def erase_declaration(
    file: Translation, statement: Node, declaration: Node, scope: LexicalScope
) -> None:
    file.edits.replace(statement, ";")
    if declaration.type == "ambient_declaration":
        declaration = parts(declaration)[0]
    else:
        note_computed_keys(file, declaration, scope)
    name = declaration.child_by_field_name("name")
    if name and _holds_only_types(declaration):
        scope.types.add(_path(file, name)[0])


def _holds_only_types(declaration: Node) -> bool:
    pending = [declaration]
    while pending:
        node = pending.pop()
        if node.type in _NAMESPACES:
            body = node.child_by_field_name("body")
            pending += [s for s in parts(body) if s.type != "import_alias"] if body else []
        elif node.type in ("export_statement", "expression_statement", "ambient_declaration"):
            pending += parts(node)
        elif node.type not in (*_TYPES, "empty_statement"):
            return False
    return True


def _path(file: Translation, name: Node) -> list[str]:
    return [step.strip() for step in file.text(name).split(".")]


def container(
    file: Translation, node: Node, scope: LexicalScope, export: Node | None
) -> list[Visit]:
    """An enum or a namespace. `export` is the statement around it, if it is exported."""
    name, body = part(node, "name"), part(node, "body")
    if name.type == "string":
        raise file.error(name, "a module with a name in quotes needs `declare`")
    opening, closing = "", ""
    is_exported = export is not None
    for step in _path(file, name):
        target, known = f"{step} || ({step} = {{}})", scope.namespaces
        declaration = f"{'let' if scope.parent else 'var'} {step}"
        if is_exported and scope.members:
            scope.members.names.add(step)
            member, known = f"{scope.owner}.{step}", scope.members.nested
            target = f"{step} = {member} || ({member} = {{}})"
        elif is_exported:
            declaration = f"export {declaration}"
        if step in scope.values:  # It merges with a function, a class, an enum or a namespace.
            declaration = ""
        scope.values.add(step)
        members = known.setdefault(step, Members())
        scope = LexicalScope(scope, holds_vars=True, owner=file.unique_name(step), members=members)
        opening += f"{declaration}; (function ({scope.owner}) {{"
        closing = f"}})({target});{closing}"
        is_exported = True
    file.edits.replace(Span((export or node).start_byte, body.start_byte + 1), opening)
    file.edits.replace(next(c for c in reversed(body.children) if c.type == "}"), closing)
    if node.type == "enum_declaration":
        return list(_enum_members(file, body, scope))
    return visit_parts(body, scope)


def _enum_members(file: Translation, body: Node, scope: LexicalScope) -> Iterator[Visit]:
    assert scope.members
    for comma in body.children:
        if comma.type == ",":
            file.edits.erase(comma)
    following: str | None = "0"
    for member in parts(body):
        value = member.child_by_field_name("value")
        key = _enum_key(file, part(member, "name") if value else member)
        scope.members.names.add(key[1:-1])
        slot = f"{scope.owner}[{key}]"
        is_string = value is not None and value.type in _STRINGS
        if value:
            reverse = f' if (typeof {slot} !== "string") {scope.owner}[{slot}] = {key};'
            file.edits.replace(Span(member.start_byte, value.start_byte), f"{slot} = ")
            file.edits.append(value, ";" if is_string else f";{reverse}")
            yield value, scope
        elif following:
            file.edits.replace(member, f"{scope.owner}[{slot} = {following}] = {key};")
        else:
            raise file.error(member, f"the enum member {key} follows a string, so it needs a value")
        following = None if is_string else f"{slot} + 1"


def _enum_key(file: Translation, name: Node) -> str:
    """The member's name as a string literal."""
    if name.type == "property_identifier":
        return f'"{file.text(name)}"'
    literal = parts(name)[0] if name.type == "computed_property_name" else name
    if literal.type != "string" or "\n" in file.text(literal):
        raise file.error(name, "an enum member's name must be a word, or a string on one line")
    return file.text(literal)


def export_member(file: Translation, export: Node, node: Node, scope: LexicalScope) -> list[Visit]:
    """An exported variable, function or class of a namespace."""
    assert scope.members
    if node.type in VARIABLES:
        # The variable exists only as a property, so its declaration becomes an assignment.
        scope.members.names.update(bound_names(file, node))
        first = parts(node)[0]
        starts_like_block = part(first, "name").type == "object_pattern"
        keywords = Span(export.start_byte, first.start_byte)
        file.edits.replace(keywords, ";0," if starts_like_block else ";")
        if not token(node, ";"):
            file.edits.append(parts(node)[-1], ";")
        return visit_parts(node, scope)
    name = file.text(part(node, "name"))
    scope.members.names.add(name)
    file.edits.erase(token(export, "export") or export)
    file.edits.append(part(node, "body").children[-1], f" {scope.owner}.{name} = {name};")
    return [(node, scope)]


def _declaration(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    if has_no_value(node):
        erase_declaration(file, node, node, scope)
        return []
    return container(file, node, scope, None)


HANDLERS: dict[str, Handler] = dict.fromkeys(
    (*_TYPES, *CONTAINERS, "ambient_declaration", "function_signature"), _declaration
)
