"""Running the families over a model, and putting what they find into its graphs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

import onnx_ir as ir
from onnx import GraphProto, ModelProto

from ortboost._onnx import conversion, graphs
from ortboost._operators.catalog import find_spec
from ortboost._operators.library import DOMAIN
from ortboost._passes.decisions import Decision, FusionDecision, Outcome, any_change
from ortboost._passes.fusion import hazards, regions, rotary, scatter, transpose_cast, triangle
from ortboost._passes.fusion.found import Fusion
from ortboost._passes.fusion.view import Knowledge, View
from ortboost._passes.inference import Fact, facts_of, infer, is_made_up

# Regions come last, because they would take the Neg, Where and Cast nodes of the others.
_FAMILIES: dict[str, Callable[[View], Iterable[Fusion | Decision]]] = {
    "rotary": rotary.find,
    "scatter": scatter.find,
    "triangle": triangle.find,
    "transpose and cast": transpose_cast.find,
    "element-wise": regions.find,
}


class Fuser:
    """Works on a converted model, and writes it back only if something was fused."""

    def __init__(self, model: ModelProto, provider: str) -> None:
        self._model, self._provider = model, provider
        self._converted = conversion.to_sorted_ir(model)
        self._facts = dict(_facts_by_value(self._converted.graph, infer(model)))
        self._names = graphs.Editor(model)
        self._decisions: list[Decision] = []

    def run(self, families: Collection[str] | None) -> list[Decision]:
        conversion.remove_unused(self._converted)
        views: list[View] = []
        for family in _FAMILIES:
            if families is None or family in families:
                views = views or self._views()
                if self._apply(family, views):
                    views = []  # They describe the graphs as they were.
        if any_change(self._decisions):
            self._converted.opset_imports.setdefault(DOMAIN, 1)
            conversion.write_back(self._converted, self._model)
        return self._decisions

    def _views(self) -> list[View]:
        """Return a view of each graph. An outer graph comes before those that read its values."""
        known = Knowledge(graphs.opset(self._model, ""), self._model.ir_version, self._facts)
        return [View(graph, known) for graph in self._converted.graphs()]

    def _apply(self, family: str, views: list[View]) -> bool:
        """Make all of a family's fusions, and return whether there were any."""
        accepted = {view: list(self._accepted(family, view)) for view in views}
        if not any(accepted.values()):
            return False
        # Inner graphs go first, so that their new nodes are there when an outer value is replaced.
        for view in reversed(views):
            self._replace(view, accepted[view])
        self._converted.graph.sort()
        conversion.remove_unused(self._converted)
        return True

    def _accepted(self, family: str, view: View) -> Iterator[Fusion]:
        for found in _FAMILIES[family](view):
            if isinstance(found, Decision):
                self._decisions.append(found)
                continue
            objection = self._objection(view, found)
            outcome = Outcome.LEFT if objection else Outcome.FUSED
            name, detail = conversion.describe(found.last), objection or found.detail
            self._decisions.append(
                FusionDecision(outcome, found.op_type, name, detail, family, found.computes_in)
            )
            if not objection:
                yield found

    def _objection(self, view: View, fusion: Fusion) -> str:
        spec = find_spec(DOMAIN, fusion.op_type)
        device = self._provider.removesuffix("ExecutionProvider")
        if not spec or self._provider not in spec.providers:
            return f"ortboost has no {device} kernel for this operator"
        if device == "CPU" and hazards.rounds_sooner(view, fusion):
            return "it would round to float16 a value that ONNX Runtime keeps in float32"
        return self._flaw

    @cached_property
    def _flaw(self) -> str:
        """Finding one takes a second inference, which a model with nothing to fuse is spared."""
        return hazards.flaw_in(self._model)

    def _replace(self, view: View, fusions: list[Fusion]) -> None:
        for fusion in fusions:
            self._turn_last_node_into_ours(fusion)
            for value in fusion.results:
                _declare(value, view)
        # Only now, since one fusion's inputs may be the results of another.
        old = [value for fusion in fusions for value in fusion.results[1:]]
        new = [value for fusion in fusions for value in fusion.last.outputs[1:]]
        self._facts.update((n, self._facts[o]) for o, n in zip(old, new, strict=True))
        if absorbed := [node for fusion in fusions for node in fusion.nodes[:-1]]:
            ir.convenience.replace_nodes_and_values(view.graph, absorbed[0], absorbed, [], old, new)

    def _turn_last_node_into_ours(self, fusion: Fusion) -> None:
        """Its output then keeps its readers. Rewiring a wide Concat would take quadratic time."""
        node, tape = fusion.last, ir.tape.Tape()
        inputs = [*fusion.inputs, *fusion.prepare(tape)]
        for step in tape.nodes:
            step.name = ""
            step.outputs[0].name = self._names.fresh(f"{node.outputs[0].name}/{step.op_type}")
        node.prepend(tape.nodes)
        node.domain, node.op_type = DOMAIN, fusion.op_type
        node.attributes.clear()
        for attribute in ir.convenience.convert_attributes(fusion.attributes):
            node.attributes.add(attribute)
        node.resize_inputs(len(inputs))
        for position, value in enumerate(inputs):
            node.replace_input_with(position, value)
        node.resize_outputs(len(fusion.results))


def _facts_by_value(graph: ir.Graph, annotated: GraphProto) -> Iterator[tuple[ir.Value, Fact]]:
    """Look up each value in its own graph, since two branches of an If may use the same names."""
    facts = facts_of(annotated)
    yield from ((v, facts[v.name]) for v in conversion.values_defined(graph) if v.name in facts)
    children = [inner for node in graph for inner in conversion.subgraphs(node)]
    for inner, inner_annotated in zip(children, graphs.children(annotated), strict=True):
        yield from _facts_by_value(inner, inner_annotated)


def _declare(value: ir.Value, view: View) -> None:
    """Write down a result's type and shape, or ONNX Runtime's optimisations stop at our node."""
    if value.shape is not None:
        return
    value.type = ir.TensorType(ir.DataType(view.type(value)))
    if (shape := view.shape(value)) is not None:
        # The names that inference makes up could clash with those of its next run.
        value.shape = ir.Shape([None if is_made_up(size) else size for size in shape])
