"""What the measurements share."""

import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from benchmarks.gpu.device import call, is_emulated

Figures = dict[str, Any]
# Each item is a name, and a function that checks the answers and then returns the figures.
Items = Iterator[tuple[str, Callable[[], Figures]]]


class Unavailable(Exception):
    """This machine lacks what an item needs."""


def import_peer(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Unavailable(str(error)) from error


def peer_device() -> str:
    """Other libraries cannot use the emulated GPU, so a rehearsal runs them on the CPU."""
    return "cpu" if is_emulated() else "cuda"


def repeats() -> int:
    return 2 if is_emulated() else 20


def host_seconds(work: Callable[[], object]) -> float:
    """The median time until the GPU has finished the work, after a first run."""
    times = []
    for _ in range(1 + repeats()):
        start = time.perf_counter()
        work()
        call("cudaDeviceSynchronize")
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
