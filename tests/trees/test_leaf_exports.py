"""skl2onnx's exports that find each tree's leaf: several labels, decision_leaf, decision_path."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, tree
from tree_corpus import ours, stock
from tree_models import model_of, regressor_node

import ortboost
from ortboost._passes.trees.nodes import forests_in, is_tree_node

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1500, 5)).astype(np.float32)
NOISY = X[:, :3] + RNG.standard_normal((len(X), 3))
TWO_EACH, THREE_EACH = (NOISY > 0).astype(int), np.digitize(NOISY, [-0.5, 0.5]) * 10
TRAIN = slice(600)
FOREST = {"n_estimators": 6, "random_state": 0}


def rewritten_like_stock(model, x):
    """Check the rewritten and the restored model against stock's bits. Return our forests."""
    rewritten = ortboost.rewrite(model)
    assert not any(map(is_tree_node, rewritten.graph.node))
    original = stock(model)
    for session in (ours(rewritten), stock(ortboost.restore(rewritten))):
        for rows in (x, x[:1]):
            expected = original.run(None, {"X": rows})
            for found, wanted in zip(session.run(None, {"X": rows}), expected, strict=True):
                np.testing.assert_array_equal(found, wanted, strict=True)
    return [forest for _, forest in forests_in(rewritten.graph)]


@pytest.mark.parametrize("opset", [12, 18])
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (ensemble.RandomForestClassifier(**FOREST), TWO_EACH),
        (ensemble.RandomForestClassifier(max_depth=3, **FOREST), TWO_EACH),
        (ensemble.ExtraTreesClassifier(min_samples_leaf=2, **FOREST), THREE_EACH),
    ],
    ids=["grown", "shallow", "three_classes"],
)
def test_a_forest_with_several_labels_becomes_one_forest(estimator, y, opset):
    estimator.fit(X[TRAIN], y[TRAIN])
    model = to_onnx(estimator, X[:1], options={"zipmap": False}, target_opset=opset)
    (forest,) = rewritten_like_stock(model, X)
    assert (forest.trees, forest.score_columns) == (6, y.shape[1] * len(np.unique(y)))
    probabilities = ortboost.Forest(model).predict_proba(X)
    np.testing.assert_allclose(probabilities, estimator.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_single_tree_with_several_labels_computes_no_score_for_each_node(dtype):
    x = (X * 10).astype(dtype)
    estimator = tree.DecisionTreeClassifier(random_state=0).fit(x[TRAIN], TWO_EACH[TRAIN])
    model = to_onnx(estimator, x[:1], options={"zipmap": False})
    assert [forest.score_columns for forest in rewritten_like_stock(model, x)] == [1]


def test_a_forest_with_a_tree_of_one_leaf_is_replaced_tree_by_tree():
    y = np.zeros((50, 2), int)
    y[0] = 1
    estimator = ensemble.RandomForestClassifier(20, random_state=0).fit(X[:50], y)
    split = sum(member.tree_.node_count > 1 for member in estimator.estimators_)
    assert 1 < split < len(estimator.estimators_)
    model = to_onnx(estimator, X[:1], options={"zipmap": False})
    assert [forest.score_columns for forest in rewritten_like_stock(model, X)] == [1] * split


@pytest.mark.parametrize("asked", [["leaf"], ["path"], ["path", "leaf"]], ids="_".join)
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (tree.DecisionTreeClassifier(max_depth=5), THREE_EACH[:, 0]),
        (ensemble.RandomForestClassifier(max_depth=5, **FOREST), THREE_EACH[:, 0]),
        (ensemble.RandomForestRegressor(max_depth=5, **FOREST), NOISY[:, 0]),
        (ensemble.ExtraTreesRegressor(max_depth=5, **FOREST), NOISY),
    ],
    ids=["tree", "classifier", "regressor", "three_targets"],
)
def test_the_trees_of_leaves_and_paths_become_one_forest_for_each_output(estimator, y, asked):
    options = {f"decision_{name}": True for name in asked}
    options |= {"zipmap": False} if y.dtype.kind == "i" else {}
    model = to_onnx(estimator.fit(X[TRAIN], y[TRAIN]), X[:1], options=options)
    assert len(rewritten_like_stock(model, X)) == 1 + len(asked)
    if "leaf" in asked:
        leaves = ours(model).run(None, {"X": X})[-1]
        np.testing.assert_array_equal(leaves, estimator.apply(X).reshape(len(X), -1))


@pytest.mark.parametrize(
    ("weights", "is_replaced"), [([1, 1, 2, 2], True), ([1, 1, 2, 3], False), ([5, 5, 6, 6], False)]
)
def test_repeated_weights_count_once_only_if_all_are_their_leafs_id(weights, is_replaced):
    node = regressor_node(
        target_treeids=[0] * 4,
        target_nodeids=[1, 1, 2, 2],
        target_ids=[0] * 4,
        target_weights=list(map(float, weights)),
    )
    rewritten = ortboost.rewrite(model_of(node))
    assert any(map(is_tree_node, rewritten.graph.node)) != is_replaced
    (found,) = ours(rewritten).run(None, {"x": np.float32([[0], [1]])})
    assert found.ravel().tolist() == weights[::2]
