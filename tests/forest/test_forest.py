import multiprocessing
import pickle
import tracemalloc

import numpy as np
import onnx
import pandas as pd
import psutil
import pytest
import scipy.sparse
from onnx import helper, numpy_helper
from tree_corpus import Case, stock
from tree_models import model_of, regressor_node

import ortboost
from ortboost._onnx.column_names import stored_columns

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
        (lambda: ortboost.Forest(XGB.model).predict(X, base_margin=1), "what base_margin replaces"),
        (lambda: ortboost.Forest(XGB.model).predict(scipy.sparse.csr_array(X)), "0 or missing"),
        (lambda: ortboost.Forest(XGB.model, threads=0), "at least 1"),
        (lambda: ortboost.Forest(model_of(helper.make_node("Neg", ["x"], ["y"]))), "no tree"),
        (lambda: ortboost.Forest(model_of(regressor_node(), x_type=0)), "'x' is not a tensor"),
        (
            lambda: ortboost.Forest(
                model_of(helper.make_node("Identity", ["a"], ["a"]), regressor_node(source="a"))
            ),
            "cannot open the nodes around the trees",
        ),
        (
            lambda: ortboost.Forest(
                model_of(regressor_node(), helper.make_node("Odd", ["y"], ["z"], domain="other"))
            ),
            "cannot open the nodes around the trees",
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


@pytest.mark.parametrize(
    "nodes",
    [
        [helper.make_node("Neg", ["x"], ["n"]), regressor_node(source="n")],
        [regressor_node(post_transform="LOGISTIC")],
        [regressor_node(), helper.make_node("Exp", ["y"], ["z"])],
    ],
    ids=["before the trees", "left alone", "after the trees"],
)
def test_what_cannot_run_natively_gives_stocks_bits(nodes):
    model, x = model_of(*nodes), np.array([[-1], [0], [1]], np.float32)
    (expected,) = stock(model).run(None, {"x": x})
    np.testing.assert_array_equal(ortboost.Forest(model).predict(x), expected, strict=True)


def test_a_pickle_gives_the_same_answers_and_names_only_the_public_class():
    case = Case("sklearn_forest_string_labels")
    forest, (x,) = ortboost.Forest(case.model, threads=2), case.feeds.values()
    pickled = pickle.dumps(forest)
    assert b"ortboost._" not in pickled
    copy = pickle.loads(pickled)
    assert copy.predict(x).tolist() == forest.predict(x).tolist()
    assert copy.predict_proba(x).tolist() == forest.predict_proba(x).tolist()


def test_threads_last_between_calls():
    forest, x = ortboost.Forest(XGB.model, threads=7), np.tile(X, (200, 1))
    before = {thread.id for thread in psutil.Process().threads()}
    forest.predict(x)
    started = {thread.id for thread in psutil.Process().threads()} - before
    assert 1 <= len(started) <= 6
    forest.predict(x)
    assert {thread.id for thread in psutil.Process().threads()} - before == started


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
def test_a_forked_child_gets_threads_of_its_own():
    forest, x = ortboost.Forest(XGB.model, threads=2), np.tile(X, (200, 1))
    expected = forest.predict(x)

    def in_child():
        before = psutil.Process().num_threads()
        assert (forest.predict(x) == expected).all()
        assert psutil.Process().num_threads() == before + 1

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_export_tells_its_classes_width_and_margins():
    case = Case("sklearn_forest_string_labels")
    forest, (x,) = ortboost.Forest(case.model), case.feeds.values()
    assert (forest.classes_[forest.predict_proba(x).argmax(axis=1)] == forest.predict(x)).all()
    assert forest.n_features_in_ == x.shape[1]
    assert not hasattr(forest, "feature_names_in_")

    case = Case("xgboost_binary")
    forest, (x,) = ortboost.Forest(case.model), case.feeds.values()
    margins, scores = forest.predict_margin(x), forest.predict_proba(x)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), scores[:, 1], 1e-6, strict=True)


def test_an_export_matches_the_names_that_it_stores():
    model, names = onnx.load(XGB.model), [f"x{i}" for i in range(X.shape[1])]
    stored_columns(model, store=names)
    forest, table = ortboost.Forest(model), pd.DataFrame(X, columns=names).assign(id="a")
    assert forest.feature_names_in_.tolist() == names
    np.testing.assert_array_equal(forest.predict(table[table.columns[::-1]]), EXPECTED)

    stored_columns(model, store=["X0", *names[:-1]])
    with pytest.raises(ValueError, match="'X0' and 'x0' are two columns, but the data has one"):
        ortboost.Forest(model).predict(table)


@pytest.mark.parametrize("before", [[], [helper.make_node("Abs", ["x"], ["n"])]])
def test_a_category_column_is_fed_by_value_with_a_warning(before):
    trees = regressor_node([(0, "LEQ", 150, 1, 2)], source="n" if before else "x")
    table = pd.DataFrame({"shop": pd.Categorical([101, 205, 310])})
    with pytest.warns(UserWarning, match="'shop' will be fed by value.* trainer's own") as caught:
        assert ortboost.Forest(model_of(*before, trees)).predict(table).tolist() == [[1], [2], [2]]
    assert caught[0].filename == __file__


def test_an_input_that_ml_net_only_copies_is_optional():
    model = model_of(regressor_node(), helper.make_node("Identity", ["y"], ["Score.output"]))
    model.graph.input.append(helper.make_tensor_value_info("Label", 1, [None, 1]))
    for name in ("x", "Label"):
        model.graph.node.append(helper.make_node("Identity", [name], [f"{name}.output"]))
        model.graph.output.insert(0, helper.make_empty_tensor_value_info(f"{name}.output"))
    assert ortboost.Forest(model).predict([[0], [1]]).tolist() == [[1], [2]]


def picking_from_a_list(*before, **options):
    """The last node, as exporters end ensembles with it, refuses an empty array."""
    nodes = [
        helper.make_node("Cast", ["y"], ["place"], to=onnx.TensorProto.INT64),
        helper.make_node("ArrayFeatureExtractor", ["list", "place"], ["z"], domain="ai.onnx.ml"),
        helper.make_node("Transpose", ["z"], ["picked"]),
    ]
    trees = regressor_node([(0, "LEQ", 0.5, 1.0, 2.0)], "features")
    listed = numpy_helper.from_array(np.array([10, 20, 30], np.float32), "list")
    return model_of(*before, trees, *nodes, shape=[None, 1], initializer=[listed], **options)


def test_a_table_without_rows_gives_an_empty_result():
    other = helper.make_tensor_value_info("other", onnx.TensorProto.FLOAT, [None, 1])
    join = helper.make_node("Concat", ["x", "other"], ["features"], axis=1)
    forest = ortboost.Forest(picking_from_a_list(join, inputs=[other]))
    rows = pd.DataFrame({"x": [0.0, 1.0], "other": [0.0, 0.0]})
    assert forest.predict(rows).tolist() == [[20], [30]]
    assert forest.predict(rows[:0]).shape == (0, 1)


def test_a_matrix_without_rows_is_not_refused_by_an_encoder():
    encoder = helper.make_node(
        "OneHotEncoder", ["x"], ["hot"], domain="ai.onnx.ml", cats_int64s=[5, 7], zeros=0
    )
    flatten = helper.make_node("Flatten", ["hot"], ["features"])
    forest = ortboost.Forest(picking_from_a_list(encoder, flatten, x_type=onnx.TensorProto.INT64))
    assert forest.predict([[7], [5]]).tolist() == [[20], [30]]
    assert forest.predict(np.empty((0, 1), np.int64)).shape == (0, 1)


def test_integers_that_the_input_cannot_hold_are_refused():
    trees = regressor_node([(0, "LEQ", 0.5, 1.0, 2.0)])
    forest = ortboost.Forest(model_of(trees, x_type=onnx.TensorProto.INT32))
    assert forest.predict([[7]]).tolist() == [[2]]
    with pytest.raises(ortboost.OrtboostError, match="takes int32, which cannot hold all values"):
        forest.predict([[2**31]])
