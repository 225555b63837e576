"""The fusions: patterns of standard nodes that one of our operators runs in one pass."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._operators.catalog import find_spec
from ortboost._operators.library import DOMAIN
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.fusion import hazards, regions, rotary, scatter, transpose_cast, triangle
from ortboost._passes.fusion.found import Fusion
from ortboost._passes.fusion.inference import facts_of, infer, is_made_up
from ortboost._passes.fusion.view import View

# Regions come last, because they would take the Neg, Where and Cast nodes of the others.
FAMILIES: dict[str, Callable[[View], Iterable[Fusion | Decision]]] = {
    "rotary": rotary.find,
    "scatter": scatter.find,
    "triangle": triangle.find,
    "transpose and cast": transpose_cast.find,
    "element-wise": regions.find,
}
# Earlier opsets broadcast by other rules.
_FIRST_OPSET = 7
# ONNX Runtime may run a function of these domains with a kernel of its own.
_RUNTIME_DOMAINS = ("", "ai.onnx", "com.microsoft")


@dataclass(frozen=True)
class FusionDecision(Decision):
    family: str
    computes_in: frozenset[int]


def fuse(model: ModelProto, provider: str, families: Collection[str] = FAMILIES) -> list[Decision]:
    """Apply these families, with only the operators that have a kernel for `provider`."""
    if not families or graphs.opset(model, "") < _FIRST_OPSET:
        return []
    with suppress(OrtboostError):  # The nodes around the calls can still be fused.
        graphs.inline_functions(model, lambda function: function.domain not in _RUNTIME_DOMAINS)
    for graph in graphs.graphs_in(model.graph):
        graphs.sort_nodes(graph)
    fuser = _Fuser(model, provider, families)
    fuser.visit(model.graph, infer(model), None)
    return fuser.decisions


class _Fuser:
    def __init__(self, model: ModelProto, provider: str, families: Collection[str]) -> None:
        self.decisions: list[Decision] = []
        self._model, self._provider, self._families = model, provider, families
        self._editor = graphs.Editor(model)

    def visit(self, graph: GraphProto, annotated: GraphProto, outer: View | None) -> set[str]:
        """Fuse in a graph and its subgraphs. Return the values that the replaced nodes read."""
        facts = facts_of(annotated)
        view = View(self._model, graph, facts, outer)
        released: set[str] = set()
        for inner, inner_annotated in zip(*map(graphs.children, (graph, annotated)), strict=True):
            released |= self.visit(inner, inner_annotated, view)
        for family, find in FAMILIES.items():
            found = find(view) if family in self._families else ()
            if fusions := [fusion for fusion in found if self._accept(view, family, fusion)]:
                released |= self._replace(graph, view, fusions)  # type: ignore[arg-type]
                graphs.remove_unused(graph, released)
                view = View(self._model, graph, facts, outer)
        if released:
            graphs.remove_unused(graph, released)
        return released

    def _accept(self, view: View, family: str, found: Fusion | Decision) -> bool:
        if isinstance(found, Decision):
            self.decisions.append(found)
            return False
        objection = self._objection(view, found)
        outcome, detail = (Outcome.LEFT, objection) if objection else (Outcome.FUSED, found.detail)
        name = graphs.describe(found.node)
        self.decisions.append(
            FusionDecision(outcome, found.node.op_type, name, detail, family, found.computes_in)
        )
        return outcome == Outcome.FUSED

    def _objection(self, view: View, fusion: Fusion) -> str:
        spec = find_spec(DOMAIN, fusion.node.op_type)
        device = self._provider.removesuffix("ExecutionProvider")
        if not spec or self._provider not in spec.providers:
            return f"ortboost has no {device} kernel for this operator"
        if device == "CPU" and hazards.rounds_sooner(view, fusion):
            return "it would round to float16 a value that ONNX Runtime keeps in float32"
        return self._flaw

    @cached_property
    def _flaw(self) -> str:
        """Is first read before any edit, and never for a model with nothing to fuse."""
        return hazards.flaw_in(self._model)

    def _replace(self, graph: GraphProto, view: View, fusions: list[Fusion]) -> set[str]:
        self._editor.import_domain(DOMAIN, 1)
        results = (name for fusion in fusions for name in fusion.node.output)
        graphs.declare(graph, {name: _type_of(view, name) for name in results})
        replaced = [node for fusion in fusions for node in fusion.replaced]
        replacements: dict[int, list[NodeProto]] = {node.index: [] for node in replaced}
        for fusion in fusions:
            nodes = self._editor.adopt([*fusion.preparation, fusion.node], fusion.node.output[0])
            replacements[fusion.replaced[-1].index] = nodes
        graphs.replace_nodes(graph, replacements)
        graphs.sort_nodes(graph)
        return {name for node in replaced for name in (*node.inputs, node.output)} - {""}


def _type_of(view: View, name: str) -> TypeProto:
    """Without shapes, ONNX Runtime's own optimisations would stop at our node."""
    shape = view.shape(name)
    if shape is not None:
        # The names that inference makes up could clash with those of its next run.
        shape = tuple(None if is_made_up(size) else size for size in shape)
    return helper.make_tensor_type_proto(view.type(name), shape)
