"""`--save`: an output's blobs as files, each named after its place in the output."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from blake3 import blake3

from corbie import Runs
from corbie.core.media import extension_of
from corbie.core.values import Blob, Value

_NAME_CHARACTERS_MAX = 50  # At four bytes each, within any file system's limit.


def save_blobs(runs: Runs, output: Value, directory: Path) -> list[Path]:
    """A script chose the names, so none leaves `directory`, is hidden, or replaces a file."""
    saved = []
    for place, blob in _blobs(output, ()):
        directory.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"[^\w.-]+", "_", "-".join(place))[-_NAME_CHARACTERS_MAX:].strip(".-")
        path = directory / (name or "output")
        if not path.suffix:
            path = path.with_suffix(extension_of(blob.type))
        saved.append(_write(runs, blob, path))
    return saved


def _blobs(value: Value, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Blob]]:
    if isinstance(value, Blob):
        yield place, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blobs(item, (*place, str(key)))


def _write(runs: Runs, blob: Blob, wanted: Path) -> Path:
    others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    for path in itertools.chain([wanted], others):
        try:
            with open(path, "xb") as file:
                try:
                    file.writelines(runs.read_blob(blob))
                    file.flush()
                except BaseException:
                    path.unlink()
                    raise
            break
        except FileExistsError:
            if path.is_file() and blake3().update_mmap(path).hexdigest() == blob.hash:
                break
    return path
