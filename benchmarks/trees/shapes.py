"""Models of other shapes than the workloads, so that the kernels are not tuned to those alone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.workloads import TEST_ROWS, Trained, export, fit, regression


def wide() -> Trained:
    """XGBoost, 200 trees of depth 6, 3,000 features."""
    from xgboost import XGBRegressor

    estimator = XGBRegressor(n_estimators=200, learning_rate=0.05, colsample_bytree=0.05)
    return fit(estimator, *regression(4_000, 3_000))


def thresholds() -> Trained:
    """XGBoost, 400 trees of depth 6, 5 features with thousands of thresholds each."""
    from xgboost import XGBRegressor

    estimator = XGBRegressor(n_estimators=400, learning_rate=0.05, max_bin=8192)
    return fit(estimator, *regression(30_000, 5))


def leafy() -> Trained:
    """LightGBM, 100 trees of 600 leaves, 30 features."""
    from lightgbm import LGBMRegressor

    return fit(LGBMRegressor(num_leaves=600, verbose=-1), *regression(30_000, 30))


def ten_classes() -> Trained:
    """CatBoost, 10 classes, 200 symmetric trees of depth 6, 30 features."""
    from catboost import CatBoostClassifier
    from sklearn.datasets import make_classification

    x, y = make_classification(
        5_000 + TEST_ROWS, 30, n_informative=12, n_classes=10, random_state=0
    )
    estimator = CatBoostClassifier(200, verbose=0, random_seed=0, allow_writing_files=False)
    return fit(estimator, x.astype(np.float32), y)


def stumps() -> Trained:
    """XGBoost, 200 trees of one split, 20 features."""
    from xgboost import XGBRegressor

    return fit(XGBRegressor(n_estimators=200, max_depth=1), *regression(5_000, 20))


def one_tree() -> Trained:
    """scikit-learn, one fully grown tree, 50 features."""
    from sklearn.tree import DecisionTreeRegressor

    return fit(DecisionTreeRegressor(random_state=0), *regression(20_000, 50))


def one_small_tree() -> Trained:
    """scikit-learn, one tree of depth 3, 20 features."""
    from sklearn.tree import DecisionTreeRegressor

    return fit(DecisionTreeRegressor(max_depth=3, random_state=0), *regression(5_000, 20))


SHAPES: dict[str, Callable[[], Trained]] = {
    train.__name__: train
    for train in (wide, thresholds, leafy, ten_classes, stumps, one_tree, one_small_tree)
}


def prepare(folder: Path, name: str) -> None:
    """Write NAME.onnx and NAME.npy, unless they are there."""
    if not (path := folder / f"{name}.onnx").exists():
        estimator, x = SHAPES[name]()
        np.save(path.with_suffix(".npy"), x)
        export(estimator, x, path)
