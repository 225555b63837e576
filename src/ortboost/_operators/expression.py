"""The expression that an `Elementwise` node stores: see docs/reference/expression-format.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._operators.graph import Graph
from ortboost._operators.library import DOMAIN

VERSION = 1
MAX_STEPS = 128
MAX_INPUTS = 16
MAX_OUTPUTS = 8

# An attribute cannot choose a custom operator's output type, so the name does.
OPERATOR_NAMES: dict[int, str] = {
    TensorProto.FLOAT: "Elementwise",
    TensorProto.FLOAT16: "ElementwiseFloat16",
    TensorProto.BFLOAT16: "ElementwiseBFloat16",
}
INPUT_TYPES: tuple[int, ...] = (*OPERATOR_NAMES, TensorProto.BOOL)


class Primitive(NamedTuple):
    """One kind of step.

    `arguments` has a letter for each: an earlier step that is a float (f), a boolean (b) or a
    Constant (c), or a plain number (n). `result` is f or b.
    """

    code: int
    arguments: str
    result: str = "f"


# The codes are stored in models: add to them, and never renumber.
PRIMITIVES = {
    "Input": Primitive(0, "n"),
    "Constant": Primitive(1, "n"),
    "Add": Primitive(2, "ff"),
    "Sub": Primitive(3, "ff"),
    "Mul": Primitive(4, "ff"),
    "Div": Primitive(5, "ff"),
    "Pow": Primitive(6, "ff"),
    "Min": Primitive(7, "ff"),
    "Max": Primitive(8, "ff"),
    "Neg": Primitive(9, "f"),
    "Abs": Primitive(10, "f"),
    "Sqrt": Primitive(11, "f"),
    "Reciprocal": Primitive(12, "f"),
    "Exp": Primitive(13, "f"),
    "Log": Primitive(14, "f"),
    "Sin": Primitive(15, "f"),
    "Cos": Primitive(16, "f"),
    "Tanh": Primitive(17, "f"),
    "Sigmoid": Primitive(18, "f"),
    "Erf": Primitive(19, "f"),
    "Relu": Primitive(20, "f"),
    "LeakyRelu": Primitive(21, "fc"),
    "Clip": Primitive(22, "fcc"),
    "Equal": Primitive(23, "ff", "b"),
    "Less": Primitive(24, "ff", "b"),
    "LessOrEqual": Primitive(25, "ff", "b"),
    "Greater": Primitive(26, "ff", "b"),
    "GreaterOrEqual": Primitive(27, "ff", "b"),
    "Not": Primitive(28, "b", "b"),
    "And": Primitive(29, "bb", "b"),
    "Or": Primitive(30, "bb", "b"),
    "Where": Primitive(31, "bff"),
    "BoolToFloat": Primitive(32, "b"),
    "RoundToFloat16": Primitive(33, "f"),
    "RoundToBFloat16": Primitive(34, "f"),
}
_NAMES = {primitive.code: name for name, primitive in PRIMITIVES.items()}
_KINDS = {"f": "a float", "b": "a boolean", "c": "a Constant"}
_ROUNDINGS = {"RoundToFloat16": TensorProto.FLOAT16, "RoundToBFloat16": TensorProto.BFLOAT16}


class Step(NamedTuple):
    """A primitive with its arguments. Other steps refer to its value by its position."""

    op: str
    arguments: tuple[int, ...]

    @property
    def constant(self) -> np.float32:
        """The value of a Constant step."""
        return np.uint32(self.arguments[0]).view(np.float32)


@dataclass(frozen=True)
class Expression:
    """A valid expression. Making an invalid one raises `OrtboostError`."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    output_type: int = TensorProto.FLOAT

    def __post_init__(self) -> None:
        _check_count("steps", len(self.steps), MAX_STEPS)
        _check_count("outputs", len(self.outputs), MAX_OUTPUTS)
        if self.output_type not in OPERATOR_NAMES:
            raise OrtboostError(f"an expression cannot give the ONNX type {self.output_type}")
        for position, step in enumerate(self.steps):
            self._check_step(position, step)
        _check_count("inputs", len(self.input_types), MAX_INPUTS)
        for output in self.outputs:
            self._check_reference("an output", output, "f", len(self.steps))

    @property
    def input_types(self) -> list[int]:
        return [step.arguments[0] for step in self.steps if step.op == "Input"]

    @property
    def op_type(self) -> str:
        return OPERATOR_NAMES[self.output_type]

    def encode(self) -> list[int]:
        """Return the value of the attribute `expression`."""
        words = [VERSION, self.output_type, len(self.steps)]
        for step in self.steps:
            words += [PRIMITIVES[step.op].code, *step.arguments]
        return [*words, *self.outputs]

    @classmethod
    def decode(cls, words: Sequence[int]) -> Self:
        """The inverse of `encode`."""
        if words and words[0] > VERSION:
            raise OrtboostError(
                f"the expression has format version {words[0]}, and this release reads "
                f"version {VERSION}: upgrade ortboost"
            )
        if len(words) < 3 or words[0] < 1:
            raise OrtboostError("the expression must start with a version, a type and a count")
        _check_count("steps", words[2], MAX_STEPS)
        steps, at = [], 3
        for position in range(words[2]):
            if at >= len(words):
                raise OrtboostError(f"the expression ends before step {position} is complete")
            if words[at] not in _NAMES:
                raise OrtboostError(f"step {position} has the unknown code {words[at]}")
            op = _NAMES[words[at]]
            end = at + 1 + len(PRIMITIVES[op].arguments)
            steps.append(Step(op, tuple(words[at + 1 : end])))
            at = end
        return cls(tuple(steps), tuple(words[at:]), words[1])

    def to_node(self, inputs: Sequence[str], outputs: Sequence[str], name: str = "") -> NodeProto:
        return helper.make_node(
            self.op_type, inputs, outputs, name or None, domain=DOMAIN, expression=self.encode()
        )

    def expand(self, graph: Graph, inputs: Sequence[str]) -> list[str]:
        """Write the same computation as standard nodes, and return the names of its outputs."""
        if len(inputs) != len(self.input_types):
            raise OrtboostError(
                f"the expression reads {len(self.input_types)} inputs, not {len(inputs)}"
            )
        unread = iter(inputs)
        values: list[str] = []
        for step in self.steps:
            if step.op == "Input":
                values.append(graph.widen(next(unread), step.arguments[0]))
            elif step.op == "Constant":
                values.append(graph.constant(step.constant))
            else:
                values.append(self._expand_step(graph, step, [values[a] for a in step.arguments]))
        return [graph.narrow(values[output], self.output_type) for output in self.outputs]

    def _expand_step(self, graph: Graph, step: Step, operands: list[str]) -> str:
        if step.op in _ROUNDINGS:
            return graph.widen(graph.narrow(operands[0], _ROUNDINGS[step.op]), _ROUNDINGS[step.op])
        if step.op == "BoolToFloat":
            return graph.add("Cast", *operands, to=TensorProto.FLOAT)
        if step.op == "LeakyRelu":
            slope = self.steps[step.arguments[1]].constant
            return graph.add("LeakyRelu", operands[0], alpha=float(slope))
        if step.op == "Clip" and graph.opset < 11:
            low, high = (float(self.steps[bound].constant) for bound in step.arguments[1:])
            return graph.add("Clip", operands[0], min=low, max=high)
        if step.op.endswith("OrEqual"):
            graph.require_opset(12, step.op)
        return graph.add(step.op, *operands)

    def _check_step(self, position: int, step: Step) -> None:
        label = f"step {position} ({step.op})"
        if step.op not in PRIMITIVES:
            raise OrtboostError(f"{label} is not a primitive")
        kinds = PRIMITIVES[step.op].arguments
        if len(step.arguments) != len(kinds):
            raise OrtboostError(f"{label} takes {len(kinds)} arguments, not {len(step.arguments)}")
        if step.op == "Input":
            if step.arguments[0] not in INPUT_TYPES:
                raise OrtboostError(f"{label} cannot read the ONNX type {step.arguments[0]}")
        elif step.op == "Constant":
            if not 0 <= step.arguments[0] < 2**32:
                raise OrtboostError(f"{label} must hold 32 bits, not {step.arguments[0]}")
        else:
            for argument, kind in zip(step.arguments, kinds, strict=True):
                self._check_reference(label, argument, kind, position)

    def _check_reference(self, label: str, target: int, kind: str, end: int) -> None:
        if not 0 <= target < end:
            raise OrtboostError(f"{label} must refer to a step before {end}, not to {target}")
        step = self.steps[target]
        found = "b" if step == ("Input", (TensorProto.BOOL,)) else PRIMITIVES[step.op].result
        if not (step.op == "Constant" if kind == "c" else found == kind):
            raise OrtboostError(f"{label} needs {_KINDS[kind]}, not step {target} ({step.op})")


class ExpressionBuilder:
    """Collects steps. Each method returns the position by which later steps refer to the value."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._positions: dict[Step, int] = {}

    def input(self, element_type: int = TensorProto.FLOAT) -> int:
        """Read the node's next input."""
        self.steps.append(Step("Input", (element_type,)))
        return len(self.steps) - 1

    def constant(self, value: float) -> int:
        """A float32 scalar, of rank 0."""
        return self.apply("Constant", int(np.float32(value).view(np.uint32)))

    def apply(self, op: str, *arguments: int) -> int:
        """Add a step, unless the same one is there already."""
        step = Step(op, arguments)
        if step not in self._positions:
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]

    def build(self, *outputs: int, output_type: int = TensorProto.FLOAT) -> Expression:
        return Expression(tuple(self.steps), outputs, output_type)


def _check_count(what: str, count: int, limit: int) -> None:
    if not 1 <= count <= limit:
        raise OrtboostError(f"an expression must have 1 to {limit} {what}, not {count}")
