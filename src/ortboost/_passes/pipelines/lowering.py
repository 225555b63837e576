"""Putting folded models in the place of the nodes that they stand for."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ortboost import _native
from ortboost._native import ColumnKind, Head, Operation, Precision
from ortboost._onnx import graphs
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.pipelines.head import Formula, Value, follow_steps, make_formula, write_head
from ortboost._passes.pipelines.joining import Joined, join
from ortboost._passes.pipelines.members import Member
from ortboost._passes.pipelines.preprocessing import Graph
from ortboost._passes.pipelines.values import FLOAT32, INT64, rows_of
from ortboost._passes.trees.nodes import (
    is_forest_node,
    make_forest_node,
    make_table_node,
    score_type,
    stored_forest,
)


class Lowering:
    """Collects the new nodes, and edits the graph once at the end."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._editor = graph, graphs.Editor(graph.model)
        self._replacements: dict[int, list[NodeProto]] = {}
        self._folded: dict[int, str] = {}

    def add(
        self,
        members: Sequence[Member],
        parts: _native.ModelParts,
        sources: Sequence[str],
        preprocessing: Sequence[int],
    ) -> None:
        places = [self._graph.producers[member.node.output[-1]] for member in members]
        self._folded |= dict.fromkeys(preprocessing, "into the splits")
        self._replacements |= {place: [] for place in places}
        if len(members) == 1:
            nodes = [self._alone(members[0], parts, sources)]
        else:
            self._folded |= dict.fromkeys(places, "into one operator")
            nodes = self._together(members, parts, sources)
        self._replacements[places[0]] = nodes
        # Shape inference stops at many nodes of ai.onnx.ml, and `restore` needs these widths.
        for name in set(sources) - self._graph.inputs.keys():
            if found := self._graph.columns_of(name):
                element_type = helper.np_dtype_to_tensor_dtype(found[0])
                declared = helper.make_tensor_type_proto(element_type, [None, *found[1]])
                graphs.declare(self._graph.model.graph, {name: declared})

    def finish(self) -> list[Decision]:
        """Return a decision for each node that is gone."""
        graph, before = self._graph.model.graph, self._graph.nodes
        if not self._replacements:
            return []
        replaced = [before[index] for index in self._replacements]
        unneeded = {name for node in replaced for name in (*node.input, *node.output)}
        unneeded |= self._graph.producers.keys() - self._graph.needed
        graphs.replace_nodes(graph, self._replacements)
        graphs.sort_nodes(graph)
        graphs.remove_unused(graph, unneeded)
        made = graphs.producers(graph.node)
        return [
            Decision(Outcome.FOLDED, node.op_type, graphs.describe(node), detail)
            for index, detail in sorted(self._folded.items())
            for node in [before[index]]
            if index in self._replacements or made.keys().isdisjoint(node.output)
        ]

    def _alone(
        self, member: Member, parts: _native.ModelParts, sources: Sequence[str]
    ) -> NodeProto:
        node = member.node
        head = _native.ModelParts(stored_forest(node, self._graph.constants)).head
        if not self._is_plain_matrix(member, parts, sources):
            head.steps = member.steps
            return self._table_node([member], parts, head, sources, list(node.output))
        # This keeps the operator that has a GPU kernel, and mostly the oldest format.
        plain = _native.ModelParts()
        plain.forests = [parts.forests[0].with_precisions(Precision.OF_INPUT, Precision.OF_INPUT)]
        plain.head, double = head, score_type(node) == TensorProto.DOUBLE
        graph, model = self._graph.model.graph, plain.build()
        return make_forest_node(
            self._editor, graph, model, sources[0], node.output, name=node.name, double=double
        )

    def _is_plain_matrix(
        self, member: Member, parts: _native.ModelParts, sources: Sequence[str]
    ) -> bool:
        """Whether the trees read one matrix as it is, and sum in its type."""
        dtype, row_shape = self._graph.columns_of(sources[0]) or (None, ())
        own = np.float32 if member.precision == Precision.FLOAT32 else np.float64
        has_rules = any(
            c.kind != ColumnKind.NUMBER or c.refuses_missing for c in parts.columns.inputs
        )
        is_matrix = len(sources) == 1 and dtype == own and len(row_shape) == 1
        return is_matrix and not has_rules and not parts.stages

    def _together(
        self, members: Sequence[Member], parts: _native.ModelParts, sources: Sequence[str]
    ) -> list[NodeProto]:
        scores: dict[str, list[Value]] = {}
        labels: dict[str, Formula] = {}
        totals = 0
        for member in members:
            own = [Value(None, totals + i) for i in range(member.totals)]
            scores[member.node.output[-1]], own_labels = follow_steps(member.steps, own)
            labels |= zip(member.node.output[:-1], own_labels, strict=False)
            totals += member.totals
        parts.notes = {"unexplained": "1"}

        is_float32 = all(member.precision == Precision.FLOAT32 for member in members)
        if is_float32 and not _has_double_scores(members):
            rows = {name: rows_of(own, [len(own)], FLOAT32) for name, own in scores.items()}
            if joined := join(self._graph, rows, labels):
                return self._with_joining_head(members, parts, sources, totals, joined)

        # The operator always gives scores, even if only labels are needed.
        wanted = self._graph.needed.intersection(scores) or {next(iter(scores))}
        scores = {name: own for name, own in scores.items() if name in wanted}
        labels = {name: label for name, label in labels.items() if name in self._graph.needed}
        row = [value for own in scores.values() for value in own]
        precision = Precision.FLOAT32 if is_float32 else Precision.FLOAT64
        head, ordered = write_head(totals, row, list(labels.values()), precision)
        stem, nodes = members[0].node.output[-1], []
        outputs = [self._editor.fresh(f"{stem}.all")]
        first = 0
        for name, own in scores.items():
            nodes.append(self._columns(outputs[-1], range(first, first + len(own)), name))
            first += len(own)
        if len(labels) == 1:
            outputs.insert(0, *labels)
        elif labels:
            outputs.insert(0, self._editor.fresh(f"{stem}.labels"))
            nodes += [self._columns(outputs[0], ordered.index(f), n) for n, f in labels.items()]
        return [self._table_node(members, parts, head, sources, outputs), *nodes]

    def _with_joining_head(
        self,
        members: Sequence[Member],
        parts: _native.ModelParts,
        sources: Sequence[str],
        totals: int,
        joined: Joined,
    ) -> list[NodeProto]:
        self._replacements |= {index: [] for index in joined.nodes}
        self._folded |= dict.fromkeys(joined.nodes, "into the head")
        [(scores, rows)] = joined.scores.items()
        outputs, labels, nodes = [scores], [], []
        for name, choice in joined.labels.items():
            integers = choice.table.tolist()
            if choice.table.dtype != INT64:
                table = self._editor.constant(
                    self._graph.model.graph, f"{name}.classes", choice.table
                )
                index, integers = self._editor.fresh(f"{name}.index"), range(len(integers))
                nodes.append(self._editor.node("Gather", [table, index], [name]))
            outputs.insert(0, index if nodes else name)
            largest = Operation.LABEL_LARGEST
            labels.append(make_formula(largest, Precision.FLOAT32, choice.among, (), integers))
        head, _ = write_head(totals, rows.flat, labels, Precision.FLOAT32)
        return [self._table_node(members, parts, head, sources, outputs), *nodes]

    def _columns(self, matrix: str, positions: int | range, name: str) -> NodeProto:
        indices = np.array(positions, np.int64)
        constant = self._editor.constant(self._graph.model.graph, f"{name}.columns", indices)
        # It has a name for the same reason as those of `GraphWriter.columns`.
        return self._editor.node("Gather", [matrix, constant], [name], name=constant, axis=1)

    def _table_node(
        self,
        members: Sequence[Member],
        parts: _native.ModelParts,
        head: Head,
        sources: Sequence[str],
        outputs: list[str],
    ) -> NodeProto:
        parts.head = head
        name = next(member.node.name for member in members if is_forest_node(member.node))
        graph, double = self._graph.model.graph, _has_double_scores(members)
        return make_table_node(
            self._editor, graph, parts.build(), sources, outputs, name=name, double=double
        )


def _has_double_scores(members: Sequence[Member]) -> bool:
    return any(score_type(member.node) == TensorProto.DOUBLE for member in members)
