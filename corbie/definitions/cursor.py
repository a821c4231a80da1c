"""A place in a definition, and the ways to read what is written there.

A reading that fails reports a problem and gives a harmless stand-in, so that checking goes on.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from corbie.core.jsontext import quote
from corbie.core.limits import NESTING_MAX
from corbie.core.values import Value
from corbie.definitions.context import LoadContext
from corbie.definitions.fields import NAME_PATTERN, Block
from corbie.definitions.includes import Includes, YamlLayer, is_include, merged
from corbie.formats.places import Fault, below, kind_of, place_of
from corbie.formats.yaml.reader import YamlNode

_T = TypeVar("_T")
_WHOLE_NUMBER_MAX = 2**62
_NAME = re.compile(NAME_PATTERN)


class YamlCursor:
    __slots__ = ("_entries", "context", "depth", "is_partial", "layers", "node", "place")

    def __init__(
        self, context: LoadContext, layers: list[YamlLayer], place: str, depth: int
    ) -> None:
        self.context = context
        self.layers = layers
        self.node = layers[0].node
        self.place = place
        self.depth = depth
        self.is_partial = False
        """Part of the value could not be read, so a missing field is not reported too."""
        self._entries: dict[str, YamlCursor] | None = None

    def report(self, text: str) -> None:
        self.context.report(self.node.file, self.node.line, self.place, text)

    def report_inside(self, faults: list[Fault]) -> None:
        """Report each fault at the line of the nested value that its path leads to."""
        top = self.data_node()
        for steps, text in faults:
            node = top
            for step in steps:
                node = node.value[step]
            self.context.report(node.file, node.line, place_of(steps, self.place), text)

    def report_missing(self, text: str) -> None:
        if not self.is_partial:
            self.report(text)

    def expected(self, wanted: str) -> None:
        self.report(f"expected {wanted}, got {kind_of(self.node.value)}")

    def entries(self, wanted: str = "a mapping") -> dict[str, "YamlCursor"]:
        """A mapping with its includes merged in. Null counts as an empty mapping."""
        if self._entries is None:
            self._entries = {
                key: self._below(key, merged(layers))
                for key, layers in _by_key(self._mappings(wanted)).items()
                if key != "include"
            }
        return self._entries

    def fields(self, block: Block) -> dict[str, "YamlCursor"]:
        """The known fields of a block, having reported unknown and missing ones."""
        found = {}
        for name, cursor in self.entries(f"a mapping with {', '.join(block.fields)}").items():
            if name in block.fields:
                found[name] = cursor
            else:
                advice = self.context.suggest(name, block.fields)
                cursor.report(f"{quote(name)} is not a field of {block.title}{advice}")
        for name in block.required:
            if name not in found:
                self.report_missing(f'{block.title} needs the field "{name}"')
        return found

    def named(self, *, at_least_one: str = "") -> dict[str, "YamlCursor"]:
        """A mapping whose keys are names."""
        for name, cursor in self.entries("a mapping by name").items():
            cursor._check_name(name)
        if at_least_one and not self.entries():
            self.report_missing(f"there must be at least one {at_least_one}")
        return self.entries()

    def items(self) -> list["YamlCursor"]:
        """A list with its includes spliced in. Any other value is a list of one."""
        if self.node.value is None:
            return []
        if type(self.node.value) is not list and not is_include(self.node):
            return [self]
        pieces = self._pieces(as_text=False)
        return [self._below(index, layers) for index, layers in enumerate(pieces)]

    def scalar(self) -> Value:
        """The value as written, or what `{ include }` gives in its place."""
        if not is_include(self.node):
            return self.node.value
        pieces = self._pieces(as_text=True)
        value = pieces[0][0].node.value if len(pieces) == 1 else pieces
        return value.rstrip("\n") if type(value) is str else value

    def text(self) -> str | None:
        value = self.scalar()
        if type(value) is str:
            return value
        advice = "; put it in quotes" if type(value) in (bool, int, float) else ""
        if type(value) is dict and len(value) == 1:
            advice = "; after a colon, YAML takes a space to start a map, so leave it out or quote"
        self.report_missing(f"expected text, got {kind_of(value)}{advice}")
        return None

    def literal(self) -> str | None:
        """Text that is not empty, and in which an expression is refused."""
        text = self.text()
        if text == "":
            self.report("it cannot be empty")
        return text if text and self.is_literal(text) else None

    def is_literal(self, text: str) -> bool:
        if "${" in text:
            self.report(f"an expression is not allowed here: {quote(text)}")
        return "${" not in text

    def name(self) -> str:
        text = self.literal()
        if text is not None:
            self._check_name(text)
        return text or ""

    def paragraphs(self) -> list[tuple[str, "YamlCursor"]]:
        """The pieces of a text field, ready to be joined, each with where it is written."""
        cursors = [
            YamlCursor(self.context, p, self.place, self.depth) for p in self._pieces(as_text=True)
        ]
        pieces: list[tuple[str, YamlCursor]] = []
        for cursor in cursors:
            text = (cursor.text() or "").lstrip("\n") if pieces else cursor.text() or ""
            pieces.append((text if cursor is cursors[-1] else text.rstrip("\n") + "\n\n", cursor))
        return pieces

    def choice(self, *words: _T) -> _T:
        value = self.scalar()
        for word in words:
            if word == value and type(word) is type(value):
                return word
        got = quote(value) if type(value) is str else kind_of(value)
        self.report(f"expected {' or '.join(str(word).lower() for word in words)}, got {got}")
        return words[0]

    def whole_number(self, least: int) -> int:
        value = self.scalar()
        if type(value) in (int, float) and least <= value <= _WHOLE_NUMBER_MAX and value % 1 == 0:
            return int(value)
        got = value if type(value) in (int, float) else kind_of(value)
        self.report(f"expected a whole number from {least} up, got {got}")
        return least

    def parsed(self, parse: Callable[[Value], _T], stand_in: _T) -> _T:
        """The scalar as read by `parse`, which raises ValueError with advice."""
        value = self.scalar()
        try:
            if type(value) not in (str, int, float):
                raise ValueError(f"expected text or a number, got {kind_of(value)}")
            return parse(value)
        except ValueError as error:
            self.report_missing(str(error))
            return stand_in

    def data_node(self) -> YamlNode:
        """The value with the layers below it merged in, and no include expanded."""
        return _merged_data(self.layers)

    def data(self) -> Value:
        return _plain(self.data_node())

    def _check_name(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            rule = "use letters, digits, _ and -, and start with a letter or _"
            self.report(f"{quote(name)} is not a valid name; {rule}")

    def _below(self, step: str | int, layers: list[YamlLayer]) -> "YamlCursor":
        cursor = YamlCursor(self.context, layers, below(self.place, step), self.depth + 1)
        self.context.count_copied(
            len(cursor.place), cursor.node.file, cursor.node.line, cursor.place
        )
        return cursor

    def _mappings(self, wanted: str) -> list[YamlLayer]:
        if self.depth >= NESTING_MAX:
            text = f"with its includes, the definition is nested deeper than {NESTING_MAX} levels"
            self.context.give_up(self.node.file, self.node.line, "", text)
        if type(self.node.value) is not dict:
            if self.node.value is not None:
                self.expected(wanted)
                self.is_partial = True
            return []
        includes = Includes(self.context, self.place)
        layers = includes.mappings(self.layers)
        self.is_partial |= includes.has_failed
        return layers

    def _pieces(self, *, as_text: bool) -> list[list[YamlLayer]]:
        includes = Includes(self.context, self.place)
        pieces = includes.pieces(self.layers, as_text=as_text)
        self.is_partial |= includes.has_failed
        return pieces


def _by_key(mappings: list[YamlLayer]) -> dict[str, list[YamlLayer]]:
    found: dict[str, list[YamlLayer]] = {}
    for node, chain in mappings:
        for key, child in node.value.items():
            found.setdefault(key, []).append(YamlLayer(child, chain))
    return found


def _merged_data(layers: list[YamlLayer]) -> YamlNode:
    node = layers[0].node
    if len(layers) == 1:
        return node
    value = {key: _merged_data(merged(found)) for key, found in _by_key(layers).items()}
    size = sum(layer.node.size for layer in layers)
    return YamlNode(value, node.file, node.line, node.start_line, node.start_column, size)


def _plain(node: YamlNode) -> Value:
    if type(node.value) is dict:
        return dict(zip(node.value, map(_plain, node.value.values()), strict=True))
    return list(map(_plain, node.value)) if type(node.value) is list else node.value
