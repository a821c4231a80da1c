"""Runs scripts on both builds of the guest: the installed one, and the one without wasm/speed."""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from corbie.core.errors import LimitExceeded, NotFound
from corbie.core.limits import GIB
from corbie.sandbox import engine
from corbie.sandbox.host import Meter, ScriptError
from corbie.sandbox.script import run_script

BUILD = Path(__file__).parents[2] / "wasm/build/guest.py"
FUEL = 5 * 10**10  # Some seconds.


@contextmanager
def both_builds():
    """A process for the fast build and one for the plain build. Give them `outcome` to run."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        subprocess.run([sys.executable, BUILD, "--plain", folder], check=True)
        spawn = multiprocessing.get_context("spawn")  # A process can load only one guest.
        yield [
            stack.enter_context(ProcessPoolExecutor(1, spawn, _choose, [guest]))
            for guest in (engine.GUEST, Path(folder, "guest.wasm"))
        ]


def outcome(source, input=None):
    """The script's result or its error, and the fuel that it used."""
    meter = Meter(GIB, FUEL)
    try:
        result = run_script(source, "a.js", input=input, job={}, host=_Host(), meter=meter, seed=1)
    except (ScriptError, LimitExceeded) as error:
        result = f"{type(error).__name__}: {error}"
    return result, meter.fuel_used


def _choose(guest):
    engine.GUEST = guest


class _Host:
    def calls_of(self, plugin):
        return None

    usage_of = None

    def resolve(self, from_path, request, verb):
        raise NotFound(request)

    def now_ms(self):
        return 1_933_488_000_250.0
