"""Memory, streams and timing on a GPU, straight from the CUDA runtime.

With no array library in between, the same tests and benchmarks run on a card and on the emulation.
"""

import ctypes
import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_NON_BLOCKING, _ANY_DIRECTION, _THREAD_LOCAL_CAPTURE = 1, 4, 1


@cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libcudart.so.13")
    library.cudaGetErrorString.restype = ctypes.c_char_p
    return library


def is_emulated() -> bool:
    return hasattr(runtime(), "emulationWatchLaunches")


@contextmanager
def watching_launches(watch: Callable[[bytes, int, int, int, int], None]) -> Iterator[None]:
    """Show `watch` the type, blocks, threads, body and body size of each emulated kernel."""
    types = ctypes.c_char_p, c_size_t, ctypes.c_uint, c_void_p, c_size_t
    watcher = ctypes.CFUNCTYPE(None, *types)(watch)
    runtime().emulationWatchLaunches(watcher)
    try:
        yield
    finally:
        runtime().emulationWatchLaunches(None)


def call(name: str, *arguments: Any) -> None:
    if error := getattr(runtime(), name)(*arguments):
        raise RuntimeError(f"{name}: {runtime().cudaGetErrorString(error).decode()}")


def _create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


class Stream:
    def __init__(self) -> None:
        self.handle = _create("cudaStreamCreateWithFlags", _NON_BLOCKING)
        self.address: int = self.handle.value or 0

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)

    def copy(self, to: int, source: int, size: int) -> None:
        arguments = c_void_p(to), c_void_p(source), c_size_t(size), _ANY_DIRECTION
        call("cudaMemcpyAsync", *arguments, self.handle)

    def capture(self, work: Callable[[], object]) -> Callable[[], None]:
        """Record what `work` queues as a graph, and return a function that replays it."""
        graph = c_void_p()
        call("cudaStreamBeginCapture", self.handle, _THREAD_LOCAL_CAPTURE)
        try:
            work()
        finally:
            call("cudaStreamEndCapture", self.handle, byref(graph))
        runnable = _create("cudaGraphInstantiate", graph, ctypes.c_ulonglong(0))
        call("cudaGraphDestroy", graph)
        return lambda: call("cudaGraphLaunch", runnable, self.handle)

    def seconds(self, work: Callable[[], object], repeats: int) -> float:
        """The median time of `work` on the GPU. A graph leaves Python's time out."""
        work()
        return self.median_seconds(self.capture(work), repeats)

    def median_seconds(self, replay: Callable[[], object], repeats: int) -> float:
        events = [_create("cudaEventCreate") for _ in range(repeats + 1)]
        for event in events:
            replay()
            call("cudaEventRecord", event, self.handle)
        self.wait()
        milliseconds, times = ctypes.c_float(), []
        for start, end in itertools.pairwise(events):
            call("cudaEventElapsedTime", byref(milliseconds), start, end)
            times.append(milliseconds.value / 1000)
        for event in events:
            call("cudaEventDestroy", event)
        return statistics.median(times)


@cache
def stream() -> Stream:
    """The stream that all work uses unless it names another. It is not CUDA's default stream."""
    return Stream()


class DeviceArray:
    """A dense array on the current GPU, which starts `offset` elements into its memory.

    A new array has all bits set, which is a NaN, so that an element left unwritten shows.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        skipped = offset * self.dtype.itemsize
        size = c_size_t(max(skipped + self.nbytes, 1))
        self._free = runtime().cudaFree
        self._memory = _create("cudaMalloc", size)
        self.address: int = (self._memory.value or 0) + skipped
        call("cudaMemsetAsync", self._memory, 0xFF, size, stream().handle)

    def __del__(self) -> None:
        if hasattr(self, "_memory"):
            self._free(self._memory)

    @classmethod
    def of(cls, array: NDArray[Any], offset: int = 0) -> "DeviceArray":
        result = cls(array.shape, array.dtype, offset)
        result.set(array)
        return result

    def set(self, array: NDArray[Any]) -> None:
        dense = np.ascontiguousarray(array)
        stream().copy(self.address, dense.ctypes.data, self.nbytes)
        stream().wait()

    def get(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        stream().copy(array.ctypes.data, self.address, self.nbytes)
        stream().wait()
        return array
