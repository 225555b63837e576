"""What a pass did with a node, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    REPLACED = "replaced"
    CORRECTED = "corrected"  # Replaced, in a form that some ONNX Runtime misreads.
    CONVERTED = "converted"  # From a trainer's own model.
    FOLDED = "folded"  # Into the splits or the head of a forest.
    MERGED = "merged"
    FUSED = "fused"
    REMOVED = "removed"
    FREED = "freed"  # A batch size that was fixed at 1.
    LEFT = "left alone"


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    op_type: str
    node: str
    """The node's name, or else that of its first output."""
    detail: str
    """The reason for a node left alone; otherwise what the node held."""


@dataclass(frozen=True)
class FusionDecision(Decision):
    family: str
    computes_in: frozenset[int]
    """The types of the replaced arithmetic, whose rounding may change."""


def any_change(decisions: Iterable[Decision]) -> bool:
    return any(decision.outcome != Outcome.LEFT for decision in decisions)
