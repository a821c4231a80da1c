"""What a client is told when its request fails."""

from typing import Literal

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from corbie.core.errors import (
    BadInput,
    InvalidDefinition,
    Problem,
    QuotaExceeded,
    StoreError,
    UnknownName,
    UsageError,
)
from corbie.hosting.fairness import Busy
from corbie.hosting.machines import InUse
from corbie.server.log import log_fault

Code = Literal[
    "bad_request",
    "invalid_definition",
    "unauthorised",
    "not_found",
    "wrong_method",
    "too_slow",
    "conflict",
    "too_large",
    "quota",
    "busy",
    "unavailable",
    "internal",
]
_MESSAGE_CHARACTERS_MAX = 2000
_HEADERS = {"busy": {"retry-after": "1"}, "unauthorised": {"www-authenticate": "Bearer"}}


class Failure(msgspec.Struct):
    """Why a request failed. `busy` is temporary; `quota` needs something to be removed."""

    code: Code
    error: str
    problems: list[Problem] = []


class Rejected(Exception):
    """A refusal that only HTTP has."""

    def __init__(self, status: int, code: Code, text: str) -> None:
        super().__init__(text)
        self.status = status
        self.code = code


def response_to(error: Exception) -> Response:
    """Only the text of an error that is the client's own fault reaches the client."""
    text = str(error)[:_MESSAGE_CHARACTERS_MAX]
    headers = None
    match error:
        case Rejected():
            status, failure = error.status, Failure(error.code, text)
        case InvalidDefinition():
            status, failure = 422, Failure("invalid_definition", text, error.problems)
        case UsageError() | msgspec.ValidationError():
            status, failure = 422, Failure("bad_request", text)
        case BadInput() | ClientDisconnect():
            status, failure = 400, Failure("bad_request", text)
        case UnknownName():
            status, failure = 404, Failure("not_found", text)
        case InUse():
            status, failure = 409, Failure("conflict", text)
        case Busy():
            status, failure = 429, Failure("busy", text)
        case QuotaExceeded():
            status, failure = 429, Failure("quota", text)
        case HTTPException():
            code: Code = "wrong_method" if error.status_code == 405 else "not_found"
            status, failure, headers = error.status_code, Failure(code, error.detail), error.headers
        case StoreError():
            log_fault(error)
            status, failure = 503, Failure("unavailable", "the server cannot use its store")
        case _:
            log_fault(error)
            status, failure = 500, Failure("internal", "the server failed; its log says where")
    headers = headers or _HEADERS.get(failure.code)
    return Response(msgspec.json.encode(failure), status, headers, "application/json")
