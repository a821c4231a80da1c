"""What a tenant holds beside runs and machines: blobs, secrets and its account."""

import asyncio
from collections.abc import AsyncIterator, Iterator

import msgspec
from starlette.responses import Response, StreamingResponse

from corbie.client.http.blobs import BlobForm, Hash, MediaType
from corbie.client.http.forms import Short
from corbie.core.values import Blob
from corbie.server.bodies import chunks_of
from corbie.server.call import ApiCall
from corbie.server.routing import Operations
from corbie.server.schemas import Account, Secret

_BYTES = "application/octet-stream"

operations = Operations()


@operations.add("POST", "/blobs", status=201, takes=_BYTES)
async def upload_blob(call: ApiCall) -> BlobForm:
    """Store the body as a blob, whose type is the request's Content-Type.

    Put the answer into an input, and name its place in `blobs`. Until a run takes the blob, it
    is kept for a day.
    """
    type = msgspec.convert(call.request.headers.get("content-type") or _BYTES, MediaType)
    loop, body = asyncio.get_running_loop(), chunks_of(call, call.tenant.quotas.stored, "stored")

    async def next_chunk() -> bytes:
        chunk = await anext(body, b"")
        take_disk(len(chunk))  # The store counts a blob only once it is whole.
        return chunk

    def chunks() -> Iterator[bytes]:
        while chunk := asyncio.run_coroutine_threadsafe(next_chunk(), loop).result():
            yield chunk

    def store() -> BlobForm:
        blob = call.runs.put_blob(chunks(), type)
        return BlobForm(blob.hash, blob.size, blob.type)

    with call.share.holding("uploads"), call.share.holding("stored", 0) as take_disk:
        return await loop.run_in_executor(call.host.upload_threads, store)


@operations.add("GET", "/blobs/{hash}", gives=_BYTES)
async def download_blob(call: ApiCall, hash: Hash) -> Response:
    """Download a blob.

    It always comes as an attachment of plain bytes, so that no browser shows it as a page.
    """
    blob = Blob(hash, await call.run_in_thread(lambda: call.runs.blob_size(hash)), "")

    async def chunks() -> AsyncIterator[bytes]:
        contents = call.runs.read_blob(blob)
        while chunk := await call.run_in_thread(lambda: next(contents, b"")):
            yield chunk

    headers = {
        "content-length": str(blob.size),
        "content-disposition": f'attachment; filename="{hash}"',
        "content-security-policy": "sandbox",
    }
    return StreamingResponse(chunks(), headers=headers, media_type=_BYTES)


@operations.add("GET", "/secrets")
async def list_secrets(call: ApiCall) -> list[str]:
    """List the names of the stored secrets. No call gives a value back."""
    return await call.run_in_thread(call.runs.secret_names)


@operations.add("PUT", "/secrets/{name}")
async def set_secret(call: ApiCall, name: Short, body: Secret) -> None:
    """Store a secret for all runs, encrypted."""

    def store() -> None:
        with call.share.changing:
            if name not in (names := call.runs.secret_names()):
                call.tenant.quotas.check("secrets", len(names) + 1)
            call.runs.set_secret(name, body.value)

    await call.run_in_thread(store)


@operations.add("DELETE", "/secrets/{name}")
async def remove_secret(call: ApiCall, name: Short) -> None:
    """Remove a stored secret."""
    await call.run_in_thread(lambda: call.runs.remove_secret(name))


@operations.add("GET", "/usage")
async def show_usage(call: ApiCall) -> Account:
    """Read the tenant's name, ceiling, quotas and usage."""
    tenant = call.tenant
    usage = await call.run_in_thread(call.runs.usage)
    return Account(tenant.name, tenant.allow, tenant.deny, tenant.quotas, usage)
