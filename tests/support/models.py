"""A scripted model service on loopback. It rejects a request that breaks the service's format.

    with serve_models([Reply(calls=[("count", {"part": "a"})]), Busy(429), "Seven."]) as models:
        ...  # `models.url` is the address, for either service.

Each sound request takes the next step of `models.script`: text, a `Reply`, a `Busy`, a `Raw`, or a
function from the request's JSON to one of those. `models.asked` lists the JSON of sound requests,
and `models.rejected` says what was wrong with the others.
"""

import contextlib
import itertools
import json
import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from tests.support.site import Handler, serve

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7  # What every reply costs.
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Reply(NamedTuple):
    """A call is a tool's name and its arguments; text in place of the map is sent as it is."""

    text: str = ""
    calls: Sequence = ()
    is_cut: bool = False
    seconds: float = 0


class Busy(NamedTuple):
    """An error, in the service's own form."""

    status: int = 429
    message: str = "Try again later."
    retry_after: str | None = "0"


class Raw(NamedTuple):
    body: bytes
    status: int = 200


class Rejected(Exception):
    pass


def require(condition, message, status=400):
    if not condition:
        raise Rejected(status, message)


def require_fields(value, required, optional=""):
    require(isinstance(value, dict), f"expected an object, got {value!r}")
    missing = set(required.split()) - value.keys()
    require(not missing, f"missing fields: {sorted(missing)}")
    extra = value.keys() - {*required.split(), *optional.split()}
    require(not extra, f"extra fields are not permitted: {sorted(extra)}")


def require_tools(tools, schema_field):
    for tool in tools:
        require_fields(tool, f"name {schema_field}", "description")
        require(re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "a tool's name is not valid")
        require(tool[schema_field].get("type") == "object", "a tool's schema must be an object")
    require(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")


def require_cap(tokens):
    require(type(tokens) is int and tokens > 0, "the cap on tokens must be a positive integer")


class Messages:
    """Anthropic's Messages API."""

    @staticmethod
    def check(headers, body, key):
        require(headers.get("x-api-key") == key, "invalid x-api-key", 401)
        require("authorization" not in headers, "invalid bearer token", 401)
        require(headers.get("anthropic-version") == "2023-06-01", "anthropic-version is required")
        require_fields(body, "model max_tokens messages", "system tools")
        require_cap(body["max_tokens"])
        require(isinstance(body.get("system", ""), str), "system must be text")
        require_tools(body.get("tools", []), "input_schema")
        require(body["messages"], "at least one message is required")
        unanswered = []
        for message in body["messages"]:
            require_fields(message, "role content")
            role, content = message["role"], message["content"]
            require(role in ("user", "assistant"), f"unexpected role {role}")
            require(content, "messages must have non-empty content")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            for block in blocks:
                Messages.check_block(role, block)
            answered = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
            require(set(answered) == set(unanswered), "each tool_use needs its tool_result next")
            later = blocks[len(unanswered) :]
            require(all(b["type"] != "tool_result" for b in later), "unexpected tool_use_id")
            unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        require(not unanswered, "each tool_use needs its tool_result next")

    @staticmethod
    def check_block(role, block):
        match role, block.get("type"):
            case _, "text":
                require_fields(block, "type text")
                require(block["text"].strip(), "text blocks must hold more than white space")
            case "assistant", "tool_use":
                require_fields(block, "type id name input")
                require(isinstance(block["input"], dict), "input must be a dictionary")
            case "user", "tool_result":
                require_fields(block, "type tool_use_id", "content is_error")
                require(isinstance(block.get("content", ""), str), "content must be text")
            case _:
                require(False, f"a {role} message cannot hold {block!r}")

    @staticmethod
    def reply(model, reply, numbers):
        text = [{"type": "text", "text": reply.text}] if reply.text else []
        uses = [
            {"type": "tool_use", "id": f"toolu_{next(numbers)}", "name": name, "input": args}
            for name, args in reply.calls
        ]
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": text + uses,
            "stop_reason": "max_tokens" if reply.is_cut else "tool_use" if uses else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    @staticmethod
    def error(type, message):
        return {"type": "error", "error": {"type": type, "message": message}}


class Completions:
    """Chat Completions."""

    @staticmethod
    def check(headers, body, key):
        require(headers.get("authorization") == (key and f"Bearer {key}"), "Incorrect API key", 401)
        require_fields(body, "model messages", "tools max_tokens max_completion_tokens")
        require_cap(body.get("max_tokens", body.get("max_completion_tokens", 1)))
        is_reasoning = body["model"].startswith("gpt-5")
        require(not (is_reasoning and "max_tokens" in body), "use max_completion_tokens")
        require(body["messages"] and body.get("tools") != [], "an array is empty")
        for tool in body.get("tools", []):
            require_fields(tool, "type function")
            require(tool["type"] == "function", "a tool's type must be function")
        require_tools([tool["function"] for tool in body.get("tools", [])], "parameters")
        unanswered = set()
        for message in body["messages"]:
            Completions.check_message(message)
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "a tool message must answer a call")
                unanswered.remove(message["tool_call_id"])
            else:
                require(not unanswered, "each of tool_calls needs its tool message next")
                unanswered = {call["id"] for call in message.get("tool_calls", [])}
        require(not unanswered, "each of tool_calls needs its tool message next")

    @staticmethod
    def check_message(message):
        role = message.get("role")
        require(role in ("system", "developer", "user", "assistant", "tool"), f"bad role {role}")
        if role == "assistant" and "tool_calls" in message:
            require_fields(message, "role tool_calls", "content")
            require(message["tool_calls"], "tool_calls is empty")
            for call in message["tool_calls"]:
                require_fields(call, "id type function")
                require_fields(call["function"], "name arguments")
                require(isinstance(call["function"]["arguments"], str), "arguments must be text")
        else:
            require_fields(message, "role content" + " tool_call_id" * (role == "tool"))
            require(isinstance(message["content"], str), "content must be text")

    @staticmethod
    def reply(model, reply, numbers):
        message = {"role": "assistant", "content": reply.text or None, "refusal": None}
        for name, args in reply.calls:
            arguments = args if isinstance(args, str) else json.dumps(args)
            function = {"name": name, "arguments": arguments}
            call = {"id": f"call_{next(numbers)}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        finish = "length" if reply.is_cut else "tool_calls" if reply.calls else "stop"
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    @staticmethod
    def error(type, message):
        return {"error": {"message": message, "type": type, "param": None, "code": None}}


SERVICES = {"/v1/messages": Messages, "/v1/chat/completions": Completions}


class ModelHandler(Handler):
    def answer(self, request):
        server, service = self.server, SERVICES.get(request.target, Completions)
        try:
            require(request.method == "POST" and request.target in SERVICES, "Not found", 404)
            require(request.headers.get("content-type") == "application/json", "expected JSON")
            body = json.loads(request.body)
            service.check(request.headers, body, server.key)
            server.asked.append(body)
            require(server.script, "the script has no more steps")
            step = server.script.popleft()
        except Rejected as rejected:
            server.rejected.append(rejected.args[1])
            step = Busy(*rejected.args, retry_after=None)
        if callable(step):
            step = step(body)
        if isinstance(step, Raw):
            self.send(step.body, "application/json", step.status)
        elif isinstance(step, Busy):
            error = service.error(ERROR_TYPES.get(step.status, "api_error"), step.message)
            wait = [("Retry-After", step.retry_after)] if step.retry_after else []
            self.send(json.dumps(error).encode(), "application/json", step.status, wait)
        else:
            reply = Reply(step) if isinstance(step, str) else step
            server.stopping.wait(reply.seconds)
            whole = service.reply(body["model"], reply, server.call_numbers)
            self.send(json.dumps(whole).encode(), "application/json")


@contextlib.contextmanager
def serve_models(script=(), *, key=None, tls=False):
    """A running service that wants exactly `key`: with None, no credential at all."""
    with serve(tls=tls, handler=ModelHandler) as server:
        server.script, server.key = deque(script), key
        server.asked, server.rejected = [], []
        server.call_numbers = itertools.count(1)
        yield server
