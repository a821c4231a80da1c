"""Parses and validates rules: the lines of an allow or deny list, which users call entries."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from corbie.core.errors import UsageError
from corbie.core.jsontext import quote, write_json
from corbie.core.values import Value
from corbie.permissions.hosts import HostScope

KINDS = ("fs.read", "fs.write", "net", "exec", "env", "secret")
PATH_KINDS = ("fs.read", "fs.write", "exec")
GROUPS = {
    "all": KINDS,
    "disk": ("fs.read", "fs.write"),
    "network": ("net",),
    "exec": ("exec",),
    "env": ("env",),
}
_DESTINATIONS = ("net", "net.unencrypted", "exec", "fs.write")
_RULE_CHARACTERS_MAX = 8192  # Twice the longest path.
_is_plain = re.compile(r"[A-Za-z0-9_/.-]*").fullmatch
# Spellings that a shell or a glob would expand. Read literally, they would match nothing.
_MISLEADING_STARTS = {
    r"~[\w.-]*(?:/|$)": "~ is not expanded; write the whole path, such as /home/NAME/...",
    r"\$\w+(?:/|$)": "a variable is not expanded; write the whole path",
    r"\$\(|`": "a command is not run; write the whole path",
    r"file:/": "its scope is a URL; write the path alone",
    r"""["'\s]""": "its path starts with a space or a quotation mark; if the name does, add ./",
}
_MISLEADING_PARTS = {
    r"\s$": "its path ends in a space",
    r"\{[^/{},]*,[^{}]*\}": "{a,b} is not expanded; write an entry for each path",
    r",(?=/|fs\.(?:read|write):)": "it lists several paths; write an entry for each",
    r"\*\.?\[[^/\]]+\]|\[[^/\]\[]+\]\*": "[...] is not a wildcard; write an entry for each name",
}


class Rule(msgspec.Struct, frozen=True):
    """One parsed line. `scope` is None where it covers every scope: in a group, and after `@*`."""

    text: str
    kinds: tuple[str, ...]
    scope: str | None = None
    """For a secret, the scope of its destination."""
    host: HostScope | None = None
    """`scope`, parsed, if it is a host."""
    secret: str = "*"
    """A secret's name, or a pattern of names."""
    destination: str = "*"
    """The kind of place that a secret may go to."""

    @property
    def target(self) -> str:
        """The kind of thing that the scope names: for a secret, the kind of its destination."""
        return self.destination if self.kinds == ("secret",) else self.kinds[0]

    @property
    def may_name_path(self) -> bool:
        return self.scope is not None and self.target in PATH_KINDS


class Piece:
    """The value of an expression in a rule."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> Rule:
    """Parse a rule that a user has just written. The ValueError names it and says what to write."""
    try:
        rule = parse_stored_rule(text)
        if rule.scope and rule.may_name_path:
            _check_spelling(rule.scope)
    except ValueError as error:
        raise ValueError(f"the entry {quote(text)} is not valid: {error}") from None
    return rule


def rule_fault(text: str) -> str | None:
    """What is wrong with a rule, if anything."""
    try:
        parse_rule(text)
    except ValueError as error:
        return str(error)
    return None


def check_rules(texts: Iterable[str], *, option: str = "") -> None:
    """Raise `UsageError` with a line for each invalid rule, prefixed by `option`."""
    if faults := list(filter(None, map(rule_fault, texts))):
        raise UsageError("\n".join(f"{option}: {fault}" if option else fault for fault in faults))


def path_as_scope(path: str) -> str:
    """A scope that `parse_rule` takes and that covers a path, with wildcards where it must."""
    if _is_plain(path):
        return path
    if any(re.match(start, path) for start in _MISLEADING_STARTS):
        path = f"./{path}"
    # No rule can hold bytes that are not UTF-8, or `${`.
    path = re.sub(r"[\udc80-\udcff]+|(?<=\$)(?=\{)", "*", path)
    if any(re.search(part, path) for part in _MISLEADING_PARTS):
        return re.sub(r"[][{},]|\s$", "*", path)
    return path


def check_secret_name(name: str) -> None:
    """Raise ValueError unless a secret may have this name."""
    if not re.fullmatch(r"(?![-.])[^@:=*${}/\\\s\x00-\x1f\x7f-\x9f]+", name):
        raise ValueError(
            f"{quote(name)} is not a secret's name, which does not start with - or . "
            "and has no space and none of @ : = * $ { } / \\"
        )


def fill_rule(pieces: list[str | Piece]) -> str:
    """Join a rule's text with the values of its expressions, none of which may widen it."""
    written = "".join(piece if isinstance(piece, str) else "${...}" for piece in pieces)
    try:
        text = _fill(pieces)
        parse_stored_rule(text)
    except ValueError as error:
        raise ValueError(f"the entry {quote(written)} cannot be filled in: {error}") from None
    return text


def parse_stored_rule(text: str) -> Rule:
    """Parse a rule of a run that has started. Unlike `parse_rule`, it accepts any path."""
    if text in GROUPS:
        return Rule(text, GROUPS[text])
    if len(text) > _RULE_CHARACTERS_MAX:
        raise ValueError(f"it is longer than {_RULE_CHARACTERS_MAX} characters")
    if "${" in text:
        raise ValueError("only the scope of an allow entry in a definition may hold ${...}")
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    kind, _, scope = text.partition(":")
    if kind not in KINDS:
        raise ValueError(
            f"{quote(kind)} is not a kind of permission; write kind:scope with one of "
            f"{', '.join(KINDS)}, or one of the words {', '.join(GROUPS)}"
        )
    if not scope.strip():
        raise ValueError(f"its scope is empty; write it after {kind}:")
    if kind == "secret":
        return _parse_secret(text, scope)
    return Rule(text, (kind,), scope, _parse_host("net:", scope) if kind == "net" else None)


def _check_spelling(path: str) -> None:
    for find, causes in ((re.match, _MISLEADING_STARTS), (re.search, _MISLEADING_PARTS)):
        for pattern, cause in causes.items():
            if find(pattern, path):
                raise ValueError(cause)


def _parse_secret(text: str, rest: str) -> Rule:
    name, _, place = rest.partition("@")
    check_secret_name(name.replace("*", "x"))
    if place == "*":
        return Rule(text, ("secret",), secret=name)
    destination, _, scope = place.partition(":")
    if destination not in _DESTINATIONS or not scope.strip():
        cause = f"{quote(place)} is not a destination" if place else "it has no destination"
        raise ValueError(
            f"{cause}; after secret:{name} write @net:host, @net.unencrypted:host, "
            "@exec:program, @fs.write:path or @*"
        )
    is_host = destination.startswith("net")
    host = _parse_host(f"secret:{name}@{destination}:", scope) if is_host else None
    return Rule(text, ("secret",), scope, host, name, destination)


def _parse_host(lead: str, scope: str) -> HostScope:
    url = re.match(r"(?:[A-Za-z][\w+.-]*:)?//(?:[^/?#]*@)?([^/?#]*)", scope) or re.match(
        r"([^/?#]*)(?:[?#]|/(?![0-9]))", scope
    )
    if url:
        raise ValueError(f"its scope is a URL, not a host; write {lead}{url[1] or 'host'}")
    return HostScope(scope)


def _fill(pieces: list[str | Piece]) -> str:
    text = ""
    spans = []
    for piece in pieces:
        if isinstance(piece, Piece):
            value = _text_of(piece.value)
            _check_place(text, value)
            spans.append((len(text), len(text) + len(value)))
            text += value
        else:
            text += piece
    for start, end in spans:
        with_neighbours = text[start - 1 : end + 1]
        if "*" in text[start:end] or ".." in with_neighbours or "${" in with_neighbours:
            raise _widens(text[start:end])
    return text


def _check_place(before: str, value: str) -> None:
    head = re.match(r"(?:secret:[^@]*@|(?!secret:))([\w.]+):", before)
    if not head:
        raise ValueError("only the scope may hold an expression")
    if head[1].startswith("net"):
        if "/" in value and "://" not in value:  # One address would become a range.
            raise _widens(value)
    elif head.end() < len(before) and not value.strip("./"):  # A directory would become its parent.
        raise _widens(value)


def _widens(value: str) -> ValueError:
    return ValueError(f"the value {quote(value)} would widen its scope")


def _text_of(value: Value) -> str:
    if value is None:
        raise ValueError("the value is missing")
    if value == "":
        raise ValueError("the value is empty")
    if type(value) is str:
        return value
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return write_json(value)
    raise ValueError("the value is neither text nor a number")
