"""The commands of docs/scaling.md, with its hosts, bucket and paths moved to this computer."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.temporal import free_ports, program

pytestmark = pytest.mark.xdist_group("temporal")

ROOT = Path(__file__).parents[3]
ONE_COMPUTER, SEVERAL = re.findall(
    r"(?ms)^```sh\n(.*?)^```$", (ROOT / "docs/scaling.md").read_text()
)


def printed_by(block, directory, moves):
    """What the block prints. All that it leaves in the background is then killed."""
    for written, here in moves.items():
        assert written in block
        block = block.replace(written, here)
    places = (Path(sys.executable).parent, Path(program("temporal")).parent, os.environ["PATH"])
    variables = {
        "PATH": os.pathsep.join(map(str, places)),
        "CORBIE_STORE": str(directory / "store"),
    }
    with (
        open(directory / "printed", "w") as file,
        subprocess.Popen(
            ["bash", "-ec", block],
            cwd=ROOT,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            process_group=0,
        ) as shell,
    ):
        try:
            status = shell.wait(60)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (directory / "printed").read_text()
    assert status == 0, printed
    return printed


def test_on_one_computer(no_real_services, tmp_path):
    (port,) = free_ports(1)
    moves = {
        'pip install ".[temporal]"': "",
        "start-dev": f"start-dev --headless --ip 127.0.0.1 --port {port}",
        "localhost:7233": f"127.0.0.1:{port}",
    }
    assert "done  flow csv-report" in printed_by(ONE_COMPUTER, tmp_path, moves)


def test_on_several(address, bucket, tmp_path):
    moves = {
        "/etc/corbie/key": str(tmp_path / "key"),
        "temporal.example.com:7233": address,
        "s3://example-bucket/corbie": bucket,
    }
    assert "done  flow csv-report" in printed_by(SEVERAL, tmp_path, moves)
