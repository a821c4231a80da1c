"""A checked definition: everything that a run needs, with no file left to read."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from corbie.core.encoding import Stored, tagged
from corbie.core.limits import DEPTH_DEFAULT, KEEP_MS_DEFAULT, SHOWN_BYTES_DEFAULT, TURNS_DEFAULT
from corbie.core.values import Value
from corbie.modules.script import Script

Template: TypeAlias = Value
"""A value that may hold an `Expression` or a `Text` at any depth."""

Shape: TypeAlias = dict[str, Value]
"""A shape as written, in its short form or as JSON Schema. See `corbie.formats.schema.shapes`."""


@tagged("Expression")
class Expression(Stored, frozen=True):
    """The JavaScript inside one `${...}`."""

    source: str
    place: str
    reads: list[list[str]]
    """The longest fixed path of each read: `stages.a.output.map(f)` reads stages, a, output."""
    is_path: bool
    """The expression is exactly `reads[0]`, so its value can be looked up without JavaScript."""


@tagged("Text")
class Text(Stored, frozen=True):
    """Text with expressions in it."""

    pieces: list[str | Expression]


@tagged("Restart")
class Restart(Stored, frozen=True):
    after: Literal["failure", "always"] = "failure"
    limit: int | None = None
    window_ms: int | None = None
    delay_ms: int = 1000
    delay_ms_max: int = 300_000


@tagged("JobBlock")
class JobBlock(Stored, frozen=True, kw_only=True):
    """Exactly one of `script` and `machine` is set."""

    place: str
    script: str | Expression | None = None
    """A key of `Definition.scripts`, or an expression that gives a blob."""
    files: str | None = None
    """Beside an expression: the key of a script that has the job's files, and an empty `main`."""
    machine: str | None = None
    """A key of `Definition.machines`."""
    input: Template = None
    allow: list[str | Text] | None = None
    """For a script, with its definition's entries. For a machine, None sets no limit."""
    deny: list[str] = []
    timeout: int | Expression | Text | None = None
    """Milliseconds, or something that gives a duration."""
    restart: Restart | None = None
    memory: int | None = None
    fuel: int | None = None
    tags: list[str] = []
    meta: Value = None


class Common(Stored, frozen=True, kw_only=True):
    """What every type of machine has."""

    name: str
    description: str | None = None
    input: Shape | None = None
    title: Template = None
    meta: Value = None
    keep_ms: int = KEEP_MS_DEFAULT
    timeout: int | Expression | Text | None = None
    depth: int = DEPTH_DEFAULT
    jobs_max: int | None = None


@tagged("Each")
class Each(Stored, frozen=True, kw_only=True):
    """The source of a stage's items: `emitted`, `reader`, or else `items`."""

    items: Template = None
    emitted: str | None = None
    reader: JobBlock | None = None
    """For `each: { blob }`: the built-in job that reads the blob's items."""
    concurrency: int | None = None


@tagged("Stage")
class Stage(Stored, frozen=True, kw_only=True):
    job: JobBlock
    when: Expression | None = None
    each: Each | None = None
    needs: list[str] = []
    """Every dependency, an `each.emitted` source included only if it is also read or followed."""
    needs_data: list[str] = []
    """Those of `needs` that are data dependencies."""

    @property
    def source(self) -> str | None:
        """The stage whose emits are this one's items."""
        return self.each.emitted if self.each else None

    @property
    def dependencies(self) -> list[str]:
        source = self.source
        return self.needs if source is None or source in self.needs else [*self.needs, source]


@tagged("Flow")
class Flow(Common, frozen=True, kw_only=True):
    stages: dict[str, Stage]
    output: Template = None
    """A single stage without `each` has its implied output written out here."""
    emit: str | None = None
    is_bare_script: bool = False
    """The flow wraps a `.js` file, so its job's timeout is reported as the run's own."""


@tagged("SendBlock")
class SendBlock(Stored, frozen=True):
    to: str
    event: str
    data: Template = None


@tagged("Transition")
class Transition(Stored, frozen=True, kw_only=True):
    go: str | None = None
    when: Expression | None = None
    sends: list[SendBlock] = []


@tagged("ChartState")
class ChartState(Stored, frozen=True, kw_only=True):
    parent: str | None = None
    initial: str | None = None
    """Set whenever the state has children."""
    job: JobBlock | None = None
    jobs: dict[str, JobBlock] = {}
    has_output: bool = False
    output: Template = None
    timers: dict[str, str | Expression | Text] = {}
    ticket: str | None = None
    defer: list[str] = []
    entry: list[SendBlock] = []
    exit: list[SendBlock] = []
    on: dict[str, list[Transition]] = {}
    end: Literal["done", "failed"] | None = None

    def jobs_by_name(self, own_name: str) -> dict[str, JobBlock]:
        return {own_name: self.job} if self.job else self.jobs


@tagged("Statechart")
class Statechart(Common, frozen=True, kw_only=True):
    initial: str
    states: dict[str, ChartState]
    """Every state, at any depth."""


@tagged("Tool")
class Tool(Stored, frozen=True, kw_only=True):
    description: str
    args: Shape
    """What the model may pass. A short form rejects names that it does not declare."""
    job: JobBlock
    """For a tool made from a machine, `job.input` holds only the fixed names."""
    passes_args: bool = False
    """The job's input is the arguments with `job.input` laid over them."""
    when: Expression | None = None


@tagged("Agent")
class Agent(Common, frozen=True, kw_only=True):
    turn: JobBlock
    """The built-in job that makes one model call, with its derived permissions.

    Its input is `turn.input` (model, service, address, reply_tokens, and secret, the key's name)
    plus conversation, system and tools. Its output is `llm.chat`'s result.
    """
    system: Template = None
    prompt: Template = None
    tools: dict[str, Tool] = {}
    reply: Shape | None = None
    turns_max: int = TURNS_DEFAULT
    shown_bytes_max: int = SHOWN_BYTES_DEFAULT


Machine: TypeAlias = Flow | Statechart | Agent


def jobs_of(machine: Machine) -> Iterator[tuple[str, JobBlock]]:
    """Its job blocks, each with the name of its job."""
    if isinstance(machine, Flow):
        yield from ((name, stage.job) for name, stage in machine.stages.items())
    elif isinstance(machine, Agent):
        yield "turn", machine.turn
        yield from ((name, tool.job) for name, tool in machine.tools.items())
    else:
        for name, state in machine.states.items():
            yield from state.jobs_by_name(name).items()


@tagged("Definition")
class Definition(Stored, frozen=True):
    """A machine with all the machines below it and all their scripts, each held once."""

    top: str
    machines: dict[str, Machine]
    scripts: dict[str, Script]
    """By the BLAKE3 hash of the packed script."""
