"""Writing our tree operators back as standard ONNX that every ONNX Runtime reads rightly."""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._passes.trees.graph_writer import (
    GraphWriter,
    Value,
    make_ensemble_node,
    make_list_node,
)
from ortboost._passes.trees.nodes import (
    data_inputs,
    is_forest_node,
    is_table_node,
    score_type,
    stored_forest,
    stored_input,
)
from ortboost._passes.trees.standard_model import compares_float64, write_standard

if TYPE_CHECKING:
    from ortboost._passes.inference import Fact

# The first in which all the nodes of `write_standard` have today's form.
_OPSET_FOR_ANY_MODEL = 14


def restore_trees(model: ModelProto) -> None:
    editor = graphs.Editor(model)
    # Inferred at most once, and only after a forest node has been checked.
    facts = cache(partial(_facts, model))
    for graph in graphs.graphs_in(model.graph):
        tensors = graphs.constants(graph)
        ours = {index: node for index, node in enumerate(graph.node) if is_forest_node(node)}
        replacements = {
            index: _restored(editor, graph, node, stored_forest(node, tensors), facts())
            for index, node in ours.items()
        }
        stored = [stored_input(node) for node in ours.values()]
        graphs.replace_nodes(graph, replacements)
        graphs.remove_unused(graph, stored)


def _restored(
    editor: graphs.Editor,
    graph: GraphProto,
    node: NodeProto,
    model: _native.Model,
    facts: dict[str, "Fact"],
) -> list[NodeProto]:
    """Return one tree operator if that can hold the model, and otherwise a graph around some."""
    types = {name: facts[name].type for name in data_inputs(node) if name in facts}
    if not is_table_node(node) and _native.OnnxForm.can_hold(model):
        return _Restorer(editor, graph, node, model, types).nodes()
    try:
        editor.import_domain("", _OPSET_FOR_ANY_MODEL)
        if not editor.raise_opset("", _OPSET_FOR_ANY_MODEL):
            raise OrtboostError(f"that takes opset {_OPSET_FOR_ANY_MODEL} or later")
        if untyped := [name for name in data_inputs(node) if not types.get(name)]:
            raise OrtboostError(f"the type of its input {untyped[0]!r} is not known")
        inputs = [Value(n, helper.tensor_dtype_to_np_dtype(types[n])) for n in data_inputs(node)]
        # The older operators run on more runtimes, but round their totals to float32.
        needs_float64 = model.sums_in_float64(compares_float64(node, model, inputs))
        editor.import_domain(graphs.ML_DOMAIN, 5 if needs_float64 else 3)
        if not editor.raise_opset(graphs.ML_DOMAIN, 3):
            raise OrtboostError(f"that takes version 3 or later of {graphs.ML_DOMAIN}")
        writer = GraphWriter(editor, graph, node.output[-1])
        write_standard(writer, node, model, inputs, [facts[value.name].width for value in inputs])
    except OrtboostError as error:
        raise OrtboostError(
            f"standard ONNX cannot hold {node.op_type} {graphs.describe(node)!r}: {error}"
        ) from None
    return writer.nodes


def _facts(model: ModelProto) -> dict[str, "Fact"]:
    # Imported here, so that opening a tree model does not pay for the fusions.
    from ortboost._passes.inference import facts_of, infer

    inferred = graphs.graphs_in(infer(model))
    return {name: fact for graph in inferred for name, fact in facts_of(graph).items()}


def as_classifier(attributes: dict[str, Any], labels: list[int]) -> dict[str, Any]:
    """Rename a regressor's attributes to those of the classifier with the same trees."""
    return {
        name.replace("target_", "class_"): value
        for name, value in attributes.items()
        if name not in ("n_targets", "aggregate_function")
    } | {"classlabels_int64s": labels}


class _Restorer:
    def __init__(
        self,
        editor: graphs.Editor,
        graph: GraphProto,
        node: NodeProto,
        forest: _native.Model,
        types: dict[str, int],
    ) -> None:
        self._editor, self._graph, self._node, self._forest = editor, graph, node, forest
        self._form = _native.OnnxForm(forest)
        self._source, self._source_type = node.input[0], types.get(node.input[0])
        self._nodes: list[NodeProto] = []

    def nodes(self) -> list[NodeProto]:
        self._editor.import_domain(graphs.ML_DOMAIN, 3)
        outputs, forest = list(self._node.output), self._forest
        first = 0
        if self._source_type in (TensorProto.INT32, TensorProto.INT64):
            # Integers are compared as float32, and only the standard classifier takes them.
            self._source, first = self._add("Cast", self._source, to=TensorProto.FLOAT), 1
        if graphs.opset(self._editor.model, graphs.ML_DOMAIN) >= 5:
            self._add_ensemble()
        else:
            # The older operators return float32 only.
            if double := score_type(self._node) == TensorProto.DOUBLE:
                outputs[-1] = self._fresh()
            attributes = self._form.regressor_attributes()
            if self._form.is_misread_by_ort:
                self._spell_out_two_classes(attributes, *outputs)
            elif forest.labels:
                self._add_trees(as_classifier(attributes, forest.labels), outputs)
            else:
                self._add_trees(attributes, outputs)
            if double:
                self._add("Cast", outputs[-1], into=self._node.output[-1], to=TensorProto.DOUBLE)
        self._nodes[first].name = self._node.name
        return self._nodes

    def _fresh(self) -> str:
        return self._editor.fresh(f"{self._node.output[-1]}.{len(self._nodes)}")

    def _add(self, op_type: str, *inputs: str, into: str = "", **attributes: Any) -> str:
        output = into or self._fresh()
        self._nodes.append(self._editor.node(op_type, inputs, [output], **attributes))
        return output

    def _add_trees(self, attributes: dict[str, Any], outputs: list[str] | None = None) -> str:
        outputs = outputs or [self._fresh()]
        op_type = "TreeEnsembleClassifier" if len(outputs) == 2 else "TreeEnsembleRegressor"
        source, double = self._source, self._forest.needs_float64_input
        self._nodes.append(make_list_node(op_type, source, outputs, attributes, double))
        return outputs[-1]

    def _add_ensemble(self) -> None:
        outputs, double = list(self._node.output), self._forest.needs_float64_input
        self._nodes.append(make_ensemble_node(self._form, self._source, outputs, double))

    def _constant(self, value: np.ndarray[Any, Any]) -> str:
        return self._editor.constant(self._graph, f"{self._node.output[-1]}.constant", value)

    def _spell_out_two_classes(self, attributes: dict[str, Any], label: str, scores: str) -> None:
        """A regressor gives the sums, and standard nodes do the rest."""
        plain = attributes | {"post_transform": "NONE"}
        raw = ranked = self._add_trees(plain)
        if self._form.score_form == _native.ScoreForm.MARGIN:
            raw = ranked = self._add("Concat", self._add("Neg", raw), raw, axis=1)
        elif self._form.score_form == _native.ScoreForm.PROBABILITY:
            first = self._add("Sub", self._constant(np.ones(1, np.float32)), raw)
            raw = ranked = self._add("Concat", first, raw, axis=1)
            if self._source_type in (TensorProto.DOUBLE, None):
                # A tied vote, summed in float64, can be above 0.5 by less than float32 shows.
                excess = self._add_trees(plain | {"base_values": [-0.5]})
                ranked = self._add("Concat", self._add("Neg", excess), excess, axis=1)

        labels = self._constant(np.array(self._forest.labels, np.int64))
        self._add("Gather", labels, self._add("ArgMax", ranked, axis=1, keepdims=0), into=label)
        match attributes["post_transform"]:
            case "NONE":
                self._add("Identity", raw, into=scores)
            case "LOGISTIC":
                self._add("Sigmoid", raw, into=scores)
            case "SOFTMAX":
                self._add("Softmax", raw, into=scores, axis=1)
            case _:
                self._add_trees(attributes, [scores])
