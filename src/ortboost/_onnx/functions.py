"""Inlining a model's local functions."""

from collections.abc import Callable, Collection

from onnx import FunctionProto, ModelProto, NodeProto, helper

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.opsets import revision

# The domain, name and overload by which a node calls a function.
_Key = tuple[str, str, str]


class InliningError(OrtboostError):
    """The functions are still called, and the model means what it did."""


def inline_functions_with(model: ModelProto, is_wanted: Callable[[NodeProto], bool]) -> None:
    """Inline the functions that hold such a node, or call one that does."""
    chosen: set[_Key] = set()

    def is_due(function: FunctionProto) -> bool:
        nodes = graphs.nodes_in(function.node)
        return any(is_wanted(node) or _called_by(node) in chosen for node in nodes)

    while more := {_key(f) for f in model.functions if _key(f) not in chosen and is_due(f)}:
        chosen |= more
    inline_functions(model, lambda function: _key(function) in chosen)


def inline_functions(model: ModelProto, is_chosen: Callable[[FunctionProto], bool]) -> None:
    """Replace each call of a chosen function with its nodes, and remove the function."""
    chosen = {_key(function): function for function in model.functions if is_chosen(function)}
    if not chosen:
        return
    for function in chosen.values():
        _use_models_opsets(model, function)
    _give_outputs_their_own_values(model, chosen)
    _inline(model, chosen)


def _inline(model: ModelProto, chosen: Collection[_Key]) -> None:
    # Imported here, so that a model with no such function does not pay for onnx-ir.
    from onnx_ir.passes import InvariantError, PassError
    from onnx_ir.passes.common import InlinePass, TopologicalSortPass

    from ortboost._onnx import conversion

    converted, editor = conversion.to_ir(model), graphs.Editor(model)
    # A name such as "Dense/bias" tells where a value came from, and hides none in a subgraph.
    for function in (converted.functions[key] for key in chosen):
        for node in function.all_nodes():
            node.name = f"{function.name}/{conversion.describe(node)}"
        for graph in (function.graph, *function.subgraphs()):
            for value in list(conversion.values_defined(graph)):
                if conversion.has_name(value):
                    value.name = editor.fresh(f"{function.name}/{value.name}")
    try:
        TopologicalSortPass()(converted)
        InlinePass(lambda function: function.identifier() in chosen)(converted)
    except (InvariantError, PassError, RuntimeError, ValueError) as error:
        cause = conversion.root_cause(error)
        raise InliningError(f"cannot inline the model's functions: {cause}") from error
    for key in chosen:
        converted.functions.pop(key, None)  # The pass keeps those that nothing called.
    conversion.write_back(converted, model)


def _use_models_opsets(model: ModelProto, function: FunctionProto) -> None:
    """A function may import another version than the model, if its nodes mean the same in both."""
    for entry in function.opset_import:
        version = graphs.opset(model, entry.domain)
        if not version:
            model.opset_import.append(entry)
            continue
        for node in (n for n in graphs.nodes_in(function.node) if n.domain == entry.domain):
            if revision(node, version) != revision(node, entry.version):
                raise InliningError(
                    f"cannot inline the model's functions: {function.name!r} has {node.op_type} "
                    f"of opset {entry.version}, which differs in the model's opset {version}"
                )
        entry.version = version


def _give_outputs_their_own_values(model: ModelProto, functions: dict[_Key, FunctionProto]) -> None:
    """Inlining names each of a function's results after the call's output, so both must exist."""
    editor = graphs.Editor(model)
    for function in functions.values():
        taken = set(function.input)
        for position, name in enumerate(function.output):
            if name in taken:
                function.output[position] = copy = f"{name}/output{position}"
                function.node.append(helper.make_node("Identity", [name], [copy]))
            taken.add(name)
    for node in graphs.all_nodes(model):
        if called := functions.get(_called_by(node)):
            padded = [*node.output, *[""] * (len(called.output) - len(node.output))]
            node.output[:] = [name or editor.fresh(f"{called.name}/unused") for name in padded]


def _key(function: FunctionProto) -> _Key:
    return _usual(function.domain), function.name, function.overload


def _called_by(node: NodeProto) -> _Key:
    return _usual(node.domain), node.op_type, node.overload


def _usual(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain
