"""onnx-extended's tree operators."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from operator_runs import assert_same, make_model, make_node, open_session, run

pytestmark = pytest.mark.oldest_ort

DOMAIN = "onnx_extended.ortops.optim.cpu"
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
FEATURES = 9


def random_lists(rng, prefix, targets, trees=4, splits=7):
    """Complete trees with integer thresholds, and weights whose sums are exact in any order."""
    ids = np.tile(np.arange(2 * splits + 1), trees)
    is_leaf = ids >= splits
    tree_ids = np.repeat(np.arange(trees), 2 * splits + 1)
    lists = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": rng.choice([0, 2, 3, 7], len(ids)),
        "nodes_values": rng.integers(-2, 3, len(ids)).astype(float),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(ids)),
        "nodes_modes": np.where(
            is_leaf, "LEAF", np.char.add("BRANCH_", rng.choice(MODES, len(ids)))
        ),
        f"{prefix}_treeids": tree_ids[is_leaf].repeat(targets),
        f"{prefix}_nodeids": ids[is_leaf].repeat(targets),
        f"{prefix}_ids": np.tile(np.arange(targets), is_leaf.sum()),
        f"{prefix}_weights": rng.integers(-64, 64, is_leaf.sum() * targets) / 16,
        "base_values": rng.integers(-4, 4, targets) / 4,
    }
    return {name: values.tolist() for name, values in lists.items()}


def pack(x):
    return run(make_node("DenseToSparse", 1), np.float32(x))[0]


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([5, 0, 1, 2500]), st.booleans())
def test_dense_and_sparse_agree_with_the_standard_operator(seed, classifies, rows, short_modes):
    rng = np.random.default_rng(seed)
    if classifies:
        op_type = "TreeEnsembleClassifier"
        lists = random_lists(rng, "class", 3) | {"classlabels_int64s": [0, 1, 2]}
    else:
        op_type, targets = "TreeEnsembleRegressor", int(rng.integers(1, 4))
        lists = random_lists(rng, "target", targets) | {"n_targets": targets}
        lists["aggregate_function"] = str(rng.choice(["SUM", "AVERAGE", "MIN", "MAX"]))
    x = rng.integers(-2, 3, (rows, FEATURES)).astype(np.float32)
    with_gaps = np.where(x == 0, np.float32("nan"), x)
    outputs = ["labels", "scores"][not classifies :]
    standard = helper.make_node(op_type, ["x"], outputs, domain="ai.onnx.ml", **lists)

    modes = ",".join(lists["nodes_modes"])
    lists["nodes_modes"] = (
        modes.replace("BRANCH_", "").replace("LEAF", "F") if short_modes else modes
    )
    dense = make_node(op_type, 1, DOMAIN, parallel_tree=80, **lists)
    sparse = make_node(f"{op_type}Sparse", 1, DOMAIN, **lists)
    assert_same(run(dense, x, threads=2), run(standard, x))
    assert_same(run(sparse, pack(x), threads=2), run(standard, with_gaps))


def stump(op_type, weights=(0.25, 0.75), **changes):
    """One split, `x[1] <= 0`, and a weight on each side."""
    prefix = "class" if "Classifier" in op_type else "target"
    attributes = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [1, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_modes": "LEQ,F,F",
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": weights,
        "classlabels_int64s": [0, 1] if prefix == "class" else None,
    }
    return make_node(op_type, 1, DOMAIN, **attributes | changes)


BOTH_SIDES = np.float32([[0, -1], [0, 1]])
AS_TENSOR = numpy_helper.from_array(np.float32([-1, 2]))


def sigmoid(x):
    return 1 / (1 + np.exp(-np.array(x)))


@pytest.mark.parametrize(
    ("changes", "labels", "scores"),
    [
        ({}, [0, 1], [[0.75, 0.25], [0.25, 0.75]]),
        ({"base_values": [0.5]}, [1, 1], [[0.25, 0.75], [-0.25, 1.25]]),
        ({"class_ids": [1, 1]}, [0, 1], [[0.75, 0.25], [0.25, 0.75]]),
        ({"weights": [-1.0, 0.25]}, [0, 1], [[1, -1], [-0.25, 0.25]]),
        ({"weights": None, "class_weights_as_tensor": AS_TENSOR}, [0, 1], [[1, -1], [-2, 2]]),
        ({"post_transform": "LOGISTIC"}, [1, 1], sigmoid([[-0.25, 0.25], [-0.75, 0.75]])),
        ({"class_ids": [0, 1], "base_values": [0.0, 0.125]}, [0, 1], [[0.25, 0.125], [0, 0.875]]),
    ],
)
def test_two_classes(changes, labels, scores):
    found_labels, found_scores = run(stump("TreeEnsembleClassifier", **changes), BOTH_SIDES)
    assert found_labels.tolist() == labels
    np.testing.assert_allclose(found_scores, scores, 1e-6)


def test_one_target_skips_every_transform_but_probit():
    for transform in ("LOGISTIC", "SOFTMAX"):
        node = stump("TreeEnsembleRegressor", post_transform=transform)
        assert run(node, BOTH_SIDES)[0].tolist() == [[0.25], [0.75]]
    node = stump("TreeEnsembleRegressor", post_transform="PROBIT")
    np.testing.assert_allclose(run(node, BOTH_SIDES)[0], [[-0.6745], [0.6745]], 1e-3)


def test_a_target_without_a_weight_counts_as_zero():
    node = stump("TreeEnsembleRegressor", n_targets=2, target_ids=[0, 1])
    assert run(node, BOTH_SIDES)[0].tolist() == [[0.25, 0], [0, 0.75]]


def test_a_sparse_matrix_may_be_empty_or_very_wide():
    node = stump("TreeEnsembleRegressorSparse", nodes_missing_value_tracks_true=[1, 0, 0])
    assert run(node, pack(np.zeros((2, 2))))[0].tolist() == [[0.25], [0.25]]
    wide = pack([[0, 0], [0, 1]])
    wide.view(np.uint32)[[4, 12]] = 2**31, 2**31 + 1
    assert run(node, wide)[0].tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_modes": "LEQ,F"}, "nodes_modes has 2 entries, but nodes_treeids has 3"),
        ({"nodes_modes": "LE,F,F"}, "nodes_modes has the unknown value 'LE'"),
        ({"nodes_missing_value_tracks_true": [1]}, "has 1 entries, but nodes_treeids has 3"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 of tree 0 is listed twice"),
        ({"nodes_truenodeids": [5, 0, 0]}, "has the child 5, which does not exist"),
        ({"nodes_truenodeids": [0, 0, 0]}, "node 0 of tree 0 is its own descendant"),
        ({"nodes_truenodeids": [2, 0, 0]}, "node 1 of tree 0 cannot be reached"),
        ({"base_values": [1.0, 2.0, 3.0]}, "base_values has 3 entries for 2 scores"),
        ({"classlabels_int64s": [0, 7]}, "but entry 1 is 7"),
        ({"classlabels_int64s": None, "classlabels_strings": ["a"]}, "needs class labels"),
        ({"aggregate_function": "MAX"}, "must be SUM, not 'MAX'"),
        ({"nodes_featureids": [2, 0, 0]}, "the trees read 3 columns, but the input has 2"),
    ],
)
@pytest.mark.parametrize("suffix", ["", "Sparse"])
def test_a_malformed_node_is_refused(changes, message, suffix):
    node = stump(f"TreeEnsembleClassifier{suffix}", **changes)
    with pytest.raises(Exception, match=f"{node.op_type}: .*{re.escape(message)}"):
        run(node, pack(BOTH_SIDES) if suffix else BOTH_SIDES, declare_shapes=True)


def test_a_malformed_input_is_refused():
    with pytest.raises(Exception, match=r"rank 2, but its shape is \[2\]"):
        run(stump("TreeEnsembleRegressor"), BOTH_SIDES[0])
    with pytest.raises(Exception, match="count 2 must have the length 60, not 59"):
        run(stump("TreeEnsembleRegressorSparse"), pack(BOTH_SIDES)[:-1])


def test_the_shapes_are_inferred():
    node = stump("TreeEnsembleClassifier")
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["n", 2])
    outputs = open_session(make_model([node], [x], node.output)).get_outputs()
    assert [output.shape for output in outputs] == [["n"], ["n", 2]]
