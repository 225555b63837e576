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
    TypeProto,
    defs,
    helper,
    numpy_helper,
)

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._onnx.graphs import ML_DOMAIN, Editor, constants, describe, graphs_in, nodes_in, opset
from ortboost._onnx.model_files import load_model
from ortboost._operators.library import DOMAIN

_STANDARD = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")
_TENSOR_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.UINT8)
_OURS = {
    f"{family}{kind}{suffix}"
    for family in ("Forest", "Table")
    for kind in ("Regressor", "Classifier")
    for suffix in ("", "Double")
}


def is_tree_node(node: NodeProto) -> bool:
    return node.op_type in _STANDARD and node.domain == ML_DOMAIN


def is_forest_node(node: NodeProto) -> bool:
    return node.op_type in _OURS and node.domain == DOMAIN


def is_table_node(node: NodeProto) -> bool:
    """Whether one of our nodes takes its stored model and then columns, and not a matrix first."""
    return node.op_type.startswith("Table")


def stored_input(node: NodeProto) -> str:
    """Return the name of the stored model of one of our nodes."""
    return str(node.input[0 if is_table_node(node) else 1])


def data_inputs(node: NodeProto) -> list[str]:
    """Return the inputs of a tree operator of any kind, without a stored model."""
    return list(node.input[1:] if is_table_node(node) else node.input[:1])


def score_type(node: NodeProto) -> int:
    """Return the element type of the scores of one of our nodes."""
    return TensorProto.DOUBLE if node.op_type.endswith("Double") else TensorProto.FLOAT


def table_number_type(model: _native.Model, inputs: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """Return the type in which a Table node joins its inputs' numbers, as table_kernel.cc does."""
    categories = model.category_kinds if len(inputs) == model.column_count else {}
    numbers = {t for place, t in enumerate(inputs) if place not in categories and t.kind != "O"}
    return np.result_type(np.float32, *numbers)


def output_types(node: NodeProto, model: _native.Model) -> dict[str, TypeProto]:
    """Return the types and shapes of the outputs of one of our nodes, by name."""
    *labels, scores = node.output
    label_type = helper.make_tensor_type_proto(TensorProto.INT64, [None, *label_shape(model)])
    scores_type = helper.make_tensor_type_proto(score_type(node), [None, *score_shape(model)])
    return dict.fromkeys(labels, label_type) | {scores: scores_type}


def score_shape(model: _native.Model) -> tuple[int, ...]:
    """Return the shape of one row's scores."""
    return () if model.scores_are_vector else (model.score_columns,)


def label_shape(model: _native.Model) -> tuple[int, ...]:
    """Return the shape of one row's labels."""
    return () if model.label_columns == 1 else (model.label_columns,)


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
            return attribute.strings[:]
        case AttributeProto.TENSOR:
            return np.ascontiguousarray(numpy_helper.to_array(attribute.t))
    return helper.get_attribute_value(attribute)


def string_labels(node: NodeProto) -> list[bytes]:
    return [s for a in node.attribute if a.name == "classlabels_strings" for s in a.strings]


def read_tree_node(
    node: NodeProto,
    *,
    corrections: bool = True,
    input_type: int = TensorProto.UNDEFINED,
    expects_float64_scores: bool = False,
) -> _native.Verdict:
    """Read a standard tree node, and decide whether it is replaced, corrected or left."""
    with _naming(node):
        _require_arity(node, inputs=1)
        _require_types(node)
        attributes = {attribute.name: _native_value(attribute) for attribute in node.attribute}
        return _native.judge_node(
            node.op_type, attributes, corrections, input_type, expects_float64_scores
        )


def stored_forest(node: NodeProto, tensors: Mapping[str, TensorProto]) -> _native.Model:
    """Decode and check the forest of one of our nodes, given the constants that it can see."""
    with _naming(node):
        _require_arity(node, inputs=max(len(node.input), 2) if is_table_node(node) else 2)
        tensor = tensors.get(stored_input(node))
        if tensor is None or tensor.data_type != TensorProto.UINT8:
            raise OrtboostError("the forest must be a uint8 initializer that is not a graph input")
        forest = _native.Model.decode(numpy_helper.to_array(tensor))
        if bool(forest.labels) != ("Classifier" in node.op_type):
            raise OrtboostError("the stored forest is not of this kind")
        return forest


def is_one_plain_tree(node: NodeProto, model: _native.Model) -> bool:
    """Whether one of our nodes holds a single float32 tree, as an ONNX node would."""
    is_float64 = score_type(node) == TensorProto.DOUBLE or model.needs_float64_input
    is_oracle = any(a.name == "oracle" and a.i for a in node.attribute)
    if is_float64 or is_oracle or is_table_node(node):
        return False
    return model.trees == 1 and _native.OnnxForm.can_hold(model)


def forests_in(graph: GraphProto) -> Iterator[tuple[NodeProto, _native.Model]]:
    """Yield every tree operator of either kind with its forest, those of subgraphs included."""
    for inner in graphs_in(graph):
        tensors = constants(inner)
        for node in inner.node:
            if is_tree_node(node):
                yield node, read_tree_node(node).model
            elif is_forest_node(node):
                yield node, stored_forest(node, tensors)


def on_plain_walk(model: ModelProto) -> ModelProto:
    """Return a copy in which our nodes run the oracle, which shares no code with the kernels."""
    copy = load_model(model)
    for node in filter(is_forest_node, nodes_in(copy.graph.node)):
        if all(attribute.name != "oracle" for attribute in node.attribute):
            node.attribute.append(helper.make_attribute("oracle", 1))
    return copy


def describe_size(forest: _native.Model) -> str:
    trees = "1 tree" if forest.trees == 1 else f"{forest.trees:,} trees"
    return f"{trees}, {forest.splits:,} split{'s' * (forest.splits != 1)}"


def make_forest_node(
    editor: Editor,
    graph: GraphProto,
    forest: _native.Model,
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
    suffix = "Double" if double else ""
    op_type = ("ForestClassifier" if forest.labels else "ForestRegressor") + suffix
    node = helper.make_node(op_type, [source, stored], outputs, name=name or None, domain=DOMAIN)
    if has_inferred_shapes(editor.model) and forest.label_columns <= 1:
        columns = 0 if forest.scores_are_vector else forest.score_columns
        node.attribute.append(helper.make_attribute("score_columns", columns))
    return node


def make_table_node(
    editor: Editor,
    graph: GraphProto,
    forest: _native.Model,
    sources: Sequence[str],
    outputs: Sequence[str],
    *,
    name: str,
    double: bool = False,
) -> NodeProto:
    """The same for a forest that reads the columns of several inputs, or looks categories up."""
    node = make_forest_node(editor, graph, forest, sources[0], outputs, name=name, double=double)
    node.input[:] = [stored_input(node), *sources]
    node.op_type = node.op_type.replace("Forest", "Table")
    return node


def has_inferred_shapes(model: ModelProto) -> bool:
    """Whether ONNX infers the shapes of the model's trees, so that ours may be inferred too.

    Where it does not, exporters declare shapes that are wrong, which inference would contradict.
    """
    return opset(model, ML_DOMAIN) >= 3


def predict(model: _native.Model, x: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the outputs of the model's node, with float32 scores."""
    scores = np.empty((len(x), *score_shape(model)), np.float32)
    labels = np.empty((len(x), *label_shape(model)), np.int64) if model.labels else None
    _native.Predictor(model, helper.np_dtype_to_tensor_dtype(x.dtype)).run(x, scores, labels)
    return [scores] if labels is None else [labels, scores]
