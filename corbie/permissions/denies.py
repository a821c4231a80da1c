"""Widens a deny rule to all that its author may have meant, since one that misses is a leak."""

import os
import re

from msgspec.structs import replace

from corbie.permissions.rules import Rule

# What a shell would expand or a glob would match: `?`, a range such as `[0-9]`, and `$USER`.
_UNKNOWN_PART = r"\?|\[(?:\w-\w)+\]|\$[A-Z_]+(?=/|$)"


def widened(rule: Rule) -> list[Rule]:
    """The rules that a line of a deny list is judged as. Each keeps the line's text."""
    if (scope := rule.scope) is None or rule.host:
        return [rule]
    if rule.target == "env":  # As in `$HOME` or `HOME, PATH`.
        scopes = {scope, *re.findall(r"[^\s,$\"']+", scope.partition("=")[0])}
    elif rule.target == "exec":
        scopes = {each for program in _programs(scope) for each in _program_scopes(program)}
    else:
        scopes = _path_scopes(scope)
    return [replace(rule, scope=each) for each in sorted(scopes)]


def _programs(scope: str) -> set[str]:
    """Arguments are never judged, so `git push` must deny `git`. `rm,curl` denies both."""
    commands = (command.split() for command in scope.split(","))
    return {scope, *(words[0].rstrip("/") or "/" for words in commands if words)}


def _program_scopes(program: str) -> set[str]:
    return _path_scopes(program) if "/" in program else {program}


def _path_scopes(scope: str) -> set[str]:
    scope = re.sub(r"(?:^|(?<=/))\*\*(?=[^/*])", "**/*", scope)  # As in `**.key`.
    # A new rule cannot start with `~`, but a stored one may.
    scopes = {scope, re.sub(f"(?:{_UNKNOWN_PART})+", "*", scope), os.path.expanduser(scope)}
    scopes |= {f"/{each}" for each in scopes if re.match(r"\*\*/+[^/*]|\*\*/+\*[^/*]", each)}
    return {each if os.path.basename(each) == "**" else os.path.join(each, "**") for each in scopes}
