"""`decide`: the one function that judges a request against a job's layers.

The guard asks it during a job, `hindsight` after one, and the driver before one, to choose the
secrets and variables that the worker gets. It knows no kind of permission: an `Access` brings the
tests of whether a rule covers it.
"""

from collections.abc import Callable, Mapping

import msgspec

from corbie.core.errors import Denied, Refusal
from corbie.permissions.layers import Layer, ParsedLayer, rules_of
from corbie.permissions.rules import Rule
from corbie.permissions.wildcards import matches

RuleTest = Callable[[Rule], bool]


class Access(msgspec.Struct):
    """A request for something that a job wants to use."""

    kind: str
    text: str
    """The narrowest rule that allows it, as a refusal and `used` show it."""
    is_allowed_by: RuleTest
    is_denied_by: RuleTest
    also_needs: Callable[[ParsedLayer], str | None] | None = None
    """Gives a further rule that a layer must have and lacks, such as one for a private address."""


class Objection(msgspec.Struct, frozen=True):
    """Why one layer refuses: a rule in its deny list, or else one that its allow list lacks."""

    layer: Layer
    rule: str
    is_deny: bool = False


def decide(layers: list[ParsedLayer], request: Access) -> list[Objection]:
    """Every objection to a request, innermost layer first. With none, it is allowed."""
    objections = []
    for parsed in layers:
        for rule in parsed.deny[request.kind]:
            if request.is_denied_by(rule):
                objection = Objection(parsed.layer, rule.text, is_deny=True)
                if objection not in objections:  # One line may have been widened to several rules.
                    objections.append(objection)
        if parsed.is_open:
            continue
        if request.also_needs and (missing := request.also_needs(parsed)):
            objections.append(Objection(parsed.layer, missing))
        elif not any(map(request.is_allowed_by, parsed.allow[request.kind])):
            objections.append(Objection(parsed.layer, request.text))
    return objections


def denies_of(layers: list[ParsedLayer], request: Access) -> list[Objection]:
    """The objections that come from deny lists, for a request that needs no allow rule."""
    return [objection for objection in decide(layers, request) if objection.is_deny]


def denial(refused: str, objections: list[Objection], note: str = "") -> Denied:
    """The error for a refusal. It names the first layer that objects, and the fix for them all."""
    fix = ", and ".join(map(_fix, objections))
    return Denied(Refusal(refused, objections[0].layer.name, f"{note}: {fix}" if note else fix))


def name_request(kind: str, name: str) -> Access:
    """A request of a kind whose scope is a pattern of names, as that of `env` is."""

    def covers(rule: Rule) -> bool:
        return rule.scope is None or matches(rule.scope, name)

    return Access(kind, f"{kind}:{name}", covers, covers)


def secret_names(layers: list[Layer]) -> list[str]:
    """The secrets to deliver. Raises `Denied` if an outer layer would let one go nowhere."""
    own, *outer = map(rules_of, layers)
    named = [rule for rule in own.allow["secret"] if "*" not in rule.secret]
    for rule in named:
        if objections := decide(outer, _delivery_request(rule)):
            raise denial(rule.text, objections)
    return list(dict.fromkeys(rule.secret for rule in named))


def visible_variables(layers: list[Layer], environ: Mapping[str, str]) -> dict[str, str]:
    """The part of `environ` that the job may read."""
    own = rules_of(layers[0]).allow["env"]
    if not own:
        return {}
    literal = [rule.scope for rule in own if rule.scope and "*" not in rule.scope]
    names = [name for name in literal if name in environ] if len(literal) == len(own) else environ
    parsed = list(map(rules_of, layers))
    return {name: environ[name] for name in names if not decide(parsed, name_request("env", name))}


def _delivery_request(wanted: Rule) -> Access:
    """A rule for any destination allows a secret's delivery; only one for `@*` denies it."""

    def names_it(rule: Rule) -> bool:
        return matches(rule.secret, wanted.secret)

    return Access("secret", wanted.text, names_it, lambda r: r.destination == "*" and names_it(r))


def _fix(objection: Objection) -> str:
    import shlex

    layer, rule = objection.layer, objection.rule
    if objection.is_deny:
        if layer.kind in ("start", "script"):
            return f"remove --deny {shlex.quote(rule)} from the command that starts the run"
        return f"remove the line {rule} from the deny list of {layer.name}"
    if layer.kind == "start":
        return f"add --allow {shlex.quote(rule)} to the command that starts the run"
    if layer.widen:
        return f"widen {layer.name} with: {layer.widen.replace('{entry}', shlex.quote(rule))}"
    return f"add the line {rule} to the allow list of {layer.name}"
