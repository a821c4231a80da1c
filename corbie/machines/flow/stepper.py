"""A flow: stages that start when what they need has settled, and never twice.

A stage goes from waiting through `ready` and `chosen` (see `FlowWork`) to running. Every ready
stage is decided before any chosen one starts, so that a flow which is about to fail starts nothing.

    flow                            `FlowWork`
    stage:<stage>, links:<stage>    `StageState`, `StageLinks`
    output:<stage>                  its output in a list of one, if anything reads it
    emit:<stage>:<i>                an emitted value in a list of one, if anything reads `emitted`

A stage's emits, and the results of its items, stay in a cell each, so they may total any size.
Format 1 gathered them into `emitted:<stage>` and `output:<stage>` when the stage settled.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from corbie.core.values import Value
from corbie.definitions.model import Expression, Flow, Stage
from corbie.jobs.model import Outcome
from corbie.machines import entries
from corbie.machines.cells import (
    BACKED_OFF,
    FlowWork,
    NodeStatus,
    Owner,
    Signal,
    StageLinks,
    StageState,
)
from corbie.machines.exceptions import RunOver, error_of, unhandled
from corbie.machines.flow.items import Items
from corbie.machines.flow.links import failures_handled, link_stages, stages_read, start_templates
from corbie.machines.flow.pages import is_page_job
from corbie.machines.messages import End, Send
from corbie.machines.stepper import Stepper
from corbie.machines.templates import Scope
from corbie.machines.units import unit


class FlowStepper(Stepper[Flow]):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._items_by_stage: dict[str, Items] = {}

    @unit("begin")
    def begin(self) -> None:
        links, states = link_stages(self.machine, self.machines)
        for name in self.machine.stages:
            self.state.put(f"links:{name}", links[name])
            self.state.put(f"stage:{name}", states[name])
        ready = [name for name, stage in states.items() if not stage.waits]
        self.state.put("flow", FlowWork(len(states), ready))

    def find_work(self) -> bool:
        while signal := self.inbox.take():
            self._handle(signal)
        work = self._flow
        if work.ready:
            self.then(self._decide, sorted(work.ready))
            work.ready = []
        elif work.chosen:
            self.then(self._start_stages, sorted(work.chosen))
            work.chosen = []
        elif work.to_advance:
            for name in sorted(set(work.to_advance)):
                self.then(self._advance_items, name)
            work.to_advance = []
        elif not work.unsettled:
            self.then(self._finish)
        else:
            return False
        return True

    def add_to_scope(self, scope: Scope, reads: list[list[str]]) -> None:
        scope["stages"] = {path[1]: self._as_read(path[1]) for path in reads if path[0] == "stages"}

    def uses_emits(self, owner: Owner) -> bool:
        links = self._links(owner.node)
        is_used = links.keeps_emitted or bool(links.feeds) or owner.node == self.machine.emit
        return is_used or self._is_reader(owner)

    def backoff_began(self, owner: Owner) -> None:
        if owner.slot is not None:
            self.inbox.add(Signal(BACKED_OFF, owner))

    def _as_read(self, name: str) -> dict[str, Value]:
        """Expressions read only stages that have settled, so this never changes."""
        return self.state.cached(f"read:{name}", lambda: self._gather(name))

    def _gather(self, name: str) -> dict[str, Value]:
        state, status = self.state, self._status(name)
        emits = (state.get(f"emit:{name}:{at}") for at in range(state.get(f"stage:{name}").emitted))
        stage: dict[str, Value] = {
            "failed": status == "failed",
            "skipped": status == "skipped",
            "emitted": state.get(f"emitted:{name}") or [value for (value,) in emits],
        }
        if output := state.get(f"output:{name}"):
            stage["output"] = output[0]
        elif self.machine.stages[name].each and status == "done":
            total = state.get(f"node:{name}").total
            if self._links(name).keeps_output:
                stage["output"] = [state.get(f"result:{name}:{at}") for at in range(total)]
            else:
                stage["output"] = {"length": total}  # Nothing reads more of it.
        if failure := state.get(f"stage:{name}").failure:
            stage["error"] = error_of(failure)
        return stage

    # Deciding and starting.

    @unit("decide")
    def _decide(self, names: list[str]) -> None:
        stages = self.machine.stages
        reasons = {name: self._reason_to_skip(stages[name]) for name in names}
        undecided = [name for name in names if reasons[name] is None]
        verdicts = self.which_hold([stages[name].when for name in undecided])
        for name, does_hold in zip(undecided, verdicts, strict=True):
            reasons[name] = None if does_hold else "its `when` does not hold"
        for name, reason in reasons.items():
            if reason:
                self._skip(name, reason)
            else:
                self._flow.chosen.append(name)

    def _reason_to_skip(self, stage: Stage) -> str | None:
        skips_expected = stages_read(stage.when, "skipped", "failed", "error")
        for needed in stage.dependencies:
            if self._status(needed) == "skipped" and needed not in skips_expected:
                return f"{needed} was skipped"
        failures_expected = {*failures_handled(stage.when), stage.source}
        for needed in stage.needs_data:
            if self._status(needed) == "failed" and needed not in failures_expected:
                return f"{needed} failed"
        return None

    def _skip(self, name: str, reason: str) -> None:
        self.requests.give(entries.StageSkipped(stage=name, reason=reason))
        self._release_fed(name)
        self._settle(name, "skipped")
        stage = self.machine.stages[name]
        for handled in sorted(failures_handled(stage.when)):
            self._stage(handled).handlers -= 1
            self._fail_if_unhandled(handled)
        handled_items = self._links(name).handles_items_of
        for needed in stage.needs_data if handled_items is None else handled_items:
            self._stage(needed).item_handlers -= 1
            self._fail_if_unhandled(needed)

    @unit("start_stages")
    def _start_stages(self, names: list[str]) -> None:
        stages = self.machine.stages
        templates = [template for name in names for template in start_templates(stages[name])]
        values = iter(self.values_in(templates))
        for name in names:
            self._start_stage(name, stages[name], values)

    def _start_stage(self, name: str, stage: Stage, values: Iterator[Value]) -> None:
        progress = self.node(name)
        progress.status = "running"
        self._release_fed(name)
        # A list that an expression gives is not built here, and only its items have a bound.
        if not (stage.each and isinstance(stage.each.items, Expression)):
            values = iter(self.builder.build(start_templates(stage), values))
        if stage.each is None:
            self.jobs.start(stage.job, Owner(name, name), values)
            return
        progress.total = progress.total or 0
        self._flow.to_advance.append(name)
        if stage.each.reader:
            self.jobs.start(stage.each.reader, Owner(name, name), values, is_counted=False)
            return
        items = next(values)
        if not stage.each.emitted:
            self._items(name).set_list(items)
            self._items(name).start_more()  # Now if they can, so that stages start in name order.

    def _release_fed(self, source: str) -> None:
        """`source` has started or was skipped, so the stages fed by its emits may start."""
        for name in self._links(source).feeds:
            if source not in self.machine.stages[name].needs:
                self._release(name)

    def _release(self, name: str) -> None:
        stage = self._stage(name)
        stage.waits -= 1
        if not stage.waits:
            self._flow.ready.append(name)

    @unit("move_items")
    def _advance_items(self, name: str) -> None:
        if self._status(name) != "running":
            return
        items = self._items(name)
        if items.are_finished():
            items.finish()
            self._settle(name, "done")
        elif not items.start_more():
            self.then(self._compute_shared, name)
            self.then(self._compute_items, name)
            self.then(self._advance_items, name)
        elif items.load_ahead():
            self._flow.to_advance.append(name)

    @unit("compute_shared")
    def _compute_shared(self, name: str) -> None:
        self._items(name).compute_shared()

    @unit("compute_items")
    def _compute_items(self, name: str) -> None:
        self._items(name).compute_batch()

    @unit("finish")
    def _finish(self) -> None:
        (output,) = self.evaluate([self.machine.output])
        raise RunOver(End(status="done", output=output))

    # What jobs report.

    def _handle(self, signal: Signal) -> None:
        name, index = signal.owner.node, signal.owner.slot
        if self._status(name) != "running":
            return  # From an item of a stage that has failed.
        is_reader = index is None and self._is_reader(signal.owner)
        if signal.kind in ("timer", BACKED_OFF):
            self._stage(name).items_backed_off += signal.kind == BACKED_OFF
            self._flow.to_advance.append(name)
        elif signal.kind == "emitted":
            if not is_reader:
                self._emitted(name, signal)
            elif signal.name == "page":
                self._items(name).add_page(signal.value["page"], signal.value["count"])
                self._flow.to_advance.append(name)
            else:  # The reader in a definition of format 1 emits each row.
                self._add_item(name, signal.value)
        elif index is not None:
            self._item_ended(name, index, signal.value)
        elif signal.value.status != "ok":
            if is_reader:
                self._items(name).cancel()
            self._stage_failed(name, signal.value)
        elif is_page_job(signal.owner):
            self._items(name).page_loaded(signal.value.output)
            self._flow.to_advance.append(name)
        elif is_reader:
            self._complete_items(name)
        else:
            self._keep_output(name, signal.value.output)
            self._settle(name, "done")

    def _is_reader(self, owner: Owner) -> bool:
        """Whether a job cuts a blob into pages, or loads one."""
        return owner.slot is None and self.machine.stages[owner.node].each is not None

    def _emitted(self, name: str, signal: Signal) -> None:
        if name == self.machine.emit:
            self.requests.give(Send(None, signal.name, signal.value))
        links = self._links(name)
        if links.keeps_emitted:
            stage = self._stage(name)
            self.state.put(f"emit:{name}:{stage.emitted}", [signal.value])
            stage.emitted += 1
        for fed in links.feeds:
            if self._status(fed) != "skipped":
                self._add_item(fed, signal.value)

    def _add_item(self, name: str, item: Value) -> None:
        self._items(name).add(item)
        self._flow.to_advance.append(name)

    def _complete_items(self, name: str) -> None:
        self._stage(name).items_complete = True
        self._flow.to_advance.append(name)

    def _item_ended(self, name: str, index: int, outcome: Outcome) -> None:
        self._items(name).settle(index, outcome)
        self._flow.to_advance.append(name)
        if outcome.status != "ok":
            stage = self._stage(name)
            if stage.item_failure is None or index < stage.failed_item:
                stage.item_failure, stage.failed_item = replace(outcome, output=None), index
            self._fail_if_unhandled(name)

    def _stage_failed(self, name: str, outcome: Outcome) -> None:
        self._stage(name).failure = replace(outcome, output=None)
        if outcome.output is not None:
            self._keep_output(name, outcome.output)
        self._settle(name, "failed")
        if self.machine.is_bare_script:
            end = unhandled(name, outcome).end
            failure = "timeout" if outcome.status == "timeout" else end.failure
            raise RunOver(replace(end, failure=failure, error=error_of(outcome)))
        self._fail_if_unhandled(name)

    def _fail_if_unhandled(self, name: str) -> None:
        stage = self._stage(name)
        if stage.failure and not stage.handlers:
            raise unhandled(name, stage.failure)
        if stage.item_failure and not stage.item_handlers and not stage.failure:
            self.node(name).status = "failed"
            raise unhandled(f"{name} item {stage.failed_item}", stage.item_failure)

    def _keep_output(self, name: str, output: Value) -> None:
        if self._links(name).keeps_output:
            self.state.put(f"output:{name}", [output])

    def _settle(self, name: str, status: NodeStatus) -> None:
        self.node(name).status = status
        self._flow.unsettled -= 1
        links = self._links(name)
        for dependent in links.dependents:
            self._release(dependent)
        for fed in links.feeds:
            self._complete_items(fed)

    # Cells.

    @property
    def _flow(self) -> FlowWork:
        work: FlowWork = self.state.edit("flow")
        return work

    def _stage(self, name: str) -> StageState:
        stage: StageState = self.state.edit(f"stage:{name}")
        return stage

    def _links(self, name: str) -> StageLinks:
        links: StageLinks = self.state.get(f"links:{name}")
        return links

    def _status(self, name: str) -> NodeStatus:
        progress = self.state.get(f"node:{name}")
        return progress.status if progress else "waiting"

    def _items(self, name: str) -> Items:
        if name not in self._items_by_stage:
            self._items_by_stage[name] = Items(self, name)
        return self._items_by_stage[name]
