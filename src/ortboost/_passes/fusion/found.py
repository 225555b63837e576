"""What a family of fusions finds in a graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from ortboost._onnx import conversion
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.fusion.view import Input


@dataclass(frozen=True)
class Fusion:
    """A plan for one of our nodes. Making it changes nothing, so it can still be declined.

    Attributes:
        nodes: The nodes that it replaces, in order. What only they needed goes with them, so a
            pattern may list just its last node.
        detail: What the report says it replaces.
        other_results: The outputs of `nodes` that it gives besides the last one's.
        prepare: Records standard nodes that make further inputs, and returns those inputs.
        computes_in: The types of the replaced arithmetic, whose rounding may change.
    """

    nodes: Sequence[ir.Node]
    op_type: str
    inputs: Sequence[Input]
    detail: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    other_results: Sequence[ir.Value] = ()
    prepare: Callable[[ir.tape.Tape], Sequence[ir.Value]] = lambda tape: ()
    computes_in: frozenset[int] = frozenset()

    @property
    def last(self) -> ir.Node:
        return self.nodes[-1]

    @property
    def results(self) -> list[ir.Value]:
        return [self.last.outputs[0], *self.other_results]


def declined(node: ir.Node, pattern: str, reason: str) -> Decision:
    return Decision(Outcome.LEFT, pattern, conversion.describe(node), reason)
