"""Trees that only find a row's leaf, as skl2onnx exports for a classifier with several outputs.

Such a tree is a classifier with a class for each of its nodes. Its label is the leaf's id, and
nothing reads its thousands of scores. A regressor gives the same id without them.
"""

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ortboost import _native
from ortboost._onnx import graphs
from ortboost._passes.trees.leaf_values import EXACT_IN_FLOAT32
from ortboost._passes.trees.nodes import (
    is_forest_node,
    is_one_plain_tree,
    make_forest_node,
    stored_forest,
    stored_input,
)


def drop_unread_scores(model: ModelProto) -> None:
    """Make a regressor of each leaf finder that no merge has taken in."""
    editor = graphs.Editor(model)
    for graph in graphs.graphs_in(model.graph):
        read = {name for node in graph.node for name in graphs.names_read(node)}
        read.update(output.name for output in graph.output)
        constants = graphs.constants(graph)
        replacements, stored = {}, []
        for index, node in enumerate(graph.node):
            if is_forest_node(node) and len(node.output) == 2 and node.output[1] not in read:
                tree = stored_forest(node, constants)
                if regressor := _as_regressor(node, tree):
                    replacements[index] = _lower(editor, graph, node, regressor)
                    stored += [stored_input(node), node.output[1]]
        if replacements:
            graphs.replace_nodes(graph, replacements)
            graphs.remove_unused(graph, stored)


def _as_regressor(node: NodeProto, tree: _native.Model) -> _native.Model | None:
    if not is_one_plain_tree(node, tree) or tree.score_columns <= tree.distinct_leaves:
        return None
    labels = tree.sole_labels()
    if not labels or max(map(abs, labels)) > EXACT_IN_FLOAT32:
        return None
    weights = np.array(labels, np.float32)[:, None]
    return _native.Model.merge([(tree, weights, [])], _native.Join.SUM)


def _lower(
    editor: graphs.Editor, graph: GraphProto, node: NodeProto, regressor: _native.Model
) -> list[NodeProto]:
    label = node.output[0]
    column, vector = editor.fresh(f"{label}.column"), editor.fresh(f"{label}.float")
    shape = editor.constant(graph, f"{label}.shape", np.array([-1], np.int64))
    return [
        make_forest_node(editor, graph, regressor, node.input[0], [column], name=node.name),
        editor.node("Reshape", [column, shape], [vector]),
        editor.node("Cast", [vector], [label], to=TensorProto.INT64),
    ]
