"""What a path in a deny list stands for. In doubt, a deny covers more."""

import os
import re

from msgspec.structs import replace

from corbie.permissions.entries import Entry


def widened(entry: Entry) -> list[Entry]:
    """The entries that a line of a deny list is judged as. Each keeps the line's text."""
    if (scope := entry.scope) is None or entry.host or entry.kinds == ("env",):
        return [entry]
    if "/" not in scope and "exec" in (*entry.kinds, entry.destination):
        return [entry]
    scope = re.sub(r"(?:^|(?<=/))\*\*(?=[^/*])", "**/*", scope)  # As in `**.key`.
    # A new entry cannot start with `~`, but a stored one may.
    scopes = {scope, scope.replace("?", "*"), os.path.expanduser(scope)}
    scopes |= {f"/{each}" for each in scopes if re.match(r"\*\*/+[^/*]|\*\*/+\*[^/*]", each)}
    return [replace(entry, scope=_with_all_below(each)) for each in sorted(scopes)]


def _with_all_below(scope: str) -> str:
    return scope if os.path.basename(scope) == "**" else os.path.join(scope, "**")
