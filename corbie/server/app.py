"""Everything that the server answers: the API, its document, health, metrics and the page."""

import asyncio
from functools import cache
from pathlib import Path

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from corbie.server import openapi
from corbie.server.errors import response_to
from corbie.server.health import Health
from corbie.server.host import ServerState
from corbie.server.routes import machines, reading, resources, runs
from corbie.server.routing import JSON, RouteHandler

OPERATIONS = [*runs.operations, *reading.operations, *machines.operations, *resources.operations]
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:;"
    " font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = [
    ("content-security-policy", _POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
]
"""Sent with every response."""

_PREFIX = "/v1"


def make_app(host: ServerState, health: Health) -> Starlette:
    scraping = asyncio.Lock()  # /metrics needs no token, so it gets only one thread at a time.

    async def status(_: Request) -> Response:
        if await health.can_start_jobs():
            return Response(b'{"status":"ok"}', media_type=JSON)
        return Response(b'{"status":"failing","error":"no job can start"}', 503, media_type=JSON)

    async def metrics(_: Request) -> Response:
        async with scraping:
            text = await asyncio.to_thread(host.metrics.text, host.storage)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def document(_: Request) -> Response:
        return Response(_document(), media_type=JSON)

    async def refuse(_: Request, error: Exception) -> Response:
        return response_to(error)

    api = []
    for path in dict.fromkeys(operation.path for operation in OPERATIONS):
        endpoint = RouteHandler(host, [each for each in OPERATIONS if each.path == path])
        api.append(Route(path, endpoint, methods=list(endpoint.by_method)))
    page = StaticFiles(directory=Path(__file__).with_name("page"), html=True, check_dir=False)
    return Starlette(
        routes=[
            Mount(_PREFIX, Router(api, redirect_slashes=False)),
            Route("/health", status),
            Route("/metrics", metrics),
            Route("/openapi.json", document),
            Mount("/", page),
        ],
        exception_handlers={HTTPException: refuse},
    )


@cache
def _document() -> bytes:
    return msgspec.json.encode(openapi.document(_PREFIX, OPERATIONS))
