"""The computer that measures, and the peers that it has."""

import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata

import psutil

PEERS = ("quickjs-rs", "quickjs-ng", "dbos", "temporalio", "node", "deno", "temporal")
_PROGRAMS = ("node", "deno", "temporal")
CORES = len(os.sched_getaffinity(0))


def program(name: str) -> str | None:
    """A program's path. One in this Python's environment comes before one on `PATH`."""
    ours = os.pathsep.join([os.path.dirname(sys.executable), f"{sys.prefix}/services/bin"])
    return shutil.which(name, path=ours) or shutil.which(name)


@cache
def version_of(peer: str) -> str | None:
    if peer not in _PROGRAMS:
        try:
            return metadata.version(peer)
        except metadata.PackageNotFoundError:
            return None
    if path := program(peer):
        words = subprocess.run([path, "--version"], capture_output=True, text=True).stdout.split()
        return next((word.lstrip("v") for word in words if "." in word), "of unknown version")
    return None


def missing(peers: tuple[str, ...]) -> str | None:
    """Those of `peers` that are not installed."""
    return ", ".join(peer for peer in peers if version_of(peer) is None) or None


def describe() -> str:
    with open("/proc/cpuinfo") as file:
        models = [line.split(":")[1].strip() for line in file if line.startswith("model name")]
    versions = [f"{name} {v}" for name in ("wasmtime", *PEERS) if (v := version_of(name))]
    return (
        f"{CORES} cores of {models[0] if models else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Python {platform.python_version()}; "
        + ", ".join(versions)
    )
