"""The server's log: a JSON object a line, on standard error.

A thread writes it in batches, and lines are dropped if the reader stalls, so no request ever waits.
Nothing that a client or a script wrote is logged: no path, query, header, body or exception text.
"""

import logging
import os
import queue
import sqlite3
import threading
import time
import traceback
from contextlib import suppress

import msgspec

from corbie.core.errors import StoreError
from corbie.engine.model import format_time, now_ms
from corbie.jobs.parent.crashes import Crash

_WAITING_LINES_MAX = 20_000
_FRAMES_MAX = 12
_BATCH_S = 0.05
_FLUSH_S = 0.5

_lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()


def log(event: str, **fields: object) -> None:
    if _lines.qsize() < _WAITING_LINES_MAX:
        _lines.put(msgspec.json.encode({"at": format_time(now_ms()), "event": event, **fields}))


def log_fault(error: BaseException, **fields: object) -> None:
    """Log an error's type and stack. Only a `StoreError`'s text is logged: it has no user data."""
    cause = error.__cause__ or error
    frames = traceback.extract_tb(cause.__traceback__)[-_FRAMES_MAX:]
    is_plain = isinstance(error, StoreError) and isinstance(cause, StoreError | sqlite3.Error)
    log(
        "fault",
        error=str(error) if is_plain else type(cause).__name__,
        stack=[f"{frame.filename}:{frame.lineno}" for frame in frames],
        **fields,
    )


def log_crash(crash: Crash) -> None:
    """A worker leaves out of its report any text that could quote a tenant's data."""
    log("fault", error=str(crash), stack=crash.stack)


class Writer(logging.Handler):
    """Writes the log until it is closed. It takes in what libraries report as errors, too."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._thread = threading.Thread(target=_write, name="log", daemon=True)
        self._thread.start()
        logging.getLogger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if crash := getattr(record, "crash", None):
            log_crash(crash)
        elif record.exc_info and record.exc_info[1]:
            log_fault(record.exc_info[1])
        # Without an exception, uvicorn only says that a response was cut off. We log the cause.
        elif not record.name.startswith("uvicorn"):
            log("fault", stack=[f"{record.pathname}:{record.lineno}"])

    def close(self) -> None:
        logging.getLogger().removeHandler(self)
        _lines.put(b"")
        self._thread.join(_FLUSH_S)


def _write() -> None:
    while True:
        lines = [_lines.get()]
        time.sleep(_BATCH_S)
        lines += [_lines.get() for _ in range(_lines.qsize())]
        text = b"".join(line + b"\n" for line in lines if line)
        with suppress(OSError):
            while text:
                text = text[os.write(2, text) :]
        if not all(lines):
            return
