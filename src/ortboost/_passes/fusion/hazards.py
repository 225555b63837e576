"""Why a fusion that is right by ONNX's rules would still change ONNX Runtime's answer."""

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, TensorProto

from ortboost._onnx import graphs
from ortboost._passes.fusion.found import Fusion
from ortboost._passes.fusion.steps import CASTS
from ortboost._passes.fusion.view import Input, View, output
from ortboost._passes.inference import Shape, facts_of, infer, is_made_up


def rounds_sooner(view: View, fusion: Fusion) -> bool:
    """Whether a fusion rounds a value to float16 where ONNX Runtime's CPU kernels may not.

    They run float16 arithmetic in float32, and drop the casts between such nodes, even a model's
    own. So a square that is averaged next overflows only if we write it out.
    """

    def is_float16_between_nodes(value: Input) -> bool:
        is_computed = view.producer(value) and not view.is_constant(value)
        return bool(view.type(value) == TensorProto.FLOAT16 and is_computed and view.readers(value))

    inside = set(fusion.nodes)
    takes_one = any(map(is_float16_between_nodes, fusion.inputs))
    gives_one = any(
        is_float16_between_nodes(value) and not inside.issuperset(view.readers(value))
        for value in fusion.results
    )
    casts_one = any(
        (view.op(node) in CASTS) != (view.op(reader) in CASTS)
        for node in inside
        if is_float16_between_nodes(output(node))
        for reader in view.readers(output(node))
    )
    return takes_one or gives_one or casts_one


def flaw_in(model: ModelProto) -> str:
    """Name a fault that ONNX Runtime puts up with, but that leaves nothing proven."""
    return next(_hidden_values(model.graph, []), "") or next(_false_shapes(model), "")


def _hidden_values(graph: GraphProto, outer_scopes: list[set[str]]) -> Iterator[str]:
    """Find initializers that have the name of an outer value.

    Which of the two ONNX Runtime reads depends on what the other subgraphs read.
    """
    names = {tensor.name for tensor in graph.initializer}
    for name in sorted(names):
        if any(name in scope for scope in outer_scopes):
            yield f"a subgraph's initializer has the name of the outer value {name!r}: rename it"
    names.update((value.name for value in graph.input), *(node.output for node in graph.node))
    for inner in graphs.children(graph):
        yield from _hidden_values(inner, [*outer_scopes, names])


def _false_shapes(model: ModelProto) -> Iterator[str]:
    """Find declared shapes that the inputs contradict, as editing an input's size leaves behind."""
    read = graphs.consumers(model.graph)  # A value that no node reads misleads none.
    derived = infer(model, trusts_declarations=False)
    for graph, annotated in zip(*map(graphs.graphs_in, (model.graph, derived)), strict=True):
        facts = facts_of(annotated)
        for name, declared in facts_of(graph).items():
            if name in read and name in facts and _conflict(declared.shape, facts[name].shape):
                sizes = ", ".join(str(size or "?") for size in declared.shape or ())
                yield (
                    f"the model declares the shape [{sizes}] for {name!r}, which its inputs do not "
                    "give: correct or clear its value_info"
                )


def _conflict(declared: Shape | None, derived: Shape | None) -> bool:
    if declared is None or derived is None:
        return False
    return len(declared) != len(derived) or any(
        isinstance(size, int) and found not in (size, None) and not is_made_up(found)
        for size, found in zip(declared, derived, strict=True)
    )
