"""Parses TypeScript with tree-sitter, and corrects the places where its grammar is wrong.

The grammar refuses some valid TypeScript, and reads some differently from `tsc`. Both are corrected
with masks: a few bytes are overwritten in a copy of the source, which is then parsed again. A mask
has the length of what it covers, so the tree's offsets hold for the real source.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from corbie.core.errors import CorbieError
from corbie.modules.typescript.edits import Span

TYPE_ARGUMENTS_BYTES_MAX = 2000
"""How far before a `>` that the grammar took for an operator its `<` is sought."""
EXCERPT_CHARACTERS_MAX = 30


class TypeScriptError(CorbieError):
    """The source is not TypeScript, or uses a part of it that is not supported."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause} at line {self.line}"


class _Mask(NamedTuple):
    start: int
    end: int
    text: bytes = b""
    """Padded with spaces. A mask without text covers something that is to be erased."""


class _Gap(NamedTuple):
    """Syntax that the grammar lacks. The pattern's group is overwritten with `text`."""

    pattern: bytes
    text: bytes
    inside: tuple[str, ...]
    """A match counts only if it then lies in such a node, and not in a string or a regexp."""


CASTS = ("as_expression", "satisfies_expression")
_TYPE_BODIES = ("object_type", "interface_body")
_TYPES = (
    *CASTS,
    *_TYPE_BODIES,
    "type_alias_declaration",
    "type_annotation",
    "type_arguments",
    "type_parameters",
)
_COMPLETE = ("_statement", "_declaration", "comment")
_LITERALS = ("comment", "string", "string_fragment", "regex_pattern", "template_string")
_TEMPLATE = re.compile(rb"\s*`")
_REST_OF_NAME = re.compile(rb"(?<=[\w$\x80-\xff])(?:\s*\.\s*[\w$\x80-\xff]+)+")
_REST_OF_TYPE = re.compile(rb"[ \t]*(?:[\[(`]|<(?![<=\s]))|\s*(?:\.|\|(?!\|)|&(?!&))")
_MAY_FOLLOW_TYPE_ARGUMENTS = re.compile(rb"\s*!=|[ \t\r]*\n\s*(?:[\[!]|\+\+|--)")
_GAPS = (
    # <in out T>
    _Gap(rb"[<,]\s*((?:(?:in|out)\s+)+)(?!extends\b)(?=[\w$])", b"", ("type_parameters",)),
    # export type * as name from
    _Gap(rb"\bexport\s+type\s*(\*\s*as\s+\S+|\*\s)", b"{}", ("export_statement",)),
    # import("module").Name<T>[]
    _Gap(rb"""\b(import\(\s*["'][^"'\n]*["']\s*\))(?=\s*\.)""", b"_", _TYPES),
    # (string) => void, where `string` names a parameter
    _Gap(rb"[(,]\s*(any|boolean|number|object|string|symbol)\s*[,)]", b"_", _TYPES),
    # (type extends A ? B : C), where `type` names a type
    _Gap(rb"\(\s*(type)\s+extends\b", b"_", _TYPES),
    # type Quoted = `\`${string}\``
    _Gap(rb"(\\[\\`])", b"__", ("template_literal_type",)),
    # { (a: A): B \n <T>(a: T): B }, with no semicolon between the signatures
    _Gap(rb"""[\w$>\])}"'`](?<!=>)([ \t\r]*\n\s*)<""", b";", _TYPE_BODIES),
    # abstract override name
    _Gap(rb"\b(?:abstract|declare)[ ]+(override)[ ]+(?=[\w$#\[])", b"", ("class_body",)),
    # [a[i]!, a[j]!] = pair
    _Gap(rb"[\w$\])](!+)(?=\s*[,\]])", b"", ("array_pattern",)),
)


def encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise TypeScriptError(line, "the source has half of a surrogate pair") from None


def error_at(source: bytes, offset: int, cause: str) -> TypeScriptError:
    return TypeScriptError(source.count(b"\n", 0, offset) + 1, cause)


def parse(source: bytes) -> tuple[Node, list[Span]]:
    """The tree, and the types that were masked and so are not in it."""
    masks: list[_Mask] = []
    root = _tree(source)
    code = _without_comments(root, source)
    if root.has_error:
        masks = _fill_gaps(source, code)
        root = _tree(_masked(source, masks))
        code = _without_comments(root, source)
    while corrections := list(_misreadings(root, _masked(code, masks))):
        masks += corrections
        root = _tree(_masked(source, masks))
    if root.has_error:
        raise _syntax_error(root, source)
    code = _masked(code, masks)
    for cast in _casts(root, code):
        # What is left of a type that was cut short would run as code.
        if _REST_OF_TYPE.match(code, cast.end_byte):
            raise error_at(source, cast.end_byte, "put the type of this cast in parentheses")
    return root, [Span(mask.start, mask.end) for mask in masks if not mask.text]


@cache
def _language(jsx: bool) -> Language:
    grammars = tree_sitter_typescript
    return Language(grammars.language_tsx() if jsx else grammars.language_typescript())


def _tree(source: bytes, *, jsx: bool = False) -> Node:
    return Parser(_language(jsx)).parse(source).root_node


def _masked(source: bytes, masks: Iterable[_Mask]) -> bytes:
    copy = bytearray(source)
    for start, end, text in masks:
        copy[start:end] = text.ljust(end - start)
    return bytes(copy)


def _node_at(root: Node, offset: int) -> Node:
    return root.descendant_for_byte_range(offset, offset + 1) or root


def _ancestry(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _without_comments(root: Node, source: bytes) -> bytes:
    """The source with spaces for its comments, so that patterns need not allow for them."""
    code = bytearray(source)
    for match in re.finditer(rb"/(?=[/*])", source):
        node = _node_at(root, match.start())
        if node.type == "comment" and node.start_byte == match.start():
            span = slice(node.start_byte, node.end_byte)
            code[span] = re.sub(rb"[^\n]", b" ", source[span])
    return bytes(code)


def _fill_gaps(source: bytes, code: bytes) -> list[_Mask]:
    """Tries every match of every gap, and keeps those that prove to be in the right place."""
    trials = {
        _Mask(*match.span(1), gap.text): gap
        for gap in _GAPS
        for match in re.finditer(gap.pattern, code)
    }
    root = _tree(_masked(source, trials))
    return [mask for mask, gap in trials.items() if _is_inside(_node_at(root, mask.start), gap)]


def _is_inside(node: Node, gap: _Gap) -> bool:
    if node.type in _LITERALS and "template_literal_type" not in gap.inside:
        return False
    return any(
        outer.type not in CASTS or node.start_byte >= outer.children[0].end_byte
        for outer in _ancestry(node)
        if outer.type in gap.inside
    )


def _misreadings(root: Node, source: bytes) -> Iterator[_Mask]:
    yield from _comparisons_read_as_types(root, source)
    yield from _types_read_as_comparisons(root, source)
    yield from _casts_cut_short(root, source)
    yield from _types_read_past_their_line(root, source)


def _comparisons_read_as_types(root: Node, source: bytes) -> Iterator[_Mask]:
    """In `f(a < b, c > -d)`, what follows the `>` shows that `<b, c>` is not type arguments."""
    for match in re.finditer(rb">(?==|\s*[-+<>\[!])", source):
        closing = _node_at(root, match.start())
        if closing.type != ">" or not (arguments := closing.parent) or not arguments.parent:
            continue
        if (
            arguments.type == "type_arguments"
            and arguments.parent.type in ("instantiation_expression", "new_expression")
            and (arguments.parent.parent or root).type != "type_query"
            and not _MAY_FOLLOW_TYPE_ARGUMENTS.match(source, match.end())
        ):
            yield _Mask(arguments.start_byte, arguments.start_byte + 1, b"^")


def _types_read_as_comparisons(root: Node, source: bytes) -> Iterator[_Mask]:
    """Type arguments before a template, as in sql<Row>`...`, or at the end of a line."""
    for match in re.finditer(rb"(?<!=)>(?=\s*[(`]|[ \t\r]*\n)", source):
        closing = _node_at(root, match.start())
        if closing.type not in (">", ">>", ">>>") or not closing.parent:
            continue
        is_tag = _TEMPLATE.match(source, match.end()) and (
            (closing.parent.parent or root).type == "instantiation_expression"
        )
        if not is_tag and closing.parent.type not in ("binary_expression", "ERROR"):
            continue
        start = _opening_bracket(source, match.start())
        if start is None or _node_at(root, start).type != "<":
            continue
        call = _tree(b"f" + source[start : match.end()] + b"()")
        arguments = call.descendant_for_byte_range(1, 1 + match.end() - start)
        if not call.has_error and arguments and arguments.type == "type_arguments":
            yield _Mask(start, match.end())


def _opening_bracket(source: bytes, closing: int) -> int | None:
    first = max(0, closing - TYPE_ARGUMENTS_BYTES_MAX)
    depth = 1
    for bracket in reversed(list(re.compile(rb"<|(?<!=)>").finditer(source, first, closing))):
        depth += 1 if bracket[0] == b">" else -1
        if depth == 0:
            return bracket.start()
    return None


def _casts(root: Node, source: bytes) -> Iterator[Node]:
    for match in re.finditer(rb"\b(?:as|satisfies)\b", source):
        keyword = _node_at(root, match.start())
        if not keyword.is_named and keyword.parent and keyword.parent.type in CASTS:
            yield keyword.parent


def _casts_cut_short(root: Node, source: bytes) -> Iterator[_Mask]:
    """In `x as A.B.C` the grammar takes `.C` for a property, so the name is made one word."""
    for cast in _casts(root, source):
        if rest := _REST_OF_NAME.match(source, cast.end_byte):
            yield _Mask(*rest.span(), b"_" * len(rest[0]))


def _types_read_past_their_line(root: Node, source: bytes) -> Iterator[_Mask]:
    """A type ends with its line if the next starts with a bracket, so a semicolon is put there."""
    for match in re.finditer(rb"\n[ \t]*[\[(`<]", source):
        node = _node_at(root, match.end() - 1)
        if node.type not in ("[", "(", "`", "<") or not node.parent:
            continue
        if node.parent.type in ("arguments", "template_string", "type_arguments"):
            node = node.parent
        before = node.prev_sibling
        while before and before.is_extra:
            before = before.prev_sibling
        if not before or not node.parent or b"\n" not in source[before.end_byte : node.start_byte]:
            continue
        in_type = node.parent.type in ("lookup_type", "array_type", "generic_type")
        after_cast = before.type in CASTS and node.type != "<"
        around = (outer for outer in _ancestry(node.parent) if not outer.type.endswith("_type"))
        if in_type and node.type == "type_arguments" and next(around).type in CASTS:
            yield _Mask(node.start_byte, node.start_byte + 1, b"^")  # A comparison goes on.
        elif (in_type and before.is_named) or after_cast:
            yield _Mask(before.end_byte, node.start_byte, b";")


def _syntax_error(root: Node, source: bytes) -> TypeScriptError:
    node = root
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    if node.is_missing and node.type != "!":  # The parser recovers from much by making up a `!`.
        expected = node.type.replace("_", " ") if node.is_named else f'"{node.type}"'
        offset, cause = node.start_byte, f"syntax error: expected {expected}"
    else:
        # An error node can begin with whole statements that are not at fault.
        faulty = (c for c in node.children if not c.type.endswith(_COMPLETE))
        offset = next(faulty, node).start_byte
        excerpt = source[offset:].partition(b"\n")[0].decode().strip()[:EXCERPT_CHARACTERS_MAX]
        cause = f"syntax error near {excerpt!r}"
    with_jsx = _tree(source, jsx=True)
    if not with_jsx.has_error:
        tags = (match.start() for match in re.finditer(b"<", source))
        elements = (t for t in tags if (_node_at(with_jsx, t).parent or root).type[:4] == "jsx_")
        if (element := next(elements, None)) is not None:
            offset, cause = element, "JSX is not supported"
    return error_at(source, offset, cause)
