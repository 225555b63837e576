"""ZipMap, which turns a matrix of probabilities into one dictionary per row."""

from collections.abc import Iterator

from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from ortboost._onnx import graphs
from ortboost._passes.decisions import Decision, Outcome


def _zipmaps(model: ModelProto) -> Iterator[tuple[ValueInfoProto, list[NodeProto]]]:
    """Yield each output that comes from a ZipMap, with the nodes from that ZipMap to it."""
    producers, consumers = graphs.producers(model.graph.node), graphs.consumers(model.graph)
    for output in model.graph.output:
        chain: list[NodeProto] = []
        name = output.name
        # A node is taken out of the map when it is reached, so that no two chains share one.
        while node := producers.pop(name, None):
            expected_readers = 1 if chain else 0  # No node reads the graph's output itself.
            if len(consumers[name]) != expected_readers:
                break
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


def _score_type(output: ValueInfoProto) -> TypeProto.Tensor:
    return output.type.sequence_type.elem_type.map_type.value_type.tensor_type


def narrow_double_zipmaps(editor: graphs.Editor) -> list[str]:
    """Cast to float32 the scores of each ZipMap that is declared float64, which none can take.

    Returns:
        The names of the scores that those ZipMaps read.
    """
    sources, model = [], editor.model
    for output, chain in list(_zipmaps(model)):
        if _score_type(output).elem_type != TensorProto.DOUBLE:
            continue
        for value in _declarations(model, output, chain):
            _score_type(value).elem_type = TensorProto.FLOAT
        zipmap = chain[0]
        sources.append(zipmap.input[0])
        zipmap.input[0] = editor.fresh(f"{sources[-1]}.float")
        cast = editor.node("Cast", sources[-1:], zipmap.input, to=TensorProto.FLOAT)
        model.graph.node.insert(list(model.graph.node).index(zipmap), cast)
    return sources


def _declarations(
    model: ModelProto, output: ValueInfoProto, chain: list[NodeProto]
) -> list[ValueInfoProto]:
    names = {name for node in chain for name in node.output}
    return [value for value in (output, *model.graph.value_info) if value.name in names]


def drop_zipmaps(model: ModelProto) -> list[Decision]:
    """Make each output that comes from a ZipMap a matrix, under the same name."""
    decisions, keys, editor = [], zipmap_keys(model), graphs.Editor(model)
    for output, chain in list(_zipmaps(model)):
        zipmap, columns = chain[0], len(keys[output.name])
        detail = f"{output.name} is now a matrix of {columns} columns"
        decisions.append(Decision(Outcome.REMOVED, "ZipMap", graphs.describe(zipmap), detail))
        zipmap.CopyFrom(editor.node("Identity", zipmap.input, zipmap.output, name=zipmap.name))
        score_type = _score_type(output).elem_type or TensorProto.FLOAT
        for value in _declarations(model, output, chain):
            value.type.CopyFrom(helper.make_tensor_type_proto(score_type, [None, columns]))
    return decisions
