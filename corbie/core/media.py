"""Media types and the extensions that stand for them, the same on every computer."""

import os
import re
from contextlib import suppress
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

    # A new MimeTypes holds only Python's own table, but first has the module read the system's
    # files if it has not tried yet. A confined worker may not open them.
    if not mimetypes.inited:
        with suppress(OSError, UnicodeError):
            mimetypes.init()
    return mimetypes.MimeTypes().types_map[True] | _EXTRA_TYPES
