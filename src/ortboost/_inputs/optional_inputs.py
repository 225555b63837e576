"""Inputs that no score needs.

ML.NET exports the label as an input, and copies every input to an output. Nobody has labels for
the rows that they want scored, so such an input may be absent from the data.
"""

from collections.abc import Iterable, Mapping

from onnx import GraphProto, NodeProto

from ortboost._onnx import graphs

# These pass a value on, at most in another type, shape or spelling.
_COPYING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "LabelEncoder", "CategoryMapper")


def copied_inputs(graph: GraphProto) -> dict[str, str]:
    """Map each output that is only a copy of an input to that input."""
    producers, constants = graphs.producers(graph.node), graphs.constants(graph)

    def copies(node: NodeProto) -> bool:
        return graphs.is_standard(node, *_COPYING) and all(n in constants for n in node.input[1:])

    sources = {o.name: graphs.original_of(o.name, producers, copies) for o in graph.output}
    inputs = {value.name for value in graph.input}
    return {output: source for output, source in sources.items() if source in inputs}


def optional_inputs(graph: GraphProto) -> dict[str, list[str]]:
    """Map each input that no computed output depends on to the outputs that are copies of it."""
    producers, copied = graphs.producers(graph.node), copied_inputs(graph)
    inputs = {value.name for value in graph.input}
    computed = [output.name for output in graph.output if output.name not in copied]
    # A model that only copies or encodes has no other purpose.
    needed = _ancestors(computed or copied, producers)
    optional: dict[str, list[str]] = {name: [] for name in inputs - needed}
    for output, source in copied.items():
        if source in optional:
            optional[source].append(output)
    return optional


def _ancestors(names: Iterable[str], producers: Mapping[str, NodeProto]) -> set[str]:
    found = set(names)
    pending = list(found)
    while pending:
        if node := producers.get(pending.pop()):
            new = set(graphs.names_read(node)) - found
            found |= new
            pending += new
    return found
