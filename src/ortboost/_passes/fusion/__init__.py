"""The fusions: patterns of standard nodes that one of our operators runs in one pass.

`fuser` drives the pass on onnx-ir. Each family has a module whose `find` reads a `View` of one
graph, and yields a `Fusion` for each pattern that it can prove, or the reason why it cannot.
"""

from collections.abc import Collection
from contextlib import suppress

from onnx import ModelProto

from ortboost._onnx import graphs
from ortboost._onnx.functions import InliningError, inline_functions
from ortboost._passes.decisions import Decision

# Earlier opsets broadcast by other rules.
_FIRST_OPSET = 7
# ONNX Runtime may run a function of these domains with a kernel of its own.
_RUNTIME_DOMAINS = ("", "ai.onnx", "com.microsoft")


def fuse(
    model: ModelProto, provider: str, families: Collection[str] | None = None
) -> list[Decision]:
    """Apply these families, or all, with only the operators that have a kernel for `provider`."""
    if graphs.opset(model, "") < _FIRST_OPSET:
        return []
    with suppress(InliningError):  # The nodes around the calls can still be fused.
        inline_functions(model, lambda function: function.domain not in _RUNTIME_DOMAINS)
    if not _may_hold_a_pattern(model):
        return []
    # Imported here, so that a plain tree model does not pay for onnx-ir.
    from ortboost._passes.fusion.fuser import Fuser

    return Fuser(model, provider).run(families)


def _may_hold_a_pattern(model: ModelProto) -> bool:
    """Every pattern has two or more standard nodes that compute something."""
    standard = [n for n in graphs.nodes_in(model.graph.node) if n.domain in ("", "ai.onnx")]
    return len([n for n in standard if n.op_type not in ("Constant", "Identity")]) > 1
