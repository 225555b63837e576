"""The operators that move, scatter or pack elements, in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ortboost._errors import OrtboostError

Array = NDArray[Any]

_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}

# docs/reference/sparse-format.md gives the layout.
_HEADER = np.dtype(
    [("marker", "<u4"), ("rank", "<u4"), ("shape", "<i8", 4), ("count", "<u4"), ("type", "<u4")]
)
_MARKER = 0xAAAAAAAA
_HEADER_WORDS = _HEADER.itemsize // 4
_PADDING_WORDS = 44


def _require(condition: object, rule: str, found: object) -> None:
    if not condition:
        raise OrtboostError(f"{rule}, not {found}")


def _rotary(x: Array, splits: Array | None = None, *, side: str) -> Array:
    _require(x.ndim and x.shape[-1] % 2 == 0, "the last dimension must be even", x.shape)
    half = x.shape[-1] // 2
    _require(
        splits is None or splits.tolist() == [half] * 2, f"splits must be {[half] * 2}", splits
    )
    first, second = x[..., :half], x[..., half:]
    return np.concatenate((-second, first) if side == "right" else (second, -first), axis=-1)


def _tri_matrix(shape: Array, values: Array) -> Array:
    _require(shape.shape == (2,), "the shape must have 2 elements", shape.size)
    _require(values.shape == (3,), "cst must have 3 elements", values.size)
    rows, columns = np.indices(shape.tolist())
    return np.asarray(values[np.sign(columns - rows) + 1])


def _transpose_cast(dtype: type[np.generic], x: Array) -> Array:
    _require(x.ndim == 2, "the input must have rank 2", x.ndim)
    return x.T.astype(dtype, order="C")


def _scatter(
    shape: Array,
    indices: Array,
    updates: Array,
    *,
    reduction: str,
    maskedValue: int | None = None,
    **_: Any,
) -> Array:
    result = np.zeros(shape.tolist(), np.float32)
    depth = indices.shape[-1]
    _require(1 <= depth <= result.ndim, f"an index must have 1 to {result.ndim} elements", depth)
    wanted = indices.shape[:-1] + result.shape[depth:]
    _require(updates.shape == wanted, f"the updates must have the shape {wanted}", updates.shape)
    kept = (indices != maskedValue).all(axis=-1)
    places, values = tuple(indices[kept].T), updates[kept].astype(np.float32)
    if reduction == "none":
        result[places] = values
    else:
        _REDUCTIONS[reduction].at(result, places, values)
    return result.astype(updates.dtype)


def _pack(dense: Array) -> Array:
    _require(dense.ndim == 2, "the input must have rank 2", dense.ndim)
    _require(dense.dtype == np.float32, "the input must be float32", dense.dtype)
    positions = np.flatnonzero(dense)
    fields = (_MARKER, 2, (*dense.shape, 0, 0), len(positions), TensorProto.FLOAT)
    parts = (np.array([fields], _HEADER), positions.astype("<u4"), dense.ravel()[positions])
    words = [*(part.view("<u4") for part in parts), np.zeros(_PADDING_WORDS, "<u4")]
    return np.concatenate(words).view(np.float32)


def unpack(packed: Array, absent: float = 0.0) -> Array:
    """Return a packed matrix, with `absent` where nothing is stored."""
    is_long = packed.ndim == 1 and len(packed) >= _HEADER_WORDS
    _require(is_long, "the packed matrix must be a vector with a header", packed.shape)
    _require(packed.dtype == np.float32, "the packed matrix must be float32", packed.dtype)
    words = np.ascontiguousarray(packed).view("<u4")
    marker, rank, shape, count, element_type = words[:_HEADER_WORDS].view(_HEADER)[0].tolist()
    _require(marker == _MARKER, f"the marker must be {_MARKER:#x}", hex(marker))
    _require(rank == 2, "the packed rank must be 2", rank)
    _require(element_type == TensorProto.FLOAT, "the packed type must be 1", element_type)
    room = (len(words) - _HEADER_WORDS) // 2
    _require(count <= room, f"the count must be at most {room}", count)
    positions, values = words[_HEADER_WORDS:][: 2 * count].reshape(2, count)
    if (positions[1:] <= positions[:-1]).any():
        raise OrtboostError("the positions must be strictly increasing")
    dense = np.full(shape[:2], absent, np.float32)
    dense.reshape(-1).view("<u4")[positions] = values
    return dense


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Rotary": _rotary,
    "TriMatrix": _tri_matrix,
    "Transpose2DCastFP16": partial(_transpose_cast, np.float16),
    "Transpose2DCast16": partial(_transpose_cast, np.float16),
    "Transpose2DCastFP32": partial(_transpose_cast, np.float32),
    "Transpose2DCast32": partial(_transpose_cast, np.float32),
    "ScatterNDOfShape": _scatter,
    "MaskedScatterNDOfShape": _scatter,
    "DenseToSparse": _pack,
    "SparseToDense": unpack,
}
