"""What a trace calls the nodes of a model."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and len(node.output) == len(node.attribute) == 1


def traced_nodes(graph: GraphProto) -> Iterator[tuple[str, NodeProto]]:
    """Yield the graph's own nodes that can appear in a trace, each after its name there."""
    # ONNX Runtime numbers nodes after it has taken the constants out.
    for index, node in enumerate(node for node in graph.node if not is_constant(node)):
        yield node.name or f"{node.op_type}_{index}", node
