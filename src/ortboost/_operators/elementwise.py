"""The element-wise operators: `Elementwise`, which runs any expression, and the named ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto

from ortboost._operators.expression import OPERATOR_NAMES, Expression
from ortboost._operators.library import DOMAIN
from ortboost._operators.spec import (
    FLOATS,
    FUSED_DOMAINS,
    Attribute,
    Call,
    OperatorSpec,
    Parameter,
    Tolerance,
    flag,
    type_name,
)

_WITH_CPU_DOMAIN = (*FUSED_DOMAINS, "yaourt.ortops.fused_kernel.cpu")
# The sigmoid is flushed to zero below -85, where it is under 1e-37.
_SIGMOID = Tolerance(relative=1e-6, absolute=1e-30)
_TRANSPOSE_MIDDLE = flag(
    "transposeMiddle", "the result, of rank 4, goes through `Transpose(perm=[0,2,1,3])`"
)

Decomposition = Callable[[Call], list[str]]


def _chain(*op_types: str) -> Decomposition:
    """Combine the inputs from left to right: `_chain("Add", "Mul")` is `(A + B) * C`."""

    def decompose(call: Call) -> list[str]:
        result, *others = call.inputs
        for op_type, other in zip(op_types, others, strict=True):
            swap = op_type == "Sub" and call.attributes.get("negative") == 1
            result = call.graph.add(op_type, *((other, result) if swap else (result, other)))
        if call.attributes.get("transposeMiddle") == 1:
            result = call.graph.add("Transpose", result, perm=[0, 2, 1, 3])
        return [result]

    return decompose


def _shared_input(op_type: str) -> Decomposition:
    return lambda call: [call.graph.add(op_type, call.inputs[0], x) for x in call.inputs[1:]]


def _gated(op_type: str, **attributes: int) -> Decomposition:
    """The product of the inputs, times a function of the last."""

    def decompose(call: Call) -> list[str]:
        product = call.graph.add("Mul", *call.inputs) if call.inputs[1:] else call.inputs[0]
        gate = call.graph.add(op_type, call.inputs[-1], **attributes)
        return [call.graph.add("Mul", product, gate)]

    return decompose


def _one_minus(call: Call) -> list[str]:
    dtype = np.int32 if call.element_type == TensorProto.INT32 else np.float32
    return [call.graph.add("Sub", call.graph.constant(1, dtype), *call.inputs)]


def _replace_zero(call: Call) -> list[str]:
    graph, (x,) = call.graph, call.inputs
    by = graph.constant(call.attributes["by"])
    is_zero = graph.add("Equal", x, graph.constant(0))
    return [graph.add("Where", is_zero, *((x, by) if call.attributes["equal"] == 0 else (by, x)))]


def _named(
    name: str, formula: str, inputs: str, decomposition: Decomposition, **others: Any
) -> OperatorSpec:
    """Return the spec of an operator with a fixed formula. `inputs` has a letter for each."""
    broadcast = ", with ONNX broadcasting" if len(inputs) > 1 else ""
    parameters = tuple(Parameter(letter) for letter in inputs)
    return OperatorSpec(
        name, f"`{formula}`{broadcast}.", parameters, (Parameter("Z"),), decomposition, **others
    )


def _named_with_shared_input(op_type: str, sign: str) -> OperatorSpec:
    return replace(
        _named(f"{op_type}SharedInput", "", "ABC", _shared_input(op_type)),
        description=f"`A {sign} B` and `A {sign} C`, each with its own broadcast shape.",
        outputs=(Parameter("AB"), Parameter("AC")),
    )


def _general(output_type: int) -> OperatorSpec:
    def decompose(call: Call) -> list[str]:
        return Expression.decode(call.attributes["expression"]).expand(call.graph, call.inputs)

    return OperatorSpec(
        OPERATOR_NAMES[output_type],
        f"Any element-wise expression with {type_name(output_type)} results, in one pass over "
        "memory. Its tolerance is that of its steps: see [the format](expression-format.md).",
        (Parameter("inputs", "any", "of the types that the expression declares", "variadic"),),
        (Parameter("outputs", output_type, "each with its own broadcast shape", "variadic"),),
        decompose,
        (Attribute("expression", AttributeProto.INTS, "the stored steps", required=True),),
        types=(),
        domains=(DOMAIN,),
        tolerance=None,
    )


SPECS = (
    *map(_general, OPERATOR_NAMES),
    _named("AddAdd", "(A + B) + C", "ABC", _chain("Add", "Add"), domains=_WITH_CPU_DOMAIN),
    _named("MulMul", "(A * B) * C", "ABC", _chain("Mul", "Mul"), domains=_WITH_CPU_DOMAIN),
    _named("AddAddAdd", "((A + B) + C) + D", "ABCD", _chain("Add", "Add", "Add")),
    _named("MulMulMul", "((A * B) * C) * D", "ABCD", _chain("Mul", "Mul", "Mul")),
    _named("AddMul", "(A + B) * C", "ABC", _chain("Add", "Mul"), attributes=(_TRANSPOSE_MIDDLE,)),
    _named("MulAdd", "A * B + C", "ABC", _chain("Mul", "Add"), attributes=(_TRANSPOSE_MIDDLE,)),
    _named(
        "SubMul",
        "(A - B) * C",
        "ABC",
        _chain("Sub", "Mul"),
        attributes=(flag("negative", "`(B - A) * C`"),),
    ),
    _named(
        "MulSub",
        "A * B - C",
        "ABC",
        _chain("Mul", "Sub"),
        attributes=(flag("negative", "`C - A * B`"),),
    ),
    _named_with_shared_input("Add", "+"),
    _named_with_shared_input("Mul", "*"),
    _named("MulSigmoid", "X * Sigmoid(X)", "X", _gated("Sigmoid"), tolerance=_SIGMOID),
    _named("MulMulSigmoid", "(X * Y) * Sigmoid(Y)", "XY", _gated("Sigmoid"), tolerance=_SIGMOID),
    _named(
        "MulSoftmax",
        "X * Softmax(X, axis=-1)",
        "X",
        _gated("Softmax", axis=-1),
        # Rounding X - max(X), which may reach -87, alone costs 4e-6.
        tolerance=Tolerance(relative=1e-5, absolute=1e-30),
    ),
    _named("NegXplus1", "1 - X", "X", _one_minus, types=(*FLOATS, TensorProto.INT32)),
    _named(
        "ReplaceZero",
        "Where(X == 0, by, X)",
        "X",
        _replace_zero,
        attributes=(
            Attribute("by", AttributeProto.FLOAT, "the replacement, cast to T", required=True),
            Attribute("equal", AttributeProto.INT, "0: replace all but the zeros", default=1),
        ),
    ),
)
