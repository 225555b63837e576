"""The operators that move or fill elements."""

import numpy as np
from onnx import AttributeProto, TensorProto

from ortboost._operators.spec import Attribute, Call, OperatorSpec, Parameter, type_name


def _rotary(call: Call) -> list[str]:
    graph = call.graph
    if call.inputs[1:] and graph.opset >= 13:
        first, second = graph.add_many("Split", 2, *call.inputs, axis=-1)
    else:
        halves = {"num_outputs": 2} if graph.opset >= 18 else {}
        first, second = graph.add_many("Split", 2, call.inputs[0], axis=-1, **halves)
    if call.attributes["side"] == "right":
        return [graph.add("Concat", graph.add("Neg", second), first, axis=-1)]
    return [graph.add("Concat", second, graph.add("Neg", first), axis=-1)]


def _tri_matrix(call: Call) -> list[str]:
    graph, (shape, values) = call.graph, call.inputs
    graph.require_opset(11, "Range")
    zero, one, two = (graph.constant(index, np.int64) for index in range(3))
    lower, diagonal, upper = (graph.add("Gather", values, index) for index in (zero, one, two))
    rows, columns = (
        graph.add("Range", zero, graph.add("Gather", shape, axis), one) for axis in (zero, one)
    )
    rows = graph.add("Reshape", rows, graph.constant([-1, 1], np.int64))
    rest = graph.add("Where", graph.add("Equal", rows, columns), diagonal, lower)
    return [graph.add("Where", graph.add("Less", rows, columns), upper, rest)]


def _transpose_cast(name: str, source: int, target: int) -> OperatorSpec:
    def decompose(call: Call) -> list[str]:
        transposed = call.graph.add("Transpose", *call.inputs, perm=[1, 0])
        return [call.graph.add("Cast", transposed, to=target)]

    return OperatorSpec(
        name,
        f"Transposes a matrix of any size and casts it to {type_name(target)}.",
        (Parameter("X", source, "shape (m, n)"),),
        (Parameter("Z", target, "shape (n, m)"),),
        decompose,
        types=(),
    )


SPECS = (
    OperatorSpec(
        "Rotary",
        "Swaps the halves `X1` and `X2` of the last axis, and negates one.",
        (
            Parameter("X", "T", "shape (..., 2h)"),
            Parameter("splits", TensorProto.INT64, "must be [h, h]", "optional"),
        ),
        (Parameter("Z", "T", "the shape of X"),),
        _rotary,
        (
            Attribute(
                "side",
                AttributeProto.STRING,
                "`left` gives `[X2, -X1]`, and `right` gives `[-X2, X1]`",
                required=True,
                choices=("left", "right"),
            ),
        ),
    ),
    OperatorSpec(
        "TriMatrix",
        "A matrix with one value below the diagonal, one on it and one above it.",
        (
            Parameter("shape", TensorProto.INT64, "[rows, columns]"),
            Parameter("cst", "T", "[lower, diagonal, upper]"),
        ),
        (Parameter("Z", "T", "shape (rows, columns)"),),
        _tri_matrix,
    ),
    _transpose_cast("Transpose2DCastFP16", TensorProto.FLOAT, TensorProto.FLOAT16),
    _transpose_cast("Transpose2DCast16", TensorProto.FLOAT, TensorProto.FLOAT16),
    _transpose_cast("Transpose2DCastFP32", TensorProto.FLOAT16, TensorProto.FLOAT),
    _transpose_cast("Transpose2DCast32", TensorProto.FLOAT16, TensorProto.FLOAT),
)
