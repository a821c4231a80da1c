"""What all requests share."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from corbie.hosting.fairness import Shares
from corbie.hosting.service import Hosting
from corbie.server.metrics import Metrics

_THREADS_MAX = 32
_UPLOAD_THREADS_MAX = 256


class ServerState:
    """The event loop never touches the store: whatever may do so goes to one of these threads."""

    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        self.storage = hosting.storage
        self.machines = hosting.machines
        self.schedules = hosting.schedules
        self.shares = Shares()
        self.metrics = Metrics()
        self.threads = ThreadPoolExecutor(_THREADS_MAX, "request")
        self.upload_threads = ThreadPoolExecutor(_UPLOAD_THREADS_MAX, "upload")
        """A pool of their own, because they wait for slow clients."""
        self.token_thread = ThreadPoolExecutor(1, "token")
        """So that checking a token never queues behind requests, nor bad tokens ahead of them."""
        self.is_closing = False
        self._waits: set[asyncio.Event] = set()

    @contextmanager
    def watching(self, run: str) -> Iterator[asyncio.Event]:
        """An event that is set when the run may have ended, or the server is closing."""
        loop, event = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(event.set)

        self._waits.add(event)
        try:
            with self.storage.watching(run, wake):
                yield event
        finally:
            self._waits.remove(event)

    def end_waits(self) -> None:
        self.is_closing = True
        for event in self._waits:
            event.set()
