"""What a family of fusions finds in a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto, helper

from ortboost._onnx import graphs
from ortboost._operators.library import DOMAIN
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.fusion.view import Node


@dataclass(frozen=True)
class Fusion:
    """One of our nodes, to take the place of others. What only those needed goes with them."""

    replaced: Sequence[Node]
    node: NodeProto
    detail: str
    preparation: Sequence[NodeProto] = ()
    """Standard nodes that make inputs for it."""
    computes_in: frozenset[int] = frozenset()
    """The types of the replaced arithmetic, whose rounding may change."""


def replacing(
    last: Node,
    op_type: str,
    inputs: Sequence[str],
    detail: str,
    preparation: Sequence[NodeProto] = (),
    **attributes: Any,
) -> Fusion:
    """Replace the last node of a pattern."""
    name = last.proto.name or None
    node = helper.make_node(op_type, inputs, [last.output], name, domain=DOMAIN, **attributes)
    return Fusion([last], node, detail, preparation)


def declined(node: Node, pattern: str, reason: str) -> Decision:
    return Decision(Outcome.LEFT, pattern, graphs.describe(node.proto), reason)
