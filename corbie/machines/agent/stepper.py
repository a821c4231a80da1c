"""An agent: turns of a model, each followed by the tool calls that it asked for.

agent           `AgentWork`
system          the system prompt
message:<n>     a part of the conversation
result:<i>      what the model will be shown for call i of the latest turn
"""

import re

from corbie.core.errors import BadInput
from corbie.core.jsontext import parse_json, quote, write_json
from corbie.core.values import Value
from corbie.definitions.model import Agent, Shape
from corbie.formats.schema.shapes import as_json_schema
from corbie.jobs.model import Outcome
from corbie.machines import entries
from corbie.machines.cells import AgentWork, Owner
from corbie.machines.exceptions import RunOver, error_of, run_error, unhandled
from corbie.machines.jobs import job_templates
from corbie.machines.messages import End
from corbie.machines.stepper import Stepper
from corbie.machines.templates import as_text
from corbie.machines.units import unit

_NO_PROMPT = "Begin."  # The services refuse an empty message.
_CUT_OFF = (
    "Your reply was cut off at the length limit, and no tool call in it was run. "
    "Try again with a shorter one."
)


class AgentStepper(Stepper[Agent]):
    @unit("begin")
    def begin(self) -> None:
        self.then(self._choose_tools)
        self.then(self._open_conversation)
        self.then(self._take_turn)

    def find_work(self) -> bool:
        signal = self.inbox.take()
        if signal and signal.kind != "emitted":
            if signal.owner.slot is None:
                self._turn_ended(signal.value)
            else:
                self._call_ended(signal.owner.node, signal.owner.slot, signal.value)
        return signal is not None

    @unit("choose_tools")
    def _choose_tools(self) -> None:
        names = sorted(self.machine.tools)
        verdicts = self.which_hold([self.machine.tools[name].when for name in names])
        agent = AgentWork([])
        for name, does_hold in zip(names, verdicts, strict=True):
            if does_hold:
                agent.tools.append(name)
            else:
                self.node(name).status = "skipped"
        self.state.put("agent", agent)

    @unit("open_conversation")
    def _open_conversation(self) -> None:
        system, prompt = map(as_text, self.evaluate([self.machine.system, self.machine.prompt]))
        if self.machine.reply is not None:
            system = f"{system}\n\n{_reply_rule(self.machine.reply)}".lstrip("\n")
        self.state.put("system", system)
        self._say(role="user", content=prompt if prompt.strip() else _NO_PROMPT)

    # Turns.

    @unit("take_turn")
    def _take_turn(self) -> None:
        agent, block = self._agent, self.machine.turn
        if agent.turns >= self.machine.turns_max:
            raise run_error(f"the model gave no final reply within limits.turns of {agent.turns}")
        settings, *values = self.evaluate(job_templates(block))
        input = settings | {
            "conversation": [self.state.get(f"message:{at}") for at in range(agent.messages)],
            "system": self.state.get("system") or None,
            "tools": [self._as_offered(name) for name in agent.tools],
        }
        agent.turns += 1
        self._count_start("turn")
        self.jobs.start(block, Owner("turn", "turn"), iter([input, *values]), agent.turns)

    def _as_offered(self, name: str) -> Value:
        tool = self.machine.tools[name]
        schema = as_json_schema(tool.args, closed=True)
        return {"name": name, "description": tool.description, "args": schema}

    def _turn_ended(self, outcome: Outcome) -> None:
        self._count_end("turn", outcome)
        if outcome.status != "ok":
            raise unhandled("turn", outcome)
        agent, reply = self._agent, outcome.output
        agent.tokens_in += reply["usage"]["input"]
        agent.tokens_out += reply["usage"]["output"]
        if reply["text"].strip() or reply["calls"]:
            self._say(role="assistant", content=reply["text"], calls=reply["calls"])
        if reply["stop"] == "length":
            self._ask_again(_CUT_OFF)
        elif reply["calls"]:
            agent.calls_left, agent.repeats = len(reply["calls"]), {}
            self._make_calls_from(0)
        else:
            self.then(self._check_reply, reply["text"])

    @unit("check_reply")
    def _check_reply(self, text: str) -> None:
        reply: Value = text
        if (shape := self.machine.reply) is not None:
            try:
                reply, faults = self.fit(shape, parse_json(_unfenced(text)))
            except BadInput as error:
                faults = [str(error)]
            if faults:
                why = self._shown("; ".join(faults))
                self._ask_again(f"That reply cannot be used: {why}\n\n{_reply_rule(shape)}")
                return
        tokens = {"input": self._agent.tokens_in, "output": self._agent.tokens_out}
        raise RunOver(End(status="done", output={"reply": reply, "tokens": tokens}))

    def _ask_again(self, why: str) -> None:
        self.requests.give(entries.ReplyRefused(reason=why.partition("\n")[0]))
        self._say(role="user", content=why)
        self.then(self._take_turn)

    # Tool calls.

    @unit("make_calls_from")
    def _make_calls_from(self, index: int) -> None:
        """Schedule one call at a time, so that the agenda stays short however many there are."""
        self.then(self._check_call, index)
        if index + 1 < len(self._calls):
            self.then(self._make_calls_from, index + 1)

    @unit("check_call")
    def _check_call(self, index: int) -> None:
        call, tools = self._calls[index], self._agent.tools
        name = call["name"]
        if name not in tools:
            known = f"the tools are {', '.join(tools)}" if tools else "there are none"
            self._refuse_call(index, f"there is no tool named {quote(name)}; {known}")
            return
        args, faults = self.fit(self.machine.tools[name].args, call["args"], closed=True)
        if faults:
            self._refuse_call(index, f"bad arguments for {name}: {'; '.join(faults)}")
        else:
            self.then(self._start_call, index, name, args)

    def _refuse_call(self, index: int, why: str) -> None:
        self.requests.give(entries.CallRefused(tool=self._calls[index]["name"], reason=why))
        self._answer_call(index, why, is_error=True)

    @unit("start_call")
    def _start_call(self, index: int, name: str, args: Value) -> None:
        tool = self.machine.tools[name]
        input, *values = self.evaluate(job_templates(tool.job), args=args)
        if tool.passes_args:
            input = args | (input or {})
        repeats = self._agent.repeats
        repeats[name] = repeat = repeats.get(name, -1) + 1
        job = f"{name}.{repeat}" if repeat else name
        self._count_start(name)
        owner = Owner(name, job, index)
        self.jobs.start(tool.job, owner, iter([input, *values]), self.jobs.next_serial(job))

    def _call_ended(self, name: str, index: int, outcome: Outcome) -> None:
        self._count_end(name, outcome)
        output = outcome.output
        if outcome.status == "ok":
            child = self.machine.tools[name].job.machine
            if child is not None and isinstance(self.machines[child], Agent):
                output = output["reply"]
            self._answer_call(index, "null" if output is None else as_text(output), is_error=False)
            return
        text = "denied: " * (outcome.status == "denied") + error_of(outcome)
        if output is not None:
            text += f"\noutput: {as_text(output)}"
        self._answer_call(index, text, is_error=True)

    def _answer_call(self, index: int, text: str, *, is_error: bool) -> None:
        agent, calls = self._agent, self._calls
        result = {"id": calls[index]["id"], "name": calls[index]["name"]}
        result["error" if is_error else "result"] = self._shown(text)
        self.state.put(f"result:{index}", result)
        agent.calls_left -= 1
        if not agent.calls_left:
            results = [self.state.pop(f"result:{at}") for at in range(len(calls))]
            self._say(role="tool", results=results)
            self.then(self._take_turn)

    def _shown(self, text: str) -> str:
        whole, size = text.encode(), self.machine.shown_bytes_max
        if len(whole) <= size:
            return text
        start = whole[:size].decode(errors="ignore")
        return f"{start}\n[cut: these are the first {size} of {len(whole)} bytes]"

    # Cells.

    @property
    def _agent(self) -> AgentWork:
        agent: AgentWork = self.state.edit("agent")
        return agent

    @property
    def _calls(self) -> list[Value]:
        calls: list[Value] = self.state.get(f"message:{self._agent.messages - 1}")["calls"]
        return calls

    def _say(self, **message: Value) -> None:
        self.state.put(f"message:{self._agent.messages}", message)
        self._agent.messages += 1

    def _count_start(self, name: str) -> None:
        node = self.node(name)
        node.status, node.total = "running", (node.total or 0) + 1

    def _count_end(self, name: str, outcome: Outcome) -> None:
        node = self.node(name)
        if outcome.status == "ok":
            node.done += 1
        else:
            node.failed += 1
        if node.done + node.failed == node.total:
            node.status = "done" if node.done else "failed"


def _reply_rule(shape: Shape) -> str:
    schema = write_json(as_json_schema(shape))
    return f"Give your final reply as JSON alone, fitting this JSON Schema: {schema}"


def _unfenced(text: str) -> str:
    fenced = re.fullmatch(r"```[A-Za-z0-9]{0,20}(.*)```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text
