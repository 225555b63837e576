"""What `ortboost profile` knows about one model or trace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ortboost._traces.summary import Cost, Node, Summary, Typical

FOREST_OPERATORS = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")


@dataclass(frozen=True)
class CallTimes:
    """A model's `InferenceSession.run`, timed from Python."""

    plain: Typical
    """In a session without the profiler."""
    profiled_microseconds: float
    """The mean of the runs in the trace. The trace itself ends where ONNX Runtime returns, which
    is before its results become Python objects."""


@dataclass(frozen=True)
class Profile:
    """A summary, with where it came from and which of its nodes `optimize` would replace."""

    source: Path
    summary: Summary
    replaceable: frozenset[Node]
    inputs: str | None = None
    """The inputs that the model ran on, in words. None for a trace."""
    calls: CallTimes | None = None
    """None for a trace."""

    @classmethod
    def of_trace(cls, trace: Path, summary: Summary) -> "Profile":
        """A trace holds no graph, so only tree ensembles can be told to be replaceable."""
        forests = frozenset(node for node in summary.nodes if node.op_type in FOREST_OPERATORS)
        return cls(trace, summary, forests)

    @property
    def replaceable_cost(self) -> Cost:
        """The cost of the nodes that `optimize` would replace."""
        return sum((self.summary.nodes[node] for node in self.replaceable), Cost())

    @property
    def outside_microseconds(self) -> float:
        """The time of a model's run that is in no node. 0 for a trace."""
        in_nodes = self.summary.per_run(self.summary.node_microseconds)
        return max(self.calls.profiled_microseconds - in_nodes, 0) if self.calls else 0

    @property
    def python_microseconds(self) -> float:
        """The part of that which passes the inputs from Python and the outputs back."""
        in_runtime = self.summary.per_run(self.summary.run_microseconds)
        return max(self.calls.profiled_microseconds - in_runtime, 0) if self.calls else 0

    def share(self, microseconds: float) -> float:
        """The part that this time has in a model's whole run, or in a trace's nodes."""
        whole = self.summary.per_run(self.summary.node_microseconds) + self.outside_microseconds
        return microseconds / whole if whole else 0

    def to_json(self) -> dict[str, Any]:
        """Every number, with times in microseconds per run and calls per run."""
        summary = self.summary

        def numbers(cost: Cost) -> dict[str, float]:
            return {
                "time_us": summary.per_run(cost.microseconds),
                "share": summary.share(cost),
                "calls": summary.per_run(cost.calls),
            }

        def typical(time: Typical | None) -> dict[str, float]:
            return {"median_us": time.microseconds, "spread": time.spread} if time else {}

        calls = self.calls and {
            "without_profiler": typical(self.calls.plain),
            "time_us": self.calls.profiled_microseconds,
            "outside_nodes_us": self.outside_microseconds,
            "python_us": self.python_microseconds,
        }
        return {
            "source": str(self.source),
            "kind": "trace" if self.inputs is None else "model",
            "inputs": self.inputs,
            "runs": summary.runs,
            "warmup_runs": summary.warmup_runs,
            "run_time_us": summary.per_run(summary.run_microseconds),
            "node_time_us": summary.per_run(summary.node_microseconds),
            "whole_call": calls,
            "replaceable": numbers(self.replaceable_cost),
            "operators": [
                {"op_type": op_type, "provider": provider}
                | numbers(cost)
                | typical(summary.typical([(op_type, provider)]))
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
