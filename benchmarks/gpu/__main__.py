"""Usage: python -m benchmarks.gpu operators | forests WORKLOADS

WORKLOADS is a folder that benchmarks/workloads.py has filled. Every answer is checked first.
"""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import ortboost
from benchmarks.gpu.cases import Case, dense_cases, scatter_cases

SIDE, FOREST_ROWS = 8192, 1_000_000


def device_seconds(work: Callable[[], object]) -> float:
    """The median of 20 replays of a CUDA graph, which leaves Python's time out."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(21)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events)) / 1000


def host_seconds(work: Callable[[], object]) -> float:
    """The median of 3 runs after a first."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_case(case: Case, bandwidth: float) -> str:
    case.check()
    moved = sum(x.nbytes for x in [*case.inputs, *case.ours()] if x.is_cuda)
    ours = device_seconds(case.ours)
    torch.compiler.reset()
    compiled, eager = (
        device_seconds(partial(function, *case.inputs)) / ours
        for function in (torch.compile(case.in_torch), case.in_torch)
    )
    share = moved / bandwidth / ours
    mark = " " if share >= case.target and compiled >= 1 else "!"
    return f"{ours * 1e6:6.0f} us {share:4.0%} {compiled:5.2f}x {eager:5.2f}x {mark}"


def operators() -> None:
    source = torch.randn(1 << 28, device="cuda")
    bandwidth = 2 * source.nbytes / device_seconds(partial(torch.empty_like(source).copy_, source))
    print(f"Copy: {bandwidth / 1e12:.2f} TB/s. For float32, then float16: time, share of the")
    print("floor's speed, gain on torch.compile, gain on eager PyTorch. ! marks a missed target.")
    by_type = [
        itertools.chain(dense_cases(dtype, SIDE, SIDE), scatter_cases(dtype, 32_000, 4096, 8192))
        for dtype in (torch.float32, torch.float16)
    ]
    for cases in zip(*by_type, strict=True):
        print(f"{cases[0]!s:32}", *(time_case(case, bandwidth) for case in cases), flush=True)


def time_forest(path: Path) -> str:
    sample = np.load(path.with_suffix(".npy"))
    x = np.resize(sample, (FOREST_ROWS, sample.shape[1]))
    on_device, forest = torch.from_numpy(x).cuda(), ortboost.Forest(path)
    stock = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    streaming = ortboost.InferenceSession(path, providers=["CPUExecutionProvider"], device="cuda")
    feeds = {stock.get_inputs()[0].name: x}
    expected = forest.predict(x)
    np.testing.assert_array_equal(forest.predict(on_device).cpu(), expected)
    np.testing.assert_array_equal(streaming.run(None, feeds)[0], expected)
    seconds = host_seconds(lambda: forest.predict(on_device))
    gain = host_seconds(lambda: stock.run(None, feeds)) / seconds
    copy = host_seconds(lambda: on_device.copy_(torch.from_numpy(x)))
    share = copy / host_seconds(lambda: streaming.run(None, feeds))
    return f"{path.stem:6}{FOREST_ROWS / seconds / 1e6:8.0f} M rows/s {gain:7.0f}x {share:6.0%}"


def forests(folder: str) -> None:
    print(f"Rows on the device, gain on stock ONNX Runtime with {os.cpu_count()} cores, and")
    print("from host memory, the share of the rate at which the array is copied to the card.")
    for name in "xgb", "lgb", "rf":
        print(time_forest(Path(folder, f"{name}.onnx")), flush=True)


if __name__ == "__main__":
    if not (command := {"operators": operators, "forests": forests}.get("".join(sys.argv[1:2]))):
        sys.exit(__doc__)
    print(torch.cuda.get_device_name())
    command(*sys.argv[2:])
