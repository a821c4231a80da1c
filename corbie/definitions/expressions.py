"""Finding the `${...}` in a text, and what each one reads."""

import re
from collections.abc import Iterator

from corbie.core.jsontext import quote
from corbie.definitions.model import Expression

GLOBALS = frozenset(
    re.findall(
        r"\w+",
        """undefined NaN Infinity Object Array String Number Boolean Math JSON Date RegExp Map Set
        Symbol BigInt Error TypeError RangeError parseInt parseFloat isNaN isFinite
        encodeURIComponent decodeURIComponent encodeURI decodeURI""",
    )
)

# How much may be scanned and parsed in search of closing braces, for each text.
_SEARCH_CHARACTERS_FREE = 20_000
_SEARCH_PASSES_MAX = 8
_TRIES_BEFORE_GUESSING = 3

_STEP = r"""\.([A-Za-z_]\w*)|\[(?:(0|[1-9]\d{0,14})|"([\w -]+)"|'([\w -]+)')\]"""
_PLAIN_PATH = re.compile(
    rf" *(input|run|values|stages|item|states|event|tickets|args)((?:{_STEP})*) *\}}", re.ASCII
)
_BRACE_OR_STRING = r"""[{}]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"""


def split(text: str, place: str) -> list[str | Expression]:
    """The literal pieces and the expressions of a text. Raises ValueError for a broken one."""
    pieces: list[str | Expression] = []
    search = _Search(text, place)
    position = 0
    while (start := text.find("${", position)) >= 0:
        expression = _plain_path(text, start + 2, place) or search.expression_at(start + 2)
        pieces += [text[position:start], expression]
        position = start + len(expression.source) + 3
    return [piece for piece in (*pieces, text[position:]) if piece != ""]


def shown(source: str) -> str:
    """An expression as a message quotes it."""
    return quote("${" + source + "}")


def _plain_path(text: str, start: int, place: str) -> Expression | None:
    """Most expressions are paths, and a definition with no others never loads a parser."""
    found = _PLAIN_PATH.match(text, start)
    if found is None:
        return None
    path = [found[1], *("".join(step) for step in re.findall(_STEP, found[2]))]
    return Expression(found[0][:-1], place, [path], True)


class _Search:
    """Finds where an expression ends: at the one `}` before which the text parses."""

    def __init__(self, text: str, place: str) -> None:
        self._text = text
        self._place = place
        self._characters_left = _SEARCH_CHARACTERS_FREE + _SEARCH_PASSES_MAX * len(text)

    def expression_at(self, start: int) -> Expression:
        from corbie.definitions import javascript

        for end in self._ends(start):
            source = self._text[start:end]
            self._characters_left -= len(source)
            if tree := javascript.parse_expression(source):
                try:
                    reads = javascript.free_reads(tree)
                except ValueError as error:
                    raise ValueError(f"{shown(source)}: {error}") from None
                reads = [path for path in reads if path[0] not in GLOBALS]
                return Expression(source, self._place, reads, False)
        if (likely := self._balanced_end(start)) is None:
            advice = "quote the value if it holds a # or a comma; for a literal ${ write ${'${'}"
            raise ValueError(f"{quote(self._text[start - 2 :])} has no closing brace; {advice}")
        source = shown(self._text[start:likely])
        raise ValueError(f"{source} has a syntax error: it must be one JavaScript expression")

    def _balanced_end(self, start: int) -> int | None:
        """Guess the closing brace by counting, blind to comments, templates and regexes."""
        depth = 1
        for token in re.compile(_BRACE_OR_STRING).finditer(self._text, start):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                self._characters_left -= token.start() - start
                return token.start()
        self._characters_left -= len(self._text) - start
        return None

    def _ends(self, start: int) -> Iterator[int]:
        for tried, brace in enumerate(re.compile("}").finditer(self._text, start)):
            if self._characters_left <= 0:
                return
            if tried == _TRIES_BEFORE_GUESSING and (likely := self._balanced_end(start)):
                yield likely
            yield brace.start()
