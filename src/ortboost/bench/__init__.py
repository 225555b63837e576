"""Time one random forest on several engines. docs/guide/bench.md describes them."""

from ortboost.bench._engines import Engine, EngineCython, create_engine
from ortboost.bench._forests import create_decision_tree
from ortboost.bench._trees import bench_trees

__all__ = ["Engine", "EngineCython", "bench_trees", "create_decision_tree", "create_engine"]
