"""Flows: their stages, and the dependencies between them."""

from corbie.core.jsontext import quote
from corbie.core.values import Value
from corbie.definitions.common import find_cycle
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.fields import EACH, STAGE
from corbie.definitions.jobs import JobReader
from corbie.definitions.model import Each, Expression, Flow, JobBlock, Stage, Template
from corbie.definitions.reader import READER_SCRIPT
from corbie.definitions.scopes import Scope, anything, one_of
from corbie.definitions.scripts import add_script

_DATA_PARTS = ("output", "emitted")
_PARTS = (*_DATA_PARTS, "failed", "error", "skipped")
_SOURCES = ("items", "emitted", "blob")
_READER_TIMEOUT_MS = 7 * 24 * 3600 * 1000  # Its blob may be huge, and its items slow to be taken.
_READER_OPTIONS = ("separator", "skip", "header", "encoding")
_CYCLES_MAX = 20


def read_flow(fields: dict[str, YamlCursor], common: dict[str, Value], jobs: JobReader) -> Flow:
    cursors = fields["stages"].named(at_least_one="stage") if "stages" in fields else {}
    reader = _Stages(cursors, jobs)
    stages = {name: reader.stage(name, cursor) for name, cursor in cursors.items()}
    _check_cycles(stages, cursors)
    output = reader.scope().template(fields["output"]) if "output" in fields else None
    if "output" not in fields and len(stages) == 1:
        [(name, stage)] = stages.items()
        output = None if stage.each else output_of(name)
    emit = reader.stage_name(fields["emit"]) if "emit" in fields else None
    return Flow(stages=stages, output=output, emit=emit, **common)


def output_of(stage: str) -> Expression:
    return Expression(f'stages["{stage}"].output', "output", [["stages", stage, "output"]], True)


class _Stages:
    def __init__(self, cursors: dict[str, YamlCursor], jobs: JobReader) -> None:
        self._cursors = cursors
        self._jobs = jobs
        self._context = jobs.context
        part = one_of(self._context, "a part of a stage", _PARTS)
        self._known_stage = one_of(self._context, "a stage", cursors, then=part)

    def scope(self, *, has_item: bool = False) -> Scope:
        item = {"item": anything} if has_item else {}
        return Scope.of_run(self._context, stages=self._read_of_stages, **item)

    def stage_name(self, cursor: YamlCursor) -> str | None:
        name = cursor.literal()
        if name and name not in self._cursors:
            cursor.report(
                f"{quote(name)} is not a stage{self._context.suggest(name, self._cursors)}"
            )
        return name

    def stage(self, name: str, cursor: YamlCursor) -> Stage:
        fields = cursor.fields(STAGE)
        scope, job_scope = self.scope(), self.scope(has_item="each" in fields)
        job = self._jobs.read(fields["job"], job_scope) if "job" in fields else JobBlock(place="")
        when = scope.expression(fields["when"]) if "when" in fields else None
        each = self._each(name, fields["each"], scope) if "each" in fields else None
        follows = fields["follows"].items() if "follows" in fields else []
        needs_data = set(filter(None, map(self.stage_name, follows)))
        needs = set(needs_data)
        for path in scope.reads + job_scope.reads:
            if path[0] == "stages" and len(path) > 1:
                needs.add(path[1])
                if len(path) == 2 or path[2] in _DATA_PARTS:
                    needs_data.add(path[1])
        return Stage(
            job=job, when=when, each=each, needs=sorted(needs), needs_data=sorted(needs_data)
        )

    def _read_of_stages(self, path: list[str]) -> str | None:
        if not path:
            return "a stage's name cannot be computed; write stages.NAME or stages['NAME']"
        return self._known_stage(path)

    def _each(self, name: str, cursor: YamlCursor, scope: Scope) -> Each:
        if type(cursor.node.value) is not dict:
            return Each(items=_items(cursor, scope))
        fields = cursor.fields(EACH)
        if sum(source in fields for source in _SOURCES) != 1:
            cursor.report_missing('each needs exactly one of "items", "emitted" and "blob"')
        concurrency = fields["concurrency"].whole_number(1) if "concurrency" in fields else None
        if "serial" in fields and fields["serial"].choice(False, True):
            if concurrency not in (None, 1):
                fields["serial"].report("serial means a concurrency of 1; keep one of the two")
            concurrency = 1
        emitted = self.stage_name(fields["emitted"]) if "emitted" in fields else None
        if emitted == name:
            fields["emitted"].report("a stage cannot take its items from itself")
            emitted = None
        for option in filter(fields.__contains__, () if "blob" in fields else _READER_OPTIONS):
            fields[option].report(f'"{option}" is only for the items of a blob')
        return Each(
            items=_items(fields["items"], scope) if "items" in fields else None,
            emitted=emitted,
            reader=self._reader(fields, scope) if "blob" in fields else None,
            concurrency=concurrency,
        )

    def _reader(self, fields: dict[str, YamlCursor], scope: Scope) -> JobBlock:
        cursor = fields["blob"]
        options = {
            name: _reader_option(name, fields[name]) for name in _READER_OPTIONS if name in fields
        }
        return JobBlock(
            place=cursor.place,
            script=add_script(self._context, READER_SCRIPT),
            input=[scope.expression(cursor), options],
            allow=[],
            timeout=_READER_TIMEOUT_MS,
        )


def _reader_option(name: str, cursor: YamlCursor) -> Value:
    if name == "skip":
        return cursor.whole_number(0)
    return cursor.choice(False, True) if name == "header" else cursor.literal()


def _items(cursor: YamlCursor, scope: Scope) -> Template:
    if type(cursor.node.value) is list:
        return scope.template(cursor)
    if type(cursor.node.value) is str and "${" in cursor.node.value:
        return scope.expression(cursor)
    cursor.expected("a list, or an expression that gives one")
    return []


def _check_cycles(stages: dict[str, Stage], cursors: dict[str, YamlCursor]) -> None:
    waits_for = {name: stage.dependencies for name, stage in stages.items()}
    for _ in range(_CYCLES_MAX):
        if not (cycle := find_cycle(waits_for)):
            return
        cursors[cycle[0]].report(
            f"these stages wait for each other in a cycle: {' -> '.join(cycle)}"
        )
        waits_for.update({name: [] for name in cycle})
