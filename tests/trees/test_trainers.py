"""Models from the real trainers and exporters, against the trainers' own predictions."""

import numpy as np
import onnx
import onnxmltools
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType, Int64TensorType
from skl2onnx import to_onnx
from sklearn import ensemble, tree
from sklearn.multioutput import MultiOutputClassifier
from tree_corpus import ours, stock
from xgboost import XGBClassifier, XGBRegressor

import ortboost
from ortboost import _passes
from ortboost._passes.trees.nodes import is_forest_node

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1200, 6)).astype(np.float32)
X[:, 5] = RNG.integers(40, size=len(X))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.standard_normal(40)[X[:, 5].astype(int)]
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
TWO, THREE = (Y > 0.5).astype(int), np.digitize(Y, [-0.5, 0.5])
TRAIN = slice(500)

XGB = {"n_estimators": 20, "n_jobs": 1}
LGB = {"n_estimators": 20, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
CAT = {"iterations": 20, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
SK = {"n_estimators": 7, "random_state": 0}

CASES = {
    "xgb_regressor": (XGBRegressor(**XGB), HOLED, Y),
    "xgb_poisson": (XGBRegressor(objective="count:poisson", **XGB), HOLED, np.abs(Y)),
    "xgb_binary": (XGBClassifier(**XGB), HOLED, TWO),
    "xgb_three_classes": (XGBClassifier(**XGB), HOLED, THREE),
    "lgb_without_missing": (LGBMRegressor(**LGB), X, Y),
    "lgb_categorical": (LGBMRegressor(**LGB), HOLED, Y),
    "lgb_binary": (LGBMClassifier(**LGB), HOLED, TWO),
    "lgb_two_class_softmax": (LGBMClassifier(objective="multiclass", num_class=2, **LGB), X, TWO),
    "cat_regressor": (CatBoostRegressor(**CAT), HOLED, Y),
    "cat_binary_with_bias": (CatBoostClassifier(boost_from_average=True, **CAT), X, TWO * 10 + 10),
    "cat_three_classes": (CatBoostClassifier(**CAT), X, THREE),
    "tree_binary": (tree.DecisionTreeClassifier(random_state=0), X, TWO),
    "forest_binary": (ensemble.RandomForestClassifier(**SK), X, TWO),
    "forest_two_targets": (ensemble.RandomForestRegressor(**SK), X, np.c_[Y, Y**2]),
    "extra_trees_strings": (ensemble.ExtraTreesClassifier(**SK), X, np.array(list("abc"))[THREE]),
    "boosting_three_classes": (ensemble.GradientBoostingClassifier(**SK), X, THREE),
    "merged_isolation": (ensemble.IsolationForest(**SK), X, None),
    "merged_adaboost": (ensemble.AdaBoostClassifier(**SK), X, TWO),
    "merged_adaboost_median": (ensemble.AdaBoostRegressor(**SK), X, Y),
    "merged_bagging": (ensemble.BaggingClassifier(max_features=4, **SK), X, TWO),
    "merged_bagging_regressor": (ensemble.BaggingRegressor(max_features=4, **SK), X, Y),
}


def export(estimator, x, path):
    library = type(estimator).__module__.partition(".")[0]
    if library == "catboost":
        estimator.save_model(str(path), format="onnx")
        return onnx.load(path)
    if library == "sklearn":
        return to_onnx(estimator, x[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    types = [("x", FloatTensorType([None, x.shape[1]]))]
    return getattr(onnxmltools, f"convert_{library}")(estimator, initial_types=types)


def assert_predicts_like(outputs, estimator, x):
    expected = estimator.predict(x)
    first = outputs[0].reshape(expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(first, expected, rtol=1e-5, atol=1e-5)
        return
    assert first.tolist() == expected.tolist()
    scores = getattr(estimator, "predict_proba", None) or estimator.decision_function
    np.testing.assert_allclose(outputs[1].squeeze(), scores(x), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_every_way_to_run_a_model_agrees_with_its_trainer(name, tmp_path):
    estimator, x, y = CASES[name]
    options = {"categorical_feature": [5]} if name == "lgb_categorical" else {}
    estimator.fit(x[TRAIN], None if y is None else y[TRAIN], **options)
    if name == "lgb_without_missing":
        x = HOLED
    model = ortboost.rewrite(export(estimator, x, tmp_path / "model.onnx"), drop_zipmap=True)
    assert sum(map(is_forest_node, model.graph.node)) == 1

    feeds = {model.graph.input[0].name: x}
    assert_predicts_like(ours(model).run(None, feeds), estimator, x)
    assert_predicts_like(stock(ortboost.restore(model)).run(None, feeds), estimator, x)
    forest = ortboost.Forest(model)
    calls = (forest.predict, forest.predict_proba)[: len(model.graph.output)]
    assert_predicts_like([call(x) for call in calls], estimator, x)


@pytest.mark.parametrize(
    "estimator",
    [ensemble.RandomForestRegressor(**SK), ensemble.GradientBoostingClassifier(**SK)],
    ids=["regressor", "classifier"],
)
def test_a_float64_export_that_ort_refuses_returns_doubles(estimator):
    x = X.astype(np.float64)
    estimator.fit(x, THREE)
    options = {"zipmap": False} if hasattr(estimator, "classes_") else None
    model = to_onnx(estimator, x[:1], options=options)
    with pytest.raises(Exception, match="double"):
        stock(model)
    report = ortboost.optimize(model, x)
    assert "cannot run the original" in str(report)
    for session in (ours(report.model), stock(ortboost.restore(report.model))):
        outputs = session.run(None, {"X": x})
        assert outputs[-1].dtype == np.float64
        assert_predicts_like(outputs, estimator, x)


@pytest.mark.parametrize("name", ["forest_binary", "merged_adaboost", "merged_bagging"])
def test_an_int64_export_is_restored_to_nodes_that_take_integers(name, tmp_path):
    estimator, x = CASES[name][0], (X[TRAIN] * 10).astype(np.int64)
    estimator.fit(x, TWO[TRAIN])
    model = ortboost.rewrite(export(estimator, x, tmp_path), drop_zipmap=True)
    assert_predicts_like(stock(ortboost.restore(model)).run(None, {"X": x}), estimator, x)


@pytest.mark.parametrize("name", ["tree_binary", "merged_bagging"])
def test_a_float64_export_opens_with_its_zipmap(name, tmp_path):
    estimator, x = CASES[name][0], X[TRAIN].astype(np.float64)
    model = export(estimator.fit(x, TWO[TRAIN]), x, tmp_path)
    report = ortboost.optimize(model, x)
    for session in (ours(report.model), stock(ortboost.restore(report.model))):
        labels, rows = session.run(None, {"X": x})
        assert_predicts_like([labels, np.array([[*row.values()] for row in rows])], estimator, x)
    matrix = ours(ortboost.optimize(model, x, drop_zipmap=True).model).run(None, {"X": x})[1]
    assert matrix.dtype == np.float64


def test_a_merged_mean_is_reported_once(tmp_path):
    estimator = ensemble.BaggingRegressor(**SK).fit(X[:50], Y[:50])
    decisions = _passes.apply(export(estimator, X, tmp_path), _passes.Options())
    assert [d.op_type for d in decisions if d.outcome == "merged"] == ["ReduceMean"]


def test_an_int64_regressor_that_ort_refuses_is_optimized():
    x = (X[TRAIN] * 10).astype(np.int64)
    estimator = LGBMRegressor(**LGB).fit(x, Y[TRAIN])
    types = [("x", Int64TensorType([None, x.shape[1]]))]
    report = ortboost.optimize(onnxmltools.convert_lightgbm(estimator, initial_types=types), x)
    assert "refuses integer inputs" in str(report)
    assert_predicts_like(ours(report.model).run(None, {"x": x}), estimator, x)


def test_forest_gives_a_list_of_scores_for_several_outputs():
    estimator = MultiOutputClassifier(tree.DecisionTreeClassifier(max_depth=3))
    estimator.fit(X, np.c_[TWO, THREE])
    forest = ortboost.Forest(to_onnx(estimator, X[:1], options={"zipmap": False}))
    for actual, expected in zip(forest.predict_proba(X), estimator.predict_proba(X), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)
