"""`corbie tenant`: who may use a hosting server, and how much. It acts on the store directly."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict
from typer import Argument, Option

from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.usage import SqliteMeter
from corbie.cli import flags
from corbie.cli.flags import AsJson, StorePath, with_flags
from corbie.cli.terminal import answer, tell
from corbie.client import api
from corbie.core.errors import UsageError
from corbie.core.escaping import json_text, safe
from corbie.core.units import format_duration, format_size
from corbie.core.values import Value

if TYPE_CHECKING:
    from corbie.hosting.tenants import Tenant, Tenants

Name = Annotated[str, Argument(metavar="NAME", help="The tenant's name.")]
Change = Callable[["Tenant"], "Tenant"]

group = typer.Typer(help="Who may use a hosting server, and how much.", no_args_is_help=True)
tokens = typer.Typer(help="A tenant's tokens.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    group.add_typer(tokens, name="token")
    app.add_typer(group, name="tenant")


def _change_flags(
    allow: Annotated[
        list[str] | None, Option(metavar="ENTRY", help="Add this to what the ceiling allows.")
    ] = None,
    deny: Annotated[
        list[str] | None, Option(metavar="ENTRY", help="Add this to what the ceiling denies.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="ENTRY", help="Take this entry out of the ceiling.")
    ] = None,
    quota: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Set a quota, like memory=512MB. `ls` shows them all."),
    ] = None,
) -> Change | None:
    if not (allow or deny or drop or quota):
        return None
    quotas = flags.pairs("--quota", quota)
    return lambda tenant: tenant.changed(allow or (), deny or (), drop or (), quotas)


@group.command()
@with_flags(change=_change_flags)
def add(
    name: Name, change: Change | None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Add a tenant, and print its first token."""
    with _opened(store) as (tenants, _):
        tenants.add(name, change or (lambda tenant: tenant))
        _print_new_token(tenants, name, as_json)


@group.command("set")
@with_flags(change=_change_flags)
def set_(
    name: Name, change: Change | None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Change a tenant's ceiling or quotas. A running server follows at once."""
    if not change:
        raise UsageError("say what to change, with --allow, --deny, --drop or --quota")
    with _opened(store) as (tenants, _):
        _print_tenant(tenants.change(name, change), as_json)


@group.command()
def ls(store: StorePath = None, as_json: AsJson = False) -> None:
    """List the tenants, with their ceilings and quotas."""
    with _opened(store) as (tenants, _):
        for tenant in tenants.all():
            _print_tenant(tenant, as_json)


@group.command()
def rm(name: Name, store: StorePath = None, as_json: AsJson = False) -> None:
    """Remove a tenant for good, with its runs, blobs, secrets, machines and schedules."""
    from corbie.hosting.tenants import CLUSTER_FILE

    with _opened(store) as (tenants, opened):
        tenants.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)
    if (opened.directory / CLUSTER_FILE).exists():
        tell(
            "The server removes its runs and data from the Temporal cluster, now or at its next"
            " start. So does `corbie gc`, given the server's --store, --temporal and --blobs."
        )


@group.command()
def usage(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Default: every tenant.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Print what tenants have used."""
    with _opened(store) as (tenants, opened):
        for tenant in tenants.all() if name is None else [tenants.named(name)]:
            used = SqliteMeter(opened, tenant.id).usage()
            text = (
                f"{tenant.name}  runs: {used.runs:,} ({used.live_runs:,} live),"
                f" jobs: {used.jobs:,}, time: {format_duration(used.time_ms)},"
                f" fuel: {used.fuel:,.0f}, stored:"
                f" {format_size(used.stored_bytes)} of {format_size(tenant.quotas.stored)}"
            )
            answer({"name": tenant.name, **asdict(used)}, text, as_json=as_json)


@tokens.command("add")
def add_token(name: Name, store: StorePath = None, as_json: AsJson = False) -> None:
    """Print a new token for a tenant. Its other tokens still work."""
    with _opened(store) as (tenants, _):
        _print_new_token(tenants, name, as_json)


@tokens.command("ls")
def list_tokens(name: Name, store: StorePath = None, as_json: AsJson = False) -> None:
    """List the IDs of a tenant's tokens. A token starts with corbie_ and its ID."""
    with _opened(store) as (tenants, _):
        for id, made in tenants.tokens(name).items():
            answer({"token_id": id, "made": made}, f"{id}  made {made}", as_json=as_json)


@tokens.command()
def revoke(
    name: Name,
    id: Annotated[str, Argument(metavar="ID", help="The token's ID.")],
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a token. A running server refuses it at once."""
    with _opened(store) as (tenants, _):
        tenants.revoke(name, id)
    answer({"name": name, "token_id": id}, f"revoked {id}", as_json=as_json)


@contextmanager
def _opened(directory: Path | None) -> Iterator[tuple["Tenants", Store]]:
    from corbie.hosting.tenants import Tenants

    with closing(Store(directory or api.default_store())) as store:
        yield Tenants(store), store


def _print_new_token(tenants: "Tenants", name: str, as_json: bool) -> None:
    id, token = tenants.add_token(name)
    answer({"name": name, "token": token, "token_id": id}, token, as_json=as_json)
    if not as_json:
        tell(f"The token is shown only now. {name} puts it in CORBIE_TOKEN, and passes --server.")


def _print_tenant(tenant: "Tenant", as_json: bool) -> None:
    data: dict[str, Value] = {"name": tenant.name, "allow": tenant.allow, "deny": tenant.deny}
    if as_json:
        return print(json_text({**data, "quotas": asdict(tenant.quotas)}))
    quotas = [f"{name}={text}" for name, text in tenant.quotas.shown().items()]
    print(tenant.name)
    for label, words in (("allow", tenant.allow), ("deny", tenant.deny), ("quotas", quotas)):
        if words:
            print(f"  {label}: {safe(' '.join(words))}")
