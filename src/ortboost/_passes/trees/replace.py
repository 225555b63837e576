"""Replacing the standard tree operators with ours.

A node is replaced unless its meaning is in dispute, which the reader decides, or it is a two-class
form that we would correct and the caller has turned corrections off.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from ortboost import _native
from ortboost._onnx import graphs
from ortboost._onnx.functions import inline_functions_with
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.nodes import (
    describe_size,
    has_inferred_shapes,
    is_tree_node,
    make_forest_node,
    read_tree_node,
    string_labels,
)
from ortboost._passes.zipmap import narrow_double_zipmaps

# ONNX Runtime loads a tree by recursion, and overflows its stack somewhere beyond this depth.
_STOCK_DEPTH = 2000
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)


@dataclass(frozen=True)
class TreeDecision(Decision):
    original: NodeProto
    forest: _native.Forest
    stock_cannot_run: str = ""
    """Why stock ONNX Runtime refuses this node or could crash on it, if so."""


def replace_trees(model: ModelProto, *, corrections: bool = True) -> list[TreeDecision]:
    """Replace every tree operator that can be, in subgraphs and functions too."""
    return list(_replace(model, corrections, for_reference=False))


def make_reference(model: ModelProto, *, corrections: bool) -> None:
    """Give the plain scalar walker the nodes that stock ONNX Runtime misreads or cannot run."""
    list(_replace(model, corrections, for_reference=True))


def _replace(model: ModelProto, corrections: bool, for_reference: bool) -> Iterator[TreeDecision]:
    # A function can hold no initializer, and its trees may depend on the caller's attributes.
    inline_functions_with(model, is_tree_node)
    has_trees = any(map(is_tree_node, graphs.nodes_in(model.graph.node)))
    editor = graphs.Editor(model)
    narrowed = narrow_double_zipmaps(editor) if has_trees else []
    for graph in graphs.graphs_in(model.graph):
        types = _declared_types(graph)
        doubles = _DoubleValues(graph, types, narrowed)
        replacements = {}
        results: dict[str, TypeProto] = {}
        for index, node in enumerate(graph.node):
            if not is_tree_node(node):
                continue
            reading = read_tree_node(node)
            if node.op_type == "TreeEnsemble":
                double = reading.forest.is_double
            else:
                double = doubles.is_expected(node.output[-1])
            obstacle = _why_stock_cannot_run(node, reading, double, types.get(node.input[0]))
            if narrowed:
                obstacle = "it refuses a ZipMap of float64 scores"
            yield (decision := _decide(node, reading, corrections, obstacle))
            needs_oracle = decision.outcome == Outcome.CORRECTED or decision.stock_cannot_run
            if decision.outcome != Outcome.LEFT and (needs_oracle or not for_reference):
                replacements[index] = _lower(editor, graph, node, reading.forest, double)
                if for_reference:
                    replacements[index][0].attribute.append(helper.make_attribute("oracle", 1))
                results |= _output_types(replacements[index][0], reading.forest, double)
        # Scan needs its body's shapes, and our operator can infer none if the rows have no name.
        if graph is not model.graph and has_inferred_shapes(model):
            graphs.declare(graph, results)
        graphs.replace_nodes(graph, replacements)


def _decide(
    node: NodeProto, reading: _native.Reading, corrections: bool, obstacle: str
) -> TreeDecision:
    forest = reading.forest
    outcome, detail = Outcome.REPLACED, describe_size(forest)
    if reading.dispute:
        outcome, detail = Outcome.LEFT, reading.dispute
    elif forest.is_misread_by_ort:
        outcome = Outcome.CORRECTED
        if not corrections:
            outcome, detail = Outcome.LEFT, "a two-class form, and corrections are off"
    return TreeDecision(
        outcome, node.op_type, graphs.describe(node), detail, node, forest, obstacle
    )


def _why_stock_cannot_run(
    node: NodeProto, reading: _native.Reading, double: bool, input_type: int | None
) -> str:
    if double and node.op_type != "TreeEnsemble":
        return "it refuses float64 scores from this operator"
    if input_type in _INTEGERS and node.op_type != "TreeEnsembleClassifier":
        return "it refuses integer inputs to this operator"
    if reading.depth > _STOCK_DEPTH:
        return f"a tree {reading.depth:,} deep can overflow its stack"
    if reading.forest.has_empty_set:
        return "an empty set can crash it"
    if node.op_type == "TreeEnsemble" and _shares_splits(node):
        return "it refuses or unfolds a split with several parents"
    return ""


def _shares_splits(node: NodeProto) -> bool:
    lists = {a.name: np.asarray(a.ints, np.int64) for a in node.attribute}
    children = np.concatenate(
        [
            lists[f"nodes_{side}nodeids"][lists[f"nodes_{side}leafs"] == 0]
            for side in ("true", "false")
        ]
    )
    return len(np.unique(children)) < len(children)


def _lower(
    editor: graphs.Editor, graph: GraphProto, node: NodeProto, forest: _native.Forest, double: bool
) -> list[NodeProto]:
    # Our operator needs both outputs, also where the node leaves one unnamed.
    outputs = [name or editor.fresh("unused") for name in node.output]
    tail = []
    if labels := string_labels(node):
        table = editor.constant(graph, f"{outputs[0]}.classes", np.array(labels, dtype=object))
        index = editor.fresh(f"{outputs[0]}.index")
        tail = [editor.node("Gather", [table, index], [outputs[0]])]
        outputs[0] = index
    head = make_forest_node(
        editor, graph, forest, node.input[0], outputs, name=node.name, double=double
    )
    return [head, *tail]


def _output_types(node: NodeProto, forest: _native.Forest, double: bool) -> dict[str, TypeProto]:
    *labels, scores = node.output
    score_type = TensorProto.DOUBLE if double else TensorProto.FLOAT
    return {
        scores: helper.make_tensor_type_proto(score_type, [None, forest.score_columns]),
        **dict.fromkeys(labels, helper.make_tensor_type_proto(TensorProto.INT64, [None])),
    }


def _declared_types(graph: GraphProto) -> dict[str, int]:
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        types[value.name] = value.type.tensor_type.elem_type
    return types


class _DoubleValues:
    """Finds exports that treat scores as float64, although the old operators return float32."""

    def __init__(
        self, graph: GraphProto, types: dict[str, int], meant_as_double: list[str]
    ) -> None:
        self._consumers = graphs.consumers(graph)
        self._types = types
        self._known = dict.fromkeys(meant_as_double, True)

    def is_expected(self, name: str) -> bool:
        """Whether a value that must have the type of this one is declared float64."""
        pending, seen, answer = [name], {name}, False
        while pending:
            value = pending.pop()
            if value in self._known or self._types.get(value):
                answer = self._known.get(value, self._types.get(value) == TensorProto.DOUBLE)
                break
            for node in self._consumers.get(value, ()):
                fresh = set(_typed_like(node, value)) - seen
                seen |= fresh
                pending += sorted(fresh)
        self._known.update(dict.fromkeys(seen, answer))
        return answer


def _typed_like(node: NodeProto, value: str) -> list[str]:
    inputs, outputs = _type_variables(node.domain, node.op_type)
    if not inputs or not outputs:
        return []
    variables = {
        name: formals[min(position, len(formals) - 1)]
        for names, formals in ((node.input, inputs), (node.output, outputs))
        for position, name in enumerate(names)
        if name
    }
    return [
        name for name, variable in variables.items() if variable and variable == variables[value]
    ]


@cache
def _type_variables(domain: str, op_type: str) -> tuple[list[str], list[str]]:
    if not onnx.defs.has(op_type, domain):
        return [], []
    schema = onnx.defs.get_schema(op_type, domain)
    inputs, outputs = (
        [formal.type_str if formal.is_homogeneous else "" for formal in formals]
        for formals in (schema.inputs, schema.outputs)
    )
    return inputs, outputs
