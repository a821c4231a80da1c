"""`corbie tenant`: who may use a hosting server, and how much. It acts on the store directly."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated

from msgspec.structs import asdict
from typer import Argument, Option

from corbie import default_store
from corbie.cli import flags
from corbie.cli.commands import Commands, FromFlags
from corbie.cli.flags import AsJson, StorePath
from corbie.cli.terminal import answer, tell
from corbie.core.errors import UsageError
from corbie.core.escaping import json_text, safe
from corbie.core.units import format_duration, format_size
from corbie.core.values import Value
from corbie.hosting.tenants import Tenant, Tenants, open_tenants

Name = Annotated[str, Argument(metavar="NAME", help="The tenant's name.")]
TokenId = Annotated[str, Argument(metavar="ID", help="The token's ID.")]
Change = Callable[[Tenant], Tenant]

group = Commands("Who may use a hosting server, and how much.")
tokens = Commands("A tenant's tokens.")
group.add_typer(tokens, name="token")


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


def _open(store: StorePath = None) -> AbstractContextManager[Tenants]:
    return open_tenants(store or default_store())


ChangeFlags = Annotated[Change | None, FromFlags(_change_flags)]
StoreTenants = Annotated[Tenants, FromFlags(_open)]


@group.command()
def add(name: Name, change: ChangeFlags, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """Add a tenant, and print its first token."""
    tenants.add(name, change or (lambda tenant: tenant))
    _print_new_token(tenants, name, as_json)


@group.command("set")
def set_(name: Name, change: ChangeFlags, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """Change a tenant's ceiling or quotas. A running server follows at once."""
    if not change:
        raise UsageError("say what to change, with --allow, --deny, --drop or --quota")
    _print_tenant(tenants.change(name, change), as_json)


@group.command()
def ls(tenants: StoreTenants, as_json: AsJson = False) -> None:
    """List the tenants, with their ceilings and quotas."""
    for tenant in tenants.all():
        _print_tenant(tenant, as_json)


@group.command()
def rm(name: Name, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """Remove a tenant for good, with its runs, blobs, secrets, machines and schedules."""
    tenants.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)
    if tenants.is_served_on_cluster():
        tell(
            "The server removes its runs and data from the Temporal cluster, now or at its next"
            " start. So does `corbie gc`, given the server's --store, --temporal and --blobs."
        )


@group.command()
def usage(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Default: every tenant.")] = None,
    *,
    tenants: StoreTenants,
    as_json: AsJson = False,
) -> None:
    """Print what tenants have used."""
    for tenant in tenants.all() if name is None else [tenants.named(name)]:
        used = tenants.usage(tenant)
        text = (
            f"{tenant.name}  runs: {used.runs:,} ({used.live_runs:,} live),"
            f" jobs: {used.jobs:,}, time: {format_duration(used.time_ms)},"
            f" fuel: {used.fuel:,.0f}, stored:"
            f" {format_size(used.stored_bytes)} of {format_size(tenant.quotas.stored)}"
        )
        answer({"name": tenant.name, **asdict(used)}, text, as_json=as_json)


@tokens.command("add")
def add_token(name: Name, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """Print a new token for a tenant. Its other tokens still work."""
    _print_new_token(tenants, name, as_json)


@tokens.command("ls")
def list_tokens(name: Name, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """List the IDs of a tenant's tokens. A token starts with corbie_ and its ID."""
    for id, made in tenants.tokens(name).items():
        answer({"token_id": id, "made": made}, f"{id}  made {made}", as_json=as_json)


@tokens.command()
def revoke(name: Name, id: TokenId, tenants: StoreTenants, as_json: AsJson = False) -> None:
    """Revoke a token. A running server refuses it at once."""
    tenants.revoke(name, id)
    answer({"name": name, "token_id": id}, f"revoked {id}", as_json=as_json)


def _print_new_token(tenants: Tenants, name: str, as_json: bool) -> None:
    id, token = tenants.add_token(name)
    answer({"name": name, "token": token, "token_id": id}, token, as_json=as_json)
    if not as_json:
        tell(f"The token is shown only now. {name} puts it in CORBIE_TOKEN, and passes --server.")


def _print_tenant(tenant: Tenant, as_json: bool) -> None:
    data: dict[str, Value] = {"name": tenant.name, "allow": tenant.allow, "deny": tenant.deny}
    if as_json:
        return print(json_text({**data, "quotas": asdict(tenant.quotas)}))
    quotas = [f"{name}={text}" for name, text in tenant.quotas.shown().items()]
    print(tenant.name)
    for label, words in (("allow", tenant.allow), ("deny", tenant.deny), ("quotas", quotas)):
        if words:
            print(f"  {label}: {safe(' '.join(words))}")
