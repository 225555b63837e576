"""Time the exports that are slow for their form: a batch of 1, several labels, leaves and paths.

    python benchmarks/awkward_exports.py FOLDER

Each is a scikit-learn forest of 100 trees on 20 features, which is trained once and kept in FOLDER.
All run on one thread, and the answers are compared with stock ONNX Runtime's first.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pyarrow as pa
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier

import ortboost
from ortboost._onnx.runtime import Runner
from ortboost._units import format_quantity
from ortboost._verify.comparison import compare
from ortboost._verify.measure import time_in_turns
from ortboost.batch import Scorer

FEATURES, TRAINING_ROWS, ROWS = 20, 2000, 1000

# For each export: its declared rows, its labels, its trees' depth, and the exporter's option.
EXPORTS = {
    "batch_of_1": (1, 1, 8, None),
    "five_labels": (None, 5, None, None),
    "decision_leaf": (None, 1, 8, "decision_leaf"),
    "decision_path": (None, 1, 8, "decision_path"),
}


def prepare(folder: Path, name: str) -> tuple[Any, onnx.ModelProto, np.ndarray]:
    """Return the estimator, its export and rows that it has not seen."""
    rows, labels, depth, option = EXPORTS[name]
    x, y = make_multilabel_classification(TRAINING_ROWS + ROWS, FEATURES, random_state=0)
    x, path = x.astype(np.float32), folder / f"{name}.onnx"
    if not path.exists():
        forest = RandomForestClassifier(100, max_depth=depth, random_state=0)
        forest.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS, :labels].squeeze())
        options = {"zipmap": False} | ({option: True} if option else {})
        types = [("X", FloatTensorType([rows, FEATURES]))]
        path.with_suffix(".pkl").write_bytes(pickle.dumps(forest))
        onnx.save(convert_sklearn(forest, name, types, options=options), path)
    return pickle.loads(path.with_suffix(".pkl").read_bytes()), onnx.load(path), x[TRAINING_ROWS:]


def row_by_row(runner: Runner, x: np.ndarray) -> list[np.ndarray]:
    runs = [runner.session.run(None, {"X": row[None]}) for row in x]
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def at_once(runner: Runner, x: np.ndarray) -> list[np.ndarray]:
    return runner.session.run(None, {"X": x})


def in_scikit_learn(forest: Any, option: str | None, x: np.ndarray) -> None:
    forest.predict_proba(x)
    if option:
        forest.apply(x) if option == "decision_leaf" else forest.decision_path(x)


def print_row(name: str, calls: list[Callable[[np.ndarray], object]], x: np.ndarray) -> None:
    stock, trainer, ours = (timing.seconds for timing in time_in_turns(calls, [x], 1.0))
    times = " | ".join(format_quantity(seconds, "s") for seconds in (stock, trainer, ours))
    print(f"| {name} | {times} | {stock / ours:.1f}x | {trainer / ours:.1f}x |", flush=True)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print(f"| {ROWS:,} rows | Stock | scikit-learn | ortboost | Over stock | Over scikit-learn |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (fixed_rows, _, _, option) in EXPORTS.items():
        forest, model, x = prepare(folder, name)
        stock = partial(row_by_row if fixed_rows else at_once, Runner(model, name))
        ours = partial(at_once, Runner(ortboost.rewrite(model, free_batch=True), name))
        assert not compare({"": stock(x)}, {"": ours(x)}).rows, f"{name}: the answers differ"
        trainer = partial(in_scikit_learn, forest, option)
        print_row(f"`{name}`", [stock, trainer, ours], x)
        if fixed_rows:
            scorer, table = Scorer(model), pa.record_batch({f"f{i}": c for i, c in enumerate(x.T)})
            assert np.array_equal(scorer(table).column(0), stock(x)[0]), "the labels differ"
            print_row(f"`{name}`, `Scorer`", [stock, trainer, lambda _, s=scorer, t=table: s(t)], x)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
