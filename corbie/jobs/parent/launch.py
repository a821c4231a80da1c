"""Start the template process. Imports almost nothing, so a command can call it before all else."""

import os
import sys

from corbie.platform.startup import address_space_limit, message_socket_pair

_INHERITED_VARIABLES = (
    "CORBIE_CACHE",
    "HOME",
    "LD_LIBRARY_PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
)
_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; import corbie.__template__ as t; t.main(sys.argv[1])"
)

_started_early: list["TemplateProcess"] = []


class TemplateProcess:
    """A template's keeper, our end of their socket, and the temporary directory that they clean up.

    It is a new interpreter rather than a fork, so it holds none of this process's threads, runs,
    variables or secrets. It starts its own session, so that Ctrl-C reaches only us: some builds of
    Python cannot ask `posix_spawn` for one.
    """

    def __init__(self, root: str | None = None) -> None:
        import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds.

        self.root = root or make_root()
        ours, theirs = message_socket_pair()
        self.pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-X", "utf8", "-c", _BOOT, self.root, *_import_path()],
            {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setsigmask=(_signal.SIGINT, _signal.SIGTERM, _signal.SIGCHLD),
            setsigdef=(_signal.SIGTERM, _signal.SIGCHLD, _signal.SIGALRM),  # We may ignore them.
        )
        theirs.close()
        self.descriptor = ours.detach()


def make_root() -> str:
    """A new private directory in `TMPDIR`, to hold the workers' own."""
    parent = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    root = os.path.join(parent, f"corbie-{os.urandom(8).hex()}")
    os.mkdir(root, 0o700)
    return root


def _import_path() -> list[str]:
    """`sys.path` less the working directory, since a confined worker may read all of it."""
    home = os.path.normpath(f"{__file__}/../../../..")
    return [path for path in map(os.path.abspath, sys.path) if path == home or path != os.getcwd()]


def start_early() -> None:
    """Let a template load wasmtime on another core while this process does its own imports."""
    if address_space_limit() is not None:
        return  # The limit may be too low for it, which `Forker` checks.
    try:  # noqa: SIM105 - contextlib is slow to import, and `launch` will meet the error again.
        _started_early.append(TemplateProcess())
    except OSError:
        pass


def launch() -> TemplateProcess:
    return _started_early.pop() if _started_early else TemplateProcess()
