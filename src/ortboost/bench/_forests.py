"""The models that `bench_trees` times."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra

# The training rows double with each level. This is 1 GiB of float64, and minutes of fitting.
_MAX_TRAINING_VALUES = 2**27


def create_decision_tree(n_features: int = 100, max_depth: int = 14) -> onnx.ModelProto:
    """Fit a regression tree on `2**max_depth` random rows, and return it as an ONNX model.

    The model has one `TreeEnsembleRegressor` node, the float32 input `X` and the output `variable`.
    """
    return _to_model(_fit_tree(n_features, max_depth, seed=None), n_features, n_estimators=1)


def create_forest(n_features: int, max_depth: int, n_estimators: int) -> onnx.ModelProto:
    """Repeat one tree, with its tests shuffled in each further copy. Every call gives the same."""
    return _to_model(_fit_tree(n_features, max_depth, seed=1), n_features, n_estimators)


def require_at_least(minimum: int, **arguments: int) -> None:
    for name, value in arguments.items():
        if not isinstance(value, int | np.integer) or value < minimum:
            raise OrtboostError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def _fit_tree(n_features: int, max_depth: int, seed: int | None) -> Any:
    require_at_least(1, n_features=n_features, max_depth=max_depth)
    if n_features > _MAX_TRAINING_VALUES >> max_depth:
        raise OrtboostError(
            f"2**max_depth * n_features must be at most {_MAX_TRAINING_VALUES:,}, "
            f"got 2**{max_depth} * {n_features}"
        )
    with needs_extra("bench"):
        from sklearn.datasets import make_regression
        from sklearn.tree import DecisionTreeRegressor

    x, y = make_regression(2**max_depth, n_features, random_state=seed)
    return DecisionTreeRegressor(max_depth=max_depth, random_state=seed).fit(x, y).tree_


def _to_model(tree: Any, n_features: int, n_estimators: int) -> onnx.ModelProto:
    is_inner = tree.children_left >= 0
    inner, leaves = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
    # The node of the fitted tree whose test each node of each copy takes.
    source = np.tile(np.arange(tree.node_count), (n_estimators, 1))
    source[1:, inner] = np.random.default_rng(0).permuted(source[1:, inner], axis=1)
    tree_ids = np.arange(n_estimators)

    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["X"],
        ["variable"],
        domain="ai.onnx.ml",
        n_targets=1,
        post_transform="NONE",
    )
    for name, values in {
        "nodes_treeids": tree_ids.repeat(tree.node_count),
        "nodes_nodeids": np.tile(np.arange(tree.node_count), n_estimators),
        "nodes_featureids": np.where(is_inner, tree.feature, 0)[source],
        "nodes_truenodeids": np.tile(tree.children_left.clip(0), n_estimators),
        "nodes_falsenodeids": np.tile(tree.children_right.clip(0), n_estimators),
        "target_treeids": tree_ids.repeat(len(leaves)),
        "target_nodeids": np.tile(leaves, n_estimators),
        "target_ids": np.zeros(n_estimators * len(leaves), np.int64),
    }.items():
        node.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=values.ravel().tolist())
    for name, values in {
        "nodes_values": np.where(is_inner, tree.threshold, 0)[source],
        "target_weights": np.tile(tree.value[leaves, 0, 0], n_estimators),
    }.items():
        floats = values.ravel().tolist()
        node.attribute.add(name=name, type=onnx.AttributeProto.FLOATS, floats=floats)
    modes = np.where(is_inner, b"BRANCH_LEQ", b"LEAF").tolist() * n_estimators
    node.attribute.add(name="nodes_modes", type=onnx.AttributeProto.STRINGS, strings=modes)

    graph = helper.make_graph(
        [node],
        "forest",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, n_features])],
        [helper.make_tensor_value_info("variable", TensorProto.FLOAT, [None, 1])],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="ortboost")
