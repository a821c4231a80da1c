"""The items of a stage with `each`, started through a window so that a step stays small.

items:<stage>           the whole list, unless a plain path leads to it
item:<stage>:<i>        `[item]` for an emit or a loaded row, `[None, error]` for a bad row
shared:<stage>          a worker's values that are the same for every item, by position
computed:<stage>:<i>    a worker's values for the item's job, by their position in its templates
result:<stage>:<i>      the item's entry in the stage's output, if anything reads those
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from corbie.core.encoding import pack
from corbie.core.limits import MIB, SHARED_BYTES_MIN, WINDOW_ITEMS
from corbie.core.values import Value
from corbie.definitions.model import Expression, Flow, Template
from corbie.formats.places import kind_of
from corbie.jobs.model import Outcome
from corbie.machines.building import ELEMENT_BYTES, Builder, Memo
from corbie.machines.cells import NodeProgress, Owner, StageLinks, StageState
from corbie.machines.exceptions import RunOver, error_of, run_error
from corbie.machines.flow import pages
from corbie.machines.flow.sharing import Interner
from corbie.machines.jobs import job_templates
from corbie.machines.requests import open_requests
from corbie.machines.stepper import STEP_BYTES, Stepper
from corbie.machines.templates import UNKNOWN, expressions_in, look_up, part_read

_FIRST_BATCH_ROWS = 16  # The first batch is small, because the size of a row is unknown.
_BATCH_ROWS = 1024
_BATCHES = 16  # A long list is cut into this many, since each batch resends the shared data.
_BATCH_BYTES = 16 * MIB
_READS_CLOCK = r"\bDate\b(?!\.parse|\.UTC|\(\s*[^\s)])"
_MAY_VARY = r"\bDate\b|\bMath\b(?!\.(?!random)\w)|\\u"  # A name can be spelt with escapes.


class Items:
    """The items of one stage, during one step."""

    def __init__(self, run: Stepper[Flow], name: str) -> None:
        stage = run.machine.stages[name]
        assert stage.each
        self._run = run
        self._state = run.state
        self._name = name
        self._job = stage.job
        self._each = stage.each
        self._templates, self._expressions, self._memo = run.state.cached(
            f"job:{name}", self._analyse_job
        )
        self._stage: StageState = run.state.edit(f"stage:{name}")
        self._links: StageLinks = run.state.get(f"links:{name}")
        self._progress: NodeProgress = run.node(name)

    def _analyse_job(self) -> tuple[list[Template], list[Expression], Memo]:
        templates = job_templates(self._job)
        return templates, expressions_in(templates), Memo()

    @property
    def _total(self) -> int:
        return self._progress.total or 0

    @property
    def _loaded(self) -> int:
        return self._total - self._stage.rows_unloaded

    @property
    def _settled(self) -> int:
        return self._progress.done + self._progress.failed

    @property
    def _window_limit(self) -> int:
        """Items below this index may start."""
        if self._each.concurrency:
            return self._settled + self._each.concurrency
        # This window only saves memory, so an item that waits must not keep another from starting.
        stage, is_lasting = self._stage, self._links.has_lasting_items
        exempt = stage.items_started if is_lasting else self._settled + stage.items_backed_off
        return exempt + WINDOW_ITEMS

    @property
    def _window_end(self) -> int:
        return min(self._loaded, self._window_limit)

    def are_finished(self) -> bool:
        return self._stage.items_complete and self._settled == self._total

    # Where items come from.

    def set_list(self, items: Value) -> None:
        if type(items) is not list:
            cause = f"the items must be a list, not {kind_of(items)}"
            raise run_error(f"stages.{self._name}.each: {cause}")
        if self._list_at_path() is UNKNOWN:
            self._state.put(f"items:{self._name}", items)
        self._progress.total = len(items)
        self._stage.items_complete = True

    def add(self, item: Value) -> None:
        self._state.put(f"item:{self._name}:{self._total}", [item])
        self._progress.total = self._total + 1

    def add_page(self, page: Value, count: int) -> None:
        pages.add_page(self._run, self._name, page, count)
        self._progress.total = self._total + count

    def page_loaded(self, page: Value) -> None:
        first = self._loaded
        for index, cell in enumerate(pages.take_rows(self._stage, page), first):
            self._state.put(f"item:{self._name}:{index}", cell)

    def load_ahead(self) -> bool:
        """Load rows a window ahead of need, so that items go on while a page is on its way.

        True if that loaded any.
        """
        if not self._stage.rows_unloaded:
            return False
        before = self._loaded
        wanted = self._window_limit + min(self._each.concurrency or WINDOW_ITEMS, WINDOW_ITEMS)
        wanted = min(wanted, self._total)
        while self._loaded < wanted and (page := pages.load_next(self._run, self._name)):
            self.page_loaded(page)
        return self._loaded > before

    # Starting them.

    def start_more(self) -> bool:
        """Fill the window. False if that stopped at an item that needs `compute_batch`."""
        first, end = self._stage.items_started, self._window_end
        more = f"more:{self._name}"  # The handle of a timer that continues in the next step.
        if first >= end or self._run.requests.by_handle(more):
            return True
        scope = self._run.scope(self._expressions)
        for index, item in enumerate(self._slice(first, end), first):
            owner = Owner(self._name, f"{self._name}.{index}", index)
            if (error := self._error_of_row(index)) is not None:
                self._run.jobs.fail_unstarted(owner, error)
            elif (values := self._values_for(index, scope | {"item": item})) is not None:
                self._state.pop(f"computed:{self._name}:{index}")
                self._run.jobs.start(self._job, owner, iter(self._build(item, values)))
            else:
                return False
            self._stage.items_started += 1
            if self._run.builder.built_bytes > STEP_BYTES:
                break
        if self._links.has_lasting_items:  # Each start has moved the window.
            end = self._window_end
        if self._stage.items_started < end:
            self._run.requests.set_timer(self._run.now_ms, Owner(self._name, "", handle=more))
        return True

    def coming_inputs(self, first: int) -> Iterator[tuple[int, Value]]:
        """The index and input of each unstarted item from `first` on, as far as is known."""
        scope, memo = self._run.scope(self._expressions), Memo()
        for index in range(max(first, self._stage.items_started), self._loaded):
            if self._error_of_row(index) is None:
                (item,) = self._slice(index, index + 1)
                if (values := self._values_for(index, scope | {"item": item})) is None:
                    return
                with suppress(RunOver):  # It fails the run when its turn comes.
                    yield index, Builder(None).build([self._job.input], values, memo)[0]

    def _values_for(self, index: int, scope: dict[str, Value]) -> list[Value] | None:
        """The values of the job's expressions, or None if a worker has yet to compute some."""
        values = self._known_values(scope)
        if UNKNOWN in values:
            computed = self._state.get(f"computed:{self._name}:{index}")
            if computed is None:
                return None
            for at, value in computed.items():
                values[at] = value
        return values

    def _known_values(self, scope: dict[str, Value]) -> list[Value]:
        shared = self._state.get(f"shared:{self._name}") or {}
        return [
            shared[at] if at in shared else look_up(expression, scope)
            for at, expression in enumerate(self._expressions)
        ]

    def _build(self, item: Value, values: list[Value]) -> list[Value]:
        builder, memo = self._run.builder, self._memo
        if self._links.keeps_output and isinstance(self._each.items, Expression):
            # The list was not measured, and the output will nest this part of it a level deeper.
            return builder.build([*self._templates, self._each.items], [*values, item], memo)[:-1]
        return builder.build(self._templates, values, memo)

    def compute_shared(self) -> None:
        """Have a worker evaluate, once, what is the same for every item."""
        if self._state.get(f"shared:{self._name}") is not None:
            return
        scope = self._run.scope(self._expressions)
        asked = {
            at: found
            for at, found in enumerate(self._expressions)
            if _is_same_for_all(found) and look_up(found, scope) is UNKNOWN
        }
        (values,) = self._run.compute(list(asked.values()), scope, [{}]) if asked else [[]]
        self._state.put(f"shared:{self._name}", dict(zip(asked, values, strict=True)))

    def compute_batch(self) -> None:
        """Have a worker evaluate, for many items ahead, what cannot be looked up."""
        first, expressions = self._stage.items_started, self._expressions
        end = min(self._loaded, first + (self._stage.batch_rows or _FIRST_BATCH_ROWS))
        reads_clock = any(re.search(_READS_CLOCK, found.source) for found in expressions)
        if reads_clock and self._each.concurrency:
            end = min(end, self._window_end)  # The time must be that of the item's own start.
        self._run.builder.count(ELEMENT_BYTES * (end - first) * len(expressions))
        rows = {
            index: {"item": item}
            for index, item in enumerate(self._slice(first, end), first)
            if self._error_of_row(index) is None
        }
        scope = self._run.scope(expressions)
        unknown = [
            [at for at, value in enumerate(self._known_values(scope | row)) if value is UNKNOWN]
            for row in rows.values()
        ]
        asked = {at: expressions[at] for at in sorted({at for ats in unknown for at in ats})}
        if not asked:
            return
        answers = self._run.compute(list(asked.values()), scope, list(rows.values()), list(rows))
        answer_bytes = len(pack(answers))
        if answer_bytes >= SHARED_BYTES_MIN * len(answers):
            interner = self._state.cached(f"interner:{self._name}", Interner)
            interner.next_batch()
            answers = [list(map(interner.intern, answer)) for answer in answers]
        for index, answer, is_needed in zip(rows, answers, unknown, strict=True):
            if is_needed:
                computed = dict(zip(asked, answer, strict=True))
                self._state.put(f"computed:{self._name}:{index}", computed)
        row_bytes = _bytes_read(rows.values(), asked.values())
        rows_that_fit = max(1, _BATCH_BYTES * len(rows) // max(answer_bytes, row_bytes))
        self._stage.batch_rows = min(rows_that_fit, max(_BATCH_ROWS, self._total // _BATCHES))

    # Ending them.

    def settle(self, index: int, outcome: Outcome) -> None:
        is_ok = outcome.status == "ok"
        self._progress.done += is_ok
        self._progress.failed += not is_ok
        if self._links.keeps_output:
            result = {"output": outcome.output} if is_ok else {"error": error_of(outcome)}
            (item,) = self._slice(index, index + 1)
            self._state.put(f"result:{self._name}:{index}", {"item": item, **result})
        self._state.pop(f"item:{self._name}:{index}")

    def finish(self) -> None:
        """Every item has settled. Only the `result:` cells stay."""
        for index in range(self._total if self._links.keeps_output else 0):
            key = f"result:{self._name}:{index}"
            if "item" not in self._state.get(key):  # Format 1 kept the item apart.
                (item,) = self._slice(index, index + 1)
                self._state.put(key, {"item": item, **self._state.get(key)})
                self._state.pop(f"item:{self._name}:{index}")
        for kind in ("items", "shared"):
            self._state.pop(f"{kind}:{self._name}")
        for kind in ("job", "list", "interner"):
            self._state.uncache(f"{kind}:{self._name}")

    def cancel(self) -> None:
        for opened in open_requests(self._state):
            if opened.owner and opened.owner.node == self._name:
                self._run.requests.cancel(opened.request.id)

    # Finding them.

    def _slice(self, first: int, end: int) -> list[Value]:
        if self._each.emitted or self._each.reader:
            return [self._state.get(f"item:{self._name}:{at}")[0] for at in range(first, end)]
        return self._state.cached(f"list:{self._name}", self._list)[first:end]

    def _list(self) -> list[Value]:
        stored = self._state.get(f"items:{self._name}")
        items: list[Value] = self._list_at_path() if stored is None else stored
        return items

    def _error_of_row(self, index: int) -> str | None:
        cell = self._state.get(f"item:{self._name}:{index}") if self._each.reader else None
        return cell[1] if cell and len(cell) > 1 else None

    def _list_at_path(self) -> Value:
        written = self._each.items
        if not isinstance(written, Expression):
            return UNKNOWN
        return look_up(written, self._run.scope([written]))


def _is_same_for_all(expression: Expression) -> bool:
    reads_item = any(path[0] == "item" for path in expression.reads)
    return not reads_item and not re.search(_MAY_VARY, expression.source)


def _bytes_read(rows: Iterable[Value], expressions: Iterable[Expression]) -> int:
    reads = [path for found in expressions for path in found.reads if path[0] == "item"]
    return len(pack([part_read(row, reads) for row in rows]))
