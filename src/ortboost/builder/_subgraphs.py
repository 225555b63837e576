"""The names that a subgraph shares with the graphs around it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count

from onnx import AttributeProto, GraphProto, NodeProto

_GRAPH = AttributeProto.GRAPH


def graphs_among(attributes: Iterable[AttributeProto]) -> list[GraphProto]:
    return [item.g for item in attributes if item.type == _GRAPH]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    # Here and elsewhere: protobuf copies a repeated field much faster than it iterates over one.
    return graphs_among(node.attribute[:])


def nested_nodes(attributes: Iterable[AttributeProto]) -> Iterator[NodeProto]:
    for graph in graphs_among(attributes):
        for inner in graph.node:
            yield inner
            yield from nested_nodes(inner.attribute)


def outer_names(graph: GraphProto) -> list[str]:
    """Return the names that `graph` reads without defining them, in order of first use."""
    defined = {"", *(item.name for item in graph.input), *(item.name for item in graph.initializer)}
    found: list[str] = []
    for node in graph.node:
        nested = [name for inner in subgraphs(node) for name in outer_names(inner)]
        found += [name for name in (*node.input, *nested) if name not in defined]
        defined.update(node.output)
    found += [item.name for item in graph.output if item.name not in defined]
    return list(dict.fromkeys(found))


def embed(graph: GraphProto, resolve_outer: Callable[[str], str], taken: set[str]) -> None:
    """Fit `graph`, in place, into an enclosing graph whose values are called `taken`.

    Graphs that are built apart generate the same names, and ONNX forbids a subgraph to redefine
    one, so its own give way. Those that it reads from outside go through `resolve_outer`.
    """
    own: dict[str, str] = {}

    def define(name: str) -> str:
        if name and name not in own:
            candidates = (f"{name}_{suffix}" if suffix else name for suffix in count())
            own[name] = next(candidate for candidate in candidates if candidate not in taken)
            taken.add(own[name])
        return own.get(name, name)

    def resolve(name: str) -> str:
        return own.get(name) or resolve_outer(name)

    for item in graph.input:
        item.name = define(item.name)
    for tensor in graph.initializer:
        tensor.name = define(tensor.name)
    for node in graph.node:
        node.input[:] = [resolve(name) for name in node.input]
        for inner in subgraphs(node):
            embed(inner, resolve, taken)
        node.output[:] = [define(name) for name in node.output]
    for item in (*graph.output, *graph.value_info):
        item.name = resolve(item.name)
    taken.difference_update(own.values())
