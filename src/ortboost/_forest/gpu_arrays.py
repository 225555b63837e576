"""CuPy and PyTorch arrays on a GPU. Results come from the same library, on its current stream."""

import sys
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ortboost._errors import OrtboostError

_DLPACK_CUDA = 2


class _CupyArray:
    def __init__(self, array: Any) -> None:
        self._cupy, self.array = sys.modules["cupy"], array
        self.dtype: np.dtype[Any] = array.dtype

    def on_its_device(self) -> AbstractContextManager[Any]:
        return self.array.device  # type: ignore[no-any-return]

    def stream(self) -> int:
        return int(self._cupy.cuda.get_current_stream().ptr)

    def cast(self, array: Any, dtype: DTypeLike) -> Any:
        return array.astype(dtype, copy=False)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return self._cupy.empty(shape, dtype)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def from_host(self, array: NDArray[Any]) -> Any:
        return self._cupy.asarray(array)


class _TorchArray:
    def __init__(self, array: Any) -> None:
        self._torch, self.array = sys.modules["torch"], array.detach()
        name = str(array.dtype).removeprefix("torch.")
        self.dtype: np.dtype[Any] = np.dtype("float32" if name == "bfloat16" else name)

    def on_its_device(self) -> AbstractContextManager[Any]:
        return self._torch.cuda.device(self.array.device)  # type: ignore[no-any-return]

    def stream(self) -> int:
        return int(self._torch.cuda.current_stream().cuda_stream)

    def cast(self, array: Any, dtype: DTypeLike) -> Any:
        return array.to(getattr(self._torch, np.dtype(dtype).name))

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return self.array.new_empty(shape, dtype=getattr(self._torch, np.dtype(dtype).name))

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def from_host(self, array: NDArray[Any]) -> Any:
        return self._torch.as_tensor(array, device=self.array.device)


GpuArray = _CupyArray | _TorchArray


def as_gpu_array(x: Any) -> GpuArray | None:
    """Return None for anything that is not on a CUDA device."""
    if not hasattr(x, "__dlpack_device__") or x.__dlpack_device__()[0] != _DLPACK_CUDA:
        return None
    if "cupy" in sys.modules and isinstance(x, sys.modules["cupy"].ndarray):
        return _CupyArray(x)
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        return _TorchArray(x)
    raise OrtboostError(
        f"an array on a GPU must be CuPy's or PyTorch's, not {type(x).__name__}: "
        "convert it with their from_dlpack"
    )
