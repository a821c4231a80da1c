"""Where Corbie keeps what it can make again."""

import os
from pathlib import Path


def cache_directory() -> Path:
    """`CORBIE_CACHE`, or `corbie` in the user's cache directory. It may not exist yet."""
    if chosen := os.environ.get("CORBIE_CACHE"):
        return Path(chosen).absolute()
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "corbie")
