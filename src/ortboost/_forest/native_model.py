"""A model on ortboost's kernels, with no ONNX Runtime in between."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import GpuArray
from ortboost._inputs.tables import CALLER_OF_FOREST

Array = NDArray[Any]
Rows = Array | _native.Table | _native.SparseMatrix | GpuArray
"""What a `NativeModel` reads. An array is a matrix of the type that the model was packed for."""

_ONNX_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float64": 11}
_DENSE = (np.ndarray, _native.Table)


class NativeModel:
    """A model that is packed for one type of number.

    The unpacked model takes several times the memory of its stored form, so it is not kept.

    Args:
        decode: Gives the model again, the first time that a sparse matrix, a GPU or an explanation
            needs it.
        dtype: The type in which the trees see their input.
    """

    def __init__(
        self,
        model: _native.Model,
        decode: Callable[[], _native.Model],
        dtype: np.dtype[Any],
        score_dtype: np.dtype[Any],
        threads: int,
    ) -> None:
        self.dtype, self._score_dtype = dtype, score_dtype
        self._decode, self._threads = decode, threads
        self._input_type = _ONNX_TYPES[dtype.name]
        self._run_dense = _native.Predictor(model, self._input_type, threads=threads).run
        # These are the shapes of one row's results.
        self._score_shape = () if model.scores_are_vector else (model.score_columns,)
        self._label_shape = _row_shape(model.label_columns)
        self._margin_shape = _row_shape(model.margin_columns)
        self._has_labels, self._has_gpu_kernel = model.label_columns > 0, model.has_gpu_kernel
        self._gpu: _native.CudaPredictor | None = None

    def scores(self, x: Rows, offsets: ArrayLike | None = None) -> Any:
        if type(x) in _DENSE and offsets is None:
            scores = np.empty((len(x), *self._score_shape), self._score_dtype)  # type: ignore[arg-type]
            self._run_dense(x, scores, None)  # type: ignore[arg-type]
            return scores
        return self._compute(x, offsets, self._score_shape, None)[0]

    def labels(self, x: Rows, offsets: ArrayLike | None = None) -> Any:
        if type(x) in _DENSE and offsets is None:
            labels = np.empty((len(x), *self._label_shape), np.int64)  # type: ignore[arg-type]
            self._run_dense(x, None, labels)  # type: ignore[arg-type]
            return labels
        return self._compute(x, offsets, None, self._label_shape)[1]

    def margins(self, x: Rows, offsets: ArrayLike | None = None) -> Any:
        return self._compute(x, offsets, self._margin_shape, None, wants_margins=True)[0]

    def outputs(self, x: Rows) -> list[Any]:
        """Return what the model's node would: the labels, if there are any, and the scores."""
        if not self._has_labels:
            return [self.scores(x)]
        scores, labels = self._compute(x, None, self._score_shape, self._label_shape)
        return [labels, scores]

    def shap_values(self, x: Array | _native.Table | GpuArray) -> Any:
        if isinstance(x, GpuArray):
            return beside(x, self.shap_values(self._copy_to_cpu(x, "shap_values")))
        values = np.empty((len(x), *self._explainer.row_shape), self._score_dtype)
        self._explainer.run(x, values)
        return values

    def leaves(self, x: Rows) -> Any:
        rows = self._copy_to_cpu(x, "apply") if isinstance(x, GpuArray) else x
        return beside(x, self._leaf_model.scores(rows).astype(np.int64))

    def _compute(
        self,
        x: Rows,
        offsets: ArrayLike | None,
        score_shape: tuple[int, ...] | None,
        label_shape: tuple[int, ...] | None,
        wants_margins: bool = False,
    ) -> tuple[Any, Any]:
        """Return the scores and the labels. One whose shape is None need not be computed."""
        if isinstance(x, GpuArray):
            if self._has_gpu_kernel and offsets is None:
                with x.on_its_device():
                    return self._on_gpu(x, wants_margins)
            if hasattr(offsets, "__cuda_array_interface__"):
                offsets = x.to_host(offsets)
            lacking = "base_margin" if self._has_gpu_kernel else "this model"
            matrix = self._copy_to_cpu(x, lacking, CALLER_OF_FOREST + 1)
            scores, labels = self._compute(matrix, offsets, score_shape, label_shape, wants_margins)
            return beside(x, scores), beside(x, labels)

        rows = len(x)
        scores = None if score_shape is None else np.empty((rows, *score_shape), self._score_dtype)
        labels = None if label_shape is None else np.empty((rows, *label_shape), np.int64)
        fitted = None if offsets is None else _fit_offsets(offsets, (rows, *self._margin_shape))
        if isinstance(x, _native.SparseMatrix):
            self._sparse.run(x, scores, labels, wants_margins, fitted)
        else:
            self._run_dense(x, scores, labels, wants_margins, fitted)
        return scores, labels

    @cached_property
    def _sparse(self) -> _native.SparsePredictor:
        return _native.SparsePredictor(self._decode(), self._input_type, self._threads)

    @cached_property
    def _explainer(self) -> _native.Explainer:
        return _native.Explainer(self._decode(), self._input_type, self._threads)

    @cached_property
    def _leaf_model(self) -> "NativeModel":
        decode = partial(_decode_leaf_model, self._decode)
        return NativeModel(decode(), decode, self.dtype, np.dtype(np.float64), self._threads)

    def _copy_to_cpu(self, x: GpuArray, lacking: str, stacklevel: int = CALLER_OF_FOREST) -> Array:
        message = f"{lacking} has no GPU kernel, so the rows are copied to the CPU"
        warnings.warn(message, stacklevel=stacklevel)
        return x.to_host(x.array).astype(self.dtype, copy=False)

    def _on_gpu(self, x: GpuArray, wants_margins: bool) -> tuple[Any, Any]:
        matrix, rows = x.cast(x.array, self.dtype), len(x.array)
        if self._gpu is None:
            device = matrix.__dlpack_device__()[1]
            self._gpu = _native.CudaPredictor(self._decode(), self._input_type, device)
        shape = self._margin_shape if wants_margins else self._score_shape
        scores = x.empty((rows, *shape), self._score_dtype)
        has_labels = self._has_labels and not wants_margins
        labels = x.empty((rows, *self._label_shape), np.int64) if has_labels else None
        if rows:
            scratch = x.empty((rows * self._gpu.scratch_per_row,), np.uint8)
            self._gpu.run(matrix, scores, labels, wants_margins, scratch, x.stream())
        return scores, labels


def on_host(x: Rows, result: Any) -> Any:
    """Return a result for the input `x` as a NumPy array."""
    return x.to_host(result) if isinstance(x, GpuArray) else result


def beside(x: Rows, result: Any) -> Any:
    """Move a result to where the input `x` is. No GPU array holds strings."""
    if not isinstance(x, GpuArray) or result is None:
        return result
    if isinstance(result, list):
        return [beside(x, part) for part in result]
    with x.on_its_device():
        return result if result.dtype.kind in "OU" else x.from_host(result)


def as_rows(x: Any, width: int) -> Any:
    """Return a matrix as it is, and a vector as one row. A width of 0 stands for any."""
    matrix = x[None] if x.ndim == 1 else x
    if matrix.ndim != 2 or (width and matrix.shape[1] != width):
        raise OrtboostError(f"the model takes [rows, {width or 'columns'}], not {list(x.shape)}")
    return matrix


def _decode_leaf_model(decode: Callable[[], _native.Model]) -> _native.Model:
    return _native.leaf_model(decode())


def _row_shape(columns: int) -> tuple[int, ...]:
    return () if columns == 1 else (columns,)


def _fit_offsets(given: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    offsets = np.asarray(given)
    if offsets.dtype.kind not in "biuf":
        raise OrtboostError(f"base_margin must hold numbers, not {offsets.dtype}")
    if offsets.shape not in ((), shape, (*shape, 1)):
        raise OrtboostError(
            f"base_margin must have the margins' shape, {list(shape)}, not {list(offsets.shape)}"
        )
    return np.full(offsets.shape or shape, offsets, np.float64)
