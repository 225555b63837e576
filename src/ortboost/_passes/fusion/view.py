"""One graph as the fusions read it: its nodes, and what is proven of their values."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ortboost._onnx import conversion
from ortboost._operators.expression import PRIMITIVES
from ortboost._operators.spec import FLOATS
from ortboost._passes.inference import Fact, Shape
from ortboost._passes.randomness import RANDOM_OPERATORS

Input = ir.Value | None
"""A node's input. None is an optional one that is left out, of which nothing is known."""

_LARGEST_READ_TENSOR = 16
# The operators whose inputs and output all have one float type. Pow's exponent may have another.
_ONE_TYPE = {name for name, p in PRIMITIVES.items() if p.result == "f" == p.arguments[0]} - {"Pow"}
_KEEP_ELEMENTS = ("Identity", "Reshape", "Squeeze", "Unsqueeze")
_SIZE_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
}
# Below this, the arithmetic on two sizes cannot overflow an int32.
_SIZE_LIMIT = 2**15
_SHORT_INTEGERS = (TensorProto.INT8, TensorProto.INT16)


class Origin(IntEnum):
    """What a value depends on. ONNX Runtime computes a constant once, when it opens the model."""

    CONSTANT = 0
    SHAPES = 1
    DATA = 2


@dataclass(frozen=True)
class Knowledge:
    """What the views of one model share, so that a subgraph knows the outer values too."""

    opset: int
    ir_version: int
    facts: dict[ir.Value, Fact]
    origins: dict[Input, Origin] = field(default_factory=dict)
    elements: dict[Input, NDArray[Any]] = field(default_factory=dict)
    """Those of the few short tensors whose elements are known. The shapes may be wrong."""


def output(node: ir.Node) -> ir.Value:
    """Return a node's first output, which for most is the only one."""
    return node.outputs[0]


def optional_input(node: ir.Node, position: int) -> Input:
    return node.inputs[position] if position < len(node.inputs) else None


def other_input(node: ir.Node, value: Input) -> Input:
    """Of a node's two inputs, return the one that is not `value`."""
    first, second = node.inputs
    return second if first is value else first


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    if found is None:
        return default
    return list(found.value) if found.type == ir.AttributeType.INTS else found.value


class View:
    """A snapshot of a sorted graph with no unused node. Editing the graph outdates it."""

    def __init__(self, graph: ir.Graph, known: Knowledge) -> None:
        self.graph, self.opset = graph, known.opset
        self.nodes = list(graph)
        self._known = known
        self._positions = {node: position for position, node in enumerate(self.nodes)}
        self._ops = {node: _op(node, known.opset) for node in self.nodes}
        self._enclosing = {
            inner: node for node in self.nodes for inner in conversion.with_inner_nodes(node)
        }
        self._readers: dict[ir.Value, list[ir.Node]] = {}
        for value in graph.initializers.values():
            # Before version 4 every initializer was listed as an input, yet could not be fed.
            if not value.is_graph_input() or known.ir_version < 4:
                self._learn(value, Origin.CONSTANT, _elements_of(value.const_value))
        for node in self.nodes:
            origin = self._origin_of(node)
            for value in node.outputs:
                self._learn(value, origin, self._evaluate(node))
            self._spread_type(node)

    def op(self, node: ir.Node) -> str:
        """Return the name of a well-formed standard node's operator, and otherwise ""."""
        return self._ops.get(node, "")

    def nodes_of(self, *ops: str) -> Iterator[ir.Node]:
        """Yield the nodes with these operators, but not those that only compute a constant."""
        return (n for n in self.nodes if self._ops[n] in ops and not self.is_constant(output(n)))

    def position(self, node: ir.Node) -> int:
        return self._positions[node]

    def type(self, value: Input) -> int:
        return self._fact(value).type

    def shape(self, value: Input) -> Shape | None:
        return self._fact(value).shape

    def rank(self, value: Input) -> int | None:
        return None if (shape := self.shape(value)) is None else len(shape)

    def origin(self, value: Input) -> Origin:
        return self._known.origins.get(value, Origin.DATA)

    def is_constant(self, value: Input) -> bool:
        return self.origin(value) == Origin.CONSTANT

    def integers(self, value: Input) -> list[int] | None:
        """Return the elements of a short tensor of indices, if they are known."""
        array = self._known.elements.get(value)
        return None if array is None or array.dtype.kind != "i" else array.ravel().tolist()

    def number(self, value: Input) -> float | None:
        """Return the only element of a tensor of any rank, if it is known."""
        array = self._known.elements.get(value)
        return None if array is None or array.size != 1 else array.item()

    def producer(self, value: Input, *ops: str) -> ir.Node | None:
        """Return the node of this graph that makes a value, if it is one of `ops`, or of any."""
        node = value.producer() if value else None
        return node if node in self._ops and (not ops or self._ops[node] in ops) else None

    def readers(self, value: Input) -> list[ir.Node]:
        """Return the nodes that read a value. An If or a Loop reads what its subgraphs read."""
        if value is None:
            return []
        if value not in self._readers:
            readers = (self._enclosing.get(node, node) for node in value.consumers())
            self._readers[value] = list(dict.fromkeys(readers))
        return self._readers[value]

    def only_reader(self, value: Input, *ops: str) -> ir.Node | None:
        """Return the node that is a value's only use, if it is one of `ops`."""
        if value is None or value.is_graph_output() or len(readers := self.readers(value)) != 1:
            return None
        return readers[0] if self.op(readers[0]) in ops else None

    def _fact(self, value: Input) -> Fact:
        return self._known.facts.get(value, _UNKNOWN) if value else _UNKNOWN

    def _learn(self, value: ir.Value, origin: Origin, elements: NDArray[Any] | None) -> None:
        self._known.origins[value] = origin
        if elements is not None:
            self._known.elements[value] = elements

    def _spread_type(self, node: ir.Node) -> None:
        """ONNX's inference stops at an operator that it does not know. Arithmetic restarts it."""
        if self.op(node) in _ONE_TYPE and (types := set(map(self.type, node.inputs)) & {*FLOATS}):
            for value in filter(None, (*node.inputs, output(node))):
                if not self.type(value):
                    self._known.facts[value] = Fact(min(types))

    def _origin_of(self, node: ir.Node) -> Origin:
        op = self.op(node)
        if op in ("Shape", "Size"):
            if _is_fixed(self.shape(node.inputs[0])):
                return Origin.CONSTANT
            return min(self.origin(node.inputs[0]), Origin.SHAPES)
        if not op or op in RANDOM_OPERATORS or list(conversion.subgraphs(node)):
            return Origin.DATA
        read = node.inputs[:1] if op == "CastLike" else node.inputs
        return max((self.origin(value) for value in read if value), default=Origin.CONSTANT)

    def _evaluate(self, node: ir.Node) -> NDArray[Any] | None:
        """Follow the ways in which exporters spell a number, such as `x.shape[-1] // 2`."""
        op = self.op(node)
        if op == "Constant":
            return _elements_of_constant(node)
        if op in _KEEP_ELEMENTS:
            return self._known.elements.get(node.inputs[0])
        if op in ("Cast", "CastLike"):
            return _cast(self._known.elements.get(node.inputs[0]), self.type(output(node)))
        if op in _SIZE_ARITHMETIC and self.type(output(node)) not in _SHORT_INTEGERS:
            match [self.integers(value) for value in node.inputs]:
                case [[a], [b]] if 0 <= a < _SIZE_LIMIT and 0 < b < _SIZE_LIMIT:
                    return np.array(_SIZE_ARITHMETIC[op](a, b))
        sizes = self._sizes_given_by(node)
        return np.array(sizes) if sizes and _is_fixed(sizes) else None

    def _sizes_given_by(self, node: ir.Node) -> Shape:
        """Return the sizes that a Shape gives, or that a Gather picks from one."""
        if self.op(node) == "Shape":
            whole = self.shape(node.inputs[0]) or ()
            return whole[attribute(node, "start") : attribute(node, "end")]
        if self.op(node) == "Gather" and (source := self.producer(node.inputs[0], "Shape")):
            whole, indices = self._sizes_given_by(source), self.integers(node.inputs[1]) or []
            return tuple(whole[i] if -len(whole) <= i < len(whole) else None for i in indices)
        return ()


_UNKNOWN = Fact()


def _is_fixed(shape: Shape | None) -> bool:
    return shape is not None and all(isinstance(size, int) for size in shape)


def _elements_of(tensor: ir.TensorProtocol | None) -> NDArray[Any] | None:
    if tensor is None or isinstance(tensor, ir.ExternalTensor | ir.StringTensor):
        return None
    try:
        return tensor.numpy() if tensor.size <= _LARGEST_READ_TENSOR else None
    except (AssertionError, TypeError, ValueError):
        return None  # Its data does not fit its type or shape, which ONNX Runtime will say.


def _elements_of_constant(node: ir.Node) -> NDArray[Any] | None:
    for found in node.attributes.values():
        if found.type == ir.AttributeType.TENSOR:
            return _elements_of(found.value)
        if found.type in (ir.AttributeType.INT, ir.AttributeType.INTS):
            return np.array(found.value, np.int64)
        if found.type in (ir.AttributeType.FLOAT, ir.AttributeType.FLOATS):
            return np.array(found.value, np.float32)
    return None


def _cast(array: NDArray[Any] | None, to: int) -> NDArray[Any] | None:
    """Follow only the casts that NumPy is sure to do as ONNX Runtime does."""
    if array is None or not (to in FLOATS or (to == TensorProto.INT64 and array.dtype.kind == "i")):
        return None
    with np.errstate(over="ignore"):
        return array.astype(helper.tensor_dtype_to_np_dtype(to))


class _Signature(NamedTuple):
    input_counts: range
    output_counts: range
    required_attributes: list[str]
    attribute_types: dict[str, ir.AttributeType]


@cache
def _signature(op_type: str, opset: int) -> _Signature | None:
    # Protobuf hands over as bytes a name that is not UTF-8.
    if isinstance(op_type, bytes) or not onnx.defs.has(op_type, opset):
        return None
    schema = onnx.defs.get_schema(op_type, opset)
    attributes: dict[str, Any] = schema.attributes
    return _Signature(
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        [name for name, declared in attributes.items() if declared.required],
        {name: ir.AttributeType[declared.type.name] for name, declared in attributes.items()},
    )


def _op(node: ir.Node, opset: int) -> str:
    """No fusion looks at a malformed node, and ONNX Runtime will say what is wrong with it."""
    signature = None if node.domain else _signature(node.op_type, opset)
    is_well_formed = (
        signature is not None
        and len(node.inputs) in signature.input_counts
        and len(node.outputs) in signature.output_counts
        and all(name in node.attributes for name in signature.required_attributes)
        and all(
            signature.attribute_types.get(name, given.type) == given.type
            for name, given in node.attributes.items()
        )
    )
    return node.op_type if is_well_formed else ""
