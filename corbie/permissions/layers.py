"""The lists that bind a job, and what can be told from them before it starts."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import msgspec

from corbie.core.encoding import Stored, tagged
from corbie.core.errors import Denied, Refusal
from corbie.permissions.denies import widened
from corbie.permissions.rules import KINDS, Rule, parse_stored_rule
from corbie.permissions.wildcards import matches


@tagged("Layer")
class Layer(Stored, frozen=True, kw_only=True):
    """An allow list and a deny list. A call must pass every layer; the job's own comes first."""

    kind: Literal["job", "script", "start", "ancestor", "ceiling"]
    name: str
    """What follows `by:` in a refusal."""
    allow: list[str] | None
    deny: list[str] = []
    widen: str = ""
    """For a ceiling, the command that widens it, with `{entry}` where the entry goes."""


class Rules(msgspec.Struct, frozen=True):
    """A layer's entries, parsed and sorted by kind."""

    allow: dict[str, list[Rule]]
    deny: dict[str, list[Rule]]
    is_open: bool
    """It passes whatever it does not deny."""


class Objection(msgspec.Struct, frozen=True):
    """Why one layer refuses: an entry of its deny list, or else the entry that it lacks."""

    layer: Layer
    entry: str
    is_deny: bool = False


def rules_of(layer: Layer) -> Rules:
    """The layer's parsed entries. An unparsable deny entry denies everything."""
    is_open = layer.allow is None and layer.kind in ("start", "ancestor")
    return _parse_lists(tuple(layer.allow or ()), tuple(layer.deny), is_open)


def denial(refused: str, objections: list[Objection], note: str = "") -> Denied:
    """The refusal of one entry: by the first layer that objects, with the fix for them all."""
    fix = ", and ".join(map(_fix, objections))
    return Denied(Refusal(refused, objections[0].layer.name, f"{note}: {fix}" if note else fix))


def is_hosted(layers: list[Layer]) -> bool:
    """Whether the job runs for someone other than the computer's user."""
    return any(layer.kind == "ceiling" for layer in layers)


def secret_names(layers: list[Layer]) -> list[str]:
    """The secrets to deliver. Raises `Denied` if an outer layer would let one go nowhere."""
    own = [entry for entry in rules_of(layers[0]).allow["secret"] if "*" not in entry.secret]
    for entry in own:
        objections = [found for layer in layers[1:] if (found := _withholds(layer, entry))]
        if objections:
            raise denial(entry.text, objections)
    return list(dict.fromkeys(entry.secret for entry in own))


def visible_variables(layers: list[Layer], environ: Mapping[str, str]) -> dict[str, str]:
    """The part of `environ` that the job may read."""
    own = rules_of(layers[0]).allow["env"]
    if not own:
        return {}
    literal = [entry.scope for entry in own if entry.scope and "*" not in entry.scope]
    names = [name for name in literal if name in environ] if len(literal) == len(own) else environ
    every = [rules_of(layer) for layer in layers]
    return {name: environ[name] for name in names if all(_shows(rules, name) for rules in every)}


def may_use_network(layers: list[Layer]) -> bool:
    """Whether every layer allows some host."""
    return all(rules.is_open or rules.allow["net"] for rules in map(rules_of, layers))


def reaches_outside(layers: list[Layer]) -> bool:
    """Whether the job may use a host, a program, or a file that is not in its scratch directory."""
    for kind in ("net", "exec", "fs.read", "fs.write"):
        if all(rules.is_open or rules.allow[kind] for rules in map(rules_of, layers)):
            scopes = [entry.scope or "/" for entry in rules_of(layers[0]).allow[kind]]
            if kind in ("net", "exec") or any(s.startswith("/") or ".." in s for s in scopes):
                return True
    return False


def covers_variable(entry: Rule, name: str) -> bool:
    """Whether an entry of the kind `env` covers a variable."""
    return entry.scope is None or matches(entry.scope, name)


@lru_cache(maxsize=1024)
def _parse_lists(allow: tuple[str, ...], deny: tuple[str, ...], is_open: bool) -> Rules:
    rules = Rules({kind: [] for kind in KINDS}, {kind: [] for kind in KINDS}, is_open)
    for texts, by_kind, if_broken in ((allow, rules.allow, ()), (deny, rules.deny, KINDS)):
        for text in texts:
            try:
                entry = parse_stored_rule(text)
            except ValueError:
                entry = Rule(text, if_broken)
            for kind in entry.kinds:
                by_kind[kind] += widened(entry) if by_kind is rules.deny else [entry]
    return rules


def _shows(rules: Rules, name: str) -> bool:
    if any(covers_variable(entry, name) for entry in rules.deny["env"]):
        return False
    return rules.is_open or any(covers_variable(entry, name) for entry in rules.allow["env"])


def _withholds(layer: Layer, wanted: Rule) -> Objection | None:
    rules = rules_of(layer)
    for entry in rules.deny["secret"]:
        if entry.destination == "*" and matches(entry.secret, wanted.secret):
            return Objection(layer, entry.text, is_deny=True)
    if rules.is_open or any(matches(e.secret, wanted.secret) for e in rules.allow["secret"]):
        return None
    return Objection(layer, wanted.text)


def _fix(objection: Objection) -> str:
    import shlex

    layer, entry = objection.layer, objection.entry
    if objection.is_deny:
        if layer.kind in ("start", "script"):
            return f"remove --deny {shlex.quote(entry)} from the command that starts the run"
        return f"remove the line {entry} from the deny list of {layer.name}"
    if layer.kind == "start":
        return f"add --allow {shlex.quote(entry)} to the command that starts the run"
    if layer.widen:
        return f"widen {layer.name} with: {layer.widen.replace('{entry}', shlex.quote(entry))}"
    return f"add the line {entry} to the allow list of {layer.name}"
