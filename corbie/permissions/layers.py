"""The allow and deny lists that apply to a job, and what can be told from them before it starts."""

from functools import lru_cache
from typing import Literal

import msgspec

from corbie.core.encoding import Stored, tagged
from corbie.permissions.denies import widened
from corbie.permissions.rules import KINDS, Rule, parse_stored_rule


@tagged("Layer")
class Layer(Stored, frozen=True, kw_only=True):
    """An allow list and a deny list. Every layer must allow a call; the job's own is first."""

    kind: Literal["job", "script", "start", "ancestor", "ceiling"]
    name: str
    """What follows `by:` in a refusal."""
    allow: list[str] | None
    deny: list[str] = []
    widen: str = ""
    """For a ceiling, the command that widens it, with `{entry}` where the rule goes."""


class ParsedLayer(msgspec.Struct, frozen=True):
    """A layer's rules, by kind."""

    layer: Layer
    allow: dict[str, list[Rule]]
    deny: dict[str, list[Rule]]
    is_open: bool
    """It has no allow list, and so allows whatever it does not deny."""


def rules_of(layer: Layer) -> ParsedLayer:
    """An allow rule that cannot be parsed allows nothing, and such a deny denies everything."""
    is_open = layer.allow is None and layer.kind in ("start", "ancestor")
    allow = _by_kind(tuple(layer.allow or ()), is_deny=False)
    return ParsedLayer(layer, allow, _by_kind(tuple(layer.deny), is_deny=True), is_open)


def is_hosted(layers: list[Layer]) -> bool:
    """Whether the job runs for someone other than the computer's user."""
    return any(layer.kind == "ceiling" for layer in layers)


def may_use_network(layers: list[Layer]) -> bool:
    """Whether every layer allows some host."""
    return all(rules.is_open or rules.allow["net"] for rules in map(rules_of, layers))


def reaches_outside(layers: list[Layer]) -> bool:
    """Whether the job may use a host, a program, or a file that is not in its scratch directory."""
    for kind in ("net", "exec", "fs.read", "fs.write"):
        if all(rules.is_open or rules.allow[kind] for rules in map(rules_of, layers)):
            scopes = [rule.scope or "/" for rule in rules_of(layers[0]).allow[kind]]
            if kind in ("net", "exec") or any(s.startswith("/") or ".." in s for s in scopes):
                return True
    return False


@lru_cache(maxsize=2048)
def _by_kind(texts: tuple[str, ...], *, is_deny: bool) -> dict[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {kind: [] for kind in KINDS}
    for text in texts:
        try:
            rule = parse_stored_rule(text)
        except ValueError:
            rule = Rule(text, KINDS if is_deny else ())
        for kind in rule.kinds:
            rules[kind] += widened(rule) if is_deny else [rule]
    return rules
