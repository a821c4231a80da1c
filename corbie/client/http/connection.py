"""Requests to a hosting server, and its refusals as Corbie's own errors."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import httpx
import msgspec

from corbie.core.errors import (
    CorbieError,
    InvalidDefinition,
    Problem,
    QuotaExceeded,
    UnknownName,
    UsageError,
)
from corbie.core.jsontext import quote, write_json
from corbie.core.values import Value

_TIMEOUT = httpx.Timeout(120, connect=10)
_RETRY_FOR_S = 30  # How long to retry a server that is restarting, or that answers 429.
_PAUSE_S = 0.25
_ERRORS: dict[str, type[CorbieError]] = {
    "bad_request": UsageError,
    "not_found": UnknownName,
    "quota": QuotaExceeded,
    "too_large": QuotaExceeded,
    "busy": QuotaExceeded,
}


class ServerConnection:
    def __init__(self, url: str, token: str) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise UsageError(f"{quote(url)} is not a server's address, like https://corbie.example")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise UsageError("the token holds characters that no token has")
        self._url = url
        self._was_reached = False
        self._client = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"authorization": f"Bearer {token}"},
            timeout=_TIMEOUT,
            # Loading certificates takes longer than a run. A proxy would see a plain token.
            verify=base.scheme == "https",
            trust_env=base.scheme == "https",
        )

    def close(self) -> None:
        self._client.close()

    def ask(
        self,
        method: str,
        path: str,
        body: Value = None,
        *,
        query: Mapping[str, Value] | None = None,
        headers: Mapping[str, str] | None = None,
        contents: Iterable[bytes] | None = None,
    ) -> Value:
        """The server's answer in JSON. A request has a `body` in JSON, `contents`, or neither."""
        request = self._client.build_request(
            method,
            path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            content=contents if body is None else write_json(body).encode(),
            headers={"content-type": "application/json", **(headers or {})},
        )
        with self._reaching(), closing(self._send(request, is_once=bool(contents))) as response:
            return self._json(response)

    def download(self, path: str) -> Iterator[bytes]:
        request = self._client.build_request("GET", path)
        with self._reaching(), closing(self._send(request, is_once=False)) as response:
            yield from response.iter_bytes()

    def _send(self, request: httpx.Request, *, is_once: bool) -> httpx.Response:
        """A response that is a success. The request is repeated only where that can do no harm."""
        until_s = time.monotonic() + (0 if is_once else _RETRY_FOR_S)
        is_repeatable = request.method == "GET" or "idempotency-key" in request.headers
        while True:
            is_late = time.monotonic() >= until_s
            try:
                response = self._client.send(request, stream=True)
            except httpx.TransportError:
                if is_late or not (is_repeatable and self._was_reached):
                    raise
            else:
                if response.is_success:
                    self._was_reached = True
                    return response
                with closing(response):
                    is_down = response.status_code in (502, 503) and self._was_reached
                    is_busy = response.status_code == 429 and "retry-after" in response.headers
                    if is_late or not (is_busy or (is_down and is_repeatable)):
                        raise self._error(response)
                    response.read()
            time.sleep(_PAUSE_S)

    def _error(self, response: httpx.Response) -> CorbieError:
        answer = self._json(response)
        if not isinstance(answer, dict) or "code" not in answer:
            return self._foreign(response)
        if problems := answer.get("problems"):
            return InvalidDefinition(msgspec.convert(problems, list[Problem]))
        return _ERRORS.get(answer["code"], CorbieError)(answer["error"])

    def _json(self, response: httpx.Response) -> Value:
        try:
            return None if response.status_code == 204 else msgspec.json.decode(response.read())
        except (ValueError, RecursionError):
            raise self._foreign(response) from None

    def _foreign(self, response: httpx.Response) -> CorbieError:
        status = f"{response.status_code} {response.reason_phrase}"
        return CorbieError(f"{self._url} did not answer as a Corbie server does ({status})")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise CorbieError(f"cannot reach the server at {self._url}: {cause}") from None
