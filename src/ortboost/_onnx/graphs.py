"""Reading and editing ONNX graphs in place.

The tree passes work on protobuf itself, which hands a forest's lists of millions of numbers to
NumPy in milliseconds. Converting them to onnx-ir, as `conversion` does for the fusions, would cost
more than ONNX Runtime's whole load.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost._onnx import opsets

ML_DOMAIN = "ai.onnx.ml"
_DEFAULT_DOMAINS = ("", "ai.onnx")


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def children(graph: GraphProto) -> list[GraphProto]:
    """Return the subgraphs of the graph's own nodes."""
    return [subgraph for node in graph.node for subgraph in subgraphs(node)]


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield every nested graph, innermost first, so that each may be edited when it is yielded."""
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from graphs_in(subgraph)
    yield graph


def nodes_in(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield the nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from nodes_in(subgraph.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    """Yield the nodes of a model's graph and functions, and those of their subgraphs."""
    return nodes_in(node for body in (model.graph, *model.functions) for node in body.node)


def is_standard(node: NodeProto, *op_types: str) -> bool:
    return node.op_type in op_types and node.domain in (*_DEFAULT_DOMAINS, ML_DOMAIN)


def describe(node: NodeProto) -> str:
    """Return what users know a node by: its name, or else its first output's."""
    return node.name or next(iter(node.output), "")


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def producers(nodes: Iterable[NodeProto]) -> dict[str, NodeProto]:
    """Map each value that one of these nodes makes to that node."""
    return {name: node for node in nodes for name in node.output if name}


def copying_nodes(
    name: str, made_by: Mapping[str, NodeProto], copies: Callable[[NodeProto], bool]
) -> Iterator[NodeProto]:
    """Go back from a value through the nodes that only copy their first input, and yield those."""
    for _ in made_by:  # A damaged graph may have a cycle.
        node = made_by.get(name)
        if not (node and node.input and copies(node)):
            return
        yield node
        name = node.input[0]


def original_of(
    name: str, made_by: Mapping[str, NodeProto], copies: Callable[[NodeProto], bool]
) -> str:
    """Return the value at which `copying_nodes` ends."""
    return [name, *(node.input[0] for node in copying_nodes(name, made_by, copies))][-1]


def consumers(graph: GraphProto) -> dict[str, list[NodeProto]]:
    """Map each value to the nodes that read it, those of subgraphs included."""
    readers = defaultdict(list)
    for node in nodes_in(graph.node):
        for name in node.input:
            readers[name].append(node)
    return readers


def names_read(node: NodeProto) -> list[str]:
    """Return, once each, a node's inputs and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        names += [name for name in (*read, *(o.name for o in graph.output)) if name not in own]
    return list(dict.fromkeys(filter(None, names)))


def constants(graph: GraphProto) -> dict[str, TensorProto]:
    """Return the graph's own tensors that no feed can override."""
    inputs = {value.name for value in graph.input}
    found = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in inputs}
    for node in graph.node:
        if is_standard(node, "Constant") and (value := attribute(node, "value")) is not None:
            found[node.output[0]] = value
    return found


def opset(model: ModelProto, domain: str) -> int:
    """Return the imported version of a domain, or 0."""
    names = _DEFAULT_DOMAINS if domain in _DEFAULT_DOMAINS else (domain,)
    return max((entry.version for entry in model.opset_import if entry.domain in names), default=0)


def replace_nodes(graph: GraphProto, replacements: Mapping[int, Sequence[NodeProto]]) -> None:
    """Put a run of nodes, which may be empty, in the place of each node with these indices."""
    for index in sorted(replacements, reverse=True):
        del graph.node[index]
        for node in reversed(replacements[index]):
            graph.node.insert(index, node)


def sort_nodes(graph: GraphProto) -> None:
    """Put each node after those that it reads from, unless it is so already."""
    made_by = {name: index for index, node in enumerate(graph.node) for name in node.output}
    needs = [{made_by[n] for n in names_read(node) if n in made_by} for node in graph.node]
    if all(max(earlier, default=-1) < index for index, earlier in enumerate(needs)):
        return
    order = TopologicalSorter(dict(enumerate(needs))).static_order()
    nodes = [graph.node[index] for index in order]
    del graph.node[:]
    graph.node.extend(nodes)


def declare(graph: GraphProto, types: Mapping[str, onnx.TypeProto]) -> None:
    """Give these values their types, except where the graph already declares a shape."""
    declared = {value.name: value for value in (*graph.value_info, *graph.output)}
    for name, value_type in types.items():
        value = declared.get(name) or graph.value_info.add(name=name)
        if not value.type.tensor_type.HasField("shape"):
            value.type.CopyFrom(value_type)


def remove_unused(graph: GraphProto, names: Iterable[str]) -> None:
    """Remove what makes these values if nothing reads them, and what only that needed in turn."""
    uses: dict[str, int] = defaultdict(int)
    for inner in graphs_in(graph):
        for name in [*(i for n in inner.node for i in n.input), *(o.name for o in inner.output)]:
            uses[name] += 1
    orphans = set(names)
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if not orphans.isdisjoint(node.output) and not any(uses[name] for name in node.output):
            orphans.update(node.input, node.output)
            for name in node.input:
                uses[name] -= 1
            del graph.node[index]
    gone = {name for name in orphans if not uses[name]} - {value.name for value in graph.input}
    for entries in (graph.initializer, graph.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name in gone:
                del entries[index]


class Editor:
    """Adds to a model without a clash of names, and keeps its versions valid."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self._has_tried_raising_opset = False
        self._taken = {
            name
            for graph in graphs_in(model.graph)
            for name in (
                *(value.name for value in (*graph.input, *graph.initializer, *graph.value_info)),
                *(name for node in graph.node for name in node.output),
            )
        }

    def fresh(self, stem: str) -> str:
        """Return a name that no value has, and reserve it."""
        name = stem
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, graph: GraphProto, stem: str, value: NDArray[Any]) -> str:
        """Add an initializer, and return its name."""
        if self.model.ir_version < 4:
            # Until version 4 every initializer was also an input, yet could not be fed.
            self.model.ir_version = 4
            fixed = {tensor.name for tensor in self.model.graph.initializer}
            for value_info in [v for v in self.model.graph.input if v.name in fixed]:
                self.model.graph.input.remove(value_info)
        name = self.fresh(stem)
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def node(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> NodeProto:
        """Make a standard node. Callers keep to forms that mean the same from opset 7 on."""
        node = helper.make_node(op_type, inputs, outputs, **attributes)
        if opset(self.model, "") < opsets.FIRST_SUPPORTED and not self._has_tried_raising_opset:
            self._has_tried_raising_opset = True
            # Exporters declare opset 1, or none, for graphs with next to no standard node.
            self.raise_opset("", opsets.RAISED)
        opsets.require_usable(node, opset(self.model, ""))
        return node

    def import_domain(self, domain: str, version: int) -> None:
        if not opset(self.model, domain):
            self.model.opset_import.append(helper.make_opsetid(domain, version))

    def raise_opset(self, domain: str, version: int) -> bool:
        """Move a domain's nodes on to this version, and return whether the model has it now."""
        if opset(self.model, domain) >= version:
            return True
        names = _DEFAULT_DOMAINS if domain in _DEFAULT_DOMAINS else (domain,)
        nodes = [node for node in all_nodes(self.model) if node.domain in names]
        add_constant = partial(self.constant, self.model.graph)
        if not opsets.upgrade(nodes, opset(self.model, domain), version, add_constant):
            return False
        self.import_domain(domain, version)
        for owner in (self.model, *self.model.functions):
            for entry in owner.opset_import:
                if entry.domain in names:
                    entry.version = max(entry.version, version)
        return True
