"""What `include` brings in.

Whether a key named `include` is an instruction or data depends on where it is used, so files are
never expanded whole. Whoever reads a mapping as fields, a list or a text asks for that one level.
"""

from typing import NamedTuple

from corbie.core.jsontext import quote
from corbie.core.limits import NESTING_MAX
from corbie.definitions.context import LoadContext
from corbie.definitions.files import Unreadable, resolve
from corbie.formats.places import below
from corbie.formats.yaml.reader import YamlNode

# A dotted path may pass through a file's includes, whose own paths may pass through more.
_LOOKUPS_MAX = NESTING_MAX // 4

_Target = tuple[str, str]  # A file, and a dotted path in it.


class YamlLayer(NamedTuple):
    """A value as one file writes it, and the includes that led there."""

    node: YamlNode
    chain: tuple[_Target, ...] = ()


def is_include(node: YamlNode) -> bool:
    """Whether it is `{ include: ... }` and nothing else."""
    return type(node.value) is dict and len(node.value) == 1 and "include" in node.value


def merged(layers: list[YamlLayer]) -> list[YamlLayer]:
    """The layers that make up a value. The first wins, but a mapping merges with later ones."""
    if len(layers) == 1 or type(layers[0].node.value) is not dict:
        return layers[:1]
    return [layer for layer in layers if type(layer.node.value) is dict]


class Includes:
    """Expands the includes at one place, and reports there those that cannot be."""

    def __init__(self, context: LoadContext, place: str, lookups: int = 0) -> None:
        self._context = context
        self._place = place
        self._lookups = lookups
        self.has_failed = False

    def mappings(self, layers: list[YamlLayer]) -> list[YamlLayer]:
        """Each mapping followed by all that it includes, which is their order of priority."""
        found, pending = [], layers[::-1]
        while pending:
            found.append(layer := pending.pop())
            included = []
            for written in self._written(layer):
                target = self._follow(written, layer, as_text=False)
                if target and type(target[0].node.value) is not dict:
                    self._report(written, f"{quote(written.value)} is not a mapping")
                else:
                    included += target
            pending += reversed(included)
        return found

    def pieces(self, layers: list[YamlLayer], *, as_text: bool) -> list[list[YamlLayer]]:
        """A value as a list: each include spliced in, and anything but a list as one item."""
        found, pending = [], [(layers, True)]
        while pending:
            value, may_splice = pending.pop()
            node, chain = value[0]
            if is_include(node):
                targets = [self._follow(w, value[0], as_text) for w in self._written(value[0])]
                pending += [(merged(t + value[1:]), True) for t in reversed(targets) if t]
            elif may_splice and type(node.value) is list:
                pending += [([YamlLayer(item, chain)], False) for item in reversed(node.value)]
            else:
                found.append(value)
        return found

    def _written(self, layer: YamlLayer) -> list[YamlNode]:
        written = layer.node.value.get("include")
        if written is None:
            return []
        return written.value if type(written.value) is list else [written]

    def _follow(self, written: YamlNode, source: YamlLayer, as_text: bool) -> list[YamlLayer]:
        """The layers that a target stands for, or none after a report."""
        if type(written.value) is not str:
            return self._report(written, "expected a file, or <file>#<dotted.path>")
        name, _, dotted = written.value.partition("#")
        try:
            file = resolve(name, written.file)
            if as_text and not dotted:
                text = self._context.text(file)
                top: YamlNode | None = YamlNode(text, file, 1, 1, 1, len(text))
            else:
                top = self._context.document(file)
        except Unreadable as error:
            return self._report(written, f"{quote(name)} {error}")
        if top is None:
            self.has_failed = True
            return []
        if (file, dotted) in source.chain:
            if self._lookups:
                return []  # A file includes a part of itself, and we are looking that part up.
            loop = [*source.chain[source.chain.index((file, dotted)) :], (file, dotted)]
            names = " -> ".join("#".join(filter(None, target)) for target in loop)
            return self._report(written, f"these includes form a cycle: {names}")
        self._context.count_include(written, below(self._place, "include"))
        layers = self._look_up(written, [YamlLayer(top, (*source.chain, (file, dotted)))], dotted)
        if not self._lookups:
            size = sum(layer.node.size for layer in layers)
            self._context.count_stored(size, written.file, written.line, self._place)
        return layers

    def _look_up(self, written: YamlNode, layers: list[YamlLayer], dotted: str) -> list[YamlLayer]:
        if self._lookups > _LOOKUPS_MAX:
            return self._report(written, f"it passes through more than {_LOOKUPS_MAX} other files")
        inner = Includes(self._context, self._place, self._lookups + 1)
        for key in dotted.split(".") if dotted else ():
            holders = inner.mappings(layers) if type(layers[0].node.value) is dict else []
            found = [
                YamlLayer(node.value[key], chain) for node, chain in holders if key in node.value
            ]
            if not found:
                return self._report(written, f"there is nothing at {quote(written.value)}")
            layers = merged(found)
        return layers

    def _report(self, written: YamlNode, text: str) -> list[YamlLayer]:
        self.has_failed = True
        self._context.report(written.file, written.line, below(self._place, "include"), text)
        return []
