"""The `allow` and `deny` lists of a definition."""

import re

from corbie.core.jsontext import quote
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.model import Text
from corbie.definitions.scopes import Scope
from corbie.permissions.rules import rule_fault

# An entry with expressions is sound if it parses with one of these in place of each.
_STAND_INS = ("x", "1", "::1", "10.0.0.0")


def allow_list(spot: YamlCursor | None) -> list[str | Text]:
    entries: list[str | Text] = []
    for item in spot.items() if spot else ():
        if (text := item.text()) is not None:
            entries.append(_computed(item, text) if "${" in text else _literal(item, text))
    return entries


def deny_list(spot: YamlCursor | None) -> list[str]:
    entries = []
    for item in spot.items() if spot else ():
        if (text := item.text()) is not None and item.is_literal(text):
            entries.append(_literal(item, text))
    return entries


def _literal(spot: YamlCursor, text: str) -> str:
    if fault := rule_fault(text):
        spot.report(fault)
    return text


def _computed(spot: YamlCursor, text: str) -> Text:
    start = text[: text.index("${")]
    if not re.match(r"secret:[^@]*@[^:]*:|(?!secret:)[^:]*:", start):
        rule = "only an entry's scope can hold an expression, never a kind or a secret's name"
        spot.report(f"{quote(text)}: {rule}")
        return Text([])
    pieces = Scope.of_permission(spot.loading).pieces(text, spot.node, spot.place) or []
    filled = ["".join(p if isinstance(p, str) else word for p in pieces) for word in _STAND_INS]
    if pieces and all(map(rule_fault, filled)):
        spot.report(f'{quote(text)}, with "x" for each expression: {rule_fault(filled[0])}')
    return Text(pieces)
