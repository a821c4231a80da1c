"""Where a definition's files come from. Paths are relative to its context, a directory."""

import os
import posixpath
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol


class Unreadable(Exception):
    """The text finishes a sentence that starts with the file's name."""


class Files(Protocol):
    def read(self, path: str, bytes_max: int) -> bytes:
        """At most `bytes_max` bytes from the start of a file. Raises `Unreadable`."""

    def target(self, path: str) -> str | None:
        """The path of the file that `path` leads to through its links, if there is one."""

    def shown(self, path: str) -> str:
        """The file's name in a message."""


def resolve(written: str, written_in: str) -> str:
    """The path that `written` means in the file `written_in`. Raises `Unreadable`."""
    if written.startswith("/"):
        raise Unreadable("is absolute; write a path that starts with ./")
    if ".." in written.split("/"):
        raise Unreadable("has a .. in it; write it from the working directory, without ./")
    if not written or "\0" in written or "\n" in written:
        raise Unreadable("is not a path")
    if "${" in written:
        raise Unreadable("is a path, so it cannot hold an expression")
    start = posixpath.dirname(written_in) if written.startswith("./") else ""
    return posixpath.normpath(posixpath.join(start, written))


def path_beside(script: str, file: str) -> str:
    """The path of `file` from the directory of `script`. Raises `Unreadable` if it is outside."""
    directory, real = _real(Path(script)).parent, _real(Path(file))
    # Prefer the path as written: the script requires a link by its name, not by its target's.
    written = os.path.relpath(file or ".", os.path.dirname(script) or ".")
    for path in (written, os.path.relpath(real, directory)):
        if not path.startswith("../") and _real(directory / path) == real:
            return path
    raise Unreadable("is not in or below the script's directory")


class MemoryFiles:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def read(self, path: str, bytes_max: int) -> bytes:
        if path not in self._files:
            raise Unreadable("does not exist")
        return self._files[path][:bytes_max]

    def target(self, path: str) -> str | None:
        return path if path in self._files else None

    def shown(self, path: str) -> str:
        return path


class DiskFiles:
    """The files in `directory`, the context of `path`. Nothing outside `root` is read."""

    def __init__(self, path: Path, cwd: Path, root: Path | None, *, is_script: bool) -> None:
        cwd, real = _real(cwd), _real(cwd / path)
        self.directory = cwd if real.is_relative_to(cwd) and not is_script else real.parent
        self.main = str(real.relative_to(self.directory))
        self._root = _real(root) if root else None
        self._given = str(path)
        self._shown = self.directory if path.is_absolute() else os.path.relpath(self.directory, cwd)

    def read(self, path: str, bytes_max: int) -> bytes:
        real = _real(self.directory / path)
        if self._root and not real.is_relative_to(self._root):
            raise Unreadable(f"is outside {self._root}, where all files must be")
        if not real.is_relative_to(self.directory):
            raise Unreadable(f"leads outside {self.directory} through a link")
        try:
            if not stat.S_ISREG((self.directory / path).stat().st_mode):
                raise Unreadable("is a directory" if real.is_dir() else "is not an ordinary file")
            # The flags guard against a FIFO or a link that was swapped in just now.
            with open(os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                return file.read(bytes_max) or b""
        except (FileNotFoundError, NotADirectoryError):
            raise Unreadable("does not exist") from None
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None
        except ValueError:
            raise Unreadable("is not a path") from None

    def target(self, path: str) -> str | None:
        if not os.path.isfile(f"{self.directory}/{path}"):
            return None
        real = _real(self.directory / path)
        is_inside = all(real.is_relative_to(top) for top in (self.directory, self._root) if top)
        return os.path.relpath(real, self.directory) if is_inside else None

    def shown(self, path: str) -> str:
        if path == self.main:
            return self._given
        return os.path.normpath(os.path.join(self._shown, path))


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except (ValueError, RecursionError):  # A NUL, or endless links: reading it will say so.
        return Path(os.path.abspath(path))
