"""One of our nodes, run without ONNX Runtime."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native
from ortboost._forest.gpu_arrays import GpuArray
from ortboost._passes.trees.nodes import label_shape, score_shape, score_type

Array = NDArray[Any]


class NativeNode:
    """Runs a node's model on a NumPy array, or on the GPU that holds an array.

    Args:
        stored: The model's stored form, which is far smaller. It is kept in case a GPU needs it.
        input_type: The ONNX type in which the trees see the input.
    """

    def __init__(
        self,
        node: NodeProto,
        model: _native.Model,
        stored: TensorProto,
        input_type: int,
        threads: int,
    ) -> None:
        self._run = _native.Predictor(model, input_type, threads=threads).run
        self._input_type = input_type
        self._input_dtype = helper.tensor_dtype_to_np_dtype(input_type)
        self._score_dtype = helper.tensor_dtype_to_np_dtype(score_type(node))
        self._score_shape = score_shape(model)
        self._label_shape = label_shape(model)
        self._has_labels = model.label_columns > 0
        self._stored = stored
        self._gpu: _native.CudaPredictor | None = None

    def labels(self, x: Array | GpuArray) -> Any:
        if not isinstance(x, np.ndarray):
            return self._on_gpu(x)[0]
        labels = np.empty((len(x), *self._label_shape), np.int64)
        self._run(x.astype(self._input_dtype, copy=False), None, labels)
        return labels

    def scores(self, x: Array | GpuArray) -> Any:
        if not isinstance(x, np.ndarray):
            return self._on_gpu(x)[-1]
        scores = np.empty((len(x), *self._score_shape), self._score_dtype)
        self._run(x.astype(self._input_dtype, copy=False), scores, None)
        return scores

    def outputs(self, x: Array | GpuArray) -> list[Any]:
        """Return the labels, if there are any, and the scores."""
        if not isinstance(x, np.ndarray):
            return self._on_gpu(x)
        if not self._has_labels:
            return [self.scores(x)]
        labels = np.empty((len(x), *self._label_shape), np.int64)
        scores = np.empty((len(x), *self._score_shape), self._score_dtype)
        self._run(x.astype(self._input_dtype, copy=False), scores, labels)
        return [labels, scores]

    def _on_gpu(self, x: GpuArray) -> list[Any]:
        matrix, rows = x.cast(x.array, self._input_dtype), len(x.array)
        if self._gpu is None:
            device = matrix.__dlpack_device__()[1]
            model = _native.Model.decode(numpy_helper.to_array(self._stored))
            self._gpu = _native.CudaPredictor(model, self._input_type, device)
        scores = x.empty((rows, *self._score_shape), self._score_dtype)
        labels = x.empty((rows, *self._label_shape), np.int64) if self._has_labels else None
        if rows:
            scratch = x.empty((rows * self._gpu.scratch_per_row,), np.uint8)
            self._gpu.run(matrix, scores, labels, scratch, x.stream())
        return [scores] if labels is None else [labels, scores]
