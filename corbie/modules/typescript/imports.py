"""Imports and exports. Those of types vanish, and so does an import that no code uses."""

from collections.abc import Callable

from tree_sitter import Node

from corbie.modules.typescript import namespaces
from corbie.modules.typescript.edits import Span
from corbie.modules.typescript.scopes import VARIABLES, bound_names, resolve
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


def _import(file: Translation, node: Node, scope: LexicalScope) -> None:
    clause = token(node, "import_clause", "import_require_clause")
    if not clause:
        return
    is_require = clause.type == "import_require_clause"
    named = token(clause, "named_imports")
    whole = [b for b in parts(clause) if b.type in ("identifier", "namespace_import")]
    names = {}
    for binding in whole + (parts(named) if named else []):
        name = file.text((parts(binding) or [binding])[-1])
        if token(node, "type") or token(binding, "type"):
            scope.types.add(name)
        else:
            scope.values.add(name)
            names[binding] = name

    def is_used(binding: Node) -> bool:
        return names.get(binding) in scope.used

    def drop_unused() -> None:
        if not any(map(is_used, names)):
            file.edits.replace(node, ";")
        elif is_require:
            file.edits.replace(node.children[0], "const")
            file.edits.append(clause, "" if token(node, ";") else ";")
        elif named:
            _filter_list(file, named, is_used)
            _filter_list(file, clause, lambda binding: binding == named or is_used(binding))
        else:
            _filter_list(file, clause, is_used)

    file.deferred.append(drop_unused)


def _filter_list(file: Translation, items: Node, keep: Callable[[Node], bool]) -> None:
    """Erases the items that are not kept, and the commas that no longer separate two items."""
    last_kept = max((item.start_byte for item in parts(items) if keep(item)), default=0)
    needs_comma = False
    for child in items.children:
        if child.type == "," and not needs_comma:
            file.edits.erase(child)
        elif child.is_named and not child.is_extra:
            needs_comma = keep(child) and child.start_byte < last_kept
            if not keep(child):
                file.edits.erase(child)


def _alias(file: Translation, node: Node, scope: LexicalScope, export: Node | None = None) -> None:
    """`import name = Some.Namespace.member`."""
    alias, target = parts(node)
    name, root = file.text(alias), target
    while parts(root):
        root = parts(root)[0]
    is_member = export is not None and scope.members is not None
    (scope.members.names if export and scope.members else scope.values).add(name)

    def keep_if_used() -> None:
        if not (export or name in scope.used) or _is_type(file, root, scope):
            file.edits.replace(export or node, ";")
            return
        resolve(file, root, scope)
        if export and is_member:
            file.edits.replace(Span(export.start_byte, alias.end_byte), f"{scope.owner}.{name}")
        else:
            file.edits.replace(node.children[0], "var")

    file.deferred.append(keep_if_used)


def _is_type(file: Translation, node: Node, scope: LexicalScope | None) -> bool:
    """Whether this file declares the name as a type and not also as a value."""
    name = file.text(node)
    while scope and name not in scope.values:
        if name in scope.types:
            return not (scope.members and name in scope.members.names)
        scope = scope.parent
    return False


def _export(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    if decorator := token(node, "decorator"):
        return [(decorator, scope)]
    if declaration := node.child_by_field_name("declaration"):
        return _export_declaration(file, node, declaration, scope)
    if token(node, "type", "namespace"):
        file.edits.replace(node, ";")
    elif clause := token(node, "export_clause"):
        _export_list(file, node, clause, scope)
    elif not node.child_by_field_name("source"):
        return _export_value(file, node, scope)
    return []


def _export_declaration(
    file: Translation, node: Node, inner: Node, scope: LexicalScope
) -> list[Visit]:
    if namespaces.has_no_value(inner):
        namespaces.erase_declaration(file, node, inner, scope)
        if scope.members and (variables := token(inner, *VARIABLES)):
            scope.members.names.update(bound_names(file, variables))
    elif inner.type == "import_alias":
        _alias(file, inner, scope, node)
    elif inner.type in namespaces.CONTAINERS:
        return namespaces.container(file, inner, scope, node)
    elif scope.members:
        return namespaces.export_member(file, node, inner, scope)
    else:
        return [(inner, scope)]
    return []


def _export_list(file: Translation, node: Node, clause: Node, scope: LexicalScope) -> None:
    is_local = node.child_by_field_name("source") is None
    values = dict.fromkeys(item for item in parts(clause) if not token(item, "type"))
    if is_local:
        file.references += [(part(item, "name"), scope) for item in values]

    def is_value(item: Node) -> bool:
        return item in values and not (is_local and _is_type(file, part(item, "name"), scope))

    def drop_types() -> None:
        if any(map(is_value, values)):
            _filter_list(file, clause, is_value)
        else:
            file.edits.replace(node, ";")

    file.deferred.append(drop_types)


def _export_value(file: Translation, node: Node, scope: LexicalScope) -> list[Visit]:
    """`export default value` and `export = value`."""
    value = parts(node)[0]

    def drop_type() -> None:
        if value.type == "identifier" and _is_type(file, value, scope):
            file.edits.replace(node, ";")
        elif token(node, "="):
            file.edits.replace(node.children[0], "module.exports")

    file.deferred.append(drop_type)
    return visit_parts(node, scope)


HANDLERS: dict[str, Handler] = {
    "import_statement": _import,
    "import_alias": _alias,
    "export_statement": _export,
}
