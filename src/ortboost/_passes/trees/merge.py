"""Merging graphs with one operator per tree, as IsolationForest, AdaBoost and Bagging export.

What depends on one tree alone is evaluated per leaf, and a gather of columns folds into the feature
ids. A Sum of such values, a Concat, or a mean or sum over a Concat, is then one forest. It does not
fire across different input matrices, on forests of several trees, or on float64 values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from ortboost import _native
from ortboost._onnx import graphs
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees import leaf_values
from ortboost._passes.trees.leaf_values import Array, LeafValue, Tree
from ortboost._passes.trees.nodes import (
    describe_size,
    is_forest_node,
    is_table_node,
    make_forest_node,
    predict,
    score_type,
    stored_forest,
)

# Tables have a value for every leaf and column, which for one-hot outputs is quadratic.
_MAX_COLUMNS = 256


@dataclass(frozen=True)
class _Merge:
    members: Sequence[LeafValue]
    join: _native.Join
    shape: list[int]


def merge_trees(model: ModelProto) -> list[Decision]:
    """Merge forest nodes of one tree each, wherever their results are joined."""
    editor = graphs.Editor(model)
    return [
        decision
        for graph in graphs.graphs_in(model.graph)
        if sum(map(is_forest_node, graph.node)) > 1
        for decision in _Merger(editor, graph).run()
    ]


class _Merger:
    def __init__(self, editor: graphs.Editor, graph: GraphProto) -> None:
        self._editor = editor
        self._graph = graph
        self._constants = graphs.constants(graph)
        self._producers = graphs.producers(graph.node)
        self._values: dict[str, LeafValue] = {}
        # A merged forest must be restorable, and a leaf of ai.onnx.ml 5 has only one weight.
        self._has_wide_leaves = graphs.opset(editor.model, graphs.ML_DOMAIN) < 5

    def run(self) -> list[Decision]:
        replacements, freed, decisions = {}, [], {}
        for index, node in enumerate(self._graph.node):
            if is_forest_node(node):
                self._add_tree(node)
            elif graphs.is_standard(node, *leaf_values.OP_TYPES):
                self._add_leaf_value(node)
            elif merge := self._match(node):
                forest = _merged(merge)
                replacements[index] = self._lower(node, merge, forest)
                freed += node.input
                name, size = graphs.describe(node), describe_size(forest)
                decisions[node.output[0]] = Decision(Outcome.MERGED, node.op_type, name, size)
        graphs.replace_nodes(self._graph, replacements)
        if replacements:
            # Exporters leave leaf values that nothing reads, and these would keep their tree alive.
            graphs.remove_unused(self._graph, [*freed, *self._values])
        # A Concat that only a merged mean read is gone.
        made = {name for node in self._graph.node for name in node.output}
        return [decision for output, decision in decisions.items() if output in made]

    def _constant(self, name: str) -> Array | None:
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def _add_tree(self, node: NodeProto) -> None:
        forest = stored_forest(node, self._constants)
        is_float64 = score_type(node) == TensorProto.DOUBLE or forest.needs_float64_input
        if is_float64 or graphs.attribute(node, "oracle"):
            return
        if is_table_node(node) or not _native.OnnxForm.can_hold(forest):
            return
        if forest.trees > 1 or forest.score_columns > _MAX_COLUMNS:
            return
        source, tree = node.input[0], Tree(forest, [])
        gather = self._producers.get(source)
        if (
            gather
            and graphs.is_standard(gather, "Gather")
            and graphs.attribute(gather, "axis") == 1
        ):
            columns = self._constant(gather.input[1])
            if (
                columns is not None
                and columns.ndim == 1
                and len(columns) >= forest.column_count
                and columns.min() >= 0
            ):
                source, tree = gather.input[0], Tree(forest, columns.tolist())
        leaves = np.arange(forest.distinct_leaves, dtype=np.float32)[:, None]
        for name, table in zip(node.output, predict(forest.leaf_by_leaf(), leaves), strict=True):
            self._values[name] = LeafValue(source, tree, table, row_axis=0)

    def _add_leaf_value(self, node: NodeProto) -> None:
        if self._values.keys().isdisjoint(node.input):
            return
        inputs = [self._values.get(name) or self._constant(name) for name in node.input]
        known = [value for value in inputs if value is not None]
        if len(known) == len(inputs) and (value := leaf_values.evaluate(node, known)):
            self._values[node.output[0]] = value

    def _members(self, node: NodeProto) -> list[LeafValue]:
        """Return the node's inputs if all are float32 leaf values of one shape and source."""
        members = [self._values[name] for name in node.input if name in self._values]
        fit = len(members) == len(node.input) > 1 and all(
            member.tree
            and member.is_row_major
            and not member.is_shape
            and member.table.dtype == np.float32
            and (self._has_wide_leaves or prod(member.shape) == -1)
            and (member.source, member.shape) == (members[0].source, members[0].shape)
            for member in members
        )
        return members if fit else []

    def _match(self, node: NodeProto) -> _Merge | None:
        if graphs.is_standard(node, "Sum") and (members := self._members(node)):
            return _Merge(members, _native.Join.SUM, members[0].shape)
        if graphs.is_standard(node, "Concat") and (members := self._members(node)):
            shape = members[0].shape
            axis = graphs.attribute(node, "axis", 1) % len(shape)
            if axis > members[0].row_axis and prod(shape[:axis]) == -1:
                shape[axis] *= len(members)
                return _Merge(members, _native.Join.CONCATENATE, shape)
        if graphs.is_standard(node, "ReduceMean", "ReduceSum"):
            return self._match_reduction(node)
        return None

    def _match_reduction(self, node: NodeProto) -> _Merge | None:
        stack = self._producers.get(node.input[0])
        if not (
            stack and graphs.is_standard(stack, "Concat") and (members := self._members(stack))
        ):
            return None
        shape = members[0].shape
        axis = graphs.attribute(stack, "axis", 1) % len(shape)
        axes = (
            self._constant(node.input[1]) if len(node.input) > 1 else graphs.attribute(node, "axes")
        )
        if axes is None or [a % len(shape) for a in axes] != [axis] or shape[axis] != 1:
            return None
        if not graphs.attribute(node, "keepdims", 1):
            del shape[axis]
        join = _native.Join.AVERAGE if node.op_type == "ReduceMean" else _native.Join.SUM
        return _Merge(members, join, shape)

    def _lower(self, node: NodeProto, merge: _Merge, forest: _native.Model) -> list[NodeProto]:
        editor, scores, tail = self._editor, node.output[0], []
        if merge.shape != [-1, forest.score_columns]:
            shape = editor.constant(self._graph, f"{scores}.shape", np.array(merge.shape, np.int64))
            scores = editor.fresh(f"{scores}.matrix")
            tail = [editor.node("Reshape", [scores, shape], node.output)]
        source = merge.members[0].source
        return [
            make_forest_node(editor, self._graph, forest, source, [scores], name=node.name),
            *tail,
        ]


def _merged(merge: _Merge) -> _native.Model:
    members = [
        (tree.forest, member.table.reshape(tree.forest.distinct_leaves, -1), tree.columns)
        for member in merge.members
        if (tree := member.tree)
    ]
    return _native.Model.merge(members, merge.join)
