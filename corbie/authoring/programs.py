"""The user's own programs, such as `npm` and `tsc`, and never one from a machine's directory.

A machine may be a stranger's, and `npm run` and direnv put its `node_modules/.bin` on the PATH.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path


class Programs:
    """The PATH, without its relative entries and those in any of the `untrusted` directories.

    The home directory and those above it are trusted even so: the user's programs are in them.
    """

    def __init__(self, untrusted: Iterable[Path]) -> None:
        home = Path(os.path.realpath(os.path.expanduser("~")))
        real = {Path(os.path.realpath(directory)) for directory in untrusted}
        self._untrusted = {directory for directory in real if not home.is_relative_to(directory)}
        self._path = [entry for entry in os.get_exec_path() if self._is_trusted(entry)]

    def find(self, name: str) -> str | None:
        found = (shutil.which(name, path=entry) for entry in self._path)
        return next((path for path in found if path and self._is_trusted(path)), None)

    def run(self, command: list[str], cwd: Path, **env: str) -> subprocess.CompletedProcess[str]:
        """The program gets the same PATH, where `#!/usr/bin/env node` will look."""
        return subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, "PATH": os.pathsep.join(self._path), "PWD": str(cwd), **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def _is_trusted(self, path: str) -> bool:
        """A link counts both where it lies and where it leads."""
        given = Path(path)
        places = (Path(os.path.realpath(part)) for part in (given, *given.parents))
        return given.is_absolute() and all(
            self._untrusted.isdisjoint((place, *place.parents)) for place in places
        )
