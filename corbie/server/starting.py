"""From a request's fields to a definition, a start request and a stored run."""

import asyncio
import posixpath

import msgspec
from blake3 import blake3
from msgspec import Raw
from msgspec.structs import asdict, replace

from corbie.client.http.blobs import with_blobs
from corbie.client.http.forms import Settings
from corbie.core.errors import BadInput, UsageError
from corbie.core.jsontext import parse_json, quote
from corbie.core.values import Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.model import StartRequest
from corbie.hosting.machines import loaded_definition
from corbie.jobs.model import LoadFiles
from corbie.modules.script import is_script
from corbie.permissions.rules import check_rules
from corbie.server.call import TenantContext
from corbie.server.errors import Rejected
from corbie.server.schemas import (
    MACHINE_LABEL,
    NAME_LABEL,
    OWN_LABEL,
    REQUEST_LABEL,
    Retry,
    ScriptOptions,
    Start,
    Upload,
)

_NO_PLACES = Raw(b"null")


def check_size(context: TenantContext, name: str, size: int) -> None:
    if size > context.tenant.quotas.input:
        text = f"{name}: {context.tenant.quotas.exceeded('input')}; pass large data as a blob"
        raise Rejected(413, "too_large", text)


def value_of(context: TenantContext, name: str, given: Raw, places: Raw = _NO_PLACES) -> Value:
    """A client's JSON as a value. Its size is checked before anything is built from it."""
    check_size(context, name, max(len(given), len(places)))
    try:
        return with_blobs(parse_json(bytes(given)), parse_json(bytes(places)), name)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def request_of(
    context: TenantContext,
    settings: Settings,
    own_labels: dict[str, str | None],
    places: Raw = _NO_PLACES,
) -> StartRequest:
    """It has no `source`, so nothing will ever read a file on the server for it."""
    check_rules([*(settings.allow or ()), *settings.deny])
    if ours := [key for key in settings.labels if key.startswith(OWN_LABEL)]:
        raise UsageError(f"the label {quote(ours[0])}: those with {OWN_LABEL} are the server's")
    return StartRequest(
        input=value_of(context, "input", settings.input, places),
        values=settings.values,
        allow=settings.allow,
        deny=settings.deny,
        timeout_ms=settings.timeout_ms,
        labels=settings.labels | {key: text for key, text in own_labels.items() if text},
    )


async def load(context: TenantContext, upload: Upload) -> Definition:
    """Check uploaded files in one of the tenant's workers, unless it has just been done."""
    tenant, cache = context.tenant.id, context.host.machines.cache
    with context.timing():
        digest = blake3(msgspec.json.encode(upload)).hexdigest()
    if definition := cache.get(tenant, digest):
        return definition
    files = await context.run_in_thread(lambda: _files_of(upload))
    answer = await asyncio.wrap_future(context.host.hosting.compute(tenant, files))
    loaded = await context.run_in_thread(lambda: loaded_definition(upload.main, answer))
    cache.put(tenant, digest, loaded, len(answer.values[0]))
    return loaded


def fingerprint_of(context: TenantContext, target: dict[str, str], body: Start | Retry) -> str:
    """Tells requests apart, however their JSON is laid out. Secrets count only by their names."""
    fields = {
        name: value_of(context, name, field) if isinstance(field, Raw) else field
        for name, field in asdict(body).items()
        if name != "note"
    }
    fields["secrets"] = sorted(body.secrets)
    return blake3(msgspec.json.encode([target, fields], order="sorted")).hexdigest(16)


def earlier_run(context: TenantContext, key: str, fingerprint: str) -> str | None:
    """The run that the same request has already started, if it is still kept."""
    id = context.runs.run_with_key(key)
    return id and _same_request(context, id, fingerprint)


def submit(
    context: TenantContext,
    id: str,
    definition: Definition,
    request: StartRequest,
    secrets: dict[str, str],
    key: str | None,
    fingerprint: str,
) -> str:
    """Store a run within the tenant's quotas. Gives the ID of an earlier one with the same key."""
    secrets = starting.checked_secrets(secrets)
    name = request.labels.get(MACHINE_LABEL) or definition.machines[definition.top].name
    request = replace(
        request, labels={**request.labels, NAME_LABEL: name, REQUEST_LABEL: fingerprint}
    )
    stored = context.runs.submit(id, definition, request, secrets, idempotency_key=key)
    return id if stored == id else _same_request(context, stored, fingerprint)


def _same_request(context: TenantContext, id: str, fingerprint: str) -> str:
    if context.runs.show(id).labels.get(REQUEST_LABEL) != fingerprint:
        text = f"this idempotency key was used for another request, which started {id}"
        raise Rejected(409, "conflict", text)
    return id


def _files_of(upload: Upload) -> LoadFiles:
    for name in (upload.main, *upload.files):
        is_outside = name.startswith("/") or ".." in name.split("/")
        if is_outside or "\0" in name or posixpath.normpath(name) != name:
            raise UsageError(f"{quote(name)} cannot name a file; write a path like jobs/add.js")
    script = None
    if is_script(upload.main):
        options = upload.script or ScriptOptions()
        check_rules([*options.allow, *options.deny])
        script = asdict(options)
    elif upload.script:
        raise UsageError("script applies only when main is a .js or .ts file")
    return LoadFiles(
        {name: text.encode() for name, text in upload.files.items()}, upload.main, script
    )
