"""Judges an entry that a job has used, after the job, when no name can be looked up for it."""

from corbie.permissions.layers import Layer, covers_variable, rules_of
from corbie.permissions.paths import path_scope
from corbie.permissions.rules import Rule, parse_stored_rule
from corbie.permissions.wildcards import matches
from corbie.platform.realpaths import normalise

_SCRATCH = "/dev/null/scratch"  # Any place will do that no absolute scope reaches by chance.


def covers(entry: Rule, use: Rule) -> bool:
    """An address pattern does not cover a name here, even one that led to such an address."""
    if use.kinds[0] not in entry.kinds or not matches(entry.secret, use.secret):
        return False
    if entry.scope is None:
        return True
    is_weaker = (entry.destination, use.destination) == ("net.unencrypted", "net")
    if use.scope is None or not (entry.destination == use.destination or is_weaker):
        return False
    if entry.host:
        host, _, port = use.scope.rpartition(":")
        return port.isdigit() and entry.host.covers(host.strip("[]"), int(port))
    if entry.kinds == ("env",):
        return covers_variable(entry, use.scope)
    if "exec" in (*entry.kinds, entry.destination) and not all(
        "/" in scope for scope in (entry.scope, use.scope)
    ):
        return "/" not in entry.scope + use.scope and matches(entry.scope, use.scope)
    return path_scope(entry.scope, _SCRATCH).covers(normalise(use.scope, _SCRATCH))


def passes(layers: list[Layer], used: str) -> bool:
    """Whether every layer allows it, as far as `covers` can tell."""
    try:
        use = parse_stored_rule(used)
    except ValueError:  # Masking can leave it so.
        return False
    kind = use.kinds[0]
    return all(
        (rules.is_open or any(covers(entry, use) for entry in rules.allow[kind]))
        and not any(covers(entry, use) for entry in rules.deny[kind])
        for rules in map(rules_of, layers)
    )
