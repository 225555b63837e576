"""A tree model called directly, with no ONNX Runtime in between."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native, _passes
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import GpuArray, as_gpu_array
from ortboost._forest.tail import Array, compile_tail
from ortboost._onnx import graphs
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._passes.decisions import Outcome
from ortboost._passes.trees.nodes import is_forest_node, stored_forest

_Output = Callable[[Any], Any]  # Of an Array or a GpuArray.


class Forest:
    """A tree model for NumPy arrays, with the lowest latency that ortboost offers.

    Calls release the GIL and may overlap. An array of the model's input type is read in place,
    whatever its strides; other numbers are converted to that type first. The trees must read the
    model's one input directly: a pipeline with preprocessing needs `InferenceSession`.

    A CuPy or PyTorch array on a GPU is predicted there, and gives an array of the same kind.

    Args:
        model: A path, the bytes of a file, or a `ModelProto`, rewritten or not.
        threads: The most threads that one call uses.
    """

    def __init__(self, model: ModelSource, *, threads: int = 1) -> None:
        if threads < 1:
            raise OrtboostError(f"threads must be at least 1, not {threads}")
        proto = load_model(model)
        for decision in _passes.apply(proto, _passes.Options(drop_zipmap=True)):
            if decision.outcome == Outcome.LEFT:
                raise OrtboostError(
                    f"only ONNX Runtime can run {decision.node!r}: {decision.detail}"
                )
        compiler = _Compiler(proto, threads)
        self._dtype, self._columns = compiler.input_dtype, compiler.input_columns
        self._outputs = [compiler.compile(output.name) for output in proto.graph.output]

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

    def _run(self, output: _Output, x: ArrayLike) -> Array:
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


class _Trees:
    """One forest node."""

    def __init__(
        self, node: NodeProto, forest: _native.Forest, input_type: int, threads: int
    ) -> None:
        self._run = _native.Predictor(forest, input_type, _native.Method.AUTOMATIC).run
        self._dtype = helper.tensor_dtype_to_np_dtype(input_type)
        self._score_dtype = np.dtype(np.float64 if node.op_type.endswith("Double") else np.float32)
        self._columns, self._has_labels = forest.score_columns, bool(forest.labels)
        self._threads = threads
        self._forest, self._input_type = forest, input_type
        self._gpu: _native.CudaPredictor | None = None

    def __call__(self, x: Array | GpuArray) -> tuple[Any, ...]:
        if not isinstance(x, np.ndarray):
            return self._on_gpu(x)
        scores = np.empty((len(x), self._columns), self._score_dtype)
        labels = np.empty(len(x), np.int64) if self._has_labels else None
        self._run(
            x if x.dtype == self._dtype else x.astype(self._dtype), scores, labels, self._threads
        )
        return (scores,) if labels is None else (labels, scores)

    def _on_gpu(self, x: GpuArray) -> tuple[Any, ...]:
        matrix, rows = x.cast(x.array, self._dtype), len(x.array)
        if self._gpu is None:
            device = matrix.__dlpack_device__()[1]
            self._gpu = _native.CudaPredictor(self._forest, self._input_type, device)
        scores = x.empty((rows, self._columns), self._score_dtype)
        labels = x.empty((rows,), np.int64) if self._has_labels else None
        if rows:
            scratch = x.empty((rows * self._gpu.scratch_per_row,), np.uint8)
            self._gpu.run(matrix, scores, labels, scratch, x.stream())
        return (scores,) if labels is None else (labels, scores)


class _Compiler:
    """Turns each output of a rewritten model into a function of the input."""

    def __init__(self, model: ModelProto, threads: int) -> None:
        graphs.sort_nodes(model.graph)
        self._model, self._constants = model, graphs.constants(model.graph)
        self._producers = graphs.producers(model.graph.node)
        inputs = [value for value in model.graph.input if value.name not in self._constants]
        nodes = [node for node in model.graph.node if is_forest_node(node)]
        if not nodes:
            raise OrtboostError("the model's main graph has no tree ensemble")
        if len(inputs) != 1:
            raise OrtboostError(f"the model has {len(inputs)} inputs: use InferenceSession")
        self._input = inputs[0]
        tensor = self._input.type.tensor_type
        if not tensor.elem_type:
            raise OrtboostError(f"the input {self._input.name!r} is not a tensor")
        self.input_dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self.input_columns: int = tensor.shape.dim[1].dim_value if len(tensor.shape.dim) > 1 else 0

        self._trees: dict[str, tuple[_Trees, int]] = {}
        self._types: dict[str, int] = {self._input.name: tensor.elem_type}
        for node in nodes:
            forest = stored_forest(node, self._constants)
            trees = _Trees(node, forest, self._type_read(node.input[0]), threads)
            self._trees |= {name: (trees, index) for index, name in enumerate(node.output)}
            double = node.op_type.endswith("Double")
            self._types[node.output[0]] = TensorProto.INT64
            self._types[node.output[-1]] = TensorProto.DOUBLE if double else TensorProto.FLOAT

    def _type_read(self, name: str) -> int:
        """Return the type in which trees see the input, through at most one Cast."""
        node = self._producers.get(name := self._alias(name))
        if name == self._input.name:
            return int(self._input.type.tensor_type.elem_type)
        if (
            node
            and graphs.is_standard(node, "Cast")
            and self._alias(node.input[0]) == self._input.name
        ):
            return int(graphs.attribute(node, "to"))
        step = node.op_type if node else "a constant"
        raise OrtboostError(f"the trees read the output of {step}: use InferenceSession")

    def _alias(self, name: str) -> str:
        """Skip the nodes that change nothing, which exporters leave around their trees."""
        casts = set()
        source = name
        while (node := self._producers.get(source)) and self._keeps_values(node):
            casts.add(graphs.attribute(node, "to"))
            source = node.input[0]
            if casts <= {None, self._types.get(source)}:
                name = source
        return name

    def _keeps_values(self, node: NodeProto) -> bool:
        if graphs.is_standard(node, "Mul") and (factor := self._constants.get(node.input[1])):
            return numpy_helper.to_array(factor).tolist() in (1, [1])
        return graphs.is_standard(node, "Identity", "Cast")

    def compile(self, output: str) -> _Output:
        if (name := self._alias(output)) in self._trees:
            trees, index = self._trees[name]
            return lambda x: trees(x)[index]
        node = self._producers.get(name)
        is_lookup = node and graphs.is_standard(node, "Gather") and not node.attribute
        if node and is_lookup and node.input[0] in self._constants and node.input[1] in self._trees:
            labels = numpy_helper.to_array(self._constants[node.input[0]])
            indices = self.compile(node.input[1])
            return lambda x: _beside(x, labels[_on_host(x, indices(x))])
        return self._with_tail(name)

    def _with_tail(self, output: str) -> _Output:
        needed, tail = {output}, []
        for node in reversed(self._model.graph.node):
            if not needed.isdisjoint(node.output) and not is_forest_node(node):
                needed.update(graphs.names_read(node))
                tail.append(node)
        sources = {name: source for name, source in self._trees.items() if name in needed}
        inputs = [
            helper.make_empty_tensor_value_info(name) for name in (self._input.name, *sources)
        ]
        tensors = [tensor for tensor in self._model.graph.initializer if tensor.name in needed]
        result = helper.make_empty_tensor_value_info(output)
        graph = helper.make_graph(tail[::-1], "tail", inputs, [result], tensors)
        opsets, functions = self._model.opset_import, self._model.functions
        run_tail = compile_tail(helper.make_model(graph, opset_imports=opsets, functions=functions))
        forests, input_name = {trees for trees, _ in sources.values()}, self._input.name
        reads_input, dtype = input_name in needed, self.input_dtype

        def run(x: Array | GpuArray) -> Any:
            matrix = x if isinstance(x, np.ndarray) else x.array
            if not len(matrix):  # The evaluator cannot reshape an empty array.
                return _beside(x, run(np.zeros((1, matrix.shape[1]), dtype))[:0])
            outputs = {trees: [_on_host(x, part) for part in trees(x)] for trees in forests}
            feeds = {name: outputs[trees][index] for name, (trees, index) in sources.items()}
            if reads_input:
                feeds[input_name] = _on_host(x, matrix)
            return _beside(x, run_tail(feeds))

        return run


def _on_host(x: Array | GpuArray, result: Any) -> Any:
    return result if isinstance(x, np.ndarray) else x.to_host(result)


def _beside(x: Array | GpuArray, result: Any) -> Any:
    """Move a result to where the input is. No GPU array holds strings."""
    if isinstance(x, np.ndarray):
        return result
    if isinstance(result, list):
        return [_beside(x, part) for part in result]
    return result if result.dtype.kind in "OU" else x.from_host(result)
