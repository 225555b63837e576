"""One graph as the fusions read it: who makes and reads each value, and what is proven of it."""

import operator
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost._onnx import graphs
from ortboost._operators.expression import PRIMITIVES
from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.inference import Fact, Shape
from ortboost._passes.randomness import RANDOM_OPERATORS

_SMALL = 16
_SAME_TYPE = {name for name, p in PRIMITIVES.items() if p.result == "f" == p.arguments[0]} - {"Pow"}
_SAME_NUMBER = frozenset(("Identity", "Reshape", "Squeeze", "Unsqueeze"))
_ON_SIZES: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
}


class Origin(IntEnum):
    """What a value depends on. ONNX Runtime computes a constant once, when it opens the model."""

    CONSTANT = 0
    SHAPES = 1
    DATA = 2


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    op: str
    """The operator's name, after its domain unless that is the default one."""
    inputs: list[str]
    output: str
    """The first output."""
    proto: NodeProto

    def attribute(self, name: str, default: Any = None) -> Any:
        return graphs.attribute(self.proto, name, default)

    def other(self, name: str) -> str:
        """The other one of two inputs."""
        return self.inputs[self.inputs[0] == name]


class View:
    """A snapshot of a graph whose nodes are sorted. Editing the graph outdates it."""

    def __init__(
        self, model: ModelProto, graph: GraphProto, facts: Mapping[str, Fact], outer: "View | None"
    ) -> None:
        self.opset = graphs.opset(model, "")
        self.nodes = [_node(index, proto, self.opset) for index, proto in enumerate(graph.node)]
        self._outputs = {value.name for value in graph.output}
        self._producers = {name: node for node in self.nodes for name in node.proto.output if name}
        self._readers: dict[str, list[Node]] = defaultdict(list)

        tensors = graphs.constants(graph)
        if model.ir_version < 4:  # Initializers were listed as inputs, yet could not be fed.
            tensors |= {tensor.name: tensor for tensor in graph.initializer}
        self._facts: ChainMap[str, Fact] = ChainMap(dict(facts), outer._facts if outer else {})
        self._arrays: dict[str, NDArray[Any]] = dict(outer._arrays) if outer else {}
        self._origins: dict[str, Origin] = dict(outer._origins) if outer else {}
        for value in graph.input:
            self._arrays.pop(value.name, None)
            self._origins.pop(value.name, None)
        for name, tensor in tensors.items():
            self._origins[name] = Origin.CONSTANT
            is_text = tensor.data_type == TensorProto.STRING
            is_at_hand = tensor.data_location != TensorProto.EXTERNAL
            if prod(tensor.dims) <= _SMALL and is_at_hand and not is_text:
                self._arrays[name] = numpy_helper.to_array(tensor)
        for node in self.nodes:
            self._learn(node)

    def type(self, name: str) -> int:
        return self._facts.get(name, Fact()).type

    def shape(self, name: str) -> Shape | None:
        return self._facts.get(name, Fact()).shape

    def rank(self, name: str) -> int | None:
        return None if (shape := self.shape(name)) is None else len(shape)

    def origin(self, name: str) -> Origin:
        return self._origins.get(name, Origin.DATA)

    def is_constant(self, name: str) -> bool:
        return self.origin(name) == Origin.CONSTANT

    def integers(self, name: str) -> list[int] | None:
        """The elements of a short tensor of indices, if they are known."""
        array = self._arrays.get(name)
        return None if array is None or array.dtype.kind != "i" else array.ravel().tolist()

    def number(self, name: str) -> float | None:
        """The only element of a tensor of any rank, if it is known."""
        array = self._arrays.get(name)
        return None if array is None or array.size != 1 else array.item()

    def producer(self, name: str, *ops: str) -> Node | None:
        """The node of this graph that makes a value, if it is one of `ops` or none is given."""
        node = self._producers.get(name)
        return node if node and (not ops or node.op in ops) else None

    def readers(self, name: str) -> list[Node]:
        """A node also reads what its subgraphs read."""
        return self._readers.get(name, [])

    def is_output(self, name: str) -> bool:
        return name in self._outputs

    def only_reader(self, name: str, *ops: str) -> Node | None:
        """The node that is a value's only use, if it is one of `ops`."""
        readers = self.readers(name)
        is_only = len(readers) == 1 and not self.is_output(name)
        return readers[0] if is_only and readers[0].op in ops else None

    def _learn(self, node: Node) -> None:
        for name in graphs.names_read(node.proto):
            self._readers[name].append(node)
        self._origins.update(dict.fromkeys(node.proto.output, self._origin_of(node)))
        if (array := self._evaluate(node)) is not None:
            self._arrays[node.output] = array
        # ONNX's inference stops at an operator that it does not know. Arithmetic starts it again.
        if node.op in _SAME_TYPE and (known := {self.type(i) for i in node.inputs} & {*FLOATS}):
            for name in filter(None, (*node.inputs, node.output)):
                if not self.type(name):
                    self._facts[name] = Fact(min(known))

    def _origin_of(self, node: Node) -> Origin:
        if node.op in ("Shape", "Size"):
            shape = self.shape(node.inputs[0])
            is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
            return Origin.CONSTANT if is_fixed else min(self.origin(node.inputs[0]), Origin.SHAPES)
        if node.op in RANDOM_OPERATORS or "." in node.op or any(graphs.subgraphs(node.proto)):
            return Origin.DATA
        read = node.inputs[:1] if node.op == "CastLike" else node.inputs
        return max((self.origin(name) for name in read if name), default=Origin.CONSTANT)

    def _evaluate(self, node: Node) -> NDArray[Any] | None:
        """Follow the ways in which exporters spell a number, such as `x.shape[-1] // 2`."""
        if node.op == "Constant" and node.proto.attribute:
            value = helper.get_attribute_value(attribute := node.proto.attribute[0])
            if attribute.name.startswith(("value_int", "value_float")):
                return np.array(value, np.int64 if "int" in attribute.name else np.float32)
        if not node.inputs:
            return None
        first = self._arrays.get(node.inputs[0])
        if node.op in _SAME_NUMBER:
            return first
        if node.op in ("Cast", "CastLike") and first is not None:
            to = self.type(node.output)
            is_plain = to in FLOATS or (to == TensorProto.INT64 and first.dtype.kind == "i")
            with np.errstate(over="ignore"):
                return first.astype(helper.tensor_dtype_to_np_dtype(to)) if is_plain else None
        if node.op in _ON_SIZES:
            a, b = (self.integers(name) or [] for name in node.inputs)
            if len(a) == len(b) == 1 and 0 <= a[0] < 2**15 and 0 < b[0] < 2**15:
                return np.array(_ON_SIZES[node.op](a[0], b[0]))
        sizes = self._sizes(node)
        if node.op == "Gather" and (source := self.producer(node.inputs[0], "Shape")):
            whole, indices = self._sizes(source), self.integers(node.inputs[1]) or []
            sizes = tuple(whole[i] if -len(whole) <= i < len(whole) else None for i in indices)
        return np.array(sizes) if sizes and all(isinstance(size, int) for size in sizes) else None

    def _sizes(self, node: Node) -> Shape:
        shape = self.shape(node.inputs[0]) if node.op == "Shape" else None
        return shape[node.attribute("start") : node.attribute("end")] if shape else ()


def _node(index: int, proto: NodeProto, opset: int) -> Node:
    op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
    if not _is_well_formed(proto, _schema(op, opset)):
        op = f"invalid.{op}"  # No fusion looks at it, and ONNX Runtime will say what is wrong.
    return Node(index, op, list(proto.input), proto.output[0] if proto.output else "", proto)


@cache
def _schema(op: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op, opset) if onnx.defs.has(op, opset) else None


def _is_well_formed(node: NodeProto, schema: onnx.defs.OpSchema | None) -> bool:
    if schema is None:
        return True
    given = {attribute.name for attribute in node.attribute}
    return (
        schema.min_input <= len(node.input) <= schema.max_input
        and schema.min_output <= len(node.output) <= schema.max_output
        and all(name in given for name, a in schema.attributes.items() if a.required)
    )
