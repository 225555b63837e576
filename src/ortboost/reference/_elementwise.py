"""The element-wise operators in NumPy. Like the kernels, they compute in float32 and round once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._operators.expression import OPERATOR_NAMES, Expression

Array = NDArray[Any]


def _exactly(function: Callable[..., Array]) -> Callable[..., Array]:
    """Through float64, so that the result is the float32 nearest to the true value."""
    return lambda *xs: np.asarray(function(*(x.astype(np.float64) for x in xs)), np.float32)


def _rounding(element_type: int) -> Callable[[Array], Array]:
    return lambda x: x.astype(helper.tensor_dtype_to_np_dtype(element_type)).astype(np.float32)


@_exactly
def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


_sigmoid = _exactly(lambda x: 1 / (1 + np.exp(-x)))

_STEPS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": _exactly(np.power),
    "Min": np.minimum,
    "Max": np.maximum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Exp": _exactly(np.exp),
    "Log": _exactly(np.log),
    "Sin": _exactly(np.sin),
    "Cos": _exactly(np.cos),
    "Tanh": _exactly(np.tanh),
    "Sigmoid": _sigmoid,
    "Erf": _exactly(np.vectorize(math.erf, [np.float64])),
    "Relu": lambda x: np.where(x < 0, np.float32(0), x),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Clip": lambda x, low, high: np.fmin(np.fmax(x, low), high, out=x.copy(), where=~np.isnan(x)),
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Where": np.where,
    "BoolToFloat": lambda p: p.astype(np.float32),
    "RoundToFloat16": _rounding(TensorProto.FLOAT16),
    "RoundToBFloat16": _rounding(TensorProto.BFLOAT16),
}


def _evaluate(*inputs: Array, expression: Sequence[int]) -> tuple[Array, ...]:
    stored = Expression.decode([int(word) for word in expression])
    declared = [helper.tensor_dtype_to_np_dtype(t) for t in stored.input_types]
    if declared != (given := [x.dtype for x in inputs]):
        wanted, found = (", ".join(map(str, types)) for types in (declared, given))
        raise OrtboostError(f"the expression reads {wanted}, not {found}")
    unread = iter(inputs)
    values: list[Array] = []
    for op, arguments in stored.steps:
        if op == "Input":
            value = x if (x := next(unread)).dtype == bool else x.astype(np.float32)
        elif op == "Constant":
            value = np.array(arguments[0], np.uint32).view(np.float32)
        elif op == "Pow" and stored.steps[arguments[1]].op == "Constant":
            value = _raise(*(values[i] for i in arguments))
        else:
            value = _STEPS[op](*(values[i] for i in arguments))
        values.append(np.asarray(value))
    dtype = helper.tensor_dtype_to_np_dtype(stored.output_type)
    return tuple(values[output].astype(dtype) for output in stored.outputs)


def _raise(x: Array, power: Array) -> Any:
    return x * x if power == 2 else x * x * x if power == 3 else _STEPS["Pow"](x, power)


def _widened(formula: Callable[..., Any]) -> Callable[..., Any]:
    def run(*inputs: Array, transposeMiddle: int = 0, **attributes: Any) -> tuple[Array, ...]:
        if len(types := {x.dtype.name for x in inputs}) != 1:
            raise OrtboostError(f"the inputs must have one type, not {', '.join(sorted(types))}")
        wide = (x if x.dtype == np.int32 else x.astype(np.float32) for x in inputs)
        result = formula(*wide, **attributes)
        if transposeMiddle == 1:
            if np.ndim(result) != 4:
                raise OrtboostError(f"transposeMiddle needs rank 4, not {np.ndim(result)}")
            result = result.transpose(0, 2, 1, 3)
        results = result if isinstance(result, tuple) else (result,)
        return tuple(np.asarray(value).astype(inputs[0].dtype) for value in results)

    return run


_FORMULAS: dict[str, Callable[..., Any]] = {
    "AddAdd": lambda a, b, c: a + b + c,
    "MulMul": lambda a, b, c: a * b * c,
    "AddAddAdd": lambda a, b, c, d: a + b + c + d,
    "MulMulMul": lambda a, b, c, d: a * b * c * d,
    "AddMul": lambda a, b, c: (a + b) * c,
    "MulAdd": lambda a, b, c: a * b + c,
    "SubMul": lambda a, b, c, negative: (b - a if negative == 1 else a - b) * c,
    "MulSub": lambda a, b, c, negative: c - a * b if negative == 1 else a * b - c,
    "AddSharedInput": lambda a, b, c: (a + b, a + c),
    "MulSharedInput": lambda a, b, c: (a * b, a * c),
    "MulSigmoid": lambda x: x * _sigmoid(x),
    "MulMulSigmoid": lambda x, y: x * y * _sigmoid(y),
    "MulSoftmax": lambda x: x * _softmax(x),
    "NegXplus1": lambda x: 1 - x,
    "ReplaceZero": lambda x, by, equal: np.where((x == 0) == (equal != 0), np.float32(by), x),
}

FUNCTIONS = {
    **dict.fromkeys(OPERATOR_NAMES.values(), _evaluate),
    **{name: _widened(formula) for name, formula in _FORMULAS.items()},
}
