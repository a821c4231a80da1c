"""Declares the HTTP API's calls, and handles a request for one.

A call is an async function. It takes the `ApiCall`, then optionally a `body` of JSON, then
parameters: each is in the path if the path names it, a header if it is one of `HEADERS`, and else
in the query.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, TypeVar, get_type_hints

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from corbie.core.jsontext import write_json
from corbie.core.limits import KIB
from corbie.hosting.fairness import Share
from corbie.server.bodies import declared_bytes, read_form
from corbie.server.call import ApiCall, authenticate
from corbie.server.errors import Rejected, response_to
from corbie.server.host import ServerState
from corbie.server.log import log, log_fault

HEADERS = {"idempotency_key": "Idempotency-Key", "last_event_id": "Last-Event-ID"}
JSON = "application/json"

_SMALL_BODY_BYTES = 64 * KIB  # A larger one counts as an upload.
_REFUSAL_PAUSE_S = 0.1  # Slows down a client that retries a 401 or a 429 at once.
_Handler = TypeVar("_Handler", bound=Callable[..., Awaitable[Any]])


class Operation:
    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[Any]],
        *,
        status: int,
        takes: str,
        gives: str,
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        self.takes, self.gives = takes, gives
        hints = get_type_hints(handler, include_extras=True)
        self.body: Any = hints.get("body")
        self.result: Any = None if hints["return"] in (type(None), Response) else hints["return"]
        self.status = 204 if hints["return"] is type(None) else status
        self.parameters = msgspec.defstruct(
            handler.__name__,
            [
                (name, hints[name], *([] if each.default is each.empty else [each.default]))  # type: ignore[misc]
                for name, each in inspect.signature(handler).parameters.items()
                if name not in ("call", "body")
            ],
            kw_only=True,
            forbid_unknown_fields=True,
        )
        self._lists = {
            field.name for field in msgspec.structs.fields(self.parameters) if field.default == ()
        }
        self._headers = {name: header for name, header in HEADERS.items() if name in hints}

    async def answer(self, call: ApiCall, holds: ExitStack) -> Response:
        call.share.admit()
        holds.enter_context(call.share.holding("open_requests"))
        arguments = self._arguments(call.request)
        if self.body:
            size = declared_bytes(call.request)
            if size is None or size > _SMALL_BODY_BYTES:
                holds.enter_context(call.share.holding("uploads"))
            arguments["body"] = await read_form(call, self.body)
        result = await self.handler(call, **arguments)
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=self.status)
        with call.timing():
            return Response(write_json(result), self.status, media_type=JSON)

    def _arguments(self, request: Request) -> dict[str, Any]:
        given: dict[str, Any] = {}
        if request.scope["query_string"]:
            query = request.query_params
            given = {key: query.getlist(key) if key in self._lists else query[key] for key in query}
        for name, header in self._headers.items():
            if header in request.headers:
                given[name] = request.headers[header]
        given |= request.path_params
        return msgspec.structs.asdict(msgspec.convert(given, self.parameters, strict=False))


class Operations(list[Operation]):
    def add(
        self, method: str, path: str, *, status: int = 200, takes: str = JSON, gives: str = JSON
    ) -> Callable[[_Handler], _Handler]:
        def declare(handler: _Handler) -> _Handler:
            self.append(Operation(method, path, handler, status=status, takes=takes, gives=gives))
            return handler

        return declare


class RouteHandler:
    """The calls at one path. A token is checked before anything else of a request is looked at."""

    def __init__(self, host: ServerState, operations: list[Operation]) -> None:
        self._host = host
        self.by_method = {operation.method: operation for operation in operations}
        if "GET" in self.by_method:
            self.by_method["HEAD"] = self.by_method["GET"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        operation, call, began_s = self.by_method[scope["method"]], None, time.monotonic()
        with ExitStack() as holds:
            try:
                request = Request(scope, receive)
                call = ApiCall(self._host, await authenticate(self._host, request), request)
                holds.callback(call.settle)
                response = await operation.answer(call, holds)
            except Exception as error:
                response = response_to(error)
            seconds = time.monotonic() - began_s
            self._host.metrics.count_request(response.status_code, seconds)
            log(
                "request",
                call=operation.handler.__name__,
                status=response.status_code,
                ms=round(seconds * 1000, 1),
                tenant=call and call.tenant.name,
                client=scope["client"] and scope["client"][0],
            )
            if response.status_code in (401, 429):
                holds.close()
                await asyncio.sleep(_REFUSAL_PAUSE_S)
            try:
                await response(scope, receive, _counting(send, call.share) if call else send)
            except Rejected:  # Too late for a status: the client sees the body cut off.
                pass
            except Exception as error:
                log_fault(error)


def _counting(send: Send, share: Share) -> Send:
    """Counts a large body against the tenant until the client has read it.

    uvicorn only buffers a final piece, so an empty one follows, which makes it wait for the client.
    """

    async def counted(message: Message) -> None:
        if (size := len(message.get("body", b""))) <= _SMALL_BODY_BYTES:
            return await send(message)
        share.unread_bytes += size
        try:
            await send({**message, "more_body": True})
            await send({**message, "body": b""})
        finally:
            share.unread_bytes -= size

    return counted
