"""Running the nodes after a model's trees, such as a link function, without ONNX Runtime."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost._onnx import graphs
from ortboost._onnx.runtime import one_line_errors

Array = NDArray[Any]
Tail = Callable[[dict[str, Array]], Any]
"""From the inputs by name to the one output."""

_NUMBERS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Exp": np.exp,
    "Less": np.less,
    "Greater": np.greater,
    "Identity": np.asarray,
    "Pow": lambda base, exponent: np.power(base, exponent).astype(base.dtype, copy=False),
}


def compile_tail(model: ModelProto) -> Tail:
    """Plain arithmetic goes straight to NumPy: ONNX's evaluator takes longer than a row's trees."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    functions = [_as_function(node, constants) for node in model.graph.node]
    steps = [
        (function, list(node.input), node.output[0])
        for function, node in zip(functions, model.graph.node, strict=True)
        if function
    ]
    if len(steps) < len(functions):
        return _on_evaluator(model)
    output = model.graph.output[0].name

    def run(feeds: dict[str, Array]) -> Array:
        values = constants | feeds
        for function, inputs, name in steps:
            values[name] = function(*[values[source] for source in inputs])
        return values[output]

    return run


def _as_function(node: NodeProto, constants: dict[str, Array]) -> Callable[..., Array] | None:
    if graphs.is_standard(node, "Cast") and (to := graphs.attribute(node, "to")) in _NUMBERS:
        return partial(np.asarray, dtype=helper.tensor_dtype_to_np_dtype(to))
    if graphs.is_standard(node, "Div"):  # Of integers, it truncates.
        divisor = constants.get(node.input[1])
        return np.divide if divisor is not None and divisor.dtype.kind == "f" else None
    # Before opset 7, attributes chose another kind of broadcasting.
    is_plain = graphs.is_standard(node, *_ARITHMETIC) and not node.attribute
    return _ARITHMETIC[node.op_type] if is_plain else None


def _on_evaluator(model: ModelProto) -> Tail:
    from onnx.reference import ReferenceEvaluator

    with one_line_errors("only InferenceSession can run the nodes after the trees"):
        evaluator: Any = ReferenceEvaluator(model)
    return lambda feeds: evaluator.run(None, feeds)[0]
