"""What a process and all below it use of the computer."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

MB = 2**20
PEAK = "peak MB"
_SAMPLE_S = 0.05


def total(processes: list[psutil.Process], read: Callable[[psutil.Process], float]) -> float:
    """`read` added up over those of the processes that are still there."""
    found = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += read(process)
    return found


def tree(pid: int) -> list[psutil.Process]:
    top = psutil.Process(pid)
    return [top, *top.children(recursive=True)]


def memory_mb(processes: list[psutil.Process]) -> float:
    """Their proportional set size, which counts a page that they share once."""
    return total(processes, lambda process: process.memory_full_info().pss) / MB


@contextmanager
def peak_of_children() -> Iterator[dict[str, float]]:
    """Samples the memory of all processes below this one, into the details that it gives."""
    details, is_over = {PEAK: 0.0}, threading.Event()

    def sample() -> None:
        while not is_over.wait(_SAMPLE_S):
            details[PEAK] = max(details[PEAK], memory_mb(tree(os.getpid())[1:]))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield details
    finally:
        is_over.set()
        thread.join()
