"""Replacing the standard tree operators with ours. cpp/trees/onnx/verdict.h decides which."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    output_types,
    read_tree_node,
    string_labels,
)
from ortboost._passes.zipmap import narrow_double_zipmaps


@dataclass(frozen=True)
class TreeDecision(Decision):
    original: NodeProto
    forest: _native.Model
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
            verdict = read_tree_node(
                node,
                corrections=corrections,
                input_type=types.get(node.input[0], 0) if node.input else 0,
                expects_float64_scores=any(map(doubles.is_expected, node.output[-1:])),
            )
            decision = _as_decision(node, verdict)
            if narrowed:
                refusal = "it refuses a ZipMap of float64 scores"
                decision = replace(decision, stock_cannot_run=refusal)
            yield decision
            needs_oracle = decision.outcome == Outcome.CORRECTED or decision.stock_cannot_run
            if decision.outcome == Outcome.LEFT or (for_reference and not needs_oracle):
                continue
            ours, *_ = replacements[index] = _lower(editor, graph, node, verdict)
            if for_reference:
                ours.attribute.append(helper.make_attribute("oracle", 1))
            results |= output_types(ours, verdict.model)
        # Scan needs its body's shapes, and our operator can infer none if the rows have no name.
        if graph is not model.graph and has_inferred_shapes(model):
            graphs.declare(graph, results)
        graphs.replace_nodes(graph, replacements)


def _as_decision(node: NodeProto, verdict: _native.Verdict) -> TreeDecision:
    return TreeDecision(
        outcome=Outcome[verdict.outcome.name],
        op_type=node.op_type,
        node=graphs.describe(node),
        detail=verdict.why_left or describe_size(verdict.model),
        original=node,
        forest=verdict.model,
        stock_cannot_run=verdict.stock_cannot_run,
    )


def _lower(
    editor: graphs.Editor, graph: GraphProto, node: NodeProto, verdict: _native.Verdict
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
        editor,
        graph,
        verdict.model,
        node.input[0],
        outputs,
        name=node.name,
        double=verdict.has_float64_scores,
    )
    return [head, *tail]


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
