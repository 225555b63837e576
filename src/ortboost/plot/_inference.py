"""Finding the types and shapes that a drawing shows."""

import copy

import onnx
from google.protobuf.message import EncodeError
from onnx import helper

Drawable = onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto

# ONNX infers nothing for these operators, which open most scikit-learn pipelines, and so nothing
# after them. For the length of the inference, a standard operator with the same effect on types
# takes the place of each.
_TO_FLOAT = ("Cast", [helper.make_attribute("to", onnx.TensorProto.FLOAT)])
_STAND_INS = {"Imputer": ("Identity", []), "Normalizer": _TO_FLOAT, "Scaler": _TO_FLOAT}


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
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        EncodeError,
        ValueError,
    ):
        # An invalid model, or one past protobuf's 2 GB, is drawn with the types that it declares.
        return model.graph


def _infer(model: onnx.ModelProto) -> onnx.ModelProto:
    originals = {
        position: node
        for position, node in enumerate(model.graph.node)
        if node.domain == "ai.onnx.ml" and node.op_type in _STAND_INS
    }
    if originals:
        model = copy.deepcopy(model)
        if all(opset.domain for opset in model.opset_import):
            model.opset_import.add(domain="", version=18)
    for position, node in originals.items():
        op_type, attributes = _STAND_INS[node.op_type]
        model.graph.node[position].CopyFrom(
            onnx.NodeProto(
                op_type=op_type, input=node.input, output=node.output, attribute=attributes
            )
        )
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for position, node in originals.items():
        model.graph.node[position].CopyFrom(node)
    return model
