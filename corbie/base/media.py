"""Media types and the extensions that stand for them, the same on every computer."""

import os
import re
from functools import cache

BYTES_TYPE = "application/octet-stream"
_EXTRA_TYPES = {
    ".jsonl": "application/jsonl",
    ".ndjson": "application/jsonl",
    ".jsonlines": "application/jsonl",
    ".ldjson": "application/jsonl",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".md": "text/markdown",
    ".log": "text/plain",
}


def type_of_file(name: str) -> str:
    return _types().get(os.path.splitext(name)[1].lower(), BYTES_TYPE)


def essence_of(type: str) -> str:
    """A media type in lower case, less its parameters."""
    return type.partition(";")[0].strip().lower()


def charset_in(type: str) -> str:
    """The value of a media type's parameter `charset`, or nothing."""
    found = "=" in type and re.search(r"""(?i)(?:^|[;\s])charset\s*=\s*["']?([\w.:-]+)""", type)
    return found[1] if found else ""


def with_charset(type: str, charset: str) -> str:
    return f"{essence_of(type)}; charset={charset}"


def extension_of(type: str) -> str:
    """The usual one, with its dot, or nothing."""
    wanted = essence_of(type)
    return next((extension for extension, its in _types().items() if its == wanted), "")


@cache
def _types() -> dict[str, str]:
    import mimetypes

    # The public table takes in /etc/mime.types as soon as any library asks it something.
    built_in: dict[str, str] = mimetypes._types_map_default  # type: ignore[attr-defined]
    return built_in | _EXTRA_TYPES
