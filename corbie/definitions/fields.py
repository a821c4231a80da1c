"""Every field of a definition, declared once for the checker and for editors."""

from typing import NamedTuple

NAME_PATTERN = "[A-Za-z_][A-Za-z0-9_-]*"


class Field(NamedTuple):
    kind: str
    """A key of `BLOCKS`, or of the kinds in `corbie.definitions.schema`."""
    doc: str


class Block(NamedTuple):
    title: str
    fields: dict[str, Field]
    required: tuple[str, ...] = ()


RESTART = Block(
    "a restart",
    {
        "after": Field("after", "failure (the default), or always to restart after success too."),
        "limit": Field("restart_limit", "The most restarts: 4, or 4 in 10m. Default: no limit."),
        "delay": Field("text", "20s, or 2s to 1m to double each time. Default: 1s to 5m."),
    },
)
JOB = Block(
    "a job",
    {
        "script": Field(
            "text", "A JavaScript or TypeScript file, or one expression that gives a blob."
        ),
        "machine": Field("child", "A definition's file, or a whole definition."),
        "input": Field("data", "What the script or the machine gets as its input."),
        "allow": Field("texts", "What the script may touch, or a limit on the machine."),
        "deny": Field("texts", "What the job may not touch, whatever is allowed."),
        "timeout": Field("duration", "The time for one attempt. A script's default is 5m."),
        "restart": Field("restart", "When to run the job again."),
        "files": Field("texts", "Files that the script may load. Imported code needs no list."),
        "memory": Field("size", "The most memory that the script may hold."),
        "fuel": Field("count", "The most computing that the script may do."),
        "tags": Field("texts", "Labels that whatever runs the script must have."),
        "meta": Field("data", "Data that is kept and never read."),
    },
)
LIMITS = Block(
    "limits",
    {
        "timeout": Field("duration", "The deadline of the whole run."),
        "depth": Field("count", "How many levels of children the top run may have. Default: 16."),
        "jobs": Field("count", "How many jobs this run may start."),
    },
)
_COMMON = {
    "description": Field("prose", "What the machine does."),
    "input": Field("shape", "The shape that the input must have."),
    "title": Field("prose", "A line that tells one run from another. It may read input."),
    "meta": Field("data", "Data that is kept and never read."),
    "keep": Field("duration", "How long an ended run is kept. Default: 7d."),
    "allow": Field("texts", "What every script of this definition may touch."),
    "deny": Field("texts", "What no script of this definition may touch."),
    "limits": Field("limits", "Bounds on the whole run."),
}

EACH = Block(
    "each",
    {
        "items": Field("data", "A list, or an expression that gives one."),
        "emitted": Field("name", "A stage. Each value that it emits is an item."),
        "blob": Field("expression", "A blob. Each of its lines, rows or entries is an item."),
        "separator": Field("text", "With blob: the character between a table's fields."),
        "skip": Field("count", "With blob: how many lines come before a table's header."),
        "header": Field("boolean", "With blob: false if a table has none. Rows are then lists."),
        "encoding": Field("text", "With blob: the text's encoding, if it is not UTF-8."),
        "concurrency": Field("count", "How many items may run at once."),
        "serial": Field("boolean", "Run the items one at a time, in order."),
    },
)
STAGE = Block(
    "a stage",
    {
        "job": Field("job_or_path", "A script's path, or a job."),
        "when": Field("expression", "A condition. If it does not hold, the stage is skipped."),
        "follows": Field("texts", "Stages to wait for without reading them."),
        "each": Field("each_or_items", "Run the job once for each item."),
    },
    required=("job",),
)
FLOW = Block(
    "a flow",
    {
        "flow": Field("name", "The flow's name."),
        **_COMMON,
        "stages": Field("stages", "The stages, by name. Each starts once those it reads settle."),
        "output": Field("data", "The run's output."),
        "emit": Field("name", "The stage whose emits go on to the flow's parent."),
    },
    required=("stages",),
)

SEND = Block(
    "a send",
    {
        "to": Field("name", "Who gets it: parent, or the state or job that started a child."),
        "event": Field("text", "The event's name."),
        "data": Field("data", "The event's data."),
    },
    required=("to", "event"),
)
ACTIONS = Block("entry or exit", {"send": Field("sends", "Events to send.")}, required=("send",))
TRANSITION = Block(
    "a transition",
    {
        "go": Field("name", "The state to move to."),
        "when": Field("expression", "A condition. If it does not hold, the next is tried."),
        "send": Field("sends", "Events to send on the way."),
    },
)
STATE = Block(
    "a state",
    {
        "states": Field("states", "The states inside this one."),
        "initial": Field("name", "The inner state to start in."),
        "job": Field("job_or_path", "A job that starts on entry and is cancelled on exit."),
        "jobs": Field("jobs", "Jobs, by name, that all start on entry."),
        "output": Field("data", "The output of a state that has no job."),
        "timers": Field("timers", "By name: a duration, or [weekday] HH:MM [zone]."),
        "ticket": Field("name", "A ticket that is issued on entry and can be answered once."),
        "defer": Field("texts", "Events that wait, if no rule takes them, until it is left."),
        "entry": Field("actions", "What to send on entry."),
        "exit": Field("actions", "What to send on exit."),
        "on": Field("rules", "For each event: a state, a transition, or a list of them."),
        "end": Field("end", "Makes this a final state: done or failed."),
    },
)
STATECHART = Block(
    "a statechart",
    {
        "statechart": Field("name", "The statechart's name."),
        **_COMMON,
        "states": Field("states", "The states, by name."),
        "initial": Field("name", "The state to start in."),
    },
    required=("states",),
)

MODEL = Block(
    "a model",
    {
        "name": Field("text", "The model's name at its service."),
        "secret": Field("text", "The name of the secret that holds the API key."),
        "service": Field("service", "The API to speak. Inferred for claude and gpt models."),
        "address": Field("text", "Another http or https URL for the service."),
        "reply_tokens": Field("count", "The most tokens in one reply."),
    },
    required=("name",),
)
_TOOL_WHEN = Field("expression", "A condition on input. If it does not hold, there is no tool.")
TOOL = Block(
    "a tool",
    {
        "description": Field("prose", "Tells the model what the tool is for."),
        "args": Field("shape", "The shape of the model's arguments."),
        "job": Field("job_or_path", "What a call runs. It may read args."),
        "when": _TOOL_WHEN,
    },
    required=("job",),
)
MACHINE_TOOL = Block(
    "a tool made from a machine",
    {
        "machine": Field("child", "The definition that gives the description and the arguments."),
        "input": Field("data", "Inputs that are fixed, so that the model cannot set them."),
        "meta": Field("data", "Data that is kept and never read."),
        "when": _TOOL_WHEN,
    },
)
AGENT_LIMITS = Block(
    "limits",
    {
        **LIMITS.fields,
        "turns": Field("count", "How many times the model may be called. Default: 20."),
        "show": Field("size", "Where a tool's result is cut for the model. Default: 32KB."),
    },
)
AGENT = Block(
    "an agent",
    {
        "agent": Field("name", "The agent's name."),
        **_COMMON,
        "limits": Field("agent_limits", "Bounds on the whole run."),
        "model": Field("model", "The model to call."),
        "system": Field("prose", "The system prompt. It may read input."),
        "prompt": Field("data", "The first message. It may read input."),
        "tools": Field("tools", "The tools, by name."),
        "reply": Field("shape", "What the model's last reply must fit. Default: any text."),
    },
    required=("model",),
)

TYPES = {"flow": FLOW, "statechart": STATECHART, "agent": AGENT}
BLOCKS = {
    **TYPES,
    "restart": RESTART,
    "job": JOB,
    "limits": LIMITS,
    "each": EACH,
    "stage": STAGE,
    "send": SEND,
    "actions": ACTIONS,
    "transition": TRANSITION,
    "state": STATE,
    "model": MODEL,
    "tool": TOOL,
    "machine_tool": MACHINE_TOOL,
    "agent_limits": AGENT_LIMITS,
}
