"""The wire formats of the model services: Anthropic's Messages API, and Chat Completions."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from corbie.plugin.api import BadInput, Doc, Secret, Value, parse_json, write_json
from corbie.plugin.model_services import ADDRESSES
from corbie.plugin.secrets.handles import joined

_ANTHROPIC_VERSION = "2023-06-01"
_ANTHROPIC_REPLY_TOKENS_DEFAULT = 8192  # That service requires a cap.


class ToolCall(TypedDict):
    id: str
    name: str
    args: NotRequired[Annotated[Value, Doc("a map, or the model's own text if that is malformed")]]


class ToolResult(TypedDict):
    id: Annotated[str, Doc("that of the call")]
    name: NotRequired[str]
    result: NotRequired[Annotated[Value, Doc("text, or data to show as JSON")]]
    error: NotRequired[Annotated[str | bool, Doc("why the tool failed, or true if `result` says")]]


class Part(TypedDict):
    role: Literal["user", "assistant", "tool"]
    content: NotRequired[Annotated[Value, Doc("of a user or the assistant; data is shown as JSON")]]
    calls: NotRequired[Annotated[list[ToolCall], Doc("of the assistant")]]
    results: NotRequired[Annotated[list[ToolResult], Doc("of the role tool, one for each call")]]


class Usage(TypedDict):
    input: int
    output: int


class Answer(TypedDict):
    text: str
    calls: Annotated[list[ToolCall], Doc("empty if the reply was cut off")]
    stop: Literal["end", "tools", "length"]
    usage: Annotated[Usage, Doc("in tokens")]


class Question(msgspec.Struct):
    """What one turn asks. A tool is its name, its description and its JSON Schema."""

    model: str
    conversation: list[Part]
    system: str
    tools: list[tuple[str, str, Value]]
    reply_tokens: int | None


class Service(msgspec.Struct):
    """`read` raises `msgspec.ValidationError` for a reply of another format."""

    address: str
    path: str
    headers: Callable[[Secret | None], dict[str, str | Secret]]
    write: Callable[[Question], Value]
    read: Callable[[Value], Answer]


def _as_text(value: Value) -> str:
    return "" if value is None else value if isinstance(value, str) else write_json(value)


def _result_text(result: ToolResult) -> str:
    error = result.get("error")
    texts = (error if isinstance(error, str) else "", _as_text(result.get("result")))
    return "\n".join(filter(None, texts))


def _sendable_args(call: ToolCall) -> dict[str, Value]:
    """Services refuse a past call whose arguments are not a map."""
    args: Value = call.get("args", {})
    return args if isinstance(args, dict) else {"malformed_arguments": args}


def _received_args(args: Value) -> Value:
    if isinstance(args, dict):
        return args
    text = _as_text(args)
    try:
        parsed = parse_json(text.strip() or "{}")
    except BadInput:
        return text
    return parsed if isinstance(parsed, dict) else text


def _answer(text: str, calls: list[ToolCall], usage: Usage, *, is_cut: bool) -> Answer:
    if is_cut:
        return {"text": text, "calls": [], "stop": "length", "usage": usage}
    return {"text": text, "calls": calls, "stop": "tools" if calls else "end", "usage": usage}


def _without_empty(fields: dict[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in fields.items() if value}


# Anthropic


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _MessageUsage(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _MessageUsage | None = None


def _anthropic_headers(key: Secret | None) -> dict[str, str | Secret]:
    return {"anthropic-version": _ANTHROPIC_VERSION, **({"x-api-key": key} if key else {})}


def _anthropic_message(part: Part) -> dict[str, Value]:
    text = _as_text(part.get("content"))
    if part["role"] == "user":
        return {"role": "user", "content": text}
    if part["role"] == "tool":
        results = [
            {"type": "tool_result", "tool_use_id": result["id"], "content": _result_text(result)}
            | ({"is_error": True} if result.get("error") else {})
            for result in part["results"]
        ]
        return {"role": "user", "content": results}
    uses = [
        {"type": "tool_use", "id": call["id"], "name": call["name"], "input": _sendable_args(call)}
        for call in part.get("calls", ())
    ]
    said = [{"type": "text", "text": text}] if text.strip() else []
    return {"role": "assistant", "content": [*said, *uses]}


def _write_anthropic(question: Question) -> Value:
    messages = map(_anthropic_message, question.conversation)
    return _without_empty(
        {
            "model": question.model,
            "max_tokens": question.reply_tokens or _ANTHROPIC_REPLY_TOKENS_DEFAULT,
            "system": question.system,
            "messages": [m for m in messages if m["content"] or m["role"] == "user"],
            "tools": [
                _without_empty({"name": name, "description": description, "input_schema": schema})
                for name, description, schema in question.tools
            ],
        }
    )


def _read_anthropic(reply: Value) -> Answer:
    message = msgspec.convert(reply, _Message)
    used = message.usage or _MessageUsage()
    cached = (used.cache_creation_input_tokens or 0) + (used.cache_read_input_tokens or 0)
    return _answer(
        "".join(block.text for block in message.content if block.type == "text"),
        [
            ToolCall(id=block.id, name=block.name, args=_received_args(block.input))
            for block in message.content
            if block.type == "tool_use"
        ],
        Usage(input=used.input_tokens + cached, output=used.output_tokens),
        is_cut=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
    )


# Chat Completions


class _Function(msgspec.Struct):
    name: str = ""
    arguments: Any = None


class _FunctionCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Said(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_FunctionCall] | None = None


class _Choice(msgspec.Struct):
    message: _Said
    finish_reason: str | None = None


class _CompletionUsage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _CompletionUsage | None = None


def _chat_headers(key: Secret | None) -> dict[str, str | Secret]:
    return {"Authorization": joined(["Bearer ", key])} if key else {}


def _chat_messages(part: Part) -> list[Value]:
    if part["role"] == "tool":
        return [
            {
                "role": "tool",
                "tool_call_id": result["id"],
                "content": ("Error: " if result.get("error") else "") + _result_text(result),
            }
            for result in part["results"]
        ]
    message: dict[str, Value] = {"role": part["role"], "content": _as_text(part.get("content"))}
    for call in part.get("calls", ()):
        function = {"name": call["name"], "arguments": write_json(_sendable_args(call))}
        calls = message.setdefault("tool_calls", [])
        calls.append({"id": call["id"], "type": "function", "function": function})
    return [message]


def _write_chat(question: Question) -> Value:
    system = [{"role": "system", "content": question.system}] if question.system else []
    functions = [
        _without_empty({"name": name, "description": description, "parameters": schema})
        for name, description, schema in question.tools
    ]
    # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
    is_openai = re.match(r"gpt-[0-9]|o[0-9]", question.model)
    return _without_empty(
        {
            "model": question.model,
            "messages": system
            + [m for part in question.conversation for m in _chat_messages(part)],
            "tools": [{"type": "function", "function": function} for function in functions],
            "max_completion_tokens" if is_openai else "max_tokens": question.reply_tokens,
        }
    )


def _read_chat(reply: Value) -> Answer:
    completion = msgspec.convert(reply, _Completion)
    choice, used = completion.choices[0], completion.usage or _CompletionUsage()
    return _answer(
        choice.message.content or choice.message.refusal or "",
        [
            ToolCall(
                id=call.id or f"call_{number}",
                name=call.function.name,
                args=_received_args(call.function.arguments),
            )
            for number, call in enumerate(choice.message.tool_calls or (), 1)
        ],
        Usage(input=used.prompt_tokens, output=used.completion_tokens),
        is_cut=choice.finish_reason == "length",
    )


SERVICES = {
    "anthropic": Service(
        ADDRESSES["anthropic"],
        "/messages",
        _anthropic_headers,
        _write_anthropic,
        _read_anthropic,
    ),
    "openai-chat": Service(
        ADDRESSES["openai-chat"], "/chat/completions", _chat_headers, _write_chat, _read_chat
    ),
}
