"""The one YAML reader.

It builds values from libyaml's events without recursion. An alias shares its anchor's value
instead of copying it, so a document's full size is known, and judged, before anything walks it.
Callers must therefore not change what they are given.
"""

import json
import re
from typing import Any

import msgspec
from yaml import MarkedYAMLError, events, parse
from yaml.cyaml import CBaseLoader
from yaml.reader import ReaderError

from corbie.core.errors import BadInput
from corbie.core.jsontext import parse_json, quote
from corbie.core.limits import (
    ALIAS_FREE_VALUES,
    ALIAS_GROWTH_MAX,
    MIB,
    NESTING_MAX,
    WHOLE_BYTES_MAX,
)
from corbie.core.values import Value
from corbie.formats.places import place_of
from corbie.formats.yaml.scalars import (
    STANDARD_TAG,
    is_scalar_tag,
    plain_value,
    tagged_value,
    written_tag,
)

TAGGED_KEYS = ("$tag", "value")
"""The keys of the map that stands for a value with a foreign tag."""

_ALIAS_FREE_BYTES = MIB  # Aliases of long texts may grow any document to this size.
_ALIAS_VALUES_MAX = 2_000_000  # All that aliases may add, however large the document.
_DUPLICATES_MAX = 100

_COLLECTION_TAGS = (None, "!", STANDARD_TAG + "map", STANDARD_TAG + "seq")
_JSON_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_NOT_JSON = re.compile(r"^-?(NaN|Infinity|undefined)$|(?<!:)//|/\*")
_TOO_DEEP = f"the nesting is deeper than {NESTING_MAX} levels"
_NOT_A_KEY = "a key must be text, not a list or a mapping"
_TOO_LARGE = "aliases make the document too large; repeat less through them"
_MERGE = object()  # Stands for the key `<<` without quotes.


class YamlError(BadInput):
    """Something wrong in a YAML text, at a line counted from 1."""

    def __init__(self, line: int, cause: str, place: str = "") -> None:
        super().__init__(f"not valid YAML at line {line}: {cause}")
        self.line = line
        self.cause = cause
        self.place = place


class SecondDocument(YamlError):
    def __init__(self, line: int) -> None:
        super().__init__(line, "a second document starts here; only one is read")


class ForeignTag(YamlError):
    """A tag that is not in YAML's core schema, such as CloudFormation's `!Ref`."""

    def __init__(self, line: int, tag: str) -> None:
        self.tag = written_tag(tag)[:80]
        advice = "remove it, or quote the value if it is text"
        super().__init__(line, f"the tag {self.tag} is not supported; {advice}")


class YamlNode(msgspec.Struct, gc=False):
    """A value with its position. The items of a list or a mapping are nodes too."""

    value: Any
    file: str
    line: int
    """The line of its key, if it has one."""
    start_line: int
    start_column: int
    """Where the value itself is written, counted from 1. For an alias, that is at its anchor."""
    size: int
    """About the bytes that it would take with its aliases written out."""


def parse_yaml(data: str | bytes, *, tags: bool = False) -> Value:
    """One YAML or JSON document as plain data. Raises `YamlError`.

    With `tags`, a value with a foreign tag becomes a map of `TAGGED_KEYS`.
    """
    return next(iter(_documents(_as_bytes(data), several=False, tags=tags)), None)


def parse_json_file(data: bytes) -> Value:
    """As `parse_yaml`, but refuses the slips in JSON that YAML would silently take for text."""
    if (value := _as_json(data)) is not None:
        return value
    value = parse_yaml(data)
    event: Any
    for event in parse(data, CBaseLoader):
        is_plain = type(event) is events.ScalarEvent and event.implicit[0]
        if is_plain and (found := _NOT_JSON.search(event.value)):
            cause = f"JSON has no {found[1]}; write null" if found[1] else "JSON has no comments"
            raise YamlError(_line(event), cause)
    return value


def parse_documents(data: str | bytes, *, tags: bool = False) -> list[Value]:
    """Each document of a stream that is not empty, read as `parse_yaml` reads one."""
    return _documents(_as_bytes(data), several=True, tags=tags)


def _documents(text: bytes, *, several: bool, tags: bool) -> list[Value]:
    if (value := _as_json(text)) is not None:
        return [value]
    reader = _ValueBuilder(text, file=None, several=several, tags=tags)
    documents = reader.read()
    if reader.duplicates:
        raise reader.duplicates[0]
    return documents


def parse_nodes(data: str | bytes, file: str) -> tuple[YamlNode | None, list[YamlError]]:
    """One document with its positions, and its duplicate keys. Other faults are raised."""
    text = _as_bytes(data)
    if re.search(rb"\\u[dD]", text) and _as_json(text) is not None:
        # YAML has no surrogate pairs, which is how JSON writers escape an emoji.
        text = re.sub(_JSON_STRING, lambda s: msgspec.json.encode(parse_json(s[0])), text)
    reader = _ValueBuilder(text, file)
    return next(iter(reader.read()), None), reader.duplicates


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data


def _as_json(text: bytes) -> Value:
    """The value of sound JSON, else None. libyaml is far slower, and refuses some of it."""
    try:
        value = parse_json(text)
        json.loads(text, object_pairs_hook=_refuse_duplicates)
    except (BadInput, ValueError):
        return None
    return value


def _refuse_duplicates(pairs: list[tuple[str, Value]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")


class _Open(msgspec.Struct):
    """A list or a mapping whose end has not been read."""

    event: Any
    items: Any
    deepest: int
    values: int  # This and `size` are the document's totals when it opened.
    size: int
    key: Any = None
    key_line: int = 0
    merged: list[dict[str, Any]] | None = None


class _Anchor(msgspec.Struct):
    item: Any
    values: int
    size: int
    height: int
    text: str | None = None


class _ValueBuilder:
    """Builds `YamlNode`s if `file` is given, and plain data otherwise."""

    def __init__(
        self, text: bytes, file: str | None, *, several: bool = False, tags: bool = False
    ) -> None:
        self.text = text
        self.file = file
        self.reads_several = several
        self.keeps_tags = tags
        self.duplicates: list[YamlError] = []
        self.anchors: dict[str, _Anchor | None] = {}
        self.stack = [_Open(None, [], 0, 0, 0)]
        self.alias_values = 0
        self.largest_alias = (0, 0)  # Its size and its line.

    def read(self) -> list[Any]:
        """The documents that are not empty."""
        try:
            self._build()
        except MarkedYAMLError as error:
            raise _syntax_error(self.text, error) from None
        except ReaderError as error:
            line = self.text.count(b"\n", 0, error.position) + 1
            cause = "a control character" if "control" in error.reason else "not UTF-8"
            raise YamlError(line, f"a byte here is {cause}; save the file as UTF-8 text") from None
        except UnicodeDecodeError:
            raise YamlError(1, "a tag is not UTF-8 text") from None
        return list(self.stack[0].items)

    def _build(self) -> None:
        parser: Any = CBaseLoader(self.text)
        next_event = parser.get_event
        stack, file, top = self.stack, self.file, self.stack[0]
        values = size = 0
        while (event := next_event()) is not None:
            kind = type(event)
            wants_key = top.key is None and type(top.items) is dict
            if kind is events.ScalarEvent:
                text = event.value
                own_size = len(text) + 1
                values += 1
                size += own_size
                if wants_key and event.anchor is None:
                    is_merge = event.implicit[0] if event.tag is None else _is_merge_tag(event)
                    top.key = _MERGE if text == "<<" and is_merge else text
                    top.key_line = event.start_mark.line + 1
                    continue
                if event.tag is None:
                    item = plain_value(text) if event.implicit[0] else text
                else:
                    item = self._tagged(event)
                if file is not None:
                    item = _node(item, file, event, own_size)
                if event.anchor is not None:
                    self.anchors[event.anchor] = _Anchor(item, 1, own_size, 0, text)
            elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                self._check_start(event, wants_key)
                items: Any = {} if kind is events.MappingStartEvent else []
                top = _Open(event, items, len(stack), values, size)
                stack.append(top)
                values += 1
                size += 1
                continue
            elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
                item = self._close(values, size)
                top, wants_key = stack[-1], False
            elif kind is events.AliasEvent:
                anchor = self._follow(event, wants_key, size)
                values += anchor.values
                size += anchor.size
                item, text = anchor.item, anchor.text
                if file is not None:
                    item = msgspec.structs.replace(item, line=_line(event))
            else:
                if kind is events.DocumentStartEvent:
                    self._start_document(event, parser)
                continue

            if wants_key:
                top.key, top.key_line = text, _line(event)
            elif top.key is None:
                top.items.append(item)
            else:
                if file is not None:
                    item.line = top.key_line
                if top.key is _MERGE or top.key in top.items:
                    self._merge_or_refuse(item)
                else:
                    top.items[top.key] = item
                top.key = None
        self._check_growth(values, size)

    def _start_document(self, event: Any, parser: Any) -> None:
        self.anchors.clear()
        first = parser.peek_event()
        if type(first) is events.ScalarEvent and first.implicit[0] and not first.value:
            parser.get_event()  # Only comments, or nothing, follow this `---`.
        elif self.stack[0].items and not self.reads_several:
            raise SecondDocument(_line(event))

    def _tagged(self, event: Any) -> Value:
        if not is_scalar_tag(event.tag):
            self._check_foreign_tag(event)
            return _with_tag(event.tag, event.value)
        try:
            return tagged_value(event.tag, event.value)
        except ValueError as error:
            raise YamlError(_line(event), str(error)) from None

    def _check_foreign_tag(self, event: Any) -> None:
        if is_scalar_tag(event.tag) or event.tag in _COLLECTION_TAGS:
            raise YamlError(
                _line(event), f"the value does not fit its tag {written_tag(event.tag)}"
            )
        if not self.keeps_tags:
            raise ForeignTag(_line(event), event.tag)

    def _check_start(self, event: Any, is_key: bool) -> None:
        if len(self.stack) > NESTING_MAX:
            raise YamlError(_line(event), _TOO_DEEP)
        if is_key:
            raise YamlError(_line(event), _NOT_A_KEY)
        if event.tag not in _COLLECTION_TAGS:
            self._check_foreign_tag(event)
        if event.anchor is not None:
            self.anchors[event.anchor] = None

    def _close(self, values: int, size: int) -> Any:
        closed = self.stack.pop()
        item, parent = closed.items, self.stack[-1]
        if closed.merged:
            item = {}
            for source in closed.merged:
                item.update((key, value) for key, value in source.items() if key not in item)
            item.update(closed.items)
        if closed.event.tag not in _COLLECTION_TAGS:
            item = _with_tag(closed.event.tag, item)
        if self.file is not None:
            item = _node(item, self.file, closed.event, size - closed.size)
        parent.deepest = max(parent.deepest, closed.deepest)
        if closed.event.anchor is not None:
            height = closed.deepest - len(self.stack) + 1
            anchor = _Anchor(item, values - closed.values, size - closed.size, height)
            self.anchors[closed.event.anchor] = anchor
        return item

    def _follow(self, event: Any, is_key: bool, size: int) -> _Anchor:
        name, top = event.anchor[:80], self.stack[-1]
        if event.anchor not in self.anchors:
            advice = f"write &{name} before it, or quote the value if it is text"
            raise YamlError(_line(event), f"the alias *{name} has no anchor; {advice}")
        anchor = self.anchors[event.anchor]
        if anchor is None:
            raise YamlError(_line(event), f"the alias *{name} is inside the value that it names")
        if is_key and anchor.text is None:
            raise YamlError(_line(event), _NOT_A_KEY)
        top.deepest = max(top.deepest, len(self.stack) - 1 + anchor.height)
        if top.deepest > NESTING_MAX:
            raise YamlError(_line(event), _TOO_DEEP)
        self.alias_values += anchor.values - 1
        self.largest_alias = max(self.largest_alias, (anchor.size, _line(event)))
        if self.alias_values > _ALIAS_VALUES_MAX or size + anchor.size > WHOLE_BYTES_MAX:
            raise YamlError(_line(event), _TOO_LARGE)
        return anchor

    def _merge_or_refuse(self, item: Any) -> None:
        top = self.stack[-1]
        if top.key is _MERGE and top.merged is None:
            sources = self._inside(item)
            top.merged = list(map(self._inside, sources)) if type(sources) is list else [sources]
            if any(type(source) is not dict for source in top.merged):
                raise YamlError(top.key_line, "<< takes a mapping or a list of mappings")
            if self.keeps_tags and TAGGED_KEYS in map(tuple, top.merged):
                raise YamlError(top.key_line, "<< cannot merge a value that has a tag")
            return
        steps = [
            len(level.items) if level.key is None else "<<" if level.key is _MERGE else level.key
            for level in self.stack[1:]
        ]
        cause = f"duplicate key {quote(str(steps[-1]))}; keep one of them"
        self.duplicates.append(YamlError(top.key_line, cause, place_of(steps)))
        if len(self.duplicates) > _DUPLICATES_MAX:
            raise self.duplicates[0]

    def _inside(self, item: Any) -> Any:
        return item if self.file is None else item.value

    def _check_growth(self, values: int, size: int) -> None:
        written = values - self.alias_values
        if values > max(ALIAS_FREE_VALUES, ALIAS_GROWTH_MAX * written) or size > max(
            _ALIAS_FREE_BYTES, ALIAS_GROWTH_MAX * len(self.text)
        ):
            raise YamlError(self.largest_alias[1], _TOO_LARGE)


def _node(value: Any, file: str, event: Any, size: int) -> YamlNode:
    mark = event.start_mark
    line = mark.line + 1
    return YamlNode(value, file, line, line, mark.column + 1, size)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _with_tag(tag: str, value: Value) -> dict[str, Value]:
    return dict(zip(TAGGED_KEYS, (written_tag(tag), value), strict=True))


def _is_merge_tag(key: Any) -> bool:
    """Whether a key has the tag `!!merge`, which yq writes. Raises for a foreign one."""
    is_merge: bool = key.tag == STANDARD_TAG + "merge"
    if not is_merge and not is_scalar_tag(key.tag):
        raise YamlError(_line(key), f"a key cannot have the tag {written_tag(key.tag)[:80]}")
    return is_merge


def _syntax_error(text: bytes, error: MarkedYAMLError) -> YamlError:
    lines = text.splitlines() or [b""]
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    cause = str(error.problem)
    if "nesting depth" in cause:  # libyaml reads ahead, so it can meet its own limit first.
        return YamlError(index + 1, _TOO_DEEP)
    if error.context and error.context_mark and error.context_mark.line < index:
        cause += f" ({error.context} that starts at line {error.context_mark.line + 1})"
    if b"${" in re.sub(rb"\"[^\"]*\"|'[^']*'", b"", lines[index]):
        cause += '; put quotes around the value that holds an expression, as in "${input.name}"'
    elif re.match(rb" *\t", lines[index]):
        cause += "; indent with spaces, not tabs"
    elif lines[index].startswith(b"```"):
        cause += "; remove the Markdown code fence"
    elif any(re.search(rb"(?:^|\s)//", line) for line in lines[max(index - 1, 0) : index + 1]):
        cause += "; neither JSON nor YAML has // comments"
    elif any(b"\xc2\xa0" in line for line in lines[max(index - 1, 0) : index + 1]):
        cause += "; there is a non-breaking space here or on the line above; make it a plain one"
    return YamlError(index + 1, cause)
