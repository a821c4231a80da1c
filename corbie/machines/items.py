"""The items of a stage with `each`, started through a window so that a step stays small.

items:<stage>           the whole list, unless a plain path leads to it
item:<stage>:<i>        an item that was emitted, in a list of one
computed:<stage>:<i>    a worker's values for the item's job, by their position in its templates
result:<stage>:<i>      `{output}` or `{error}`, if anything reads the stage's output
"""

import re

from corbie.base.limits import MIB, WINDOW_ITEMS
from corbie.base.records import pack
from corbie.base.values import Value
from corbie.definitions.model import Expression, Flow
from corbie.jobs.model import Outcome
from corbie.machines.building import ELEMENT_BYTES
from corbie.machines.cells import NodeProgress, Owner, StageLinks, StageState
from corbie.machines.jobs import job_templates
from corbie.machines.requests import open_requests
from corbie.machines.stepper import Stepper
from corbie.machines.stops import error_of, run_error
from corbie.machines.templates import UNKNOWN, expressions_in, look_up
from corbie.reading.places import kind_of

_STEP_BYTES = 4 * MIB  # Of items' inputs. Past this, the next step goes on filling the window.
_FIRST_BATCH_ROWS = 16  # Few, until the size of a row is known.
_BATCH_ROWS = 1024
_BATCHES = 16  # A long list takes this many, so what its items share is handed over no more often.
_BATCH_BYTES = 16 * MIB
_READS_CLOCK = r"\bDate\b(?!\.parse|\.UTC|\(\s*[^\s)])"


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
        self._stage: StageState = run.state.edit(f"stage:{name}")
        self._links: StageLinks = run.state.get(f"links:{name}")
        self._progress: NodeProgress = run.node(name)

    @property
    def _total(self) -> int:
        return self._progress.total or 0

    @property
    def _settled(self) -> int:
        return self._progress.done + self._progress.failed

    @property
    def _window_end(self) -> int:
        if self._each.concurrency:
            return min(self._total, self._settled + self._each.concurrency)
        # This window only saves memory, so an item that waits must not keep another from starting.
        stage, is_lasting = self._stage, self._links.has_lasting_items
        passed = stage.items_started if is_lasting else self._settled + stage.items_rested
        return min(self._total, passed + WINDOW_ITEMS)

    def are_finished(self) -> bool:
        return self._stage.items_complete and self._settled == self._total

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

    def settle(self, index: int, outcome: Outcome) -> None:
        if outcome.status == "ok":
            self._progress.done += 1
            result = {"output": outcome.output}
        else:
            self._progress.failed += 1
            result = {"error": error_of(outcome)}
        if self._links.keeps_output:
            self._state.put(f"result:{self._name}:{index}", result)
        else:
            self._state.pop(f"item:{self._name}:{index}")

    def start_more(self) -> bool:
        """Fill the window. False if that stopped at an item that needs `compute_batch`."""
        first, end = self._stage.items_started, self._window_end
        more = f"more:{self._name}"  # The timer that brings another step.
        if first >= end or self._run.requests.by_handle(more):
            return True
        templates = job_templates(self._job)
        expressions = list(expressions_in(templates))
        scope, builder = self._run.scope(expressions), self._run.builder
        for index, item in enumerate(self._slice(first, end), first):
            scope["item"] = item
            values = [look_up(expression, scope) for expression in expressions]
            if UNKNOWN in values:
                computed = self._state.pop(f"computed:{self._name}:{index}")
                if computed is None:
                    return False
                for at, value in computed.items():
                    values[at] = value
            owner = Owner(self._name, f"{self._name}.{index}", index)
            self._run.jobs.start(self._job, owner, iter(builder.build(templates, values)))
            self._stage.items_started += 1
            if builder.built_bytes > _STEP_BYTES:
                break
        if self._stage.items_started < self._window_end:
            self._run.requests.set_timer(self._run.now_ms, Owner(self._name, "", handle=more))
        return True

    def compute_batch(self) -> None:
        """Have a worker evaluate, for many items ahead, what cannot be looked up."""
        first = self._stage.items_started
        end = min(self._total, first + (self._stage.batch_rows or _FIRST_BATCH_ROWS))
        expressions = list(expressions_in(job_templates(self._job)))
        reads_clock = any(re.search(_READS_CLOCK, found.source) for found in expressions)
        if reads_clock and self._each.concurrency:
            end = min(end, self._window_end)  # The time must be that of the item's own start.
        self._run.builder.count(ELEMENT_BYTES * (end - first) * len(expressions))
        rows = [{"item": item} for item in self._slice(first, end)]
        scope = self._run.scope(expressions)
        unknown = [
            [at for at, found in enumerate(expressions) if look_up(found, scope | row) is UNKNOWN]
            for row in rows
        ]
        asked = sorted({at for positions in unknown for at in positions})
        answers = self._run.compute(
            [expressions[at] for at in asked], scope, rows, range(first, end)
        )
        for index, (answer, is_needed) in enumerate(zip(answers, unknown, strict=True), first):
            if is_needed:
                computed = dict(zip(asked, answer, strict=True))
                self._state.put(f"computed:{self._name}:{index}", computed)
        rows_that_fit = max(1, _BATCH_BYTES * len(rows) // len(pack(answers)))
        self._stage.batch_rows = min(rows_that_fit, max(_BATCH_ROWS, self._total // _BATCHES))

    def take_output(self) -> list[Value]:
        """The stage's output, once every item has settled. The cells that held it go."""
        output = []
        if self._links.keeps_output:
            for index, item in enumerate(self._slice(0, self._total)):
                output.append({"item": item, **self._state.pop(f"result:{self._name}:{index}")})
                self._state.pop(f"item:{self._name}:{index}")
        self._state.pop(f"items:{self._name}")
        return output

    def cancel(self) -> None:
        for entry in open_requests(self._state):
            if entry.owner and entry.owner.node == self._name:
                self._run.requests.cancel(entry.request.id)

    def _slice(self, first: int, end: int) -> list[Value]:
        if self._each.emitted or self._each.reader:
            return [self._state.get(f"item:{self._name}:{at}")[0] for at in range(first, end)]
        items: list[Value] | None = self._state.get(f"items:{self._name}")
        return (self._list_at_path() if items is None else items)[first:end]

    def _list_at_path(self) -> Value:
        written = self._each.items
        if not isinstance(written, Expression):
            return UNKNOWN
        return look_up(written, self._run.scope([written]))
