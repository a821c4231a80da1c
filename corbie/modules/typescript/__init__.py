"""Turns TypeScript into JavaScript in which every line keeps its number.

Types are overwritten with spaces, so columns stay too. Enums, namespaces and parameter properties
need code, which is added to the lines that declare them. The result behaves as that of `tsc` with
`--target esnext --isolatedModules`: types are not checked, and other files are not read.

`parsing` gives a syntax tree. One walk over it calls a handler for each kind of node that needs
one, and the handlers record edits. Edits that depend on what a name refers to wait until the walk
has seen every declaration.
"""

from corbie.modules.typescript import annotations, classes, imports, namespaces, scopes
from corbie.modules.typescript.parsing import TypeScriptError
from corbie.modules.typescript.translation import LexicalScope, Translation, Visit

__all__ = ["TypeScriptError", "erase_types"]

_HANDLERS = (
    annotations.HANDLERS
    | classes.HANDLERS
    | imports.HANDLERS
    | namespaces.HANDLERS
    | scopes.HANDLERS
)


def erase_types(source: str) -> str:
    """The JavaScript for `source`, which may `return`, `await`, `import` and `export` at its top.

    Raises `TypeScriptError`. Some mistakes that are also mistakes in JavaScript pass through, for
    the engine to report. The parser is native code, so give it untrusted text only in a worker.
    """
    file = Translation(source)
    # A stack, because a long chain of operators or calls is deeper than Python's recursion limit.
    pending: list[Visit] = [(file.root, LexicalScope(None, holds_vars=True))]
    while pending:
        node, scope = pending.pop()
        annotations.keep_statement_end(file, node)
        if handler := _HANDLERS.get(node.type):
            inside = list(handler(file, node, scope) or ())
        else:
            inside = [(child, scope) for child in node.named_children]
        pending += reversed(inside)
    scopes.resolve_references(file)
    for step in reversed(file.deferred):
        step()
    return file.edits.apply()
