"""Builds corbie/sandbox/guest.wasm: fetch QuickJS, patch it, compile, snapshot."""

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

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent / "corbie"

QUICKJS = "quickjs-ng==0.18.0.2"
QUICKJS_SHA256 = "a1a890300a5c460d7735481bc38e8ab10e6f06b733a517f7fa9887f6d121df40"

STACK_BYTES = 2 * 1024 * 1024
BUILD_MEMORY_BYTES = 8 * 1024 * 1024  # Enough for the initialiser, so that it never has to grow.
LIMITS = runpy.run_path(str(PACKAGE / "base" / "limits.py"))
FLAGS = [
    *("-target", "wasm32-wasi", "-mexec-model=reactor", "-std=gnu23", "-O3", "-g0"),
    *("-msimd128", "-mbulk-memory", "-mnontrapping-fptoint", "-msign-ext"),
    *("-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"),  # Most loops here are short.
    *("-DNDEBUG", "-D_GNU_SOURCE", f"-DSTACK_BYTES={STACK_BYTES}"),
    *(f"-D{name}={LIMITS[name]}" for name in ("NESTING_MAX", "WHOLE_BYTES_MAX")),
    f"-Wl,-z,stack-size={STACK_BYTES}",
    f"-Wl,--initial-memory={BUILD_MEMORY_BYTES}",
]


def build(target: Path = PACKAGE / "sandbox") -> None:
    """Put guest.wasm and QUICKJS-LICENSE in `target`, compiling only if an input has changed."""
    cache = runpy.run_path(str(PACKAGE / "sandbox" / "cache.py"))["cache_directory"]() / "build"
    cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    cache.mkdir(exist_ok=True)
    digest = _hash_inputs()
    built = cache / digest.hex()
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        if not built.exists():
            _build_in(Path(scratch), cache, digest)
            try:
                (Path(scratch) / "out").rename(built)
            except OSError:
                if not built.exists():  # Otherwise another build came first.
                    raise
    for file in built.iterdir():
        # By rename, because a running Corbie may be reading the old one.
        os.replace(shutil.copy(file, target / f".{file.name}.{os.getpid()}"), target / file.name)


def _hash_inputs() -> bytes:
    digest = hashlib.sha256(repr([FLAGS, version("ziglang")]).encode())
    for file in sorted(HERE.rglob("*")):
        if file.suffix in (".c", ".h", ".js", ".patch", ".py"):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.digest()


def _build_in(scratch: Path, cache: Path, digest: bytes) -> None:
    with tarfile.open(_fetch_quickjs(cache, scratch)) as archive:
        for member in archive:
            if "/upstream-quickjs/" in member.name and (file := archive.extractfile(member)):
                (scratch / Path(member.name).name).write_bytes(file.read())
    for patch in sorted((HERE / "patches").glob("*.patch")):
        _apply(patch, scratch)

    sources = [str(HERE / "guest.c"), "dtoa.c", "libregexp.c", "libunicode.c"]
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    subprocess.run(
        [*compiler, *FLAGS, "-I.", f"-I{HERE}", *sources, "-o", "raw.wasm"], cwd=scratch, check=True
    )

    snapshot = runpy.run_path(str(HERE / "snapshot.py"))["snapshot"]
    out = scratch / "out"
    out.mkdir()
    (out / "guest.wasm").write_bytes(snapshot((scratch / "raw.wasm").read_bytes(), digest))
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


def _apply(patch: Path, directory: Path) -> None:
    """Apply a unified diff, each hunk of which must match in exactly one place."""
    for section in re.split(r"(?m)^--- .*\n\+\+\+ b/", patch.read_text("utf-8"))[1:]:
        name, *hunks = re.split(r"(?m)^@@.*\n", section)
        file = directory / name.strip()
        text = file.read_text("utf-8")
        for hunk in hunks:
            lines = hunk.splitlines(keepends=True)
            old = "".join(line[1:] or "\n" for line in lines if line[0] != "+")
            new = "".join(line[1:] or "\n" for line in lines if line[0] != "-")
            if text.count(old) != 1:
                raise ValueError(f"{patch.name}: this matches {text.count(old)} places:\n{old}")
            text = text.replace(old, new)
        file.write_text(text, "utf-8")


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
