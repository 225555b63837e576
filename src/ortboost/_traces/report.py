"""What `ortboost profile` knows about one model or trace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ortboost._traces.summary import Cost, Node, Summary

FOREST_OPERATORS = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")


@dataclass(frozen=True)
class Report:
    """A summary, with where it came from and which of its nodes `optimize` would replace."""

    source: Path
    summary: Summary
    replaceable: frozenset[Node]
    inputs: str | None = None
    """The inputs that the model ran on, in words. None for a trace."""

    @classmethod
    def of_trace(cls, trace: Path, summary: Summary) -> "Report":
        """A trace holds no graph, so only tree ensembles can be told to be replaceable."""
        forests = frozenset(node for node in summary.nodes if node.op_type in FOREST_OPERATORS)
        return cls(trace, summary, forests)

    @property
    def replaceable_cost(self) -> Cost:
        """The cost of the nodes that `optimize` would replace."""
        return sum((self.summary.nodes[node] for node in self.replaceable), Cost())

    def to_json(self) -> dict[str, Any]:
        """Every number, with times in microseconds per run and calls per run."""
        summary = self.summary

        def numbers(cost: Cost) -> dict[str, float]:
            return {
                "time_us": summary.per_run(cost.microseconds),
                "share": summary.share(cost),
                "calls": summary.per_run(cost.calls),
            }

        return {
            "source": str(self.source),
            "kind": "trace" if self.inputs is None else "model",
            "inputs": self.inputs,
            "runs": summary.runs,
            "warmup_runs": summary.warmup_runs,
            "run_time_us": summary.per_run(summary.run_microseconds),
            "node_time_us": summary.per_run(summary.node_microseconds),
            "replaceable": numbers(self.replaceable_cost),
            "operators": [
                {"op_type": op_type, "provider": provider} | numbers(cost)
                for (op_type, provider), cost in summary.operators.items()
            ],
            "nodes": [
                {
                    "name": node.name,
                    "inside": list(node.path[:-1]),
                    "op_type": node.op_type,
                    "provider": node.provider,
                    "replaceable": node in self.replaceable,
                }
                | numbers(cost)
                for node, cost in summary.nodes.items()
            ],
        }
