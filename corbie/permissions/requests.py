"""Builds the `Access` for a path, a program, a host or a secret: which rules cover each."""

from typing import Literal

import msgspec

from corbie.core.errors import BadInput
from corbie.permissions.decision import Access
from corbie.permissions.hosts import canonical_host, reach_of, with_port
from corbie.permissions.layers import Layer, ParsedLayer
from corbie.permissions.paths import PathScopes, path_scope
from corbie.permissions.rules import PATH_KINDS, Rule, path_as_scope
from corbie.permissions.wildcards import matches
from corbie.platform.realpaths import is_within

_UNSPECIFIED = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # Where the kernel would really connect.


class Destination(msgspec.Struct, frozen=True):
    """Where a secret is about to go. For a program or a file, `subject` is what the guard gave."""

    kind: Literal["*", "net", "net.unencrypted", "exec", "fs.write"]
    subject: str = ""
    port: int = 0


ANYWHERE = Destination("*")


def to_host(host: str, port: int, *, encrypted: bool) -> Destination:
    """A connection to `host` as the script wrote it."""
    return Destination("net" if encrypted else "net.unencrypted", checked_host(host), port)


def checked_host(host: str) -> str:
    """The canonical spelling of a host, which is the one to connect to. Else `BadInput`."""
    try:
        return canonical_host(host)
    except ValueError as error:
        raise BadInput(str(error)) from None


def file_request(kind: str, subject: str, scopes: PathScopes) -> Access:
    """`subject` is a real path or, for `exec`, may be a program's name: one without a slash."""
    is_name = "/" not in subject

    def covers(rule: Rule, is_deny: bool = False) -> bool:
        if rule.scope is None:
            return True
        if is_name or (kind == "exec" and "/" not in rule.scope):
            return is_name and "/" not in rule.scope and matches(rule.scope, subject)
        if not is_deny:
            return scopes[rule.scope].covers(subject)
        # A deny holds both where its scope led at first, and where it leads now.
        return scopes[rule.scope].denies(subject) or path_scope(rule.scope, scratch).denies(subject)

    scratch, shown = scopes.scratch, subject
    if is_within(subject, scratch):
        shown = ("./" if kind == "exec" else "") + (subject[len(scratch) + 1 :] or ".")
    return Access(kind, f"{kind}:{path_as_scope(shown)}", covers, lambda rule: covers(rule, True))


def host_request(name: str, port: int, address: str | None) -> Access:
    """A connection to a canonical host at one of its addresses, or at an unknown public one."""

    def covers(rule: Rule, *hosts: str | None) -> bool:
        return not rule.host or any(host and rule.host.covers(host, port) for host in hosts)

    def address_rule(parsed: ParsedLayer) -> str | None:
        if not address or not must_name(parsed.layer, address):
            return None
        is_named = any(r.host and r.host.names(address, port) for r in parsed.allow["net"])
        return None if is_named else f"net:{with_port(address, port)}"

    return Access(
        "net",
        f"net:{with_port(name, port)}",
        lambda rule: covers(rule, name, address),
        lambda rule: covers(rule, name, address, _UNSPECIFIED.get(address or "")),
        address_rule,
    )


def lookup_request(name: str, port: int) -> Access:
    """A DNS query can carry data out, so it needs a rule that might allow the connection."""
    by_name = host_request(name, port, None)

    def might_allow(rule: Rule) -> bool:
        by_address = rule.host and rule.host.is_address_pattern and rule.host.covers_port(port)
        return by_address or by_name.is_allowed_by(rule)

    return Access("net", by_name.text, might_allow, by_name.is_denied_by)


def must_name(layer: Layer, address: str) -> bool:
    """Whether a layer allows this address only by a rule that singles it out."""
    reach = reach_of(address)
    return reach == "link-local" or (reach == "private" and layer.kind == "ceiling")


def secret_request(name: str, to: Destination, scopes: PathScopes) -> Access:
    """Sending a secret. A rule for `@*` covers every destination; no other covers `ANYWHERE`."""
    allowing: tuple[str, ...] = (to.kind,)
    denying = allowing
    if to.kind in PATH_KINDS:
        place = file_request(to.kind, to.subject, scopes)
    else:
        place = host_request(to.subject, to.port, None)
        if to.kind != "*":  # A rule for plain text allows TLS too. A deny of either denies both.
            allowing, denying = (to.kind, "net.unencrypted"), ("net", "net.unencrypted")

    def applies(rule: Rule, destinations: tuple[str, ...]) -> bool:
        return rule.destination in ("*", *destinations) and matches(rule.secret, name)

    shown = "*" if to.kind == "*" else f"{to.kind}:{place.text.partition(':')[2]}"
    return Access(
        "secret",
        f"secret:{name}@{shown}",
        lambda rule: applies(rule, allowing) and place.is_allowed_by(rule),
        lambda rule: applies(rule, denying) and place.is_denied_by(rule),
    )
