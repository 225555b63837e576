"""Time the graph builders against `onnx.helper`, on a chain of nodes and on their import.

    python benchmarks/builders.py

Every way builds the same model, in which `Neg`, `LeakyRelu` and the `Add` of a constant take
turns. Every way also ends with ONNX's checker, and ONNX Runtime must agree on its answers.
"""

import argparse
import gc
import statistics
import subprocess
import sys
import time

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ortboost.builder import algebra, light

OPSET = 18
SHAPE = [2, 3]
BIAS = np.array([0.5, -1, 2], np.float32)
SLOPE = 0.5
SIZES = (5_000, 10_000, 20_000, 40_000)
MAX_RATIO = 5
# The time for each node on the longest chain, over that on the shortest.
MAX_GROWTH = 1.5
MAX_IMPORT_SECONDS = 0.3

TIME_IMPORT = """
import time, onnx
start = time.perf_counter()
import ortboost.builder.{}
print(time.perf_counter() - start)
"""


def with_helper(size: int) -> onnx.ModelProto:
    nodes = []
    for i in range(size):
        if i % 3 == 0:
            nodes.append(helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]))
        elif i % 3 == 1:
            nodes.append(helper.make_node("LeakyRelu", [f"t{i}"], [f"t{i + 1}"], alpha=SLOPE))
        else:
            nodes.append(helper.make_node("Add", [f"t{i}", "bias"], [f"t{i + 1}"]))
    x, y = (helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, SHAPE) for i in (0, size))
    graph = helper.make_graph(nodes, "chain", [x], [y], [numpy_helper.from_array(BIAS, "bias")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    onnx.checker.check_model(model)
    return model


def with_light(size: int) -> onnx.ModelProto:
    x = light.start(OPSET).vin("t0", shape=SHAPE)
    bias = x.cst(BIAS)
    for i in range(size):
        x = x.Neg() if i % 3 == 0 else x.LeakyRelu(alpha=SLOPE) if i % 3 == 1 else x + bias
    return x.vout(shape=SHAPE).to_onnx()


def with_algebra(size: int) -> onnx.ModelProto:
    from ortboost.builder.algebra import OnnxAdd, OnnxLeakyRelu, OnnxNeg

    x = "t0"
    for i in range(size):
        if i % 3 == 0:
            x = OnnxNeg(x, op_version=OPSET)
        elif i % 3 == 1:
            x = OnnxLeakyRelu(x, alpha=SLOPE, op_version=OPSET)
        else:
            x = OnnxAdd(x, BIAS, op_version=OPSET)
    model = x.to_onnx({"t0": algebra.FloatTensorType(SHAPE)})
    onnx.checker.check_model(model)
    return model


WAYS = {"onnx.helper": with_helper, "light": with_light, "algebra": with_algebra}


def check_answers() -> None:
    feeds = {"t0": np.arange(6, dtype=np.float32).reshape(SHAPE)}
    sessions = (onnxruntime.InferenceSession(way(11).SerializeToString()) for way in WAYS.values())
    expected, *others = (session.run(None, feeds) for session in sessions)
    for actual in others:
        np.testing.assert_array_equal(actual, expected)


def build_seconds(name: str, size: int) -> float:
    gc.collect()
    start = time.perf_counter()
    model = WAYS[name](size)
    seconds = time.perf_counter() - start
    if len(model.graph.node) != size:
        sys.exit(f"{name} made {len(model.graph.node)} nodes instead of {size}")
    return seconds


def import_seconds(name: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", TIME_IMPORT.format(name)]))


def cell(times: list[float]) -> str:
    least, median, most = np.quantile(times, [0, 0.5, 1]) * 1e3
    return f"{median:.0f} ms ({least:.0f} to {most:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)
    check_answers()

    misses, per_node = [], {name: [] for name in WAYS}
    for size in SIZES:
        turns = [{name: build_seconds(name, size) for name in WAYS} for _ in rounds]
        baseline = statistics.median(turn["onnx.helper"] for turn in turns)
        for name in WAYS:
            times = [turn[name] for turn in turns]
            ratio = statistics.median(times) / baseline
            per_node[name].append(statistics.median(times) / size)
            print(f"{size:6,} nodes  {name:12}{cell(times):26}{ratio:.1f}x")
            if ratio > MAX_RATIO:
                misses.append(f"{name} takes {ratio:.1f} times as long on {size:,} nodes")
    for name in ("light", "algebra"):
        times = [import_seconds(name) for _ in rounds]
        print(f"import        {name:12}{cell(times)}")
        if statistics.median(times) > MAX_IMPORT_SECONDS:
            misses.append(f"importing {name} takes more than {MAX_IMPORT_SECONDS} s")
        if per_node[name][-1] > MAX_GROWTH * per_node[name][0]:
            misses.append(f"the time of {name} is not linear")
    if misses:
        sys.exit("missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()
