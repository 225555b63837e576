"""Converting a model to onnx-ir and back, with nothing lost.

onnx-ir has no map types, which every ZipMap gives, and no sparse tensors. Such parts make the trip
wrapped: as text that holds their bytes, in a place where onnx-ir carries any text along.

Importing onnx-ir takes longer than opening most tree models, so their path must not import this.
"""

import graphlib
from collections.abc import Iterator
from typing import TypeVar

import onnx_ir as ir
from onnx import AttributeProto, GraphProto, ModelProto, TypeProto, helper
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs

_Message = TypeVar("_Message", AttributeProto, TypeProto)

_WRAPPED = "ortboost.wrapped:"
# Besides the sparse ones, these may hold a map type, or text that is not UTF-8.
_WRAPPED_ATTRIBUTES = (
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.SPARSE_TENSORS,
    AttributeProto.STRINGS,
    AttributeProto.TYPE_PROTO,
    AttributeProto.TYPE_PROTOS,
)


def to_ir(model: ModelProto) -> ir.Model:
    """Convert a model, which is left as it was. The two share their tensors."""
    _wrap(model)
    try:
        converted = ir.serde.deserialize_model(model)
    except (ir.serde.SerdeError, ValueError) as error:
        raise OrtboostError(f"cannot read the model's graph: {root_cause(error)}") from error
    finally:
        _unwrap(model)
    # onnx-ir gives the default domain its usual name in nodes, but not in imports.
    for graph in (converted.graph, *(function.graph for function in converted.functions.values())):
        if "ai.onnx" in graph.opset_imports:
            graph.opset_imports[""] = graph.opset_imports.pop("ai.onnx")
    return converted


def write_back(converted: ir.Model, model: ModelProto) -> None:
    """Give `model` the content of `converted`, which came from it and has the same inputs."""
    for graph in converted.graphs():
        for value in graph.initializers.values():
            if not value.is_graph_input() and not value.is_graph_output():
                value.type = value.shape = None  # Each would get a needless entry in value_info.
    # An input that is also an output would take the output's declaration.
    inputs, training = list(model.graph.input), list(model.training_info)
    model.Clear()
    try:
        ir.serde.serialize_model_into(model, converted)
    except (
        ir.serde.SerdeError
    ) as error:  # Protobuf reads names that are not UTF-8, but writes none.
        raise OrtboostError(f"the model is damaged: {root_cause(error)}") from error
    _unwrap(model)
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.training_info.extend(training)


def to_sorted_ir(model: ModelProto) -> ir.Model:
    """Convert a model, and put each node after those that it reads, in `model` too."""
    converted = to_ir(model)
    order = list(converted.graph.all_nodes())
    try:
        converted.graph.sort()
    except ValueError as error:
        name = describe(_node_on_a_cycle(order))
        raise OrtboostError(f"the graph has a cycle, which the node {name!r} depends on") from error
    if order != list(converted.graph.all_nodes()):
        write_back(converted, model)
    return converted


def _node_on_a_cycle(nodes: list[ir.Node]) -> ir.Node:
    sources = {node: [value.producer() for value in values_read(node)] for node in nodes}
    try:
        graphlib.TopologicalSorter(sources).prepare()
    except graphlib.CycleError as error:
        cycle = set(error.args[1])
    return next(node for node in nodes if node in cycle)


def remove_unused(converted: ir.Model) -> None:
    """Remove the nodes and initializers that no output needs. The nodes must be sorted."""
    # Given the opset, the pass would also drop unread optional outputs, which a kernel may demand.
    version = converted.opset_imports.pop("")
    RemoveUnusedNodesPass()(ir.Model(converted.graph, ir_version=converted.ir_version))
    converted.opset_imports[""] = version
    # It leaves the initializers of subgraphs, and ONNX Runtime would warn of each.
    for graph in converted.graph.subgraphs():
        for name, value in list(graph.initializers.items()):
            if not (value.uses() or value.is_graph_input() or value.is_graph_output()):
                del graph.initializers[name]


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS:
            yield from attribute.as_graphs()


def with_inner_nodes(node: ir.Node) -> list[ir.Node]:
    """Return a node and all those inside its subgraphs."""
    return [node, *(inner for graph in subgraphs(node) for inner in graph.all_nodes())]


def values_read(node: ir.Node) -> list[ir.Value]:
    """Return the inputs of a node and of those inside its subgraphs."""
    return [value for inner in with_inner_nodes(node) for value in inner.inputs if value]


def values_defined(graph: ir.Graph) -> Iterator[ir.Value]:
    """Yield a graph's own inputs, initializers and node outputs."""
    yield from graph.inputs
    yield from graph.initializers.values()
    for node in graph:
        yield from node.outputs


def has_name(value: ir.Value) -> bool:
    """False for an optional output that the model leaves out."""
    return bool(value.name) and not str(value.name).startswith(_WRAPPED)


def describe(node: ir.Node) -> str:
    """Return what users know a node by: its name, or else its first output's."""
    return node.name or next((value.name for value in node.outputs if value.name), "")


def root_cause(error: BaseException) -> BaseException:
    """onnx-ir chains an error for each call that it passes, and only the first names the fault."""
    return root_cause(error.__cause__) if error.__cause__ else error


def _wrap(model: ModelProto) -> None:
    for graph in _all_graphs(model):
        _wrap_sparse_initializers(graph)
    for number, node in enumerate(graphs.all_nodes(model)):
        # onnx-ir drops a last output that has no name, yet their count matters to Split and Loop.
        if len(node.output) > 1 and not node.output[-1]:
            node.output[-1] = f"{_WRAPPED}{number}"
    for attribute in _all_attributes(model):
        is_foreign = attribute.type in _WRAPPED_ATTRIBUTES or not attribute.s.isascii()
        if is_foreign and not attribute.ref_attr_name:
            attribute.CopyFrom(helper.make_attribute(attribute.name, _as_text(attribute)))
    for value_type in _all_types(model):
        if value_type.WhichOneof("value") not in ("tensor_type", None):
            value_type.opaque_type.name = _as_text(value_type)


def _unwrap(model: ModelProto) -> None:
    for value_type in _all_types(model):
        if value_type.opaque_type.name.startswith(_WRAPPED):
            value_type.CopyFrom(_from_text(TypeProto(), value_type.opaque_type.name))
    for attribute in _all_attributes(model):
        if attribute.s.startswith(_WRAPPED.encode()):
            name = attribute.name  # Inlining may have passed the value on under another name.
            attribute.CopyFrom(_from_text(AttributeProto(), attribute.s.decode()))
            attribute.name = name
    for node in graphs.all_nodes(model):
        if node.output and node.output[-1].startswith(_WRAPPED):
            node.output[-1] = ""
    for graph in _all_graphs(model):
        _unwrap_sparse_initializers(graph)


def _wrap_sparse_initializers(graph: GraphProto) -> None:
    """Turn each into a Constant node at the front of the graph."""
    for tensor in reversed(graph.sparse_initializer):
        name = tensor.values.name
        node = helper.make_node("Constant", [], [name], doc_string=_WRAPPED, sparse_value=tensor)
        graph.node.insert(0, node)
    graph.ClearField("sparse_initializer")


def _unwrap_sparse_initializers(graph: GraphProto) -> None:
    wrapped = {i: node for i, node in enumerate(graph.node) if node.doc_string == _WRAPPED}
    for node in wrapped.values():
        graph.sparse_initializer.append(node.attribute[0].sparse_tensor)
        graph.sparse_initializer[-1].values.name = node.output[0]
    graphs.replace_nodes(graph, dict.fromkeys(wrapped, ()))


def _as_text(message: AttributeProto | TypeProto) -> str:
    return f"{_WRAPPED}{message.SerializeToString().hex()}"


def _from_text(message: _Message, text: str) -> _Message:
    message.ParseFromString(bytes.fromhex(text.removeprefix(_WRAPPED)))
    return message


def _all_graphs(model: ModelProto) -> list[GraphProto]:
    nested = (graph for node in graphs.all_nodes(model) for graph in graphs.subgraphs(node))
    return [model.graph, *nested]


def _all_attributes(model: ModelProto) -> list[AttributeProto]:
    defaults = [attribute for function in model.functions for attribute in function.attribute_proto]
    given = [attribute for node in graphs.all_nodes(model) for attribute in node.attribute]
    return defaults + given


def _all_types(model: ModelProto) -> list[TypeProto]:
    values = [value for function in model.functions for value in function.value_info]
    for graph in _all_graphs(model):
        values += [*graph.input, *graph.output, *graph.value_info]
    return [value.type for value in values]
