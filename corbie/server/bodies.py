"""Reading a request's body, within bounds of size, time and cost."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from starlette.requests import Request

from corbie.core.errors import BadInput
from corbie.core.limits import DEFINITION_BYTES_MAX, KIB, NESTING_MAX
from corbie.core.units import format_size
from corbie.server.call import ApiCall
from corbie.server.errors import Rejected

SLOW_S = 5  # How long a request's head, or a pause in its body, may take.

_BYTES_PER_S_MIN = 16 * KIB
_FILES_BYTES_MAX = 2 * DEFINITION_BYTES_MAX  # As JSON text, with its escapes.
_FREE_BYTES = 2 * KIB  # A smaller body is not charged.
# A large body is charged as one request for each _PARSING_S of parsing, which blocks every thread,
# and for each _VALUES values, since the driver later copies each value several times.
_PARSING_S = 0.00005
_VALUES = 100


def declared_bytes(request: Request) -> int | None:
    """The size of the body, unless it comes in chunks."""
    headers = request.headers
    return None if "transfer-encoding" in headers else int(headers.get("content-length", 0))


async def chunks_of(call: ApiCall, bytes_max: int, quota: str) -> AsyncIterator[bytes]:
    """The body, for as long as it is neither too large nor too slow, and its token is good.

    `quota` names the tenant's quota from which `bytes_max` derives.
    """
    loop, stream = asyncio.get_running_loop(), call.request.stream()
    began_s, size, declared = loop.time(), 0, declared_bytes(call.request) or 0
    while max(size, declared) <= bytes_max:
        try:
            due_s = min(loop.time(), began_s + size / _BYTES_PER_S_MIN) + SLOW_S
            async with asyncio.timeout_at(due_s):
                chunk = await anext(stream, b"")
        except TimeoutError:
            raise Rejected(408, "too_slow", "the request's body came too slowly") from None
        await call.check_token()
        if not chunk:
            return
        if (size := size + len(chunk)) <= bytes_max:
            yield chunk
    text = f"the body is larger than {format_size(bytes_max)}: {call.tenant.quotas.exceeded(quota)}"
    raise Rejected(413, "too_large", text)


async def read_form(call: ApiCall, form: type[msgspec.Struct]) -> Any:
    """The body as `form`. An empty one is an empty map."""
    input_max, allowance = call.tenant.quotas.input, call.share.large_bodies
    text = b"".join([part async for part in chunks_of(call, _FILES_BYTES_MAX + input_max, "input")])
    if len(text) <= _FREE_BYTES:
        return _parsed(text, form)
    await allowance.repaid()
    began_s = time.thread_time()
    try:
        body = _parsed(text, form)
    finally:
        allowance.charge((time.thread_time() - began_s) / _PARSING_S)
    for field in msgspec.structs.astuple(body):
        if isinstance(field, msgspec.Raw) and len(field) <= input_max:
            allowance.charge(sum(map(bytes(field).count, b",[{")) / _VALUES)
    return body


def _parsed(text: bytes, form: type[msgspec.Struct]) -> Any:
    try:
        text.decode()  # msgspec does not validate the UTF-8 of a `Raw` field.
        return msgspec.json.decode(text.removeprefix(BOM_UTF8) or b"{}", type=form)
    except msgspec.ValidationError:
        raise
    except ValueError as error:
        raise BadInput(f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise BadInput(f"the body is nested deeper than {NESTING_MAX} levels") from None
