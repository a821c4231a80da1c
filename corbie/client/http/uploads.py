"""A definition's files as a client uploads them, and the client's memory of where they were.

The server holds only a hash of a source. So it learns no path of this computer, and cannot make
a retry read and upload a file of its choosing.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from blake3 import blake3

from corbie.core.errors import UsageError
from corbie.core.values import Value
from corbie.definitions.load import files_of
from corbie.definitions.model import Definition
from corbie.engine.model import Source
from corbie.modules.resolving import Modules
from corbie.modules.script import is_script
from corbie.sandbox.cache import cache_directory


def upload_of(source: Source, definition: Definition) -> dict[str, Value]:
    """The `upload` of a request, for the definition that was just loaded from `source`."""
    path, script = Path(source.cwd, source.path), None
    if is_script(source.path):
        (bundle,) = definition.scripts.values()
        folder, main = Path(os.path.realpath(path)).parent, bundle.main
        files = {name: (folder / name).read_bytes() for name in (main, *Modules(bundle).paths())}
        script = source.script_options()
    else:
        files, main = files_of(path, cwd=Path(source.cwd))
    try:
        texts = {name: contents.decode() for name, contents in files.items()}
    except UnicodeDecodeError:
        raise UsageError(f"a file of {source.path} is not UTF-8 text; save it as UTF-8") from None
    return {"files": texts, "main": main, "script": script}


def remember(source: Source) -> str:
    """Cache the source, and give its key for `recall`. The server keeps only that key."""
    text = msgspec.json.encode(source)
    path = _path_of(note := blake3(text).hexdigest(16))
    with suppress(OSError):
        if not path.exists():
            cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.write_bytes(text)
    return note


def recall(note: str | None) -> Source | None:
    if note and re.fullmatch("[0-9a-f]{32}", note):
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(_path_of(note).read_bytes(), type=Source)
    return None


def _path_of(note: str) -> Path:
    return cache_directory() / "sources" / note
