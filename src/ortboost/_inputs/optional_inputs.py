"""Inputs that no score needs.

ML.NET exports the label as an input, and copies every input to an output. Nobody has labels for
the rows that they want scored, so such an input may be absent from the data.
"""

from collections.abc import Container, Iterable, Mapping

from onnx import GraphProto, NodeProto

from ortboost._onnx import graphs

# These pass a value on, at most in another type, shape or spelling.
_COPYING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "LabelEncoder", "CategoryMapper")


def copied_inputs(graph: GraphProto) -> dict[str, str]:
    """Map each output that is only a copy of an input to that input."""
    producers, constants = graphs.producers(graph.node), graphs.constants(graph)
    sources = {o.name: _copied_value(o.name, producers, constants) for o in graph.output}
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


def _copied_value(name: str, producers: Mapping[str, NodeProto], constants: Container[str]) -> str:
    """Follow a value back for as long as it is a copy of another."""
    for _ in producers:  # A damaged graph may have a cycle.
        node = producers.get(name)
        if node is None or not node.input or not graphs.is_standard(node, *_COPYING):
            break
        if any(other not in constants for other in node.input[1:]):
            break
        name = node.input[0]
    return name


def _ancestors(names: Iterable[str], producers: Mapping[str, NodeProto]) -> set[str]:
    found = set(names)
    pending = list(found)
    while pending:
        if node := producers.get(pending.pop()):
            new = set(graphs.names_read(node)) - found
            found |= new
            pending += new
    return found
