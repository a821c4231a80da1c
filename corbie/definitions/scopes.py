"""Values with expressions in them, checked against the names that their place can read."""

import math
from collections.abc import Callable, Collection

from corbie.core.jsontext import quote
from corbie.core.values import Value
from corbie.definitions.context import LoadContext
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.expressions import shown, split
from corbie.definitions.model import Expression, Template, Text
from corbie.formats.places import below
from corbie.formats.yaml.reader import YamlNode

PathCheck = Callable[[list[str]], str | None]
"""Takes the path that is read below a name, and says what is wrong with it."""

_ELSEWHERE = {
    "item": "item is only for the job of a stage that has each",
    "args": "args is only for a tool's job",
}


def anything(path: list[str]) -> None:
    """The check for a name that may be read in any way."""


def one_of(
    context: LoadContext, what: str, known: Collection[str], then: PathCheck = anything
) -> PathCheck:
    """The check for a name whose keys are known."""

    def check(path: list[str]) -> str | None:
        if not path or path[0] in known:
            return then(path[1:])
        return f"{quote(path[0])} is not {what}{context.suggest(path[0], known, is_read=True)}"

    return check


class Scope:
    """The names that can be read at some place. `reads` gathers every path read through it."""

    def __init__(self, context: LoadContext, **checks: PathCheck) -> None:
        self._context = context
        self._checks = checks
        self.reads: list[list[str]] = []

    @classmethod
    def of_run(cls, context: LoadContext, **checks: PathCheck) -> "Scope":
        """The names that every place has, and some more."""
        run = one_of(context, "a part of run", ["id"])
        return cls(context, input=anything, values=_named_value, run=run, **checks)

    @classmethod
    def of_permission(cls, context: LoadContext) -> "Scope":
        return cls(context, input=anything, values=_named_value)

    def template(self, cursor: YamlCursor) -> Template:
        """Data, with expressions at any depth."""
        return self._template(cursor.data_node(), cursor.place)

    def prose(self, cursor: YamlCursor) -> str | Text:
        """A text field, which may be made of several pieces."""
        pieces = [
            piece
            for text, written in cursor.paragraphs()
            for piece in self.pieces(text, written.node, cursor.place) or ()
        ]
        joined = _joined(pieces)
        return Text([joined]) if isinstance(joined, Expression) else joined

    def expression(self, cursor: YamlCursor) -> Expression | None:
        """Exactly one expression, but for the line break that ends a YAML block."""
        text = cursor.scalar()
        if type(text) is not str:
            cursor.expected("one expression, written ${...}")
            return None
        pieces = self.pieces(text.rstrip("\n"), cursor.node, cursor.place)
        if pieces and len(pieces) == 1 and isinstance(pieces[0], Expression):
            return pieces[0]
        if pieces is not None:
            cursor.report(f"expected exactly one expression, written ${{...}}, got {quote(text)}")
        return None

    def computed(self, cursor: YamlCursor) -> Expression | Text | None:
        """The scalar's expressions, if it has any. Its value is then unknown until the run."""
        text = cursor.scalar()
        if type(text) is not str or "${" not in text:
            return None
        template = _joined(self.pieces(text, cursor.node, cursor.place) or [])
        return Text([]) if isinstance(template, str) else template

    def pieces(self, text: str, node: YamlNode, place: str) -> list[str | Expression] | None:
        """None if an expression is broken."""
        self._context.count_copied(len(place) * text.count("${"), node.file, node.line, place)
        try:
            pieces = split(text, place)
        except ValueError as error:
            self._context.report(node.file, node.line, place, str(error))
            return None
        for piece in pieces:
            if isinstance(piece, Expression):
                self.reads += piece.reads
                for fault in filter(None, map(self._fault, piece.reads)):
                    cause = f"{shown(piece.source)}: {fault}"
                    self._context.report(node.file, node.line, place, cause)
        return pieces

    def _fault(self, path: list[str]) -> str | None:
        name = path[0]
        if name in self._checks:
            return self._checks[name](path[1:])
        advice = _ELSEWHERE.get(name) or f"an expression here can read {', '.join(self._checks)}"
        return f"{quote(name)} is not available; {advice}"

    def _template(self, node: YamlNode, place: str, step: str | int | None = None) -> Template:
        value: Value = node.value
        kind = type(value)
        is_faulty = kind is float and not math.isfinite(value)
        if not (kind is dict or kind is list or is_faulty or (kind is str and "${" in value)):
            return value
        place = place if step is None else below(place, step)
        if is_faulty:
            cause = "JSON cannot hold NaN or Infinity; write null or a number, or quote it as text"
            self._context.report(node.file, node.line, place, cause)
            return None
        if kind is dict:
            return {key: self._template(item, place, key) for key, item in value.items()}
        if kind is list:
            return [self._template(item, place, index) for index, item in enumerate(value)]
        return _joined(self.pieces(value, node, place) or [])


def _named_value(path: list[str]) -> str | None:
    return None if path else "values can only be read as values.NAME or values['NAME']"


def _joined(pieces: list[str | Expression]) -> str | Expression | Text:
    texts = [piece for piece in pieces if isinstance(piece, str)]
    if len(texts) == len(pieces):
        return "".join(texts)
    return pieces[0] if len(pieces) == 1 else Text(pieces)
