"""Writing standard element-wise nodes as the steps of one expression."""

from collections.abc import Sequence
from functools import reduce

import onnx_ir as ir
from onnx import TensorProto

from ortboost._operators.expression import (
    MAX_INPUTS,
    MAX_STEPS,
    PRIMITIVES,
    Expression,
    ExpressionBuilder,
)
from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.view import Input, View, attribute, optional_input, output

CASTS = ("Cast", "CastLike")
# These take any number of inputs, which the step on the right combines two at a time.
_VARIADIC = {"Sum": "Add", "Min": "Min", "Max": "Max"}
_ROUNDINGS: dict[int, str] = {
    TensorProto.FLOAT16: "RoundToFloat16",
    TensorProto.BFLOAT16: "RoundToBFloat16",
}
_LARGEST_FINITE: dict[int, float] = {
    TensorProto.FLOAT: (2 - 2**-23) * 2**127,
    TensorProto.FLOAT16: (2 - 2**-10) * 2**15,
    TensorProto.BFLOAT16: (2 - 2**-7) * 2**127,
}
_TYPES_OF_KIND = {"f": FLOATS, "b": (TensorProto.BOOL,)}
# The kernel turns a Pow with one of these constant exponents into multiplications.
_EXACT_EXPONENTS = (2, 3)


def operands(node: ir.Node) -> Sequence[Input]:
    """Return the inputs whose elements a node reads one by one."""
    return node.inputs[:1] if node.op_type in ("Clip", "CastLike") else node.inputs


def is_translatable(view: View, node: ir.Node) -> bool:
    """Whether a node can be written as steps, on types that are proven."""
    op = view.op(node)
    if op not in PRIMITIVES and op not in _VARIADIC and op not in CASTS:
        return False
    if len(node.inputs) > MAX_STEPS:
        return False
    types = [view.type(value) for value in operands(node)]
    if op in CASTS:
        return view.type(output(node)) in FLOATS and types[0] in (*FLOATS, TensorProto.BOOL)
    if op == "Clip" and any(_constant(view, bound) is None for bound in node.inputs[1:] if bound):
        return False
    if op == "Pow" and _as_constant_step(view, node, node.inputs[1]) is not None:
        types = types[:1]  # The exponent may be an integer.
    elif op == "Pow" and view.number(node.inputs[1]) in _EXACT_EXPONENTS:
        return False  # As an input of the expression, it would no longer be exact.
    kinds = "f" * len(types) if op in _VARIADIC else PRIMITIVES[op].arguments
    return (
        bool(types)
        and all(t in _TYPES_OF_KIND.get(kind, ()) for t, kind in zip(types, kinds, strict=False))
        and view.type(output(node)) in (*FLOATS, TensorProto.BOOL)
    )


def is_approximate(view: View, node: ir.Node) -> bool:
    """Whether a step may give other bits than the standard operator in float32."""
    if node.op_type == "Pow":
        return _constant(view, node.inputs[1]) not in _EXACT_EXPONENTS
    return node.op_type in ("Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf")


def _constant(view: View, value: Input) -> float | None:
    return view.number(value) if view.is_constant(value) else None


def _as_constant_step(view: View, node: ir.Node, operand: Input) -> float | None:
    """Return an operand's number if it can be stored in the expression, and not be an input."""
    number, rank = _constant(view, operand), view.rank(operand)
    if number is None or rank is None or view.type(operand) == TensorProto.BOOL:
        return None
    if isinstance(number, int) and abs(number) > 2**24:
        return None  # float32 would make an odd exponent even.
    # A stored number has rank 0. An operand of shape [1, 1] would make a vector into a matrix.
    ranks = (view.rank(other) or 0 for other in operands(node) if not view.is_constant(other))
    return number if rank <= max(ranks, default=0) else None


class Translation:
    """The steps of a growing run of nodes. 16-bit arithmetic is rounded once, where it ends.

    Attributes:
        inputs: The values that the steps read from outside the run, in order.
    """

    def __init__(self, view: View) -> None:
        self.inputs: list[Input] = []
        self._view = view
        self._builder = ExpressionBuilder()
        self._step_of: dict[Input, int] = {}

    @property
    def fits(self) -> bool:
        """Whether one expression can hold this many steps and inputs."""
        return len(self._builder.steps) <= MAX_STEPS and len(self.inputs) <= MAX_INPUTS

    def add(self, node: ir.Node) -> None:
        arguments = [self._argument(node, operand) for operand in operands(node)]
        self._step_of[output(node)] = self._apply(node, arguments)

    def expression(self, results: Sequence[ir.Value]) -> Expression:
        steps = (self._step_of[value] for value in results)
        return self._builder.build(*steps, output_type=self._view.type(results[0]))

    def _argument(self, node: ir.Node, operand: Input) -> int:
        if (number := _as_constant_step(self._view, node, operand)) is not None:
            return self._builder.constant(number)
        if operand not in self._step_of:
            self.inputs.append(operand)
            self._step_of[operand] = self._builder.input(self._view.type(operand))
        return self._step_of[operand]

    def _apply(self, node: ir.Node, arguments: list[int]) -> int:
        op, builder = node.op_type, self._builder
        if op in _VARIADIC:
            return reduce(lambda a, b: builder.apply(_VARIADIC[op], a, b), arguments)
        if op in CASTS:
            return self._cast(node, arguments[0])
        if op == "LeakyRelu":
            arguments.append(builder.constant(attribute(node, "alpha", 0.01)))
        elif op == "Clip":
            arguments += map(builder.constant, self._bounds(node))
        return builder.apply(op, *arguments)

    def _bounds(self, clip: ir.Node) -> tuple[float, float]:
        """The bounds are inputs from opset 11 on, and attributes before."""
        largest = _LARGEST_FINITE[self._view.type(output(clip))]
        low, high = (self._view.number(optional_input(clip, position)) for position in (1, 2))
        return (
            attribute(clip, "min", -largest) if low is None else low,
            attribute(clip, "max", largest) if high is None else high,
        )

    def _cast(self, node: ir.Node, step: int) -> int:
        view, builder = self._view, self._builder
        source, target = view.type(node.inputs[0]), view.type(output(node))
        if source == TensorProto.BOOL:
            return builder.apply("BoolToFloat", step)
        # The steps so far ran in float32, but the cast must read a 16-bit value.
        if source in _ROUNDINGS and builder.steps[step].op not in ("Input", _ROUNDINGS[source]):
            step = builder.apply(_ROUNDINGS[source], step)
        # Writing a 16-bit output rounds it, so a result that no step reads needs nothing more.
        if target in _ROUNDINGS and target != source and self._is_read_by_a_step(node):
            step = builder.apply(_ROUNDINGS[target], step)
        return step

    def _is_read_by_a_step(self, node: ir.Node) -> bool:
        return any(is_translatable(self._view, r) for r in self._view.readers(output(node)))
