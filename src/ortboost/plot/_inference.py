"""Finding the types and shapes that a drawing shows."""

import copy
from collections.abc import Iterator
from contextlib import suppress

import onnx
from google.protobuf.message import EncodeError
from onnx import TensorProto, helper, version_converter

from ortboost._onnx.graphs import constants, opset
from ortboost._passes.trees.nodes import string_labels
from ortboost.plot._forests import forest_of

Drawable = onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto

# ONNX infers nothing for these operators, which open most scikit-learn pipelines, and so nothing
# after them. For the length of the inference, a standard operator with the same effect on types
# takes the place of each.
_TO_FLOAT = ("Cast", [helper.make_attribute("to", onnx.TensorProto.FLOAT)])
_STAND_INS = {"Imputer": ("Identity", []), "Normalizer": _TO_FLOAT, "Scaler": _TO_FLOAT}
# From this opset on, ONNX follows a shape that nodes compute into the Reshape that takes it.
_FOLLOWS_COMPUTED_SHAPES = 14
_FAILURES = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    EncodeError,
    ValueError,
)


def typed_graph(model: Drawable) -> onnx.GraphProto:
    """The graph, with whatever types and shapes can be inferred. `model` is not changed."""
    if isinstance(model, onnx.FunctionProto):
        return onnx.GraphProto(
            node=model.node,
            input=[onnx.ValueInfoProto(name=name) for name in model.input],
            output=[onnx.ValueInfoProto(name=name) for name in model.output],
            value_info=model.value_info,
        )
    if isinstance(model, onnx.GraphProto):
        model = helper.make_model(model)
    try:
        return _infer(model).graph
    except _FAILURES:
        # An invalid model, or one past protobuf's 2 GB, is drawn with the types that it declares.
        return model.graph


def _infer(model: onnx.ModelProto) -> onnx.ModelProto:
    originals = {
        position: node
        for position, node in enumerate(model.graph.node)
        if node.domain == "ai.onnx.ml" and node.op_type in _STAND_INS
    }
    forest_results = list(_forest_results(model.graph))
    if originals or forest_results:
        model = copy.deepcopy(model)
        model.graph.value_info.extend(forest_results)
        if not opset(model, ""):
            model.opset_import.add(domain="", version=18)
    for position, node in originals.items():
        op_type, attributes = _STAND_INS[node.op_type]
        model.graph.node[position].CopyFrom(
            onnx.NodeProto(
                op_type=op_type, input=node.input, output=node.output, attribute=attributes
            )
        )
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    _follow_computed_shapes(model)
    for position, node in originals.items():
        model.graph.node[position].CopyFrom(node)
    return model


def _forest_results(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    """ONNX has no rule for our forests, nor a whole one for the first version of its own."""
    declared = {value.name for value in (*graph.value_info, *graph.output)}
    tensors = constants(graph)
    for node in graph.node:
        forest = forest_of(node, tensors)
        if forest is None or node.op_type == "TreeEnsemble":
            continue
        score_type = TensorProto.DOUBLE if node.op_type.endswith("Double") else TensorProto.FLOAT
        label_type = TensorProto.STRING if string_labels(node) else TensorProto.INT64
        types = [
            helper.make_tensor_type_proto(label_type, [None]),
            helper.make_tensor_type_proto(score_type, [None, forest.score_columns]),
        ]
        for name, value_type in zip(node.output, types[-len(node.output) :], strict=True):
            if name not in declared:
                yield helper.make_value_info(name, value_type)


def _follow_computed_shapes(model: onnx.ModelProto) -> None:
    """Take the shapes of an older model, such as most transformers, from a converted copy."""
    is_old = 0 < opset(model, "") < _FOLLOWS_COMPUTED_SHAPES
    shaped = {v.name for v in model.graph.value_info if v.type.tensor_type.HasField("shape")}
    reshaped = {name for n in model.graph.node if n.op_type == "Reshape" for name in n.output}
    if is_old and reshaped - shaped:
        with suppress(*_FAILURES, RuntimeError, version_converter.ConvertError):
            onnx.checker.check_model(model)  # The converter trusts its input.
            converted = version_converter.convert_version(model, _FOLLOWS_COMPUTED_SHAPES)
            found = onnx.shape_inference.infer_shapes(converted, data_prop=True).graph.value_info
            model.graph.ClearField("value_info")
            model.graph.value_info.extend(found)
