"""Between ONNX nodes and forests: the standard tree operators, and ours."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    defs,
    helper,
    numpy_helper,
)

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._onnx.graphs import ML_DOMAIN, Editor, constants, describe, graphs_in, opset
from ortboost._operators.library import DOMAIN

_READERS = {
    "TreeEnsembleRegressor": _native.read_regressor,
    "TreeEnsembleClassifier": _native.read_classifier,
    "TreeEnsemble": _native.read_ensemble,
}
_TENSOR_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.UINT8)
_OURS = ("ForestRegressor", "ForestClassifier", "ForestRegressorDouble", "ForestClassifierDouble")


def is_tree_node(node: NodeProto) -> bool:
    return node.op_type in _READERS and node.domain == ML_DOMAIN


def is_forest_node(node: NodeProto) -> bool:
    return node.op_type in _OURS and node.domain == DOMAIN


@contextmanager
def _naming(node: NodeProto) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OrtboostError(f"{node.op_type} {describe(node)!r}: {error}") from error


def _require_arity(node: NodeProto, inputs: int) -> None:
    outputs = 2 if "Classifier" in node.op_type else 1
    if len(node.input) != inputs or len(node.output) != outputs:
        raise OrtboostError(
            f"needs {inputs} input(s) and {outputs} output(s), "
            f"not {len(node.input)} and {len(node.output)}"
        )


def _require_types(node: NodeProto) -> None:
    """The readers would take an attribute of another type as absent, and answer without it."""
    declared: Mapping[str, Any] = defs.get_schema(node.op_type, ML_DOMAIN).attributes
    type_name = AttributeProto.AttributeType.Name
    for attribute in node.attribute:
        name, found = attribute.name, type_name(attribute.type)
        if name in declared and found != (expected := type_name(int(declared[name].type))):
            raise OrtboostError(f"{name} must be of type {expected}, not {found}")
        if found == "TENSOR" and attribute.t.data_type not in _TENSOR_TYPES:
            raise OrtboostError(f"{name} must hold float32 or float64 numbers, or uint8 modes")


def _native_value(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INTS:
            return np.asarray(attribute.ints, dtype=np.int64)
        case AttributeProto.FLOATS:
            return np.asarray(attribute.floats, dtype=np.float32)
        case AttributeProto.STRINGS:
            return b",".join(attribute.strings)
        case AttributeProto.TENSOR:
            return np.ascontiguousarray(numpy_helper.to_array(attribute.t))
    return helper.get_attribute_value(attribute)


def string_labels(node: NodeProto) -> list[bytes]:
    return [s for a in node.attribute if a.name == "classlabels_strings" for s in a.strings]


def read_tree_node(node: NodeProto) -> _native.Reading:
    """Read and check a standard tree node. String labels are read as 0, 1, 2 and so on."""
    with _naming(node):
        _require_arity(node, inputs=1)
        _require_types(node)
        attributes = {attribute.name: _native_value(attribute) for attribute in node.attribute}
        if labels := string_labels(node):
            attributes["classlabels_int64s"] = np.arange(len(labels), dtype=np.int64)
        return _READERS[node.op_type](attributes)


def stored_forest(node: NodeProto, tensors: Mapping[str, TensorProto]) -> _native.Forest:
    """Decode and check the forest of one of our nodes, given the constants that it can see."""
    with _naming(node):
        _require_arity(node, inputs=2)
        tensor = tensors.get(node.input[1])
        if tensor is None or tensor.data_type != TensorProto.UINT8:
            raise OrtboostError("the forest must be a uint8 initializer that is not a graph input")
        forest = _native.Forest.decode(numpy_helper.to_array(tensor))
        if bool(forest.labels) != ("Classifier" in node.op_type):
            raise OrtboostError("the stored forest is not of this kind")
        return forest


def forests_in(graph: GraphProto) -> Iterator[tuple[NodeProto, _native.Forest]]:
    """Yield every tree operator of either kind with its forest, those of subgraphs included."""
    for inner in graphs_in(graph):
        tensors = constants(inner)
        for node in inner.node:
            if is_tree_node(node):
                yield node, read_tree_node(node).forest
            elif is_forest_node(node):
                yield node, stored_forest(node, tensors)


def describe_size(forest: _native.Forest) -> str:
    trees = "1 tree" if forest.trees == 1 else f"{forest.trees:,} trees"
    return f"{trees}, {forest.splits:,} split{'s' * (forest.splits != 1)}"


def make_forest_node(
    editor: Editor,
    graph: GraphProto,
    forest: _native.Forest,
    source: str,
    outputs: Sequence[str],
    *,
    name: str,
    double: bool = False,
) -> NodeProto:
    """Store `forest` in `graph`, and return the node that runs it."""
    editor.import_domain(DOMAIN, 1)
    stored = editor.constant(
        graph, f"{outputs[-1]}.forest", np.frombuffer(forest.encode(), np.uint8)
    )
    op_type = ("ForestClassifier" if forest.labels else "ForestRegressor") + "Double" * double
    node = helper.make_node(op_type, [source, stored], outputs, name=name or None, domain=DOMAIN)
    if has_inferred_shapes(editor.model):
        node.attribute.append(helper.make_attribute("score_columns", forest.score_columns))
    return node


def has_inferred_shapes(model: ModelProto) -> bool:
    """Whether ONNX infers the shapes of the model's trees, so that ours may be inferred too.

    Where it does not, exporters declare shapes that are wrong, which inference would contradict.
    """
    return opset(model, ML_DOMAIN) >= 3


def predict(
    forest: _native.Forest, x: NDArray[Any], method: _native.Method = _native.Method.ORACLE
) -> list[NDArray[Any]]:
    """Return the outputs of the forest's node, with float32 scores."""
    scores = np.empty((len(x), forest.score_columns), np.float32)
    labels = np.empty(len(x), np.int64) if forest.labels else None
    input_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    _native.Predictor(forest, input_type, method).run(x, scores, labels, 1)
    return [scores] if labels is None else [labels, scores]
