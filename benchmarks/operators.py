"""Time each fused operator beside its decomposition in stock ONNX Runtime, and beside numexpr.

    python benchmarks/operators.py [--size large|cached|small] [--type float16] [--only NAME ...]

Prints a table for docs/benchmarks/operators.md, which has the method, and fails if a target is
missed.
"""

import argparse
import mmap
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numexpr
import numpy as np
import onnxruntime
from onnx import NodeProto, helper

import ortboost
from ortboost._operators.catalog import SPECS, decompose
from ortboost._operators.expression import ExpressionBuilder
from ortboost._operators.library import DOMAIN
from ortboost._verify.measure import Timing, time_in_turns

OPSET = 18
SECONDS = 1.5
SHAPES = {"large": (4096, 4096), "cached": (256, 256), "small": (8, 64)}
MIN_COPY_SHARE = 0.8
MIN_CHAIN_SPEEDUP = 3

NUMEXPR = {
    "AddAdd": ["a + b + c"],
    "MulMul": ["a * b * c"],
    "AddAddAdd": ["a + b + c + d"],
    "MulMulMul": ["a * b * c * d"],
    "AddMul": ["(a + b) * c"],
    "MulAdd": ["a * b + c"],
    "SubMul": ["(a - b) * c"],
    "MulSub": ["a * b - c"],
    "AddSharedInput": ["a + b", "a + c"],
    "MulSharedInput": ["a * b", "a * c"],
    "MulSigmoid": ["a / (1 + exp(-a))"],
    "MulMulSigmoid": ["a * b / (1 + exp(-b))"],
    "NegXplus1": ["1 - a"],
    "ReplaceZero": ["where(a == 0, 2, a)"],
}


@dataclass
class Case:
    label: str
    node: NodeProto
    arrays: list[np.ndarray]
    formulas: list[str] | None = None
    """For numexpr, one for each output."""
    min_speedup: float = 1
    min_copy_share: float = 0


def named(label: str, *arrays: np.ndarray, **attributes: object) -> Case:
    spec = next(spec for spec in SPECS if spec.name == label.split(",")[0])
    outputs = [parameter.name for parameter in spec.outputs]
    node = helper.make_node(spec.name, "abcd"[: len(arrays)], outputs, domain=DOMAIN, **attributes)
    formulas = None if "transposeMiddle" in attributes else NUMEXPR.get(spec.name)
    share = MIN_COPY_SHARE if spec.name in NUMEXPR else 0
    return Case(label, node, list(arrays), formulas, min_copy_share=share)


def chain(x: np.ndarray, statistics: np.ndarray) -> Case:
    """Normalise the columns, rescale them, apply Relu and square the distance from a level."""
    element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    builder = ExpressionBuilder()
    value, *rows = (builder.input(element_type) for _ in range(6))
    for op, row in zip(("Sub", "Div", "Mul", "Add"), rows, strict=False):
        value = builder.apply(op, value, row)
    value = builder.apply("Sub", builder.apply("Relu", value), rows[-1])
    expression = builder.build(builder.apply("Mul", value, value), output_type=element_type)
    scaled = "(a - b) / c * d + e"
    formula = f"(where({scaled} < 0, 0, {scaled}) - f) ** 2"
    node = expression.to_node("abcdef", ["Z"])
    return Case("Chain of seven nodes", node, [x, *statistics], [formula], MIN_CHAIN_SPEEDUP)


def cases(rows: int, columns: int, dtype: np.dtype) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    arrays = [(rng.random((rows, columns), np.float32) * 8 - 4).astype(dtype) for _ in range(4)]
    a, b, c, _ = arrays
    a[:, ::7] = 0
    for spec in SPECS:
        if spec.name in NUMEXPR:
            attributes = {"by": 2.0} if spec.name == "ReplaceZero" else {}
            yield named(spec.name, *arrays[: len(spec.inputs)], **attributes)
    yield named("MulAdd, by a row and a column", a, b[0], c[:, :1].copy())
    yield named("MulAdd, rows of 8", a.reshape(-1, 8), b[0, :8], c[0, :8])
    yield chain(a, b[:5] + 5)
    heads = (x.reshape(2, rows // 2, -1, 64) for x in (a, b, c))
    yield named("AddMul, transposeMiddle", *heads, transposeMiddle=1)
    yield named("MulSoftmax", a)
    yield named("Rotary", a.reshape(-1, 128), side="right")
    shape, indices = np.int64(a.shape), rng.integers(-1, rows, (rows // 2, 1))
    yield named("ScatterNDOfShape", shape, indices, a[: len(indices)])
    yield named("MaskedScatterNDOfShape", shape, indices, a[: len(indices)])
    yield named("TriMatrix", shape, a[0, :3])
    yield named("Transpose2DCast16" if dtype == np.float32 else "Transpose2DCast32", a)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """Aligned as ONNX Runtime's tensors are, and on huge pages as the copy's target is."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, offset=-memory.ctypes.data % 64)
    copy[...] = array
    return copy


class Runner:
    """A session whose inputs and outputs are bound, so that a run allocates only intermediates."""

    def __init__(self, case: Case, nodes: list[NodeProto], threads: int) -> None:
        feeds = dict(zip(case.node.input, case.arrays, strict=True))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, case.node.output))
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)]
        graph = helper.make_graph(nodes, "case", inputs, outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        options = ortboost.register(onnxruntime.SessionOptions())
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # An idle pool that spins would take the cores from the session being timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options)

        before = resident_bytes()
        results = self._session.run(None, feeds)
        self.extra_bytes = resident_bytes() - before - sum(y.nbytes for y in results)
        self.outputs = list(map(aligned_copy, results))
        self._binding = self._session.io_binding()
        for name, x in feeds.items():
            self._binding.bind_cpu_input(name, x)
        for name, y in zip(case.node.output, self.outputs, strict=True):
            self._binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(y))

    def __call__(self, _: object) -> None:
        self._session.run_with_iobinding(self._binding)


def require_close(label: str, found: list[np.ndarray], expected: list[np.ndarray]) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        tolerance = 1e-5 if ours.dtype == np.float32 else 2e-3
        if not np.array_equal(ours, theirs) and not np.allclose(ours, theirs, tolerance, 1e-6):
            sys.exit(f"{label}: the answers differ")


def numexpr_call(case: Case, expected: list[np.ndarray]) -> Callable[[object], None]:
    arrays = dict(zip(case.node.input, case.arrays, strict=True))
    outputs = list(map(np.empty_like, expected))

    def call(_: object) -> None:
        for formula, output in zip(case.formulas or [], outputs, strict=True):
            numexpr.evaluate(formula, arrays, out=output, casting="same_kind")

    call(None)
    require_close(f"{case.label} in numexpr", outputs, expected)
    return call


def show_time(timing: Timing) -> str:
    value = timing.seconds * 1e6
    text = f"{value / 1000:.1f} ms" if value >= 1000 else f"{value:.1f} µs"
    return f"{text} ± {timing.spread / 2:.0%}"


def report(case: Case, dtype: np.dtype, threads: int, is_large: bool) -> list[str]:
    """Print the case's row of the table, and return the targets that it misses."""
    standard = decompose(case.node, helper.np_dtype_to_tensor_dtype(dtype), opset=OPSET)
    ours, stock = Runner(case, [case.node], threads), Runner(case, standard, threads)
    require_close(case.label, ours.outputs, stock.outputs)
    calls = {"ours": ours, "stock": stock}
    if case.formulas and dtype == np.float32:
        calls["numexpr"] = numexpr_call(case, stock.outputs)
    if is_large:
        source, target = np.ones((2, *SHAPES["large"]), np.float32)
        calls["copy"] = lambda _: np.copyto(target, source)
    times = dict(zip(calls, time_in_turns(list(calls.values()), [None], SECONDS), strict=True))

    speedups = {name: timing.seconds / times["ours"].seconds for name, timing in times.items()}
    cells = [case.label, show_time(times["ours"]), f"{speedups['stock']:.2f}"]
    cells.append(f"{speedups['numexpr']:.1f}" if "numexpr" in times else "")
    missed = {"the speed-up": speedups["stock"] < (case.min_speedup if is_large else 1)}
    if is_large:
        moved = sum(array.nbytes for array in (*case.arrays, *ours.outputs))
        share = speedups["copy"] * moved / (2 * source.nbytes)
        cells += [f"{share:.0%}", *(f"{max(r.extra_bytes, 0) / 1e6:.0f}" for r in (ours, stock))]
        missed["the copy bandwidth"] = share < case.min_copy_share
        missed["no intermediate"] = ours.extra_bytes > ours.outputs[0].nbytes / 10
    print("|", " | ".join(cells), "|", flush=True)
    return [f"{case.label}: {target}" for target, is_missed in missed.items() if is_missed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SHAPES, default="large")
    parser.add_argument("--type", choices=["float32", "float16"], default="float32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the rows' names")
    arguments = parser.parse_args()
    numexpr.set_num_threads(arguments.threads)
    dtype, is_large = np.dtype(arguments.type), arguments.size == "large"

    headings = ["Operator", "ortboost", "Speed-up over ORT", "Over numexpr"]
    headings += ["Of copy bandwidth", "Extra MB", "Extra MB in ORT"] * is_large
    print("|", " | ".join(headings), "|\n|---" + "|--:" * (len(headings) - 1) + "|")
    missed = []
    for case in cases(*SHAPES[arguments.size], dtype):
        if case.label.startswith(tuple(arguments.only)):
            missed += report(case, dtype, arguments.threads, is_large)
    if missed:
        sys.exit("missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
