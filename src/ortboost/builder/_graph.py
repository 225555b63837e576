"""The graph that both front ends write to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from onnx import (
    IR_VERSION,
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    checker,
    defs,
    helper,
)

import ortboost
from ortboost.builder._faults import InvalidNodeError, Origin, users_line
from ortboost.builder._inference import Inference
from ortboost.builder._subgraphs import embed, subgraphs

# Below this, every initializer would have to be an input too.
_FIRST_IR_WITH_CONSTANTS = 4


class Graph:
    """Nodes in topological order, and the line of the user's code that made each.

    Renaming a value leaves the stored messages alone, so that it takes constant time. The new
    names are applied to the copy that `to_graph` returns.
    """

    def __init__(self, name: str, opsets: dict[str, int]) -> None:
        self.name = name
        self.opsets = opsets
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.initializers: list[TensorProto] = []
        # What inference may assume of the inputs and of values from enclosing graphs.
        self.given_types: list[tuple[str, TypeProto]] = []
        self._origins: dict[int, Origin] = {}
        self._first_names: dict[str, str] = {}
        self._current_names: dict[str, str] = {}
        self._running_inference = Inference(opsets, self._first_names)
        self._inferred_counts = (0, 0, 0)

    def add_node(
        self,
        domain: str,
        op_type: str,
        inputs: list[str],
        outputs: Sequence[str],
        attributes: Iterable[AttributeProto],
        origin: Origin,
    ) -> NodeProto:
        while inputs and not inputs[-1]:
            inputs.pop()
        node = NodeProto(op_type=op_type, input=inputs, output=outputs, attribute=attributes)
        if domain:
            node.domain = domain
        self.nodes.append(node)
        self._origins[id(node)] = origin
        return node

    def origin(self, node: NodeProto) -> Origin:
        return self._origins.get(id(node)) or users_line()

    def error(self, node: NodeProto, message: str) -> InvalidNodeError:
        prefix = f"{node.op_type}: "
        return self.origin(node).error(prefix + message.removeprefix(prefix))

    def rename(self, old: str, new: str) -> None:
        first = self._first_names[new] = self.first_name(old)
        self._current_names[first] = new

    def first_name(self, name: str) -> str:
        return self._first_names.get(name, name)

    def current_name(self, name: str) -> str:
        return self._current_names.get(self._first_names.get(name, name), name)

    def type_of(self, name: str) -> TypeProto | None:
        """Infer a type while the graph grows. Each node is visited once, however often we ask."""
        self._feed(self._running_inference, *self._inferred_counts)
        self._inferred_counts = len(self.given_types), len(self.initializers), len(self.nodes)
        return self._running_inference.type_of(name)

    def infer(self) -> Inference:
        """Infer all types afresh: the user may have edited a node since `type_of` saw it."""
        inference = Inference(self.opsets, self._first_names)
        self._feed(inference, 0, 0, 0)
        return inference

    def _feed(self, inference: Inference, given: int, constants: int, nodes: int) -> None:
        for name, value_type in self.given_types[given:]:
            inference.add_input(name, value_type)
        for tensor in self.initializers[constants:]:
            inference.add_constant(tensor.name, tensor)
        for node in self.nodes[nodes:]:
            inference.add_node(node)

    def to_graph(self) -> GraphProto:
        graph = GraphProto()
        self._write(graph)
        return graph

    def to_model(self, ir_version: int) -> ModelProto:
        model = ModelProto(
            ir_version=ir_version, producer_name="ortboost", producer_version=_our_version()
        )
        model.opset_import.extend(helper.make_opsetid(*item) for item in self.opsets.items())
        self._write(model.graph)
        return model

    def oldest_ir_version(self, opsets: Mapping[str, int]) -> int:
        if opsets.get("", 0) > defs.onnx_opset_version():
            return IR_VERSION
        imports = [helper.make_opsetid(*item) for item in opsets.items()]
        oldest = helper.find_min_ir_version_for(imports, ignore_unknown=True)
        has_subgraphs = (subgraphs(node) for node in self.nodes)
        if oldest < _FIRST_IR_WITH_CONSTANTS and (self.initializers or any(has_subgraphs)):
            return _FIRST_IR_WITH_CONSTANTS
        return oldest

    def check(self, model: ModelProto) -> None:
        """Run ONNX's checker on the result of `to_model`, and name the line at fault."""
        try:
            checker.check_model(model)
        except checker.ValidationError as error:
            culprit = self._culprit(model)
            if culprit is None:
                raise
            raise self.error(culprit, " ".join(str(error).split())) from None

    def _culprit(self, model: ModelProto) -> NodeProto | None:
        # The checker's only way to point at a node is to quote its name.
        for index, node in enumerate(model.graph.node):
            node.name = f"node#{index}#"
        try:
            checker.check_model(model)
        except checker.ValidationError as error:
            if found := re.search(r"node#(\d+)#", str(error)):
                return self.nodes[int(found[1])]
        return None

    def _write(self, graph: GraphProto) -> None:
        graph.name = self.name
        graph.node.extend(self.nodes)
        graph.input.extend(self.inputs)
        graph.output.extend(self.outputs)
        graph.initializer.extend(self.initializers)
        if self._current_names:
            self._apply_renames(graph)
        nested = [
            inner
            for index, node in enumerate(self.nodes)
            if node.attribute and subgraphs(node)
            for inner in subgraphs(graph.node[index])
        ]
        if nested:
            taken = {name for node in graph.node for name in node.output}
            taken.update(item.name for item in graph.input)
            taken.update(tensor.name for tensor in graph.initializer)
            for inner in nested:
                embed(inner, self.current_name, taken)

    def _apply_renames(self, graph: GraphProto) -> None:
        for item in (*graph.input, *graph.output):
            item.name = self.current_name(item.name)
        for tensor in graph.initializer:
            tensor.name = self.current_name(tensor.name)
        renamed = {*self._first_names, *self._current_names}
        for node in graph.node:
            for names in (node.input, node.output):
                if not renamed.isdisjoint(names[:]):
                    names[:] = [self.current_name(name) for name in names]


@cache
def _our_version() -> str:
    return ortboost.__version__
