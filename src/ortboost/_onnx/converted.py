"""A trainer's model as an ONNX graph: one of our nodes, and at most a look-up after it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ortboost import _native
from ortboost._convert.conventions import Conventions, columns_to_feed, label_table
from ortboost._convert.explanations import (
    EXPLAINING_OUTPUTS,
    SHAP_VALUES,
    export_error,
    parse_outputs,
)
from ortboost._convert.sources import ConvertOptions, TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.column_names import stored_columns
from ortboost._operators.library import DOMAIN

# ONNX Runtime 1.18 opens these.
_OPSET, _IR_VERSION = 18, 8
# The names of all nodes, and of all values that users do not see, start with this.
_OWN = "ortboost."
_STORED = f"{_OWN}forest"
_OUTPUTS = ("prediction", "label", "probabilities", "scores", *EXPLAINING_OUTPUTS)
_ROWS = "rows"


def convert(
    model: Any,
    *,
    inputs: str | None = None,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    categories: Sequence[str] | None = None,
    outputs: Sequence[str] = (),
) -> ModelProto:
    """Return a trained model as ONNX that gives the trainer's answers, on ortboost's operators.

    The outputs are `prediction`, or a classifier's `label` and `probabilities`, in the trainer's
    shapes and precision. An isolation forest also has `scores`, which are its `score_samples`.

    Args:
        model: A fitted model of XGBoost, LightGBM, CatBoost or scikit-learn, or the path or the
            bytes of a file that one of the first three saved.
        inputs: "matrix" gives the one input `X`. "columns" gives an input `[rows, 1]` for each
            feature, under its name. The default is a matrix, unless the model has categories.
        dtype: "float32" or "float64", for the inputs that are numbers. The default is float64 for
            LightGBM, HistGradientBoosting and pipelines, and otherwise float32.
        missing: The value that XGBoost was told to read as missing. Its files do not record it.
        categories: The names of a LightGBM model's category columns, where its file does not tell.
        outputs: Further outputs: "shap_values" and "leaves", which are what `Forest.shap_values`
            and `Forest.apply` return. ONNX Runtime computes them on every run, whichever outputs
            the run asks for. So convert a second file without them for plain predictions.
    """
    added = parse_outputs(outputs)
    source = identify(model, ConvertOptions(inputs, dtype, missing, categories))
    if not isinstance(source, TrainedSource):
        raise OrtboostError(
            "`convert` takes a model of XGBoost, LightGBM, CatBoost or scikit-learn, and this is "
            "none. For an ONNX model, use `rewrite` or `optimize`"
        )
    converted = to_onnx(source)
    add_outputs(converted, added)
    return converted


def to_onnx(source: TrainedSource) -> ModelProto:
    """Convert a source by its own options."""
    chosen = _parse_dtype(source.options.dtype)
    model = source.read(np.float64 if chosen is None else chosen)
    conventions = Conventions.of(model)
    if conventions.has_unpaired_categories:
        raise OrtboostError(
            f"cannot convert {source.name}: it lists categories, but does not tell which columns "
            "they are for. Name the columns that had pandas' category type in training, with "
            "categories= or --categories"
        )
    if conventions.prediction == "margins":
        model = model.until_margins()
    if _takes_matrix(model, source.options.inputs):
        # A float32 would make another category of a large identifier.
        holds_categories = bool(model.category_kinds) and not model.matrix_holds_codes
        default = np.dtype(np.float64) if holds_categories else conventions.default_dtype
        inputs = [_declare("X", chosen or default, [model.column_count])]
        return _Writer(model, inputs, is_matrix=True).finish()
    inputs = _column_inputs(model, chosen or conventions.default_dtype)
    return _Writer(model, inputs, is_matrix=False).finish()


def converted_model(proto: ModelProto) -> _native.Model | None:
    """Return the model of a graph that `convert` wrote, unless something else was added to it."""
    graph = proto.graph
    if not graph.node or not all(node.name.startswith(_OWN) for node in graph.node):
        return None
    inputs, first = [value.name for value in graph.input], graph.node[0]
    stored = next((tensor for tensor in graph.initializer if tensor.name == _STORED), None)
    if stored is None or first.domain != DOMAIN or stored.data_type != TensorProto.UINT8:
        return None
    if set(first.input) != {_STORED, *inputs}:
        return None
    return _native.Model.decode(numpy_helper.to_array(stored))


def add_outputs(proto: ModelProto, outputs: Sequence[str]) -> None:
    """Give a graph that `convert` wrote those of these explaining outputs that it lacks."""
    graph = proto.graph
    for name in [name for name in outputs if name not in explaining_outputs(proto)]:
        if (model := converted_model(proto)) is None:
            raise export_error(name)
        if name == SHAP_VALUES:
            dtype = Conventions.of(model).score_dtype
            op_type = "TableShapValuesDouble" if dtype == np.float64 else "TableShapValues"
            shape = [_native.count_explained_outputs(model), model.column_count + 1]
        else:
            op_type, dtype = "TableLeaves", np.dtype(np.int64)
            shape = [_native.leaf_model(model).score_columns]
        trees = graph.node[0]
        inputs = [_STORED, *(value for value in trees.input if value != _STORED)]
        node = helper.make_node(op_type, inputs, [name], _OWN + name, domain=DOMAIN)
        if trees.op_type.startswith("Forest") or graphs.attribute(trees, "bare_matrix"):
            node.attribute.append(helper.make_attribute("bare_matrix", 1))
        graph.node.append(node)
        graph.output.append(_declare(name, dtype, shape))


def explaining_outputs(proto: ModelProto) -> list[str]:
    """Return the outputs that `add_outputs` gave a graph."""
    nodes = {node.name for node in proto.graph.node}
    names = [output.name for output in proto.graph.output]
    return [name for name in names if name in EXPLAINING_OUTPUTS and _OWN + name in nodes]


def _parse_dtype(dtype: Any) -> np.dtype[Any] | None:
    for known in (np.dtype(np.float32), np.dtype(np.float64)):
        if dtype is not None and dtype in (known.name, known.type, known):
            return known
    if dtype is not None:
        raise OrtboostError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    return None


def _takes_matrix(model: _native.Model, inputs: str | None) -> bool:
    kinds = set(model.category_kinds.values())
    if inputs is None:
        # An estimator that was fitted on a matrix may still treat some numbers as categories.
        is_from_matrix = not model.column_names and not model.matrix_holds_codes
        return not kinds or (kinds == {"number"} and is_from_matrix)
    if inputs not in ("matrix", "columns"):
        raise OrtboostError(f"inputs must be 'matrix' or 'columns', not {inputs!r}")
    if inputs == "matrix" and "text" in kinds and not model.matrix_holds_codes:
        raise OrtboostError("the model has columns of text, which a matrix of numbers cannot hold")
    return inputs == "matrix"


def _column_inputs(model: _native.Model, dtype: np.dtype[Any]) -> list[ValueInfoProto]:
    """A name that an output or an earlier column has gains an underscore at its end."""
    types = {"text": np.dtype(object), "hashed": np.dtype(object), "number": np.dtype(np.float64)}
    kinds, taken = model.category_kinds, set(_OUTPUTS)
    inputs = []
    for position, stored in enumerate(model.column_names or [""] * model.column_count):
        name = stored or f"x{position}"
        while name in taken or (name.startswith(_OWN) and not name.endswith("_")):
            name += "_"
        taken.add(name)
        inputs.append(_declare(name, types[kinds[position]] if position in kinds else dtype, [1]))
    return [inputs[column] for column in columns_to_feed(model)]


def _declare(name: str, dtype: np.dtype[Any], row_shape: Sequence[int]) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element_type, [_ROWS, *row_shape])


class _Writer:
    def __init__(self, model: _native.Model, inputs: list[ValueInfoProto], is_matrix: bool) -> None:
        self._model, self._conventions = model, Conventions.of(model)
        self._inputs, self._is_matrix = inputs, is_matrix
        self._nodes: list[NodeProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._tensors = [numpy_helper.from_array(np.frombuffer(model.encode(), np.uint8), _STORED)]

    def finish(self) -> ModelProto:
        conventions = self._conventions
        self._add_trees()
        first, *second = conventions.output_names
        if conventions.prediction == "labels":
            self._give_labels(first)
        elif conventions.prediction == "second_score":
            position = self._constant("second", np.array(1))
            gathered = self._add("Gather", [f"{_OWN}scores", position], axis=1)
            self._give(first, gathered, conventions.score_dtype, [])
        else:
            self._give_scores(first)
        for name in second:
            self._give_scores(name)

        # An input that stands in for an ignored column is declared only in its own place.
        ignored = () if self._is_matrix else conventions.ignored_columns
        inputs = [value for column, value in enumerate(self._inputs) if column not in ignored]
        graph = helper.make_graph(
            self._nodes, conventions.trainer or "model", inputs, self._outputs, self._tensors
        )
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(DOMAIN, 1)]
        proto = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="ortboost"
        )
        if (names := self._model.column_names) and all(names):
            fed = columns_to_feed(self._model)
            in_order = fed if self._is_matrix else sorted(set(fed))
            stored_columns(proto, store=[names[column] for column in in_order])
        return proto

    def _add_trees(self) -> None:
        model, names = self._model, [value.name for value in self._inputs]
        attributes: dict[str, Any] = {}
        if self._is_matrix and model.has_gpu_kernel:
            family, inputs = "Forest", [*names, _STORED]
        else:
            family, inputs = "Table", [_STORED, *names]
            attributes |= {"bare_matrix": 1} if self._is_matrix else {}
        if model.label_columns <= 1:
            attributes["score_columns"] = 0 if model.scores_are_vector else model.score_columns
        kind = "Classifier" if model.label_columns else "Regressor"
        suffix = "Double" if self._conventions.score_dtype == np.float64 else ""
        outputs = [f"{_OWN}labels", f"{_OWN}scores"] if model.label_columns else [f"{_OWN}scores"]
        self._nodes.append(
            helper.make_node(
                family + kind + suffix, inputs, outputs, f"{_OWN}trees", domain=DOMAIN, **attributes
            )
        )

    def _give_scores(self, name: str) -> None:
        shape = [] if self._model.scores_are_vector else [self._model.score_columns]
        self._give(name, f"{_OWN}scores", self._conventions.score_dtype, shape)

    def _give_labels(self, name: str) -> None:
        labels, dtype, columns = f"{_OWN}labels", np.dtype(np.int64), self._model.label_columns
        if (table := label_table(self._model)) is not None:
            labels = self._add("Gather", [self._constant("classes", table), labels])
            dtype = table.dtype
        is_column = columns == 1 and self._conventions.labels_are_column
        if is_column:
            labels = self._add("Unsqueeze", [labels, self._constant("axis", np.array([1]))])
        self._give(name, labels, dtype, [columns] if is_column or columns > 1 else [])

    def _give(self, name: str, value: str, dtype: np.dtype[Any], row_shape: list[int]) -> None:
        """Rename a value that no node reads, and make it the graph's next output."""
        for node in self._nodes:
            node.output[:] = [name if output == value else output for output in node.output]
        self._outputs.append(_declare(name, dtype, row_shape))

    def _add(self, op_type: str, inputs: list[str], **attributes: Any) -> str:
        name = f"{_OWN}{op_type.lower()}"
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, value: NDArray[Any]) -> str:
        self._tensors.append(numpy_helper.from_array(value, _OWN + name))
        return _OWN + name
