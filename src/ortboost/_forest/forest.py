"""A tree model called directly, with no ONNX Runtime in between."""

from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ortboost import _passes
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import as_gpu_array
from ortboost._forest.graph_plan import GraphPlan, Output
from ortboost._forest.native_node import Array
from ortboost._onnx.model_files import ModelSource, load_model


class Forest:
    """A tree model for NumPy arrays, with the lowest latency that ortboost offers.

    Calls release the GIL and may overlap. An array of the model's input type is read in place,
    whatever its strides, and other numbers are converted to that type first. Nodes before or after
    the trees run on ONNX Runtime. It can be pickled, and its pickles open in every later release.

    A CuPy or PyTorch array on a GPU is predicted there, and gives an array of the same kind.

    Args:
        model: A path, the bytes of a file, or a `ModelProto`, rewritten or not.
        threads: The most threads that one call uses.
    """

    __module__ = "ortboost"  # Pickles then name no private module.

    def __init__(self, model: ModelSource, *, threads: int = 1) -> None:
        if threads < 1:
            raise OrtboostError(f"threads must be at least 1, not {threads}")
        rewritten = load_model(model)
        _passes.apply(rewritten, _passes.Options(drop_zipmap=True))
        # Protobuf frees the replaced nodes only with their model, so a copy is kept.
        self._model, self._threads = load_model(rewritten), threads
        plan = GraphPlan(self._model, threads)
        self._dtype, self._columns = plan.input_dtype, plan.input_columns
        self._outputs = [plan.function_of(output.name) for output in self._model.graph.output[:2]]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), threads=self._threads), (self._model.SerializeToString(),)

    def predict(self, x: ArrayLike) -> Array:
        """Return the model's first output: labels `[rows]`, or values `[rows, targets]`.

        `x` is a matrix, or a vector for one row.
        """
        return self._run(self._outputs[0], x)

    def predict_proba(self, x: ArrayLike) -> Array:
        """Return a classifier's second output: its scores `[rows, classes]`.

        As in scikit-learn, a `MultiOutputClassifier` gives a list of these.
        """
        if len(self._outputs) < 2:
            raise OrtboostError("this model has one output, which `predict` returns")
        return self._run(self._outputs[1], x)

    def _run(self, output: Output, x: ArrayLike) -> Array:
        if type(x) is np.ndarray or (on_gpu := as_gpu_array(x)) is None:
            return cast(Array, output(self._matrix(x)))
        self._require_castable(on_gpu.dtype)
        with on_gpu.on_its_device():
            on_gpu.array = self._as_rows(on_gpu.cast(on_gpu.array, self._dtype))
            return cast(Array, output(on_gpu))

    def _matrix(self, x: ArrayLike) -> Any:
        matrix = np.asarray(x)
        if matrix.dtype != self._dtype or not matrix.flags.aligned:
            self._require_castable(matrix.dtype)
            matrix = matrix.astype(self._dtype)
        return self._as_rows(matrix)

    def _require_castable(self, dtype: np.dtype[Any]) -> None:
        if not np.can_cast(dtype, self._dtype, "same_kind"):
            raise OrtboostError(f"the model takes {self._dtype}, not {dtype}")

    def _as_rows(self, x: Any) -> Any:
        matrix = x[None] if x.ndim == 1 else x
        if matrix.ndim != 2 or (self._columns and matrix.shape[1] != self._columns):
            columns = self._columns or "columns"
            raise OrtboostError(f"the model takes [rows, {columns}], not {list(x.shape)}")
        return matrix
