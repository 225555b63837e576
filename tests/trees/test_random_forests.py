"""Random forests against stock ONNX Runtime on one thread. cpp/tests has more shapes of kernel."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from tree_corpus import ours, stock
from tree_models import classifier_node, model_of, regressor_node

import ortboost

FEATURES = 5
MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
THRESHOLDS = np.array([-np.inf, -2.5, -1e-35, 0, 1e-35, 0.1, 0.7, 40, np.inf], np.float32)
BATCHES = (1, 2, 15, 16, 17, 63, 64, 65, 511, 512, 513, 1100)


def random_trees(rng, targets, weight):
    def grow(depth):
        if depth == 0 or rng.random() < 0.15:
            return {target: weight() for target in range(targets)}
        test = int(rng.integers(FEATURES)), rng.choice(MODES), rng.choice(THRESHOLDS)
        return (*test, grow(depth - 1), grow(depth - 1), int(rng.integers(2)))

    return [grow(rng.integers(1, 8)) for _ in range(rng.integers(1, 30))]


def probing_rows(rng, dtype):
    exact = rng.choice(np.append(THRESHOLDS, np.nan), (BATCHES[-1], FEATURES)).astype(dtype)
    beside = np.nextafter(exact, rng.choice([-np.inf, np.inf], exact.shape).astype(dtype))
    return np.where(rng.random(exact.shape) < 0.5, exact, beside)


@pytest.mark.parametrize("seed", range(16))
def test_scores_have_the_bits_of_stock_ort_in_any_batch_and_on_any_threads(seed):
    rng = np.random.default_rng(seed)
    targets, dtype = (1, 3)[seed % 2], (np.float32, np.float64)[seed // 2 % 2]
    node = regressor_node(
        random_trees(rng, targets, rng.standard_normal),
        n_targets=targets,
        aggregate_function=("SUM", "AVERAGE", "MIN", "MAX")[seed // 4],
        base_values=rng.standard_normal(targets).tolist(),
    )
    model = model_of(node, x_type=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    x = probing_rows(rng, dtype)
    (expected,) = stock(model).run(None, {"x": x})
    for session in (
        ours(model),
        ours(model, threads=2),
        stock(ortboost.restore(ortboost.rewrite(model))),
    ):
        for rows in BATCHES:
            assert session.run(None, {"x": x[:rows]})[0].tobytes() == expected[:rows].tobytes()


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
def test_labels_match_and_transforms_are_within_a_millionth(transform):
    rng = np.random.default_rng(len(transform))
    weight = (lambda: rng.random() / 30) if transform == "PROBIT" else rng.standard_normal
    trees = random_trees(rng, 4, weight)
    model = model_of(classifier_node(trees, ["a", "b", "c", "dé"], post_transform=transform))
    feeds = {"x": probing_rows(rng, np.float32)}
    (labels, scores), expected = ours(model).run(None, feeds), stock(model).run(None, feeds)
    assert labels.tolist() == expected[0].tolist()
    np.testing.assert_allclose(scores, expected[1], rtol=0, atol=1e-6)


@pytest.mark.parametrize("x_type", [TensorProto.INT32, TensorProto.INT64])
def test_a_regressor_takes_the_integers_that_stock_ort_refuses(x_type):
    x = np.array([[0], [1]], helper.tensor_dtype_to_np_dtype(x_type))
    assert ours(model_of(regressor_node(), x_type=x_type)).run(None, {"x": x})[0].tolist() == [
        [1],
        [2],
    ]
