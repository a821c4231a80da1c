"""Checking uploaded files in a worker, where no definition can stall the process that asked."""

from concurrent.futures import Future
from threading import Thread

from corbie.backends.sqlite.driver import Driver
from corbie.core.encoding import unpack
from corbie.core.errors import InvalidDefinition, Problem
from corbie.definitions.model import Definition
from corbie.jobs.model import Computed, LoadFiles


def load_in_worker(driver: Driver, tenant: str, files: LoadFiles) -> Future[Definition]:
    """The result raises `InvalidDefinition`."""
    loaded: Future[Definition] = Future()

    def settle(answer: Future[Computed]) -> None:
        if not loaded.set_running_or_notify_cancel():
            return
        computed = answer.result()
        if computed.error:
            result = [Problem(files.main, 0, "", f"it could not be checked: {computed.error}")]
        else:
            result = unpack(computed.values[0])
        if isinstance(result, Definition):
            loaded.set_result(result)
        else:
            loaded.set_exception(InvalidDefinition(result))

    # On a thread of its own, because unpacking a large definition would hold up the driver's.
    driver.compute(tenant, files).add_done_callback(
        lambda answer: Thread(target=settle, args=(answer,), daemon=True).start()
    )
    return loaded
