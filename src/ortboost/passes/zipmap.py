"""ZipMap, which turns a matrix of probabilities into one dictionary per row."""

from collections.abc import Iterator

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ortboost.passes import graphs
from ortboost.passes.decisions import Decision, Outcome


def _zipmaps(model: ModelProto) -> Iterator[tuple[ValueInfoProto, list[NodeProto]]]:
    """Yield each output that comes from a ZipMap, with the nodes from that ZipMap to it."""
    producers = {name: node for node in model.graph.node for name in node.output}
    consumers = graphs.consumers(model.graph)
    for output in model.graph.output:
        chain: list[NodeProto] = []
        name = output.name
        while (node := producers.pop(name, None)) and len(consumers[name]) == len(chain[:1]):
            chain.insert(0, node)
            if graphs.is_standard(node, "ZipMap"):
                yield output, chain
            if not graphs.is_standard(node, "Identity"):
                break
            name = node.input[0]


def zipmap_keys(model: ModelProto) -> dict[str, list[int | str]]:
    """Map each output made of dictionaries to its keys, in the order of the matrix's columns."""
    return {
        output.name: graphs.attribute(chain[0], "classlabels_int64s")
        or [label.decode() for label in graphs.attribute(chain[0], "classlabels_strings", [])]
        for output, chain in _zipmaps(model)
    }


def drop_zipmaps(model: ModelProto) -> list[Decision]:
    """Make those outputs matrices, under the same names."""
    decisions, keys, editor = [], zipmap_keys(model), graphs.Editor(model)
    for output, chain in list(_zipmaps(model)):
        zipmap, columns = chain[0], len(keys[output.name])
        detail = f"{output.name} is now a matrix of {columns} columns"
        decisions.append(Decision(Outcome.REMOVED, "ZipMap", graphs.describe(zipmap), detail))
        zipmap.CopyFrom(editor.node("Identity", zipmap.input, zipmap.output, name=zipmap.name))
        matrix = helper.make_tensor_type_proto(TensorProto.FLOAT, [None, columns])
        for value in (output, *model.graph.value_info):
            if any(value.name in node.output for node in chain):
                value.type.CopyFrom(matrix)
    return decisions
