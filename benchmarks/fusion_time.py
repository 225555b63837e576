"""Time the fusion pass itself, on graphs of growing size. The time per node should stay level.

python benchmarks/fusion_time.py [--sizes 250 1000 4000]
"""

import argparse
import time
from collections.abc import Callable

import onnx.parser
from onnx import ModelProto

import ortboost

REPEATS = 3


def model_of(lines: list[str], size: int) -> ModelProto:
    constants = ", ".join(f"float k{i} = {{{i}}}" for i in range(size))
    signature = f"(float[N, 1] v0, bool flag) => (float[N, ?] v{size})"
    graph = f"g {signature} <{constants}> {{ {' '.join(lines)} }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {graph}')


def comparisons_and_wheres(size: int) -> list[tuple[str, str]]:
    return [(f"c{i} = Less(v0, k{i})", f"v{i + 1} = Where(c{i}, k{i}, v{i})") for i in range(size)]


def interleaved(size: int) -> list[str]:
    return [line for pair in comparisons_and_wheres(size) for line in pair]


def comparisons_first(size: int) -> list[str]:
    return [line for group in zip(*comparisons_and_wheres(size), strict=True) for line in group]


def layers(size: int) -> list[str]:
    return [
        f"a{i} = Mul(v{i}, k{i}) b{i} = Abs(a{i}) v{i + 1} = Softmax(b{i})" for i in range(size)
    ]


def columns(size: int) -> list[str]:
    lines = [f"a{i} = Mul(v0, k{i}) b{i} = Abs(a{i})" for i in range(size)]
    return [*lines, f"v{size} = Concat<axis = 1>({', '.join(f'b{i}' for i in range(size))})"]


def branches(size: int) -> list[str]:
    return [
        f"""v{i + 1} = If(flag) <
            then_branch = t () => (float[N, 1] r) {{ a = Mul(v{i}, k{i}) r = Abs(a) }},
            else_branch = e () => (float[N, 1] r) {{ r = Neg(v{i}) }}>"""
        for i in range(size)
    ]


GRAPHS: dict[str, Callable[[int], list[str]]] = {
    "Each comparison before its Where": interleaved,
    "All comparisons, then all Wheres": comparisons_first,
    "Layers with a Softmax between them": layers,
    "Columns joined by one Concat": columns,
    "A chain of Ifs": branches,
}


def measure(model: ModelProto) -> str:
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        fused = ortboost.rewrite(model, fuse=True)
        seconds.append(time.process_time() - start)
    before, after = len(model.graph.node), len(fused.graph.node)
    return (
        f"{before:,} | {after:,} | {min(seconds) * 1e3:,.0f} | {min(seconds) / before * 1e6:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 4000], help="in repetitions")
    arguments = parser.parse_args()
    print("| Graph | Nodes | Nodes after | CPU time, ms | Per node, µs |")
    print("|---|--:|--:|--:|--:|")
    for name, lines in GRAPHS.items():
        for size in arguments.sizes:
            print(f"| {name} | {measure(model_of(lines(size), size))} |", flush=True)


if __name__ == "__main__":
    main()
