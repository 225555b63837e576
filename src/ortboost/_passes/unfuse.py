"""Writing the fused operators, in any of their domains, back as standard ONNX."""

from collections import ChainMap

from onnx import GraphProto, ModelProto, NodeProto

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.functions import inline_functions_with
from ortboost._operators.catalog import find_spec
from ortboost._passes.inference import OPSET_IF_NONE, Fact, expand, facts_of, infer


def restore_fused(model: ModelProto) -> None:
    inline_functions_with(model, _is_fused)
    if not any(map(_is_fused, graphs.nodes_in(model.graph.node))):
        return
    # Imported here, so that restoring a tree model does not pay for onnx-ir.
    from ortboost._onnx.conversion import to_sorted_ir

    to_sorted_ir(model)  # Inference needs the nodes in order.
    editor = graphs.Editor(model)
    editor.import_domain("", OPSET_IF_NONE)
    _restore(editor, model.graph, infer(model), ChainMap())


def _is_fused(node: NodeProto) -> bool:
    return find_spec(node.domain, node.op_type) is not None


def _restore(
    editor: graphs.Editor, graph: GraphProto, annotated: GraphProto, outer: ChainMap[str, Fact]
) -> None:
    facts = outer.new_child(facts_of(annotated))
    for inner, inner_annotated in zip(*map(graphs.children, (graph, annotated)), strict=True):
        _restore(editor, inner, inner_annotated, facts)
    replacements = {
        index: _as_standard_nodes(editor, node, facts)
        for index, node in enumerate(graph.node)
        if _is_fused(node)
    }
    graphs.replace_nodes(graph, replacements)


def _as_standard_nodes(
    editor: graphs.Editor, node: NodeProto, facts: ChainMap[str, Fact]
) -> list[NodeProto]:
    spec = find_spec(node.domain, node.op_type)
    assert spec is not None
    typed = spec.typed_inputs(node)
    # All of these have the type T, and one whose type is unknown counts as 0.
    element_type = max(facts.get(name, Fact()).type for name in (*typed, *node.output))
    try:
        if spec.types and not element_type:
            raise OrtboostError("its element type is neither declared nor inferable")
        return expand(editor, node, element_type)
    except OrtboostError as error:
        raise OrtboostError(f"cannot restore {graphs.describe(node)!r}: {error}") from error
