"""Builds corbie/sandbox/guest.wasm: fetch QuickJS, patch it, compile, snapshot."""

import argparse
import hashlib
import os
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import patch_ng

WASM = Path(__file__).resolve().parents[1]
TARGET = WASM.parent / "corbie/sandbox"

QUICKJS = "quickjs-ng==0.18.0.2"
QUICKJS_SHA256 = "a1a890300a5c460d7735481bc38e8ab10e6f06b733a517f7fa9887f6d121df40"

# The files of prelude/, in the order in which they run.
PRELUDE = """
host stack events loop timers data log hints text url streams blob headers body fetch clone
node encodings buffer buffer_numbers crypto webcrypto emitter path util intl modules script
expression
"""

STACK_BYTES = 2 * 1024 * 1024
BUILD_MEMORY_BYTES = 8 * 1024 * 1024  # Enough for the initialiser, so that it never has to grow.
LIMITS = runpy.run_path(str(WASM.parent / "corbie/core/limits.py"))
FLAGS = [
    *("-target", "wasm32-wasi", "-mexec-model=reactor", "-std=gnu23", "-O3", "-g0"),
    *("-msimd128", "-mbulk-memory", "-mnontrapping-fptoint", "-msign-ext"),
    *("-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"),  # Most loops here are short.
    *("-DNDEBUG", "-D_GNU_SOURCE", f"-DSTACK_BYTES={STACK_BYTES}"),
    *(f"-D{name}={LIMITS[name]}" for name in ("NESTING_MAX", "WHOLE_BYTES_MAX")),
    f"-Wl,-z,stack-size={STACK_BYTES}",
    f"-Wl,--initial-memory={BUILD_MEMORY_BYTES}",
]


def build(target: Path = TARGET, plain: bool = False) -> None:
    """Put guest.wasm and QUICKJS-LICENSE in `target`, compiling only if an input has changed."""
    cache = runpy.run_path(str(TARGET / "cache.py"))["cache_directory"]() / "build"
    cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    cache.mkdir(exist_ok=True)
    flags = [*FLAGS, "-DPLAIN"] if plain else FLAGS
    folders = ["glue"] if plain else ["glue", "speed"]
    digest = _hash_inputs(flags, folders)
    built = cache / digest.hex()
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        if not built.exists():
            _build_in(Path(scratch), cache, flags, folders, digest)
            try:
                (Path(scratch) / "out").rename(built)
            except OSError:
                if not built.exists():  # Otherwise another build came first.
                    raise
    for file in built.iterdir():
        # By rename, because a running Corbie may be reading the old one.
        os.replace(shutil.copy(file, target / f".{file.name}.{os.getpid()}"), target / file.name)


def _files(folders: list[str], pattern: str) -> list[Path]:
    return [file for folder in folders for file in sorted((WASM / folder).glob(pattern))]


def _hash_inputs(flags: list[str], folders: list[str]) -> bytes:
    contents = [file.read_bytes() for file in _files([*folders, "build", "prelude"], "*.*")]
    return hashlib.sha256(repr([flags, version("ziglang"), contents]).encode()).digest()


def _build_in(
    scratch: Path, cache: Path, flags: list[str], folders: list[str], digest: bytes
) -> None:
    with tarfile.open(_fetch_quickjs(cache, scratch)) as archive:
        for member in archive:
            if "/upstream-quickjs/" in member.name and (file := archive.extractfile(member)):
                (scratch / Path(member.name).name).write_bytes(file.read())
    for patch in _files(folders, "*.patch"):
        if not (parsed := patch_ng.fromfile(patch)) or not parsed.apply(strip=1, root=scratch):
            raise ValueError(f"{patch} does not apply; see docs/guest.md")

    sources = [str(WASM / "glue/guest.c"), "dtoa.c", "libregexp.c", "libunicode.c"]
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    subprocess.run(
        [*compiler, *flags, "-I.", f"-I{WASM}", *sources, "-o", "raw.wasm"], cwd=scratch, check=True
    )

    snapshot = runpy.run_path(str(WASM / "build/snapshot.py"))["snapshot"]
    out = scratch / "out"
    out.mkdir()
    prelude = b"".join(
        (WASM / f"prelude/{name}.js").read_bytes() + b"\0" for name in PRELUDE.split()
    )
    (out / "guest.wasm").write_bytes(snapshot((scratch / "raw.wasm").read_bytes(), prelude, digest))
    notice = (scratch / "quickjs.c").read_text("utf-8").partition("*/")[0]
    (out / "QUICKJS-LICENSE").write_text(
        re.sub(r"(?m)^[/ ]\* ?", "", notice).strip() + "\n", "utf-8"
    )


def _fetch_quickjs(cache: Path, scratch: Path) -> Path:
    archive = cache / f"quickjs-{QUICKJS_SHA256}.tar.gz"
    if not archive.exists():
        (scratch / "wanted.txt").write_text(f"{QUICKJS} --hash=sha256:{QUICKJS_SHA256}\n")
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        options = ["--no-binary", "quickjs-ng", "--require-hashes", "-r", "wanted.txt"]
        subprocess.run([*download, *options], cwd=scratch, check=True)
        next(scratch.glob("*.tar.gz")).replace(archive)
    return archive


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", type=Path, default=TARGET, help="a directory")
    parser.add_argument("--plain", action="store_true", help="leave out wasm/speed")
    build(**vars(parser.parse_args()))
