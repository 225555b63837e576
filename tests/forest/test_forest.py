import tracemalloc

import numpy as np
import pytest
from onnx import helper, numpy_helper
from tree_corpus import Case, stock
from tree_models import model_of, regressor_node

import ortboost

XGB = Case("xgboost_regressor_missing")
(X,), (EXPECTED,) = XGB.feeds.values(), XGB.expected.values()


@pytest.mark.parametrize(
    "layout",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
    ],
    ids=["rows", "columns", "strided", "reversed"],
)
def test_any_strides_are_read_without_a_copy(layout):
    forest, x = ortboost.Forest(XGB.model), layout(np.tile(X, (50, 1)))
    x.flags.writeable = False
    tracemalloc.start()
    scores = forest.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes + x.nbytes / 2
    np.testing.assert_array_equal(scores, np.tile(EXPECTED, (50, 1)))


def test_other_numbers_are_converted_and_a_vector_is_one_row():
    forest = ortboost.Forest(XGB.model)
    np.testing.assert_array_equal(forest.predict(X.astype(">f8")), EXPECTED)
    np.testing.assert_array_equal(forest.predict(X[3].tolist()), EXPECTED[3:4])
    assert forest.predict(X[:0]).shape == (0, 1)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ortboost.Forest(XGB.model).predict(X[:, :2]), r"takes \[rows, \d+\], not"),
        (lambda: ortboost.Forest(XGB.model).predict(X.astype(str)), "takes float32, not <U"),
        (lambda: ortboost.Forest(XGB.model).predict_proba(X), "has one output"),
        (lambda: ortboost.Forest(XGB.model, threads=0), "at least 1"),
        (lambda: ortboost.Forest(Case("sklearn_pipeline_mixed_columns").model), "3 inputs"),
        (lambda: ortboost.Forest(model_of(helper.make_node("Neg", ["x"], ["y"]))), "no tree"),
        (
            lambda: ortboost.Forest(
                model_of(helper.make_node("Neg", ["x"], ["n"]), regressor_node(source="n"))
            ),
            "output of Neg: use InferenceSession",
        ),
        (
            lambda: ortboost.Forest(model_of(regressor_node(post_transform="LOGISTIC"))),
            "only ONNX Runtime can run",
        ),
        (lambda: ortboost.Forest(model_of(regressor_node(), x_type=0)), "'x' is not a tensor"),
        (
            lambda: ortboost.Forest(
                model_of(helper.make_node("Identity", ["a"], ["a"]), regressor_node(source="a"))
            ),
            "has a cycle",
        ),
        (
            lambda: ortboost.Forest(
                model_of(regressor_node(), helper.make_node("Odd", ["y"], ["z"], domain="other"))
            ),
            "only InferenceSession can run the nodes after the trees",
        ),
    ],
)
def test_misuse_names_the_cause(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_nodes_after_the_trees_may_have_branches_and_get_no_rows():
    result = helper.make_empty_tensor_value_info("flat")
    body = helper.make_graph([helper.make_node("Flatten", ["y"], ["flat"])], "body", [], [result])
    choice = helper.make_node("If", ["flag"], ["z"], then_branch=body, else_branch=body)
    flag = numpy_helper.from_array(np.array(True), "flag")
    forest = ortboost.Forest(model_of(regressor_node(), choice, initializer=[flag]))
    assert forest.predict([[0], [1]]).tolist() == [[1], [2]]
    assert forest.predict(np.empty((0, 1))).shape == (0, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Pow", "Less", "Greater"])
def test_arithmetic_after_the_trees_gives_stocks_answers(op_type, dtype):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = model_of(
        regressor_node([(0, "LEQ", 0.5, -7.5, 3.25)]),
        helper.make_node("Cast", ["y"], ["cast"], to=to),
        helper.make_node(op_type, ["cast", "two"], ["z"]),
        initializer=[numpy_helper.from_array(np.array(2, dtype), "two")],
    )
    x = np.array([[0], [1]], np.float32)
    found, (expected,) = ortboost.Forest(model).predict(x), stock(model).run(None, {"x": x})
    np.testing.assert_array_equal(found, expected, strict=True)
