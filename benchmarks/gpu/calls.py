"""Calling a CUDA operator without ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx.helper import np_dtype_to_tensor_dtype

from benchmarks.gpu.device import DeviceArray, stream
from ortboost import _native
from ortboost._operators.catalog import find_spec


class Call:
    """One node with its inputs. Every run after the first reuses the outputs and scratch memory.

    Inputs that the operator reads on the host are NumPy arrays. All methods but `run` answer the
    questions of `Call` in cpp/python/cuda.cc.
    """

    def __init__(
        self,
        name: str,
        dtype: DTypeLike,
        inputs: Sequence[DeviceArray | NDArray[Any]],
        **attributes: Any,
    ) -> None:
        self.name, self.dtype, self.inputs = name, np.dtype(dtype), inputs
        self._attributes = attributes
        self._outputs: dict[int, DeviceArray] = {}
        self._scratch: DeviceArray | None = None

    def run(self) -> list[DeviceArray]:
        """Queue the operator's work, and return the arrays that will hold its outputs."""
        _native.run_cuda_operator(self.name, np_dtype_to_tensor_dtype(self.dtype), self)
        return list(self._outputs.values())

    def attribute(self, name: str) -> Any:
        return self._attributes.get(name)

    def input_count(self) -> int:
        return len(self.inputs)

    def output_count(self) -> int:
        return len(find_spec("ai.ortboost", self.name).outputs)

    def input_type(self, index: int) -> int:
        return np_dtype_to_tensor_dtype(self.inputs[index].dtype)

    def input_shape(self, index: int) -> list[int]:
        return list(self.inputs[index].shape)

    def input_address(self, index: int) -> int:
        array = self.inputs[index]
        return array.address if isinstance(array, DeviceArray) else array.ctypes.data

    def allocate_output(self, index: int, shape: list[int]) -> int:
        if index not in self._outputs:
            self._outputs[index] = DeviceArray(tuple(shape), self.dtype)
        return self._outputs[index].address

    def scratch(self, size: int) -> int:
        self._scratch = self._scratch or DeviceArray((size,), np.uint8)
        return self._scratch.address

    def stream(self) -> int:
        return stream().address
