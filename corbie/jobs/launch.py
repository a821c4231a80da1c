"""Start the template process. Imports almost nothing, so a command can call it before all else."""

import os
import sys

_PASSED_VARIABLES = (
    "CORBIE_CACHE",
    "HOME",
    "LD_LIBRARY_PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
)
_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; import corbie.jobs.template as t; t.main(sys.argv[1])"
)

_started_early: list["Launched"] = []


class Launched:
    """A template process, our end of its socket, and the temporary directory that it cleans up.

    It is a new interpreter rather than a fork, so it holds none of this process's threads, runs,
    variables or secrets. It has its own session, so Ctrl-C reaches only us.
    """

    def __init__(self, root: str | None = None) -> None:
        import _socket  # `socket` itself takes milliseconds to import.

        self.root = root or os.path.join(
            os.path.realpath(os.environ.get("TMPDIR") or "/tmp"), f"corbie-{os.urandom(8).hex()}"
        )
        if root is None:
            os.mkdir(self.root, 0o700)
        ours, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self.pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-X", "utf8", "-c", _BOOT, self.root, *_import_path()],
            {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setsid=True,
        )
        theirs.close()
        self.descriptor = ours.detach()


def _import_path() -> list[str]:
    """Ours, less the working directory: a confined worker may read all that it can import from."""
    home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return [path for path in map(os.path.abspath, sys.path) if path == home or path != os.getcwd()]


def start_early() -> None:
    """Let a template load wasmtime on another core while this process does its own imports."""
    try:  # noqa: SIM105 - contextlib is slow to import, and `launch` will meet the error again.
        _started_early.append(Launched())
    except OSError:
        pass


def launch() -> Launched:
    return _started_early.pop() if _started_early else Launched()
