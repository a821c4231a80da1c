"""Judges a line of a job's `used` list after the job has ended, for replay and `--tighten`.

The line is turned back into the request that the guard judged. Nothing is looked up, so a host's
name is taken to be public and no address rule covers it, a program's name has no path, and an
absolute scope does not cover the scratch directory.
"""

import os

from corbie.permissions.decision import Access, decide, denies_of, name_request
from corbie.permissions.hosts import canonical_host, is_address
from corbie.permissions.layers import Layer, rules_of
from corbie.permissions.paths import PathScopes
from corbie.permissions.requests import Destination, file_request, host_request, secret_request
from corbie.permissions.rules import Rule, parse_stored_rule
from corbie.platform.realpaths import normalise

_SCRATCH = "/dev/null/scratch"  # Stands for the job's directory. No absolute scope is aimed at it.


def is_allowed(layers: list[Layer], used: str) -> bool:
    """Whether a job with these layers could use what the line names."""
    parsed, scopes = list(map(rules_of, layers)), PathScopes(_SCRATCH)
    try:
        use = parse_stored_rule(used)
        request = _request_for(use, scopes)
    except ValueError:  # Masking may have put a placeholder in a host's name.
        return False
    if request.kind == "exec":  # A deny of a program's name covers it at any path.
        by_name = file_request("exec", os.path.basename(use.scope or ""), scopes)
        if denies_of(parsed, by_name):
            return False
    return not decide(parsed, request)


def covers(rule: Rule, use: Rule) -> bool:
    """Whether one allow rule is enough for a use."""
    return is_allowed([Layer(kind="job", name="", allow=[rule.text])], use.text)


def _request_for(use: Rule, scopes: PathScopes) -> Access:
    kind, subject, port = use.kinds[0], use.scope or "", 0
    if use.host:
        host, _, digits = subject.rpartition(":")
        subject, port = canonical_host(host), int(digits)
    elif use.may_name_path and (use.target != "exec" or "/" in subject):
        subject = normalise(subject, _SCRATCH)
    match kind:
        case "secret":
            to = Destination(use.destination, subject, port)  # type: ignore[arg-type]
            return secret_request(use.secret, to, scopes)
        case "net":
            address = "127.0.0.1" if subject == "localhost" else subject
            return host_request(subject, port, address if is_address(address) else None)
        case "fs.read" | "fs.write" | "exec":
            return file_request(kind, subject, scopes)
    return name_request(kind, subject)
