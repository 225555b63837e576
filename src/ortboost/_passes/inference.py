"""The types and shapes that can be proven of a model's values.

We use ONNX's own inference, which leaves a dimension unknown where two symbols meet in a broadcast.
Symbolic engines pick one of the two, which is a guess, and a rewrite must not rest on a guess.

That inference stops at a node for which it has no rule, such as one of ours. So it runs on a copy
of the model, in which standard nodes with the same effect on types stand in for each such node.
"""

from math import prod
from typing import NamedTuple

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._operators.catalog import decompose, find_spec
from ortboost._passes.trees.nodes import is_forest_node, score_type

Shape = tuple[int | str | None, ...]
"""Each size is a number, a name, or None if it is unknown."""

# Our operators are written out in this opset if the model imports no standard one.
OPSET_IF_NONE = 18
_LARGEST_KEPT_TENSOR = 1024
_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)


class Fact(NamedTuple):
    """A tensor's element type, which is 0 if unknown, and its shape, None if the rank is."""

    type: int = TensorProto.UNDEFINED
    shape: Shape | None = None

    @property
    def width(self) -> int:
        """The number of columns of a vector or a matrix, or 0 if that is unknown."""
        match self.shape:
            case (_,):
                return 1
            case (_, int(columns)):
                return columns
        return 0


def infer(model: ModelProto, *, trusts_declarations: bool = True) -> GraphProto:
    """Return an annotated copy of a sorted graph, whose subgraphs come in the model's order.

    Args:
        trusts_declarations: False derives every shape from those of the inputs alone.
    """
    outline = with_stand_ins(model)
    for graph in graphs.graphs_in(outline.graph):
        if model.ir_version >= 4:
            _drop_defaults(graph)
        _drop_weights(graph)
        if not trusts_declarations:
            _drop_declared_shapes(graph)
    try:
        return onnx.shape_inference.infer_shapes(outline, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, UnicodeError):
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


def with_stand_ins(model: ModelProto) -> ModelProto:
    """Return a copy that ONNX's inference can get through. It is not meant to be run."""
    outline = load_model(model)
    editor = graphs.Editor(outline)
    editor.import_domain("", OPSET_IF_NONE)
    unknown_shape = editor.fresh("unknown_shape")
    outline.graph.input.append(
        helper.make_tensor_value_info(unknown_shape, TensorProto.INT64, [None])
    )
    for graph in graphs.graphs_in(outline.graph):
        stand_ins = {
            index: nodes
            for index, node in enumerate(graph.node)
            if (nodes := _stand_in(editor, node, unknown_shape))
        }
        graphs.replace_nodes(graph, stand_ins)
    return outline


def expand(
    editor: graphs.Editor, node: NodeProto, element_type: int = TensorProto.FLOAT
) -> list[NodeProto]:
    """Return the decomposition of one of our nodes, with names that are new to the model."""
    opset = graphs.opset(editor.model, "")
    return decompose(node, element_type, opset=opset, make_unique=editor.fresh)


def _stand_in(editor: graphs.Editor, node: NodeProto, unknown_shape: str) -> list[NodeProto]:
    """Return standard nodes that give a node's output types, or none if ONNX knows them itself."""
    # These three open most scikit-learn pipelines.
    if graphs.is_standard(node, "Imputer"):
        return [helper.make_node("Identity", node.input, node.output)]
    if graphs.is_standard(node, "Normalizer", "Scaler"):
        return [helper.make_node("Cast", node.input, node.output, to=TensorProto.FLOAT)]
    if is_forest_node(node) and node.input:
        return _forest_stand_in(editor, node, unknown_shape)
    spec = find_spec(node.domain, node.op_type)
    if spec and spec.types:
        # Every output has the type T. A Reshape passes that on, and claims nothing of the shape.
        inputs = [*spec.typed_inputs(node)[:1], unknown_shape]
        return [helper.make_node("Reshape", inputs, [output]) for output in node.output]
    return expand(editor, node) if spec and spec.decomposition else []


def _forest_stand_in(editor: graphs.Editor, node: NodeProto, unknown_shape: str) -> list[NodeProto]:
    types = [TensorProto.INT64, score_type(node)][-len(node.output) :]
    shapeless = editor.fresh(f"{graphs.describe(node)}.shapeless")
    nodes = [helper.make_node("Reshape", [node.input[0], unknown_shape], [shapeless])]
    for output, element_type in zip(node.output, types, strict=False):
        nodes.append(helper.make_node("Cast", [shapeless], [output], to=element_type))
    return nodes


def _fact(value: ValueInfoProto) -> Fact:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return Fact(tensor.elem_type)
    dims = (d.dim_value if d.dim_value > 0 else d.dim_param or None for d in tensor.shape.dim)
    return Fact(tensor.elem_type, tuple(dims))


def _drop_defaults(graph: GraphProto) -> None:
    """Inference would take an input's default for a constant, although a feed can replace it."""
    inputs = {value.name for value in graph.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in inputs:
            del graph.initializer[index]


def _drop_weights(graph: GraphProto) -> None:
    """Inference copies the model twice, and reads no tensor but short ones and lists of indices."""
    for tensor in graphs.constants(graph).values():
        is_index_list = tensor.data_type in _INDEX_TYPES and len(tensor.dims) < 2
        if prod(tensor.dims) > _LARGEST_KEPT_TENSOR and not is_index_list:
            tensor.CopyFrom(
                TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
            )


def _drop_declared_shapes(graph: GraphProto) -> None:
    for value in (*graph.value_info, *graph.output):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
