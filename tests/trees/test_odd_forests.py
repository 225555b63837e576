import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from tree_corpus import ours, stock
from tree_models import STUMP, classifier_node, model_of, regressor_node

import ortboost

MALFORMED = {
    "node 0 of tree 0 is its own descendant": {"nodes_truenodeids": [0, 0, 0]},
    "has the child 9, which does not exist": {"nodes_falsenodeids": [9, 0, 0]},
    "has the feature id -1": {"nodes_featureids": [-1, 0, 0]},
    "has the feature id 1099511627776, outside 0 to 16777215": {"nodes_featureids": [2**40, 0, 0]},
    "nodes_values has 2 entries, but nodes_treeids has 3": {"nodes_values": [0.5, 0.0]},
    "node 1 of tree 0 is listed twice": {"nodes_nodeids": [0, 1, 1]},
    "unknown value 'BRANCH_ODD'": {"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]},
    "unknown value 'TANH'": {"post_transform": "TANH"},
    "votes for target 3": {"target_ids": [0, 3]},
    "a weight is for node 7": {"target_nodeids": [1, 7]},
    "1 to 1048576 targets or classes, not 1099511627776": {"n_targets": 2**40},
    "base_values must be of type FLOATS, not INTS": {"base_values": [5]},
    "base_values_as_tensor must hold float32": {"base_values_as_tensor": TensorProto(dims=[1])},
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_forest_names_its_node_and_the_cause(message):
    with pytest.raises(ValueError, match=f"^TreeEnsembleRegressor 'trees': .*{message}"):
        ortboost.rewrite(model_of(regressor_node(**MALFORMED[message])))


def test_too_few_columns_or_a_wrong_type_is_named():
    session = ours(model_of(regressor_node([(3, "LEQ", 0, 1.0, 2.0)])))
    with pytest.raises(Exception, match="the trees read 4 columns, but the input has 3"):
        session.run(None, {"x": np.zeros((0, 3), np.float32)})
    with pytest.raises(Exception, match="must be float32, float64, int32 or int64, not float16"):
        ours(model_of(regressor_node(), x_type=TensorProto.FLOAT16))


def test_a_tree_20_000_deep_is_checked_and_run_without_recursion():
    tree = -1.0
    for level in reversed(range(20_000)):
        tree = (0, "LEQ", level, float(level), tree)
    report = ortboost.optimize(model_of(regressor_node([tree])), np.arange(3.0)[:, None])
    assert "20,000 deep" in str(report)
    x = np.array([[0], [12_345], [19_999], [20_000]], np.float32)
    assert ours(report.model).run(None, {"x": x})[0].ravel().tolist() == [0, 12_345, 19_999, -1]


BOTH = (0, "LEQ", 0.5, {0: 1.0, 1: -1.0}, {0: -2.0, 1: 2.0})
LEFT_ALONE = {
    "a transform on one column": regressor_node(post_transform="LOGISTIC"),
    "2 base values for 1 sum": regressor_node(base_values=[1.0, 2.0]),
    "interleaved": regressor_node(
        [STUMP, STUMP],
        nodes_treeids=[0, 1, 0, 0, 1, 1],
        nodes_nodeids=[0, 0, 1, 2, 1, 2],
        nodes_modes=["BRANCH_LEQ"] * 2 + ["LEAF"] * 4,
        nodes_truenodeids=[1, 1, 0, 0, 0, 0],
        nodes_falsenodeids=[2, 2, 0, 0, 0, 0],
    ),
    "weights for the second only": classifier_node([(0, "LEQ", 0.5, {1: 1.0}, {1: 2.0})], [0, 1]),
    "corrections are off": classifier_node([BOTH], [0, 1]),
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_a_disputed_form_is_left_alone_with_its_reason(reason):
    model = model_of(LEFT_ALONE[reason])
    report = ortboost.optimize(model, corrections=False)
    assert report.model == model == ortboost.rewrite(model, corrections=False)
    assert reason in str(report)


@pytest.mark.parametrize(
    ("tree", "attributes", "labels", "scores"),
    [
        (BOTH, {"base_values": [0.0, 3.0]}, [20, 20], [[1, 2], [-2, 5]]),
        ((0, "LEQ", 0.5, 0.5, 0.75), {}, [10, 20], [[0.5, 0.5], [0.25, 0.75]]),
        ((0, "LEQ", 0.5, -0.5, 0.25), {}, [10, 20], [[0.5, -0.5], [-0.25, 0.25]]),
        (
            (0, "LEQ", 0.5, 0.0, 99.0),
            {"post_transform": "LOGISTIC"},
            [10, 20],
            [[0.5, 0.5], [0, 1]],
        ),
    ],
    ids=["both classes", "probability", "margin", "logistic"],
)
def test_the_two_class_forms(tree, attributes, labels, scores):
    session = ours(model_of(classifier_node([tree], [10, 20], **attributes)))
    actual = session.run(None, {"x": np.array([[0], [1]], np.float32)})
    assert actual[0].tolist() == labels
    np.testing.assert_allclose(actual[1], scores, atol=1e-30)


def test_equality_links_with_different_children_stay_apart():
    chain = (0, "EQ", 1, {0: 1.0}, (0, "EQ", 2, {1: 1.0}, {0: 0.0}))
    session = ours(model_of(regressor_node([chain], n_targets=2)))
    x = np.array([[1], [2], [3]], np.float32)
    assert session.run(None, {"x": x})[0].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_opset_5_has_exact_sets_and_reads_a_lone_leaf_at_its_own_index():
    def floats(*values):
        return numpy_helper.from_array(np.array(values, np.float32))

    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.array([6, 0, 0], np.uint8)),
        nodes_featureids=[0, 0, 0],
        nodes_splits=floats(0, 50, 0),
        membership_values=floats(0, 100, np.nan),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0] * 4,
        leaf_weights=floats(1, 2, 4, 10),
    )
    rewritten = ortboost.rewrite(model_of(node, ml_opset=5))
    x = np.array([[0], [100], [7], [100.9]], np.float32)
    assert ours(rewritten).run(None, {"x": x})[0].ravel().tolist() == [11, 12, 14, 14]
    assert stock(ortboost.restore(rewritten)).run(None, {"x": x[:3]})[0].ravel().tolist() == [
        11,
        12,
        14,
    ]


def test_a_two_class_tree_that_stock_refuses_opens_in_a_session():
    tree = (0, "LEQ", 0.5, (0, "LEQ", 0.2, 0.125, 0.0), 0.75)
    model = model_of(classifier_node([tree], [0, 1], nodes_falsenodeids=[2, 2, 0, 0, 0]))
    x = np.array([[0], [0.3], [1]], np.float32)
    assert ortboost.InferenceSession(model).run(None, {"x": x})[0].tolist() == [0, 1, 1]


def test_an_opset_5_ladder_is_checked_without_being_unfolded():
    rungs = 60
    is_leaf = [0] * (rungs - 1) + [1]
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(np.zeros(rungs, np.uint8)),
        nodes_featureids=[0] * rungs,
        nodes_splits=numpy_helper.from_array(np.zeros(rungs, np.float32)),
        nodes_truenodeids=[*range(1, rungs), 0],
        nodes_trueleafs=is_leaf,
        nodes_falsenodeids=[*range(1, rungs), 1],
        nodes_falseleafs=is_leaf,
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.array([1, 2], np.float32)),
    )
    x = np.array([[0], [1]], np.float32)
    report = ortboost.optimize(model_of(node, ml_opset=5), x)
    assert "several parents" in str(report)
    assert ours(report.model).run(None, {"x": x})[0].tolist() == [[1], [2]]
