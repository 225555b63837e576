"""The types and shapes that can be proven of a model's values.

ONNX's own inference leaves a dimension unknown where two symbols meet in a broadcast. Symbolic
engines pick one of the two, which is a guess, and a rewrite must not rest on a guess.
"""

from math import prod
from typing import NamedTuple

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ortboost._onnx import graphs
from ortboost._operators.catalog import decompose, find_spec
from ortboost._passes.trees.nodes import is_forest_node

Shape = tuple[int | str | None, ...]

_SMALL = 1024
_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)


class Fact(NamedTuple):
    """0 is an unknown type, and None an unknown rank or dimension."""

    type: int = TensorProto.UNDEFINED
    shape: Shape | None = None


def infer(model: ModelProto, *, trusts_declarations: bool = True) -> GraphProto:
    """Return an annotated copy of the graph, whose subgraphs come in the model's order.

    Args:
        trusts_declarations: False derives every shape from those of the inputs alone.
    """
    outline = ModelProto()
    outline.CopyFrom(model)
    editor = graphs.Editor(outline)
    editor.import_domain("", 18)
    for graph in graphs.graphs_in(outline.graph):
        _drop_weights(graph, has_defaults=model.ir_version >= 4)
        for value in () if trusts_declarations else (*graph.value_info, *graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        stand_ins = {
            index: nodes
            for index, node in enumerate(graph.node)
            if (nodes := _stand_in(editor, node))
        }
        graphs.replace_nodes(graph, stand_ins)
    try:
        return onnx.shape_inference.infer_shapes(outline, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return outline.graph


def facts_of(graph: GraphProto) -> dict[str, Fact]:
    """Return what a graph declares of its own values."""
    facts = {t.name: Fact(t.data_type, tuple(t.dims)) for t in graph.initializer}
    for value in (*graph.value_info, *graph.output, *graph.input):
        if value.type.tensor_type.elem_type:
            facts[value.name] = _fact(value)
    return facts


def is_made_up(size: int | str | None) -> bool:
    """Whether this is a name that inference gives to a dimension that it does not know."""
    return str(size).startswith("unk__")


def _fact(value: ValueInfoProto) -> Fact:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return Fact(tensor.elem_type)
    dims = (d.dim_value if d.dim_value > 0 else d.dim_param or None for d in tensor.shape.dim)
    return Fact(tensor.elem_type, tuple(dims))


def _drop_weights(graph: GraphProto, has_defaults: bool) -> None:
    """Inference copies the model twice, and would take an input's default for a constant."""
    inputs = {value.name for value in graph.input} if has_defaults else set()
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in inputs:
            del graph.initializer[index]
    for tensor in graphs.constants(graph).values():
        may_be_read = tensor.data_type in _INDEX_TYPES and len(tensor.dims) < 2
        if prod(tensor.dims) > _SMALL and not may_be_read:
            tensor.CopyFrom(
                TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
            )


def expand(
    editor: graphs.Editor, node: NodeProto, element_type: int = TensorProto.FLOAT
) -> list[NodeProto]:
    """Return the decomposition of one of our nodes, with names that are new to the model."""
    draft = NodeProto()
    draft.CopyFrom(node)
    draft.output[:1] = [graphs.DRAFT]
    nodes = decompose(draft, element_type, opset=graphs.opset(editor.model, ""))
    return editor.adopt(nodes, next(iter(node.output), ""))


def _stand_in(editor: graphs.Editor, node: NodeProto) -> list[NodeProto]:
    """For one of our nodes, which ONNX does not know, standard ones that give the same types."""
    if is_forest_node(node):
        scores = TensorProto.DOUBLE if node.op_type.endswith("Double") else TensorProto.FLOAT
        types: list[int] = [TensorProto.INT64, scores] if node.output[1:] else [scores]
        sources = [node.input[0]] * len(types)
    elif (spec := find_spec(node.domain, node.op_type)) and spec.types:
        types, sources = [0] * len(node.output), spec.typed_inputs(node)[:1] * len(node.output)
    elif spec and spec.decomposition:
        return expand(editor, node)
    else:
        return []
    nodes = []
    for source, to, output in zip(sources, types, node.output, strict=False):
        # Nothing defines the new shape, so the result has none.
        shapeless = editor.fresh(f"{output}.shapeless") if to else output
        nodes.append(helper.make_node("Reshape", [source, editor.fresh(output)], [shapeless]))
        nodes += [helper.make_node("Cast", [shapeless], [output], to=to)] if to else []
    return nodes
