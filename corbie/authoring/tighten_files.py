"""`--tighten --write`: new allow lists in a definition's files, with the rest left as it is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from msgspec.structs import force_setattr

from corbie.authoring.review import written
from corbie.authoring.tighten import Tightened, script_jobs
from corbie.core.encoding import pack
from corbie.core.errors import CorbieError, InvalidDefinition
from corbie.core.jsontext import write_json
from corbie.definitions.fields import TYPES
from corbie.definitions.load import load_definition, locate
from corbie.definitions.model import Definition

_LINE_CHARACTERS_MAX = 90  # A longer list in a block gets a line for each entry.
_BOM = "\ufeff"
_SHARED = "a list is shared, through an anchor, with something other than a script's job"
_FRAMING = (yaml.StreamStartEvent, yaml.DocumentStartEvent)


class _Span(NamedTuple):
    """A YAML value, with aliases left as they are written. A mapping's `items` alternate."""

    event: Any
    start: int
    end: int
    items: list["_Span"]

    def pairs(self) -> dict[str, tuple["_Span", "_Span"]]:
        if not isinstance(self.event, yaml.MappingStartEvent):
            return {}
        pairs = zip(self.items[::2], self.items[1::2], strict=True)
        return {getattr(key.event, "value", ""): (key, value) for key, value in pairs}

    def walk(self) -> Iterator["_Span"]:
        yield self
        for item in self.items:
            yield from item.walk()


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def write_lists(path: Path, jobs: list[Tightened]) -> list[Path]:
    """Give each job its list, and remove the lists that all jobs shared. Gives the changed files.

    The result is loaded again, and undone unless it says just what it should.
    """
    positions = locate(path)
    lists: dict[Path, dict[tuple[int, int], set[str]]] = defaultdict(lambda: defaultdict(set))
    for job in jobs:
        file, line, column = positions[job.machine, job.place]
        lists[file][line - 1, column - 1].update(job.allow)  # An anchor serves several jobs.
    lists.setdefault(path.resolve(), {})  # Its shared list goes, even if all its jobs are included.
    rest = _without_lists(load_definition(path))
    before = {file: file.read_bytes() for file in lists}
    try:
        for file, by_position in lists.items():
            _replace(file, _edited(before[file].decode(), by_position).encode())
        try:
            definition = load_definition(path)
        except InvalidDefinition:
            raise ValueError(_SHARED) from None
        for key, machine in definition.machines.items():
            for block in script_jobs(machine):
                file, line, column = positions[key, block.place]
                if set(map(written, block.allow or ())) != lists[file][line - 1, column - 1]:
                    raise ValueError(f"{block.place} gets entries from an include or a merge key")
        if _without_lists(definition) != rest:
            raise ValueError(_SHARED)
    except (ValueError, yaml.YAMLError) as error:
        for file, contents in before.items():
            _replace(file, contents)
        raise CorbieError(f"nothing was written: {error}; paste the lists in by hand") from None
    return [file for file, contents in before.items() if file.read_bytes() != contents]


def in_line(entries: list[str]) -> str:
    """A list as YAML on one line."""
    return f"[{', '.join(map(_scalar, entries))}]"


def _without_lists(definition: Definition) -> bytes:
    """The packed definition without its scripts' allow lists, which are removed in place."""
    for machine in definition.machines.values():
        for block in script_jobs(machine):
            force_setattr(block, "allow", None)
    return pack(definition)


def _replace(file: Path, contents: bytes) -> None:
    if file.read_bytes() != contents:
        draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
        try:
            draft.write_bytes(contents)
            draft.chmod(file.stat().st_mode)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


def _edited(saved: str, lists: dict[tuple[int, int], set[str]]) -> str:
    is_crlf = "\r\n" in saved
    text = saved.removeprefix(_BOM).replace("\r\n", "\n")
    text += "" if text.endswith("\n") else "\n"
    events = (event for event in yaml.parse(text) if not isinstance(event, _FRAMING))
    top = _read(next(events), events)
    edits = []
    jobs = {_position(node): node for node in reversed(list(top.walk())) if _is_job(node)}
    for position, entries in lists.items():
        if position not in jobs:
            raise ValueError(f"the job on line {position[0] + 1} is not written out there")
        inherits = bool(jobs[position].pairs().keys() & {"<<", "include"})
        edits += _set_list(text, jobs[position], sorted(entries), inherits=inherits)
    for machine in (top, *(n.pairs()["machine"][1] for n in top.walk() if "machine" in n.pairs())):
        if machine.pairs().keys() & {*TYPES, "include"}:
            edits += _set_list(text, machine, [], inherits=False)
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    text = text.replace("\n", "\r\n") if is_crlf else text
    return (_BOM if saved.startswith(_BOM) else "") + text if edits else saved


def _read(event: Any, events: Iterator[Any]) -> _Span:
    items, end = [], event.end_mark.index
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            items.append(_read(inner, events))
        # A block's own end lies past the comments that follow it.
        closing: Any = inner
        end = closing.end_mark.index if event.flow_style else items[-1].end
    return _Span(event, event.start_mark.index, end, items)


def _position(node: _Span) -> tuple[int, int]:
    return node.event.start_mark.line, node.event.start_mark.column


def _is_job(node: _Span) -> bool:
    return isinstance(node.event, yaml.MappingStartEvent | yaml.ScalarEvent)


def _set_list(text: str, job: _Span, entries: list[str], *, inherits: bool) -> list[_Edit]:
    """With `inherits`, a job that has no list of its own would get another's."""
    if isinstance(job.event, yaml.ScalarEvent):
        anchor, script = re.findall(r"(?s)^(&\S+\s+)?(.*)", text[job.start : job.end])[0]
        script = script if job.event.style else _scalar(job.event.value)
        long_form = f"{anchor}{{ script: {script}, allow: {in_line(entries)} }}"
        return [_Edit(job.start, job.end, long_form)] if entries else []
    key, old = job.pairs().get("allow", (None, None))
    if key is None or old is None:
        return [_added(text, job, entries)] if entries or inherits else []
    is_block = isinstance(old.event, yaml.SequenceStartEvent) and not old.event.flow_style
    if is_block and entries:
        return _set_lines(text, old, entries)
    if not entries and not job.event.flow_style:
        return [_emptied(text, key, old, "allow: []" if inherits else "")]
    if not entries and not inherits and len(job.items) > 2:
        at = job.items.index(key)
        start, end = (job.items[at - 1].end, old.end) if at else (key.start, job.items[2].start)
        if not _comments(text, job, start, end):
            return [_Edit(start, end, "")]
    if sorted(getattr(item.event, "value", "") for item in old.items or [old]) == entries:
        return []
    # Comments inside the old brackets move in front of the new entries.
    indent = " " * (key.event.start_mark.column + 2)
    comments = "".join(f" {each}\n{indent}" for each in _comments(text, old, old.start, old.end))
    gap = " " if old.start == old.end else ""
    return [_Edit(old.start, old.end, f"{gap}[{comments}{in_line(entries)[1:]}")]


def _added(text: str, job: _Span, entries: list[str]) -> _Edit:
    if job.event.flow_style:
        return _Edit(job.items[-1].end, job.items[-1].end, f", allow: {in_line(entries)}")
    key, value = job.pairs().get("script") or job.items[:2]
    indent = " " * key.event.start_mark.column
    lines = f"{indent}allow: {in_line(entries)}\n"
    if len(lines) > _LINE_CHARACTERS_MAX:
        lines = f"{indent}allow:\n" + "".join(f"{indent}  - {_scalar(e)}\n" for e in entries)
    return _Edit(_line_end(text, value.end), _line_end(text, value.end), lines)


def _emptied(text: str, key: _Span, old: _Span, line: str) -> _Edit:
    """A block's `allow:` taken out, with `line`, if any, in its place."""
    start, end, left = _cut_lines(
        text, old, text.rfind("\n", 0, key.start) + 1, _line_end(text, old.end)
    )
    left += line and f"{text[start : key.start]}{line}\n"
    is_alone = not left and text[:start].endswith("\n\n") and text[end : end + 1] == "\n"
    return _Edit(start, end + is_alone, left)


def _cut_lines(text: str, node: _Span, start: int, end: int) -> _Edit:
    """Takes out the lines that a node is on, and leaves their comments."""
    lines = text[start:end]
    indent = lines[: len(lines) - len(lines.lstrip(" "))]
    return _Edit(start, end, "".join(f"{indent}{c}\n" for c in _comments(text, node, start, end)))


def _comments(text: str, node: _Span, start: int, end: int) -> list[str]:
    """The comments from `start` to `end`, a range that holds no value but the node's."""
    found = []
    for value in node.walk():
        if isinstance(value.event, yaml.ScalarEvent) and start <= value.start < end:
            found += re.findall("#.*", text[start : value.start])
            start = value.end
    return found + re.findall("#.*", text[start:end])


def _set_lines(text: str, old: _Span, entries: list[str]) -> list[_Edit]:
    """A list with a line for each entry. Those that stay keep their places and their comments."""
    edits, missing = [], dict.fromkeys(entries)
    for item in old.items:
        start = text.rfind("\n", 0, item.start) + 1
        if missing.pop(getattr(item.event, "value", ""), True):
            edits.append(_cut_lines(text, item, start, _line_end(text, item.end)))
    lead = text[text.rfind("\n", 0, old.items[0].start) + 1 : old.items[0].start]
    end = _line_end(text, old.end)
    return [*edits, _Edit(end, end, "".join(f"{lead}{_scalar(entry)}\n" for entry in missing))]


def _line_end(text: str, index: int) -> int:
    return text.index("\n", index - 1) + 1


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[a-z.][\w./:*@-]*[\w/*]", text, re.ASCII)
    return text if is_plain else write_json(text)
