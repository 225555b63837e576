"""Time whole pipelines on one thread, and update docs/benchmarks/pipelines.md.

Every figure is a ratio to stock ONNX Runtime on the same export, with the two taking turns.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
from threadpoolctl import threadpool_limits

import ortboost
from benchmarks.peers import report
from benchmarks.peers.contest import describe_machine
from benchmarks.pipelines.models import PIPELINES, prepare, unseen_rows
from ortboost._onnx.runtime import session_options
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._verify.measure import time_in_turns

_ROOT = Path(__file__).parents[2]
_REQUESTS = 500

STOCK, STOCK_MATRIX = "Stock", "Stock, no ZipMap"
SESSION, PLAIN = "`InferenceSession`", "Plain ONNX Runtime, no ZipMap"
FOREST, LIVE, SKLEARN = "`Forest` on the export", "`Forest` on the pipeline", "scikit-learn"


@dataclass(frozen=True)
class Rows:
    """The same rows in the form that each engine takes."""

    feeds: dict[str, np.ndarray]
    table: Any  # An Arrow table, or for one request a dict of Python's own values.
    frame: Any

    @classmethod
    def of(cls, frame: Any, table: Any) -> "Rows":
        return cls({name: frame[[name]].to_numpy().copy() for name in frame}, table, frame)


Engine = Callable[[Rows], Any]


def engines_of(pipeline: Any, path: Path) -> dict[str, Engine]:
    """Each returns the probabilities."""

    def on(session: Any) -> Engine:
        return lambda rows: session.run(None, rows.feeds)[1]

    def in_forest(source: Any) -> Engine:
        forest = ortboost.Forest(source)
        return lambda rows: forest.predict_proba(rows.table)

    def plain(model: onnx.ModelProto) -> Engine:
        return on(onnxruntime.InferenceSession(model.SerializeToString(), session_options()))

    export, without_zipmap = onnx.load(path), onnx.load(path)
    drop_zipmaps(without_zipmap)
    return {
        STOCK: plain(export),
        STOCK_MATRIX: plain(without_zipmap),
        SESSION: on(ortboost.InferenceSession(path, session_options())),
        PLAIN: plain(ortboost.rewrite(export, drop_zipmap=True)),
        FOREST: in_forest(export),
        LIVE: in_forest(pipeline),
        SKLEARN: lambda rows: pipeline.predict_proba(rows.frame),
    }


def check(engines: dict[str, Engine], rows: Rows) -> int:
    """Raise unless each engine is right, and return the rows in which the export itself is off."""

    def probabilities(name: str) -> np.ndarray:
        result = engines[name](rows)
        return np.array([list(r.values()) for r in result]) if isinstance(result, list) else result

    stock, trained = probabilities(STOCK), probabilities(SKLEARN)
    is_close = partial(np.isclose, rtol=1e-5, atol=1e-6)
    for name, expected in (SESSION, stock), (PLAIN, stock), (FOREST, stock), (LIVE, trained):
        if not is_close(probabilities(name), expected).all():
            sys.exit(f"{name} gives wrong answers")
    return int((np.abs(stock - trained) > 1e-4).any(axis=1).sum())


def measure(
    engines: dict[str, Engine], batches: Sequence[Rows], seconds: float
) -> dict[str, float]:
    timings = time_in_turns(list(engines.values()), batches, seconds)
    return {name: timing.seconds for name, timing in zip(engines, timings, strict=True)}


def gains(times: dict[str, float], names: Sequence[str]) -> list[str]:
    """A file without its ZipMap is compared with stock on the export without its ZipMap."""
    return [
        f"{report.figure(times[STOCK_MATRIX if name == PLAIN else STOCK] / times[name])}x"
        for name in names
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipelines", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=_ROOT / "build/benchmark", help="where all is cached")
    add("--pipelines", nargs="+", choices=PIPELINES, default=list(PIPELINES))
    add(
        "--seconds", type=float, default=2, help="at least, for each pipeline and size (default: 2)"
    )
    arguments = parser.parse_args()

    frame = unseen_rows()
    batch = Rows.of(frame, pa.table(frame))
    records = frame[:_REQUESTS].to_dict("records")
    requests = [Rows.of(frame[i : i + 1], record) for i, record in enumerate(records)]
    others = [SESSION, PLAIN, FOREST, LIVE, SKLEARN]
    large, small = [], []
    for name in arguments.pipelines:
        engines = engines_of(*prepare(arguments.work / "pipelines", name))
        off = check(engines, batch)
        times = measure(engines, [batch], arguments.seconds)
        stock = (report.figure(times[each] * 1e3) for each in (STOCK, STOCK_MATRIX))
        large.append([f"`{name}`", *stock, *gains(times, others), f"{off:,}"])
        times = measure(engines, requests, arguments.seconds)
        stock = (report.figure(times[each] * 1e6) for each in (STOCK, STOCK_MATRIX))
        small.append([f"`{name}`", *stock, *gains(times, others)])
        print(*large[-1], "|", *small[-1][1:], file=sys.stderr, flush=True)

    def table(unit: str, last: list[str], rows: list[list[str]]) -> str:
        header = ["Pipeline", f"{STOCK}, {unit}", f"{STOCK_MATRIX}, {unit}", *others, *last]
        return report.table(header, rows, figures=True)

    parts = [
        f"Machine: {describe_machine()}.",
        "### 10,000 rows",
        table("ms", ["Rows in which the export is off"], large),
        "### One request",
        table("µs", [], small),
    ]
    text = "\n\n".join(parts) + "\n"
    print(text)
    if arguments.pipelines == list(PIPELINES):
        report.replace_results(_ROOT / "docs/benchmarks/pipelines.md", text)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
