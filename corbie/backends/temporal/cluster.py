"""Reaching a cluster: the connection, the names of queues, and how messages become payloads."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3
from temporalio.api.common.v1 import Payload
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import DataConverter, PayloadCodec, PayloadConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from corbie.backends.sqlite.store import FORMAT_VERSION
from corbie.backends.temporal.messages import TreeCheckpoint, TreeMessage
from corbie.backends.temporal.tenant_store import (
    HEARTBEATS,
    STOPPED_WORKERS,
    at_once,
    key_of,
    parcels_of,
)
from corbie.blobs.shared import SharedStore
from corbie.core.encoding import pack
from corbie.core.errors import StoreError
from corbie.core.jsontext import write_json
from corbie.core.limits import KIB
from corbie.engine.parts import Parts

WORKFLOW = "corbie"
CHANGES = "changes"  # The key of the memo that puts each `TreeChanges` in history.
REPUBLISH = "republish"  # The ID of the activity that repeats a moved run's last publication.
_PART = "part-"  # Before a part's hash, in a payload's metadata and in the store.
HEARTBEAT_S = 10
RPC_TIMEOUT = timedelta(seconds=8)
_CELLS_A_SECOND = 20_000  # That even a slow worker loads and saves again.
_TASK_S_MIN, _TASK_S_MAX = 10, 120  # Temporal's default and its limit.
_CONNECT_S = 5
_CONNECT_PAUSE_S = 0.2
# A workflow task may schedule a thousand activities, and Temporal takes 4 MB in one request.
_INLINE_BYTES_MAX = 3 * KIB
# Only for wording: the SDK reports a failed connection as a dump of its native error.
_CAUSES = {
    "Connection refused": "nothing listens there",
    "InvalidCertificate": "its certificate is not trusted for this name; check"
    " TEMPORAL_TLS_SERVER_CA_CERT_PATH and TEMPORAL_TLS_SERVER_NAME",
    "InvalidContentType": "it does not speak TLS; set TEMPORAL_TLS=false",
    "transport error": "the connection broke; if the cluster needs TLS, set TEMPORAL_TLS=true",
}
_T = TypeVar("_T")


def shared_store(store: Path, blobs: str | None) -> SharedStore:
    return SharedStore(blobs or str(store.absolute() / "shared"))


@cache
def version() -> str:
    """The stored format and a digest of Corbie's source, so that any change is a new version."""
    package, digest = Path(__file__).parents[2], blake3()
    for path in sorted(package.rglob("*.py")):
        digest.update(pack([str(path.relative_to(package)), path.read_bytes()]))
    return f"{FORMAT_VERSION}-{digest.hexdigest(8)}"


def base_queue(store: SharedStore) -> str:
    """Named after the shared store, so that no worker takes a run whose blobs it cannot reach.

    Only workers of format 1, which had no versions, poll this queue itself.
    """
    return f"corbie-{store.id}"


def main_queue(store: SharedStore) -> str:
    return f"{base_queue(store)}/{version()}"


def check_format(main: str) -> None:
    """Raises unless this version can read what the workers of that queue store."""
    if (stored := int(main.rpartition("/")[2].partition("-")[0])) > FORMAT_VERSION:
        raise StoreError(f"it has format {stored}, which this Corbie cannot read; upgrade Corbie")


def jobs_queue(main: str, tags: Iterable[str]) -> str:
    wanted = sorted(set(tags))
    if not wanted:
        return f"{main}/jobs"
    return f"{main}/jobs/{'+'.join(wanted)[:100]}/{key_of(write_json(wanted))[:12]}"


def stopped_worker_key(identity: str) -> str:
    """Where a worker notes that it has stopped: the cluster lists it for minutes more."""
    return f"{STOPPED_WORKERS}/{key_of(identity)}"


def heartbeat_key(identity: str) -> str:
    """Where a worker notes every few seconds that it is running, and how many jobs it has.

    The cluster keeps its list of workers only in memory, so that is empty after a restart.
    """
    return f"{HEARTBEATS}/{version()}.{key_of(identity)}"


def recent_heartbeats(store: SharedStore, within_s: float) -> Iterator[str]:
    """The keys of those that were written lately, by workers that have not stopped since."""
    since_ms = (time.time() - within_s) * 1000
    stopped = set(store.names(STOPPED_WORKERS))
    for name in store.names(HEARTBEATS):
        found = name.rpartition(".")[2] not in stopped and store.stat(key := f"{HEARTBEATS}/{name}")
        if found and found.modified_ms > since_ms:
            yield key


def running_versions(store: SharedStore, within_s: float) -> list[str]:
    """The version of each worker that has written a heartbeat lately."""
    return [Path(key).stem for key in recent_heartbeats(store, within_s)]


def task_timeout(saved: TreeCheckpoint) -> timedelta:
    """For the workflow tasks of an execution that starts from this checkpoint."""
    cells = sum(len(run.cells) for run in saved.runs)
    return timedelta(seconds=min(_TASK_S_MIN + cells / _CELLS_A_SECOND, _TASK_S_MAX))


async def connect(address: str, store: SharedStore) -> Client:
    """Namespace, TLS and API key come from the SDK's variables and configuration file."""
    converter = DataConverter(
        payload_converter_class=_Cbor, payload_codec=_LargePayloadCodec(store)
    )
    cause: Exception | None = None
    try:
        async with asyncio.timeout(_CONNECT_S):
            config = ClientConfig.load_client_connect_config()
            config["target_host"] = address
            while True:
                try:
                    client = await Client.connect(**config, data_converter=converter)
                    request = DescribeNamespaceRequest(namespace=client.namespace)
                    await client.workflow_service.describe_namespace(request)
                    return client
                except (RuntimeError, RPCError) as error:  # It may be starting up.
                    cause = error
                await asyncio.sleep(_CONNECT_PAUSE_S)
    except (RuntimeError, ValueError, OSError) as error:
        raise cluster_error(address, cause or error) from None


def cluster_error(address: str, error: BaseException | None) -> StoreError:
    cause = " ".join(str(error).split()) or "it does not answer"
    cause = next((plain for sign, plain in _CAUSES.items() if sign in cause), cause)
    if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
        cause += " Name another in TEMPORAL_NAMESPACE."
    return StoreError(f"cannot use the Temporal cluster at {address}: {cause}")


async def or_if_absent(call: Awaitable[_T], otherwise: _T) -> _T:
    """`otherwise` if the cluster lacks the workflow, or the call needs it running and it is not."""
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND or any(
            detail.Is(NamespaceNotFoundFailure.DESCRIPTOR) for detail in error.grpc_status.details
        ):
            raise
        return otherwise


def _payload_of(value: object) -> Payload:
    metadata, parts = {"encoding": b"binary/cbor"}, Parts()
    if not isinstance(value, TreeMessage):
        return Payload(metadata=metadata, data=pack(value))
    data = pack(value.with_parts(lambda holder: parts.split(holder, [])))
    if parts.known or len(data) > _INLINE_BYTES_MAX or isinstance(value, TreeCheckpoint):
        metadata["folder"] = parcels_of(value.tenant, value.root).encode()
    metadata |= {_PART + hash.hex(): part.body for hash, part in parts.known.items()}
    return Payload(metadata=metadata, data=data)


def _value_of(payload: Payload) -> Any:
    return Parts().join(payload.data, lambda hash: payload.metadata[_PART + hash.hex()], [])


class _Cbor(PayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [one.payload if isinstance(one, RawValue) else _payload_of(one) for one in values]

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        return list(map(_value_of, payloads))


class _LargePayloadCodec(PayloadCodec):
    """A claim check: a payload that names a folder goes there, and history holds only its key.

    Its parts go there too, each under its own hash, so that many payloads share one copy.
    """

    def __init__(self, store: SharedStore) -> None:
        self._store = store

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._upload(one) if "folder" in one.metadata else one for one in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._download(one) if "parcel" in one.metadata else one for one in payloads]

    async def _upload(self, payload: Payload) -> Payload:
        folder, name = payload.metadata["folder"].decode(), blake3(payload.data).hexdigest()
        parts = {name: body for name, body in payload.metadata.items() if name.startswith(_PART)}
        objects = [
            (f"{folder}/{name}", body) for name, body in (parts | {name: payload.data}).items()
        ]
        await asyncio.to_thread(at_once, lambda pair: self._store.write(*pair), objects)
        metadata = {"encoding": b"binary/null", "parcel": f"{folder}/{name}".encode()}
        return Payload(metadata=metadata | dict.fromkeys(parts, b""))

    async def _download(self, payload: Payload) -> Payload:
        folder, _, own = payload.metadata["parcel"].decode().rpartition("/")
        names = [own, *(name for name in payload.metadata if name.startswith(_PART))]
        bodies = await asyncio.to_thread(
            at_once, self._read, [f"{folder}/{name}" for name in names]
        )
        parts = dict(zip(names[1:], bodies[1:], strict=True))
        return Payload(metadata={"encoding": b"binary/cbor", **parts}, data=bodies[0])

    def _read(self, key: str) -> bytes:
        if (data := self._store.read(key)) is None:
            raise StoreError(f"{key} is missing from {self._store.location}")
        return data
