"""The `allow` and `deny` lists of a definition."""

import re

from corbie.core.jsontext import quote
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.model import Text
from corbie.definitions.scopes import Scope
from corbie.permissions.rules import rule_fault

# An entry with expressions is sound if it parses with one of these in place of each.
_STAND_INS = ("x", "1", "::1", "10.0.0.0")


def allow_list(cursor: YamlCursor | None) -> list[str | Text]:
    entries: list[str | Text] = []
    for item in cursor.items() if cursor else ():
        if (text := item.text()) is not None:
            entries.append(_computed(item, text) if "${" in text else _literal(item, text))
    return entries


def deny_list(cursor: YamlCursor | None) -> list[str]:
    entries = []
    for item in cursor.items() if cursor else ():
        if (text := item.text()) is not None and item.is_literal(text):
            entries.append(_literal(item, text))
    return entries


def _literal(cursor: YamlCursor, text: str) -> str:
    if fault := rule_fault(text):
        cursor.report(fault)
    return text


def _computed(cursor: YamlCursor, text: str) -> Text:
    start = text[: text.index("${")]
    if not re.match(r"secret:[^@]*@[^:]*:|(?!secret:)[^:]*:", start):
        rule = "only an entry's scope can hold an expression, never a kind or a secret's name"
        cursor.report(f"{quote(text)}: {rule}")
        return Text([])
    pieces = Scope.of_permission(cursor.context).pieces(text, cursor.node, cursor.place) or []
    filled = ["".join(p if isinstance(p, str) else word for p in pieces) for word in _STAND_INS]
    if pieces and all(map(rule_fault, filled)):
        cursor.report(f'{quote(text)}, with "x" for each expression: {rule_fault(filled[0])}')
    return Text(pieces)
