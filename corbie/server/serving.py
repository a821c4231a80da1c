"""The life of the server process: confinement, listening, and draining."""

import asyncio
import gc
import os
import re
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from types import FrameType

import uvicorn
import uvloop

from corbie.core.errors import CorbieError, UsageError
from corbie.core.jsontext import quote
from corbie.hosting.service import Hosting
from corbie.jobs.parent.capacity import default_jobs_max
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import CONFINEMENTS
from corbie.platform.sockets import drop_stalled_peers
from corbie.server.app import HEADERS, make_app
from corbie.server.background import run_background_tasks
from corbie.server.health import Health
from corbie.server.host import ServerState
from corbie.server.log import Writer, log
from corbie.server.protocol import BoundedProtocol

_UNREAD_MS = 30_000  # How long a client may leave an answer unread.
_IDLE_S = 75  # Longer than a proxy keeps a spare connection.
_LAST_ANSWERS_S = 5
_DESCRIPTORS = 65_536
_COLLECT_OBJECTS = 50_000  # Python's 700 makes building a large input several times as slow.


def choose_confinement(without: list[str]) -> list[str]:
    """All of `CONFINEMENTS` but those in `without`. Raises if this kernel lacks one of them."""
    if unknown := set(without) - set(CONFINEMENTS):
        raise UsageError(f"--without {quote(min(unknown))}: choose from {', '.join(CONFINEMENTS)}")
    confinement = [kind for kind in CONFINEMENTS if kind not in without]
    if missing := [kind for kind in confinement if kind not in available_confinement()]:
        flags = " ".join(f"--without {kind}" for kind in missing)
        raise CorbieError(
            f"this kernel cannot confine workers with {' and '.join(missing)}, so a script that"
            f" escaped from wasm could reach other tenants' data. To serve all the same: {flags}"
        )
    return confinement


def serve(
    directory: Path,
    *,
    listen: str,
    confinement: list[str],
    jobs_max: int | None,
    drain_s: float,
    temporal: str | None,
    blobs: str | None,
    on_ready: Callable[[str], None],
) -> None:
    """Serve until SIGTERM, or until Ctrl-C, which is raised. `on_ready` is given the URL."""
    jobs_max = jobs_max or default_jobs_max()
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(listen))
        forker = stack.enter_context(closing(Forker(jobs_max)))
        _tune_process()
        stack.enter_context(closing(Writer()))
        hosting = Hosting(directory, forker, confinement, temporal, blobs)
        stack.callback(hosting.close)
        server = _Server(ServerState(hosting), Health(forker, confinement), drain_s)
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        log("started", url=url, walls=confinement, workers=jobs_max, pid=os.getpid())
        server.on_ready = lambda: on_ready(url)
        uvloop.new_event_loop().run_until_complete(server.serve([listener]))
        log("stopped")
    if server.force_exit:
        raise KeyboardInterrupt


class _Server(uvicorn.Server):
    on_ready: Callable[[], None]

    def __init__(self, host: ServerState, health: Health, drain_s: float) -> None:
        config = uvicorn.Config(
            make_app(host, health),
            http=BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=HEADERS,
            timeout_keep_alive=_IDLE_S,
        )
        super().__init__(config)
        self._host = host
        self._drain_s = drain_s

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._background = asyncio.create_task(run_background_tasks(self._host))
        self.on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        self.force_exit |= sig == signal.SIGINT

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Take no more requests, let running jobs finish, then answer whoever still waits."""
        log("draining")
        self._background.cancel()
        answered = asyncio.create_task(super().shutdown(sockets))
        seconds = 0 if self.force_exit else self._drain_s
        drained = asyncio.create_task(asyncio.to_thread(self._host.storage.drain, seconds))
        while not (drained.done() or self.force_exit):
            await asyncio.wait([drained], timeout=0.1)
        self._host.end_waits()
        await asyncio.wait([answered], timeout=0.2 if self.force_exit else _LAST_ANSWERS_S)


def _listener(listen: str) -> socket.socket:
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9.-]+)):([0-9]{1,5})", listen)
    if not found or int(found[3]) > 65535:
        raise UsageError(f"--listen {quote(listen)}: write HOST:PORT, like 127.0.0.1:8420")
    family = socket.AF_INET6 if found[1] else socket.AF_INET
    try:
        listener = socket.create_server((found[1] or found[2], int(found[3])), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise CorbieError(f"cannot listen on {listen}: {cause}") from None
    drop_stalled_peers(listener, _UNREAD_MS)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tune_process() -> None:
    gc.freeze()
    gc.set_threshold(_COLLECT_OBJECTS)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
