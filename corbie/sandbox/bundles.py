"""The first line of a vendored package's bundle, by which an error names the package."""

import re

_START = "// Bundled by `corbie vendor` from "


def bundle_header(module: str, version: str) -> str:
    return f"{_START}{module} {version}. Licences are at the end.\n"


def bundled_module(source: str) -> str | None:
    """The name in the header, or None if this is not a bundle."""
    found = re.match(re.escape(_START) + r"([\w@/.+-]{1,214}) ", source)
    return found[1] if found else None
