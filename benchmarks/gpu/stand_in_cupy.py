"""As much of CuPy as `ortboost.Forest` uses. The real one cannot load on the emulation."""

import ctypes
import importlib
import sys
from contextlib import nullcontext
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from benchmarks.gpu import device

_DLPACK_CUDA, _DLPACK_CODES, _CAPSULE_NAME = 2, {"i": 0, "u": 1, "f": 2}, b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _ManagedTensor(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("type_code", c_uint8),
        ("type_bits", c_uint8),
        ("type_lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


class Stream(device.Stream):
    """Within a `with` block, it is the current stream."""

    def __init__(self, non_blocking: bool = True) -> None:
        super().__init__()
        self.ptr, self.synchronize = self.address, self.wait

    def __enter__(self) -> "Stream":
        _streams.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _streams.pop()


_streams: list[Stream] = []


def _current_stream() -> Stream:
    if not _streams:
        _streams.append(Stream())
    return _streams[-1]


class ndarray:
    """`layout` is a dense NumPy array in C or Fortran order, of which only the form counts."""

    device = nullcontext()

    def __init__(self, layout: NDArray[Any]) -> None:
        self._layout, self._memory = layout, device.DeviceArray((layout.size,), layout.dtype)
        device.stream().wait()
        self.shape, self.ndim, self.dtype = layout.shape, layout.ndim, layout.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, new_axis: None) -> "ndarray":
        return asarray(self.get()[new_axis])

    def astype(self, dtype: DTypeLike, copy: bool) -> "ndarray":
        return self if self.dtype == dtype else asarray(self.get().astype(dtype))

    def set(self, array: NDArray[Any]) -> None:
        _current_stream().copy(self._memory.address, array.ctypes.data, array.nbytes)

    def get(self) -> NDArray[Any]:
        array = np.empty_like(self._layout)
        _current_stream().copy(array.ctypes.data, self._memory.address, array.nbytes)
        _current_stream().wait()
        return array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, 0

    def __dlpack__(self, stream: int | None = None) -> Any:
        if stream != -1:
            raise RuntimeError("CuPy would make another stream wait for the current one")
        numbers = c_int64 * self.ndim
        self._tensor = _ManagedTensor(
            self._memory.address,
            (_DLPACK_CUDA, 0),
            self.ndim,
            _DLPACK_CODES[self.dtype.kind],
            8 * self.dtype.itemsize,
            1,
            numbers(*self.shape),
            numbers(*(stride // self.dtype.itemsize for stride in self._layout.strides)),
        )
        return _new_capsule(ctypes.addressof(self._tensor), _CAPSULE_NAME, None)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> ndarray:
    return ndarray(np.empty(shape, dtype))


def asarray(array: NDArray[Any]) -> ndarray:
    dense = np.array(array, order="A")
    result = ndarray(dense)
    result.set(dense)
    return result


cuda = SimpleNamespace(Stream=Stream, get_current_stream=_current_stream)


def import_cupy() -> ModuleType:
    """Return CuPy on a card. On the emulation, this module takes its place."""
    if device.is_emulated():
        sys.modules["cupy"] = sys.modules[__name__]
    return importlib.import_module("cupy")
