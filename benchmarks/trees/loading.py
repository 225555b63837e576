"""The time and memory of opening a model, each in a new process."""

import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
import onnxruntime

import ortboost
from ortboost._onnx.runtime import session_options
from ortboost._passes.trees.nodes import is_tree_node

_REPEATS = 3
_STARTER = Path(__file__).parents[2] / "tests/trees/corpus/sklearn_tree_regressor/model.onnx"


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def _open(path: Path, on_the_fly: bool) -> tuple[float, int, int]:
    session_type = ortboost.InferenceSession if on_the_fly else onnxruntime.InferenceSession
    session_type(_STARTER, session_options())  # Imports and start-up belong to no model.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _memory("VmRSS"), time.perf_counter()
    session = session_type(path, session_options())
    seconds = time.perf_counter() - start
    held, peak = _memory("VmRSS") - before, _memory("VmHWM") - before
    del session
    return seconds, held, peak


def cost_of_opening(path: Path, *, on_the_fly: bool = False) -> list[float]:
    """Return the medians of the seconds, the bytes held afterwards, and the bytes at the peak."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        runs = [pool.submit(_open, path, on_the_fly).result() for _ in range(_REPEATS)]
    return [statistics.median(figures) for figures in zip(*runs, strict=True)]


def with_trees_repeated(path: Path, times: int) -> onnx.ModelProto:
    """Return a regressor with `times` copies of each tree."""
    model = onnx.load(path)
    (node,) = filter(is_tree_node, model.graph.node)
    for attribute in node.attribute:
        values = attribute.ints or attribute.floats or attribute.strings
        if attribute.name.endswith("_treeids"):
            trees, ids = max(values) + 1, list(values)
            values.extend(tree + copy * trees for copy in range(1, times) for tree in ids)
        elif attribute.name.startswith(("nodes_", "target_")):
            values.extend(list(values) * (times - 1))
    return model
