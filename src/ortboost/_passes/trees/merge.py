"""Merging graphs with one operator per tree.

IsolationForest, AdaBoost and Bagging are exported so, and so are forests with several labels and
the options `decision_leaf` and `decision_path`.

What depends on one tree alone is evaluated per leaf, and a gather of columns folds into the feature
ids. A Sum of such values, a Concat, or a mean or sum over a Concat, is then one forest. It does not
fire across different input matrices, on forests of several trees, or on float64 values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native
from ortboost._onnx import graphs
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees import leaf_values
from ortboost._passes.trees.leaf_values import EXACT_IN_FLOAT32, Array, LeafValue, Tree
from ortboost._passes.trees.nodes import (
    describe_size,
    is_forest_node,
    is_one_plain_tree,
    make_forest_node,
    predict,
    stored_forest,
)

# Tables have a value for every leaf and column, which for one-hot outputs is quadratic.
_MAX_COLUMNS = 256


@dataclass(frozen=True)
class _Merge:
    members: Sequence[LeafValue]
    join: _native.Join
    shape: list[int]
    """That of the result, with -1 for the rows."""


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
            elif graphs.is_standard(node, *leaf_values.OP_TYPES) and self._add_leaf_value(node):
                continue
            elif merge := self._match(node):
                weights, texts = _as_weights(merge.members)
                forest = _merged(merge, weights)
                replacements[index] = self._lower(node, merge, forest, texts)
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
        if not is_one_plain_tree(node, forest):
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
        tables = []
        if forest.score_columns <= _MAX_COLUMNS:
            leaves = np.arange(forest.distinct_leaves, dtype=np.float32)[:, None]
            tables = predict(forest.leaf_by_leaf(), leaves)
        elif labels := forest.sole_labels():
            tables = [np.array(labels, np.int64)]
        for name, table in zip(node.output, tables, strict=False):
            self._values[name] = LeafValue(source, tree, table, row_axis=0)

    def _add_leaf_value(self, node: NodeProto) -> bool:
        if self._values.keys().isdisjoint(node.input):
            return False
        inputs = [self._values.get(name) or self._constant(name) for name in node.input]
        known = [value for value in inputs if value is not None]
        if len(known) == len(inputs) and (value := leaf_values.evaluate(node, known)):
            self._values[node.output[0]] = value
        return node.output[0] in self._values

    def _members(self, node: NodeProto, *, for_sum: bool) -> list[LeafValue]:
        """Return the node's inputs if all are leaf values of one type, shape and source."""
        members = [self._values[name] for name in node.input if name in self._values]
        texts = sum(member.table.size for member in members if member.table.dtype == object)
        if texts > EXACT_IN_FLOAT32:
            return []
        fit = len(members) == len(node.input) > 1 and all(
            member.tree
            and not member.is_shape
            and (member.table.dtype == np.float32 or (not for_sum and _has_codes(member.table)))
            and (self._has_wide_leaves or prod(member.shape) == -1)
            and (member.source, member.shape) == (members[0].source, members[0].shape)
            and member.table.dtype == members[0].table.dtype
            for member in members
        )
        return members if fit else []

    def _match(self, node: NodeProto) -> _Merge | None:
        if graphs.is_standard(node, "Sum") and (members := self._members(node, for_sum=True)):
            return _Merge(members, _native.Join.SUM, members[0].shape)
        if graphs.is_standard(node, "Concat") and (members := self._members(node, for_sum=False)):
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
        if not (stack and graphs.is_standard(stack, "Concat")):
            return None
        if not (members := self._members(stack, for_sum=True)):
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

    def _lower(
        self, node: NodeProto, merge: _Merge, forest: _native.Model, texts: list[bytes]
    ) -> list[NodeProto]:
        """Return the forest, and the nodes that give its scores the node's shape and type."""
        editor, result = self._editor, node.output[0]
        row_axis = merge.shape.index(-1)
        is_row_major = prod(merge.shape[:row_axis]) == 1
        shape = merge.shape if is_row_major else [-1, *(n for n in merge.shape if n != -1)]
        tail = []  # Their first inputs and their outputs are named below.
        if shape != [-1, forest.score_columns]:
            stored = editor.constant(self._graph, f"{result}.shape", np.array(shape, np.int64))
            tail.append(editor.node("Reshape", ["", stored], []))
        if not is_row_major:
            order = [*range(1, row_axis + 1), 0, *range(row_axis + 1, len(shape))]
            tail.append(editor.node("Transpose", [""], [], perm=order))
        if texts:
            codes = list(map(float, range(len(texts))))
            tail.append(
                helper.make_node(
                    "LabelEncoder",
                    [""],
                    [],
                    domain=graphs.ML_DOMAIN,
                    keys_floats=codes,
                    values_strings=texts,
                )
            )
        elif merge.members[0].table.dtype == np.int64:
            tail.append(editor.node("Cast", [""], [], to=TensorProto.INT64))

        names = [*(editor.fresh(f"{result}.{step}") for step in range(len(tail))), result]
        for step, (before, after) in zip(tail, pairwise(names), strict=True):
            step.input[0] = before
            step.output.append(after)
        source = merge.members[0].source
        head = make_forest_node(editor, self._graph, forest, source, names[:1], name=node.name)
        return [head, *tail]


def _has_codes(table: Array) -> bool:
    """Whether float32 weights can stand for these values, which are not float32."""
    is_small_integer = table.dtype == np.int64 and (np.abs(table) <= EXACT_IN_FLOAT32).all()
    return bool(is_small_integer or table.dtype == object)


def _as_weights(members: Sequence[LeafValue]) -> tuple[list[Array], list[bytes]]:
    """Return a row of weights for each leaf of each member, and any texts that they number."""
    tables = [member.by_leaf for member in members]
    if tables[0].dtype != object:
        return [np.ascontiguousarray(table, np.float32) for table in tables], []
    codes: dict[bytes, int] = {}
    weights = [
        np.array(
            [[codes.setdefault(text, len(codes)) for text in row] for row in table], np.float32
        )
        for table in tables
    ]
    return weights, list(codes)


def _merged(merge: _Merge, weights: Sequence[Array]) -> _native.Model:
    members = [
        (tree.forest, table, tree.columns)
        for member, table in zip(merge.members, weights, strict=True)
        if (tree := member.tree)
    ]
    return _native.Model.merge(members, merge.join)
