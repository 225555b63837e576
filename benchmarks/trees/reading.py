"""Time reading trainers' files beside each trainer's own load, on one thread.

    OMP_NUM_THREADS=1 python -m benchmarks.trees.reading FOLDER

FOLDER keeps the trained models from one run to the next.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost

import ortboost
from benchmarks import workloads
from ortboost._convert.boosters import read_trainer_file
from ortboost._verify.measure import time_in_turns

CHECKED_ROWS = 1000


def cat_ctr() -> tuple[Any, pd.DataFrame]:
    """CatBoost, 500 trees with CTRs, on 5 numbers and 4 categories of 10 to 3,000 values."""
    rng = np.random.default_rng(1)
    x, y = workloads.regression(20_000, 5)
    frame = pd.DataFrame(x).add_prefix("number_")
    for size in (10, 100, 300, 3000):
        frame[f"one_of_{size}"] = codes = rng.integers(size, size=len(x))
        y += rng.standard_normal(size)[codes]
    estimator = catboost.CatBoostRegressor(iterations=500, verbose=0, allow_writing_files=False)
    return workloads.fit(estimator, frame, y, cat_features=list(frame.columns[5:]))


FORMATS = {
    workloads.xgb: ["json", "ubj"],
    workloads.lgb: ["txt"],
    workloads.lgb_cat: ["txt"],
    workloads.cat: ["cbm", "json"],
    cat_ctr: ["cbm", "json"],
}


def save(train: Callable[[], Any], folder: Path) -> None:
    estimator, x = train()
    for suffix in FORMATS[train]:
        options = {"format": suffix} if isinstance(estimator, catboost.CatBoost) else {}
        path = folder / f"{train.__name__}.{suffix}"
        getattr(estimator, "booster_", estimator).save_model(str(path), **options)
    rows = x[:CHECKED_ROWS]
    pd.to_pickle((rows, estimator.predict(rows)), folder / f"{train.__name__}.rows")


def load(path: Path) -> object:
    if path.stem.startswith("xgb"):
        return xgboost.Booster(model_file=path)
    if path.stem.startswith("lgb"):
        return lightgbm.Booster(model_file=path)
    return catboost.CatBoost().load_model(path, format=path.suffix[1:])


def read(path: Path) -> object:
    return read_trainer_file(path.read_bytes(), name=path.name)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print("| File | MB | The trainer's load, ms | Reading | `convert` |\n|---|--:|--:|--:|--:|")
    for train, suffixes in FORMATS.items():
        answers = folder / f"{train.__name__}.rows"
        if not answers.exists():
            save(train, folder)
        rows, expected = pd.read_pickle(answers)
        for path in (answers.with_suffix(f".{suffix}") for suffix in suffixes):
            np.testing.assert_array_equal(ortboost.Forest(path).predict(rows), expected)
            own, *ours = time_in_turns([load, read, ortboost.convert], [path], seconds=2)
            sizes = f"{path.stat().st_size / 1e6:.1f} | {own.seconds * 1e3:.1f}"
            ratios = " | ".join(f"{timing.seconds / own.seconds:.2f}x" for timing in ours)
            print(f"| `{path.name}` | {sizes} | {ratios} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if sys.argv[1:] else sys.exit(__doc__)
