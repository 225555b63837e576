"""The pass: finding the models that share their preprocessing, and folding it into them."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import CycleError
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from ortboost import _native
from ortboost._native import Precision
from ortboost._onnx import graphs
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.pipelines.lowering import Lowering
from ortboost._passes.pipelines.members import Member, read_forest, read_linear
from ortboost._passes.pipelines.preprocessing import UNFOLDABLE, Graph, Preprocessing
from ortboost._passes.pipelines.values import EXACT_INTEGERS, FLOAT32, INT64, Rows
from ortboost._passes.trees.nodes import is_forest_node, is_table_node, score_type, stored_forest

# Folding nothing but these would gain nothing.
_CHEAP = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


def fold_pipelines(model: ModelProto) -> list[Decision]:
    """Fold the nodes before our forests in the main graph. What cannot be folded stays."""
    try:
        graphs.sort_nodes(model.graph)
    except CycleError:
        return []  # ONNX Runtime will report it.
    graph = Graph(model)
    # Overflow and NaN are part of what the nodes compute.
    with np.errstate(all="ignore"):
        folds = [_Group(graph, nodes).fold() for nodes in _groups(graph)]
        lowering = Lowering(graph)
        for fold in folds:
            if fold.parts:
                lowering.add(fold.members, fold.parts, fold.sources, fold.nodes)
    decisions = lowering.finish()
    left = {index: reason for fold in folds for index, reason in fold.kept.items()}
    for index, reason in left.items():
        if (node := graph.nodes[index]).op_type not in _CHEAP:
            decisions.append(Decision(Outcome.LEFT, node.op_type, graphs.describe(node), reason))
    return decisions


def _groups(graph: Graph) -> list[list[int]]:
    """The forests and linear classifiers that have the same sources, and the same type of scores.

    None of them can then depend on another, and all get the same rows.
    """
    groups: dict[Any, list[int]] = defaultdict(list)
    for index, node in enumerate(graph.nodes):
        if graph.needed.isdisjoint(node.output):
            continue
        if (
            is_forest_node(node)
            and not is_table_node(node)
            and not graphs.attribute(node, "oracle")
        ):
            scores = score_type(node)
        elif graphs.is_standard(node, "LinearClassifier") and len(node.output) == 2:
            if node.output[0] in graph.needed:  # An ensemble does not read its members' labels.
                continue
            scores = TensorProto.FLOAT
        else:
            continue
        groups[scores, *graph.walk_back(node.input[:1], kept=())[1]].append(index)
    return [g for g in groups.values() if any(is_forest_node(graph.nodes[i]) for i in g)]


@dataclass(frozen=True)
class _Fold:
    kept: dict[int, str]
    """The nodes that stay although they have a rule, with the reasons."""
    parts: _native.ModelParts | None = None
    members: tuple[Member, ...] = ()
    sources: tuple[str, ...] = ()
    nodes: tuple[int, ...] = ()


class _Group:
    def __init__(self, graph: Graph, readers: list[int]) -> None:
        self._graph, self._readers = graph, readers
        self._kept: dict[int, str] = {}
        self._rounds_inputs = False

    def fold(self) -> _Fold:
        """Each attempt that fails finds something more that must stay, so the attempts end."""
        while any(is_forest_node(self._graph.nodes[index]) for index in self._readers):
            targets = [self._graph.nodes[index].input[0] for index in self._readers]
            nodes, _ = self._graph.walk_back(targets, self._kept)
            if all(self._graph.nodes[index].op_type in _CHEAP for index in nodes):
                break
            walk = Preprocessing(self._graph, targets, self._kept, self._rounds_inputs)
            self._kept |= walk.failures
            if not walk.failures and (fold := self._attempt(walk)):
                return fold
        return _Fold(self._kept)

    def _attempt(self, walk: Preprocessing) -> _Fold | None:
        members = {index: self._read(walk, index) for index in self._readers}
        self._readers = [index for index, member in members.items() if member]
        if len(self._readers) < len(members):
            return None
        read = tuple(filter(None, members.values()))
        try:
            parts = walk.folder.build([member.forest for member in read])
            model = parts.build()
        except ValueError as error:
            self._kept |= dict.fromkeys(walk.nodes, str(error))
            return None

        is_wide = any(forest.input_precision == Precision.OF_INPUT for forest in parts.forests)
        if is_wide and FLOAT32 in walk.column_types and not self._rounds_inputs:
            self._rounds_inputs = True
            return None
        if inexact := self._readers_of_large_integers(walk, model):
            self._kept |= dict.fromkeys(inexact, "it reads integers of more than 53 bits")
            return None
        return _Fold(self._kept, parts, read, tuple(walk.sources), tuple(walk.nodes))

    def _read(self, walk: Preprocessing, index: int) -> Member | None:
        node = self._graph.nodes[index]
        if not isinstance(rows := walk.values.get(node.input[0]), Rows):
            return None
        try:
            if not is_forest_node(node):
                return read_linear(walk.folder, node, rows)
            if _native.OnnxForm.can_hold(model := stored_forest(node, self._graph.constants)):
                return read_forest(walk.folder, node, model, rows)
        except UNFOLDABLE as error:
            if not is_forest_node(node):
                self._kept[index] = str(error)
        return None

    def _readers_of_large_integers(self, walk: Preprocessing, model: _native.Model) -> list[int]:
        """Our operator reads an int64 as a float64, which could take it past such a threshold."""
        features, thresholds = model.thresholds()
        is_large = (np.abs(thresholds) >= EXACT_INTEGERS) & (np.abs(thresholds) < 2.0**63)
        types = dict(enumerate(walk.column_types))
        columns = {i for i in features[is_large].tolist() if types.get(i) == INT64}
        if not columns:
            return []
        values = {
            name: rows for name in walk.sources if isinstance(rows := walk.values[name], Rows)
        }
        sources = {
            name for name, rows in values.items() if any(f.column in columns for f in rows.flat)
        }
        readers = [i for i in walk.nodes if not sources.isdisjoint(self._graph.nodes[i].input)]
        return readers or list(walk.nodes)
