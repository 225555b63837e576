"""Models of other shapes than the workloads, so that the kernels are not tuned to those alone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks.trees.data import bags_of_words, one_hot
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


def one_hot_forest() -> Trained:
    """scikit-learn, 30 fully grown trees on a one-hot category of 500 values."""
    from sklearn.ensemble import RandomForestRegressor

    return fit(RandomForestRegressor(30, random_state=0), *one_hot(6_000, 500))


def one_hot_lgb() -> Trained:
    """LightGBM, 100 trees of up to 255 leaves on a one-hot category of 500 values."""
    from lightgbm import LGBMRegressor

    estimator = LGBMRegressor(num_leaves=255, min_child_samples=1, min_data_in_bin=1, verbose=-1)
    return fit(estimator, *one_hot(6_000, 500))


def words() -> Trained:
    """scikit-learn, one fully grown tree on bags of 12 words out of 5,000."""
    from sklearn.tree import DecisionTreeRegressor

    return fit(DecisionTreeRegressor(random_state=0), *bags_of_words(3_000, 5_000))


def _made_up(children: np.ndarray, trees: int, features: int, rows: int) -> Trained:
    """Return trees of one shape with random tests, which each send half of the rows either way.

    `children` has the true and the false child of each split. The leaves follow the splits.
    """
    rng = np.random.default_rng(0)
    splits, nodes = len(children), 2 * len(children) + 1
    children = np.pad(children, [(0, splits + 1), (0, 0)])
    lists = {
        "nodes_treeids": np.arange(trees).repeat(nodes),
        "nodes_nodeids": np.tile(np.arange(nodes), trees),
        "nodes_modes": np.tile(["BRANCH_LEQ"] * splits + ["LEAF"] * (splits + 1), trees),
        "nodes_featureids": rng.integers(features, size=trees * nodes),
        "nodes_values": 0.1 * rng.standard_normal(trees * nodes),
        "nodes_truenodeids": np.tile(children[:, 0], trees),
        "nodes_falsenodeids": np.tile(children[:, 1], trees),
        "target_treeids": np.arange(trees).repeat(splits + 1),
        "target_nodeids": np.tile(np.arange(splits, nodes), trees),
        "target_ids": np.zeros(trees * (splits + 1), int),
        "target_weights": rng.standard_normal(trees * (splits + 1)),
    }
    attributes = {name: values.tolist() for name, values in lists.items()}
    node = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["Y"], domain="ai.onnx.ml", n_targets=1, **attributes
    )
    x = helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, features])
    y = helper.make_tensor_value_info("Y", TensorProto.FLOAT, [None, 1])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "trees", [x], [y])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    return model, rng.standard_normal((rows, features), np.float32)


def chains() -> Trained:
    """Not trained: 100 chains of 1,000 leaves, which rows leave after two splits on average."""
    splits = np.arange(999)
    children = np.column_stack([splits + 999, splits + 1])
    children[-1, 1] = 2 * 999
    return _made_up(children, trees=100, features=50, rows=TEST_ROWS)


def very_wide() -> Trained:
    """Not trained: 1,000 trees of depth 6 on 100,000 features."""
    children = 2 * np.arange(63)[:, None] + [1, 2]
    return _made_up(children, trees=1_000, features=100_000, rows=200)


SHAPES: dict[str, Callable[[], Trained]] = {
    train.__name__: train
    for train in (
        *(wide, thresholds, leafy, ten_classes, stumps, one_tree, one_small_tree),
        *(one_hot_forest, one_hot_lgb, words, chains, very_wide),
    )
}


def prepare(folder: Path, name: str) -> None:
    """Write NAME.onnx and NAME.npy, unless they are there."""
    if not (path := folder / f"{name}.onnx").exists():
        estimator, x = SHAPES[name]()
        np.save(path.with_suffix(".npy"), x)
        if isinstance(estimator, onnx.ModelProto):
            onnx.save(estimator, path)
        else:
            export(estimator, x, path)
