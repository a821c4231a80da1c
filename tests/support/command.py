"""Running the `corbie` command, and finding the processes that it started."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

COMMAND = [sys.executable, "-m", "corbie"]


def corbie(*words, cwd=None, env=None, stdin="", status=0, **options):
    """Run the command to its end, and check its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def corbie_json(*words, **options):
    """Every line that the command prints with `--json`."""
    return [json.loads(line) for line in corbie(*words, "--json", **options).stdout.splitlines()]


@contextmanager
def started(*words, cwd=None, env=None):
    """The command in the background. It is killed when the block ends."""
    with subprocess.Popen(
        [*COMMAND, *map(str, words)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    until = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < until, "the condition never held"
        time.sleep(0.01)
    return value


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            found += map(int, listing.read_text().split())
        except OSError:
            continue
    return found


def descendants(pid):
    return [below for child in children(pid) for below in (child, *descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
