"""Writing standard element-wise nodes as the steps of one expression."""

from collections.abc import Sequence
from functools import reduce

from onnx import TensorProto

from ortboost._operators.expression import PRIMITIVES, ExpressionBuilder
from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.view import Node, View

_FOLDED = {"Sum": "Add", "Min": "Min", "Max": "Max"}
_ROUNDINGS: dict[int, str] = {
    TensorProto.FLOAT16: "RoundToFloat16",
    TensorProto.BFLOAT16: "RoundToBFloat16",
}
_LARGEST: dict[int, float] = {
    TensorProto.FLOAT: (2 - 2**-23) * 2**127,
    TensorProto.FLOAT16: (2 - 2**-10) * 2**15,
    TensorProto.BFLOAT16: (2 - 2**-7) * 2**127,
}
CASTS = ("Cast", "CastLike")


def operands(node: Node) -> list[str]:
    """The inputs whose elements a node reads one by one."""
    return node.inputs[:1] if node.op in ("Clip", "CastLike") else node.inputs


def is_translatable(view: View, node: Node) -> bool:
    """Whether a node is one of the steps, on types that are proven."""
    if node.op not in PRIMITIVES and node.op not in _FOLDED and node.op not in CASTS:
        return False
    types = [view.type(name) for name in operands(node)]
    if node.op in CASTS:
        return view.type(node.output) in FLOATS and types[0] in (*FLOATS, TensorProto.BOOL)
    if node.op == "Clip" and any(_known(view, name) is None for name in node.inputs[1:] if name):
        return False
    if node.op == "Pow" and _inlined(view, node, node.inputs[1]) is not None:
        types = types[:1]  # The exponent may be an integer.
    elif node.op == "Pow" and view.number(node.inputs[1]) in (2, 3):
        return False  # As an input, it would not turn into multiplications.
    kinds = "f" * len(types) if node.op in _FOLDED else PRIMITIVES[node.op].arguments
    wanted = {"f": FLOATS, "b": (TensorProto.BOOL,)}
    return (
        bool(types)
        and all(found in wanted.get(kind, ()) for found, kind in zip(types, kinds, strict=False))
        and view.type(node.output) in (*FLOATS, TensorProto.BOOL)
    )


def is_approximate(view: View, node: Node) -> bool:
    """Whether a step may give other bits than the standard operator in float32."""
    if node.op == "Pow":
        return _known(view, node.inputs[1]) not in (2, 3)
    return node.op in ("Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf")


def _known(view: View, name: str) -> float | None:
    return view.number(name) if view.is_constant(name) else None


def _inlined(view: View, node: Node, name: str) -> float | None:
    """The number for a Constant step. That has rank 0, so the result's rank must not change."""
    number, rank = _known(view, name), view.rank(name)
    if number is None or rank is None or view.type(name) == TensorProto.BOOL:
        return None
    if isinstance(number, int) and abs(number) > 2**24:
        return None  # float32 would make an odd exponent even.
    ranks = (view.rank(other) or 0 for other in operands(node) if not view.is_constant(other))
    return number if rank <= max(ranks, default=0) else None


class Translation:
    """The steps of a growing run of nodes. 16-bit arithmetic is rounded once, where it ends."""

    def __init__(self, view: View) -> None:
        self.builder = ExpressionBuilder()
        self.inputs: list[str] = []
        self._view = view
        self._values: dict[str, int] = {}

    def add(self, node: Node) -> None:
        arguments = [self._argument(node, name) for name in operands(node)]
        self._values[node.output] = self._apply(node, arguments)

    def results(self, names: Sequence[str]) -> list[int]:
        return [self._values[name] for name in names]

    def _argument(self, node: Node, name: str) -> int:
        if (number := _inlined(self._view, node, name)) is not None:
            return self.builder.constant(number)
        if name not in self._values:
            self.inputs.append(name)
            self._values[name] = self.builder.input(self._view.type(name))
        return self._values[name]

    def _apply(self, node: Node, arguments: list[int]) -> int:
        apply, constant = self.builder.apply, self.builder.constant
        if node.op in _FOLDED:
            return reduce(lambda a, b: apply(_FOLDED[node.op], a, b), arguments)
        if node.op in CASTS:
            return self._cast(node, arguments[0])
        if node.op == "LeakyRelu":
            arguments.append(constant(node.attribute("alpha", 0.01)))
        elif node.op == "Clip":
            arguments += map(constant, self._bounds(node))
        return apply(node.op, *arguments)

    def _bounds(self, clip: Node) -> list[float]:
        largest = _LARGEST[self._view.type(clip.output)]
        defaults = clip.attribute("min", -largest), clip.attribute("max", largest)
        given = (self._view.number(name) for name in [*clip.inputs, "", ""][1:3])
        return [float(d if n is None else n) for n, d in zip(given, defaults, strict=True)]

    def _cast(self, node: Node, value: int) -> int:
        view = self._view
        source, target = view.type(node.inputs[0]), view.type(node.output)
        if source == TensorProto.BOOL:
            return self.builder.apply("BoolToFloat", value)
        if source in _ROUNDINGS and self.builder.steps[value].op not in (
            "Input",
            _ROUNDINGS[source],
        ):
            value = self.builder.apply(_ROUNDINGS[source], value)
        # Writing a 16-bit output rounds it, so a result that no step reads needs nothing more.
        is_read = any(is_translatable(view, reader) for reader in view.readers(node.output))
        if target in _ROUNDINGS and target != source and is_read:
            value = self.builder.apply(_ROUNDINGS[target], value)
        return value
