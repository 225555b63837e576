"""The operators that scatter into zeros."""

import numpy as np
from onnx import AttributeProto, TensorProto

from ortboost._operators.graph import Graph
from ortboost._operators.spec import Attribute, Call, OperatorSpec, Parameter

_REDUCTION = Attribute(
    "reduction",
    AttributeProto.STRING,
    "how an update meets what is there: `add`, `mul`, `min`, `max`, or `none` to replace it",
    default="add",
    choices=("add", "mul", "min", "max", "none"),
)


def _into_zeros(graph: Graph, reduction: str, shape: str, indices: str, updates: str) -> list[str]:
    first_opset = {"none": 11, "add": 16, "mul": 16, "min": 18, "max": 18}[reduction]
    graph.require_opset(first_opset, f"ScatterND with the reduction '{reduction}'")
    attributes = {} if reduction == "none" else {"reduction": reduction}
    zeros = graph.add("ConstantOfShape", shape)
    return [graph.add("ScatterND", zeros, indices, updates, **attributes)]


def _scatter(call: Call) -> list[str]:
    return _into_zeros(call.graph, call.attributes["reduction"], *call.inputs)


def _masked_scatter(call: Call) -> list[str]:
    graph, (shape, indices, updates) = call.graph, call.inputs
    reduction = call.attributes["reduction"]
    masked = graph.add("Equal", indices, graph.constant(call.attributes["maskedValue"], np.int64))
    if reduction == "none":
        # Sending zeros to row 0, which changes nothing under the other reductions, would erase it.
        kept = graph.add("Reshape", graph.add("Not", masked), graph.constant([-1], np.int64))
        indices, updates = (
            graph.add("Compress", graph.add("Flatten", tensor, axis=-1), kept, axis=0)
            for tensor in (indices, updates)
        )
    else:
        indices = graph.add("Where", masked, graph.constant(0, np.int64), indices)
        updates = graph.add("Where", masked, graph.constant(0), updates)
    return _into_zeros(graph, reduction, shape, indices, updates)


SPECS = (
    OperatorSpec(
        "ScatterNDOfShape",
        "`ScatterND` into zeros. Updates apply in the order given, so sums are reproducible. "
        "A negative index counts from the end, and one out of range is an error.",
        (
            Parameter("shape", TensorProto.INT64, "the r dimensions of the result"),
            Parameter("indices", TensorProto.INT64, "shape (..., k), with 1 <= k <= r"),
            Parameter("updates", "T", "shape `indices.shape[:-1] + shape[k:]`"),
        ),
        (Parameter("Z"),),
        _scatter,
        (
            _REDUCTION,
            Attribute(
                "strategy",
                AttributeProto.STRING,
                "`none` or `optimize`; both run the same kernel",
                default="none",
                choices=("none", "optimize"),
            ),
        ),
    ),
    OperatorSpec(
        "MaskedScatterNDOfShape",
        "`ScatterNDOfShape` of rows into a matrix, skipping each index equal to `maskedValue`.",
        (
            Parameter("shape", TensorProto.INT64, "[rows, columns]"),
            Parameter("indices", TensorProto.INT64, "shape (..., 1)"),
            Parameter("updates", "T", "shape (..., columns)"),
        ),
        (Parameter("Z"),),
        _masked_scatter,
        (
            _REDUCTION,
            Attribute("maskedValue", AttributeProto.INT, "the index to skip, as written", -1),
        ),
    ),
)
