"""Finding the types and shapes that a drawing shows."""

from collections.abc import Iterator
from contextlib import suppress

import onnx
from google.protobuf.message import EncodeError
from onnx import TensorProto, helper, version_converter

from ortboost._onnx.graphs import constants, graphs_in, opset
from ortboost._onnx.model_files import load_model
from ortboost._passes.inference import with_stand_ins
from ortboost._passes.trees.nodes import output_types, string_labels
from ortboost.plot._forests import forest_of

Drawable = onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto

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
        return _infer(model)
    except _FAILURES:
        # An invalid model, or one past protobuf's 2 GB, is drawn with the types that it declares.
        return model.graph


def _infer(model: onnx.ModelProto) -> onnx.GraphProto:
    """Infer with stand-in nodes, and declare what that finds in a copy with the real ones."""
    typed = load_model(model)
    typed.graph.value_info.extend(_forest_results(model.graph))
    inferred = onnx.shape_inference.infer_shapes(with_stand_ins(typed), data_prop=True)
    _follow_computed_shapes(inferred)
    for graph, found in zip(graphs_in(typed.graph), graphs_in(inferred.graph), strict=True):
        graph.ClearField("value_info")
        graph.value_info.extend(found.value_info)
        # Not strictly, since the stand-ins add a last input to the main graph.
        values, results = (*graph.output, *graph.input), (*found.output, *found.input)
        for value, result in zip(values, results, strict=False):
            value.CopyFrom(result)
    return typed.graph


def _forest_results(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    """ONNX has no rule for our forests, nor a whole one for the first version of its own."""
    declared = {value.name for value in (*graph.value_info, *graph.output)}
    tensors = constants(graph)
    for node in graph.node:
        forest = forest_of(node, tensors)
        if forest is None or node.op_type == "TreeEnsemble":
            continue
        types = output_types(node, forest)
        if string_labels(node):
            types[node.output[0]].tensor_type.elem_type = TensorProto.STRING
        for name, value_type in types.items():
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
