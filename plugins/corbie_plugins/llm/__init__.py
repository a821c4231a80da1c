"""Asks a language model for one reply. It speaks Anthropic's Messages API, and Chat Completions,
which OpenAI and most local model servers use. For a model that calls tools until it is done, write
an agent instead.

```js
// allow: net:models.example.com secret:MODEL_KEY@net:models.example.com
// secret: MODEL_KEY
const reply = llm.chat([{ role: "user", content: "Greet me as a sailor would." }], {
  model: "small",
  service: "openai-chat",
  address: "https://models.example.com",
  key: secrets.get("MODEL_KEY"),
})
return reply.text
// output: "Ahoy!"
```

An `address` may end in `/v1` or not. A hosted model such as `claude-sonnet-4-5` takes neither
`service` nor `address`, and needs `net:api.anthropic.com` and the key's entry for that host.

When `stop` is `"tools"`, add `{ role: "assistant", content, calls }` to the conversation, then
`{ role: "tool", results }` with a result for each call, and ask again. Arguments that the model got
wrong do not throw: `args` is then its raw text instead of a map.

A busy service (status 429, or 500 and above) is tried up to three more times, with growing pauses
or as its `Retry-After` says, within the timeout. Any other status throws with the service's own
message:

```js
// allow: net:example.com
try {
  llm.chat([{ role: "user", content: "Hello" }], { model: "gpt-5", address: "https://example.com" })
} catch (error) {
  return error.code
}
// output: "refused"
```
"""

import random
import re
import time
from typing import Annotated, Literal, NotRequired, TypedDict

import msgspec

from corbie.formats.schema.shapes import as_json_schema, check_shape, is_json_schema
from corbie.plugin.api import (
    BadInput,
    Between,
    Context,
    Doc,
    Failed,
    NotFound,
    Plugin,
    Refused,
    Seconds,
    Secret,
    Timeout,
    Value,
    gather,
    parse_json,
    quote,
    write_json,
)
from corbie.plugin.model_services import service_of
from corbie.plugin.net.codings import codings_of, decoded
from corbie.plugin.net.http import USER_AGENT, Body, OriginClient
from corbie.plugin.net.urls import Url, parse_url
from corbie.plugin.network import Deadline
from corbie_plugins.llm._services import SERVICES, Answer, Part, Question, Service

plugin = Plugin("llm", __doc__)

_TIMEOUT_SECONDS_DEFAULT = 180
_PAUSES_SECONDS = (0.25, 0.5, 1.0)  # Before each further try, plus up to half as much at random.
_MESSAGE_CHARACTERS_MAX = 1000
_FIELDS_OF_ROLES = {"user": ("content",), "assistant": ("content", "calls"), "tool": ("results",)}


class Tool(TypedDict):
    name: str
    description: NotRequired[str]
    args: NotRequired[Annotated[dict[str, Value], Doc("a shape")]]


@plugin.call(
    errors={
        BadInput: "the conversation, a tool or the address is not valid",
        Refused: "the service cannot be reached, or answers with any status but 200",
        Timeout: "the time runs out",
    },
    needs=["net:host:port", "secret:NAME@net:host"],
)
def chat(
    job: Context,
    conversation: list[Part],
    *,
    model: Annotated[str, Doc("the model's name")],
    service: Annotated[
        Literal["anthropic", "openai-chat"] | None,
        Doc("needed unless the model's name starts with claude or gpt"),
    ] = None,
    address: Annotated[str | None, Doc("replaces the service's base URL")] = None,
    key: Annotated[Secret | None, Doc("the API key; with none, no credential is sent")] = None,
    system: Annotated[str | None, Doc("the system prompt")] = None,
    tools: Annotated[list[Tool] | None, Doc("what the model may ask for")] = None,
    reply_tokens: Annotated[int | None, Between(1), Doc("the longest reply")] = None,
    timeout: Annotated[Seconds, Doc("for all tries together")] = _TIMEOUT_SECONDS_DEFAULT,
) -> Answer:
    """The model's next reply."""
    deadline = Deadline(timeout)
    if not (name := service or service_of(model)):
        raise BadInput(f'the model {quote(model)} needs a service: "anthropic" or "openai-chat"')
    spoken = SERVICES[name]
    _check_conversation(conversation)
    if not model:
        raise BadInput("the model's name is empty")
    described = [
        (tool["name"], tool.get("description", ""), _schema_of(tool)) for tool in tools or ()
    ]
    question = Question(model, conversation, system or "", described, reply_tokens)
    request = write_json(spoken.write(question)).encode()
    url = _endpoint(spoken, address)
    reply = _ask(job, url, spoken.headers(key), request, deadline)
    try:
        return spoken.read(parse_json(reply))
    except (BadInput, msgspec.ValidationError) as error:
        raise Refused(f"{url.authority} did not answer as a model service does: {error}") from None


def _check_conversation(conversation: list[Part]) -> None:
    if not conversation:
        raise BadInput("the conversation is empty")
    for index, part in enumerate(conversation):
        role = part["role"]
        fields = _FIELDS_OF_ROLES[role]
        if extra := part.keys() - {"role", *fields}:
            raise BadInput(
                f"conversation[{index}] has the role {role}, which takes no {min(extra)}"
            )
        if part.keys().isdisjoint(fields):
            raise BadInput(f"conversation[{index}] has the role {role}, which needs {fields[0]}")


def _schema_of(tool: Tool) -> Value:
    shape = tool.get("args", {})
    if not is_json_schema(shape) and (faults := check_shape(shape)):  # The service judges a schema.
        raise BadInput(f"the args of the tool {quote(tool['name'])}: {faults[0][1]}")
    return as_json_schema(shape)


def _endpoint(service: Service, address: str | None) -> Url:
    url = parse_url(service.address if address is None else address)
    path, mark, query = url.target.partition("?")
    path = path.rstrip("/").removesuffix(service.path)
    version = "" if re.search(r"/v[0-9]\w*(/openai)?$", path) else "/v1"
    return url.at(path + version + service.path + mark + query)


def _ask(
    job: Context, url: Url, own: dict[str, str | Secret], request: bytes, deadline: Deadline
) -> bytes:
    headers = {"User-Agent": USER_AGENT, "Content-Type": "application/json", **own}
    secrets = [value for value in own.values() if isinstance(value, Secret)]
    pauses = iter(_PAUSES_SECONDS)
    while True:
        try:
            client = OriginClient(job, url, deadline, secrets=secrets)
            with client.send("POST", url.target, headers, Body(len(request), (request,))) as reply:
                body = gather(job, decoded(reply.chunks, codings_of(job, reply), deadline))
        except (NotFound, Failed) as error:
            raise Refused(str(error)) from None
        if reply.status == 200:
            return body
        pause = next(pauses, None) if reply.status == 429 or reply.status >= 500 else None
        if pause is not None:
            asked = _seconds_until(reply.headers.get("retry-after", ""))
            pause = pause * random.uniform(1, 1.5) if asked is None else asked
        if pause is None or pause >= deadline.left():
            message = job.masker.text(_message_in(body))[:_MESSAGE_CHARACTERS_MAX]
            raise Refused(f"{url.authority} answered {reply.status}: {message or 'no message'}")
        time.sleep(pause)


def _seconds_until(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    from email.utils import parsedate_to_datetime

    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def _message_in(body: bytes) -> str:
    try:
        match parse_json(body):
            case {"error": {"message": str(text)} | str(text)} | {"message": str(text)}:
                return text
    except BadInput:
        pass
    return body.decode(errors="replace").strip()
