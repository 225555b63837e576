"""`Forest.shap_values` and `Forest.apply` against the trainers and against `shap`.

cpp/tests/explain_test.cc compares with Shapley's formula, on each instruction set.
"""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from converted import estimators
from scipy import sparse
from trainer_corpus import CASES, Case
from trainers.answers import as_codes
from trainers.make_corpus import NUMBERS, draw, training
from tree_corpus import Case as ExportCase

import ortboost
from ortboost import Forest, OrtboostError

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")

SAVED = [case for case in CASES if case.files]
WITHOUT_VALUES = {
    "lightgbm_linear": "linear leaves",
    "xgboost_vector_leaves_2.1.4": "no covers",
}
BOOSTING = {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}


def assert_right(found, expected, margins):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(margins).max())


def assert_sums_to_margins(forest, x):
    margins = forest.predict_margin(x).reshape(len(x), -1)
    assert_right(forest.shap_values(x).sum(axis=2, dtype=np.float64), margins, margins)


def of_shap(fitted, x):
    """What `shap` gives, in our layout."""
    import shap

    explainer = shap.TreeExplainer(fitted)
    values = explainer.shap_values(x, check_additivity=False).reshape(*x.shape, -1).swapaxes(1, 2)
    expected = np.broadcast_to(np.ravel(explainer.expected_value), values.shape[:2])
    return np.dstack([values, expected])


@pytest.mark.parametrize("case", SAVED, ids=lambda case: case.name)
def test_a_file_gives_its_trainers_values(case):
    forest, x = Forest(case.files[0], **case.options), case.frame
    if case.name == "xgboost_unicode":  # Its names are garbled, so it takes only codes.
        x = as_codes(x)
    if reason := WITHOUT_VALUES.get(case.name):
        with pytest.raises(OrtboostError, match=f"no SHAP values, because .*{reason}"):
            forest.shap_values(x)
        return
    assert_sums_to_margins(forest, x)
    if (expected := case.expected.get("contributions")) is not None:
        found = forest.shap_values(x)[: len(expected)]
        if case.name == "catboost_uncertainty":  # CatBoost explains the mean, and not the spread.
            found = found[:, :1]
        assert_right(found, expected, case.expected["margin"])


@pytest.mark.parametrize(
    "name",
    ["tree", "forest", "boosting_exponential", "hist_poisson", "isolation"],
)
def test_scikit_learn_gives_the_values_of_shap(name):
    fitted, rows = estimators()[f"sklearn_{name}"]
    # shap rounds its input and the thresholds in its own way, so these rows lie on none of those.
    x = draw(80, seed=7)[rows.columns].astype(np.float32)
    x = x.fillna(1.0) if "boosting" in name else x
    expected = of_shap(fitted, x)
    if name == "boosting_exponential":  # shap starts this loss from the wrong value.
        expected[:, 0, -1] += fitted.decision_function(x) - expected.sum(axis=(1, 2))
    assert_right(Forest(fitted).shap_values(x), expected, expected.sum(axis=2))


def by_paths(tree, x):
    """A tree's values in float64, leaf by leaf, with enough points to integrate exactly."""
    points, weights = np.polynomial.legendre.leggauss(x.shape[1])
    t, values = (points[:, None, None] + 1) / 2, np.zeros((len(x), 2, x.shape[1]))
    pending = [(0, np.ones(x.shape[1]), np.ones(x.shape))]
    while pending:
        node, shares, passes = pending.pop()
        if (feature := tree.feature[node]) < 0:
            chances = shares + t * (passes - shares)
            rates = chances.prod(axis=2, keepdims=True) * (passes - shares) / chances
            values += np.tensordot(weights / 2, rates, 1)[:, None] * tree.value[node].T
            continue
        is_left = x[:, feature] <= tree.threshold[node]
        sides = (tree.children_left[node], is_left), (tree.children_right[node], ~is_left)
        for child, goes in sides:
            own_shares, own_passes = shares.copy(), passes.copy()
            own_shares[feature] *= tree.n_node_samples[child] / tree.n_node_samples[node]
            own_passes[:, feature] *= goes
            pending.append((child, own_shares, own_passes))
    return values


def test_deep_trees_with_many_features_and_two_classes():
    from sklearn.ensemble import ExtraTreesClassifier

    rng = np.random.default_rng(0)
    x = (rng.random((400, 60)) < 0.04) * rng.random((400, 60)).astype(np.float32)
    fitted = ExtraTreesClassifier(2, random_state=0).fit(x, rng.integers(2, size=400))
    assert min(tree.get_depth() for tree in fitted.estimators_) > 40
    expected = np.mean([by_paths(tree.tree_, x[:8]) for tree in fitted.estimators_], axis=0)
    assert_right(Forest(fitted).shap_values(x[:8])[..., :-1], expected, 1)


@pytest.mark.parametrize(
    "name", ["extra_trees", "boosting", "hist_categories", "adaboost", "bagging"]
)
def test_the_values_of_other_estimators_sum_to_their_margins(name):
    fitted, rows = estimators()[f"sklearn_{name}"]
    assert_sums_to_margins(Forest(fitted), rows)


def test_an_isolation_forest_explains_its_mean_depth():
    from sklearn.ensemble._iforest import _average_path_length

    fitted, rows = estimators()["sklearn_isolation"]
    depths = -np.log2(-fitted.score_samples(rows)) * _average_path_length([fitted.max_samples_])
    assert_right(Forest(fitted).shap_values(rows).sum(axis=2)[:, 0], depths, depths)


def of_xgboost(pipeline, x, columns):
    """The last step's own values, summed over the features that come from each column."""
    import xgboost

    booster, features = pipeline[-1].get_booster(), pipeline[0].transform(x)
    values = booster.predict(xgboost.DMatrix(features), pred_contribs=True).astype(np.float64)
    return (values @ np.eye(x.shape[1] + 1)[[*columns, -1]])[:, None]


def test_a_one_hot_column_gets_the_sum_of_the_trainers_values():
    pipeline, rows = estimators()["pipeline_xgboost"]
    names = [name.split("__")[1].split("_")[0] for name in pipeline[0].get_feature_names_out()]
    expected = of_xgboost(pipeline, rows, rows.columns.get_indexer(names))
    assert len(names) > rows.shape[1]
    assert_right(Forest(pipeline).shap_values(rows), expected, expected.sum(axis=2))


def test_long_tables_that_a_stage_looks_up_and_a_dropped_column():
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder, TargetEncoder
    from xgboost import XGBRegressor

    rng = np.random.default_rng(0)
    codes = rng.integers(1500, size=5000)
    x = pd.DataFrame({"id": range(5000), "shop": codes.astype(str), "age": rng.random(5000)})
    y = rng.normal(size=1500)[codes] + x.age + np.sin(x.shop.rank(method="dense") / 100)
    steps = (TargetEncoder(), ["shop"]), (OrdinalEncoder(), ["shop"]), ("passthrough", ["age"])
    last = XGBRegressor(colsample_bynode=0.4, **BOOSTING)  # So that every feature gets splits.
    pipeline = make_pipeline(make_column_transformer(*steps), last).fit(x, y)
    assert b"STAG" in ortboost.convert(pipeline).graph.initializer[0].raw_data
    expected = of_xgboost(pipeline, x[:100], [1, 1, 2])
    assert_right(Forest(pipeline).shap_values(x[:100]), expected, y)


def test_a_vote_of_regressors_is_the_mean_of_their_values():
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import VotingRegressor
    from xgboost import XGBRegressor

    x, y = training(NUMBERS, "real")
    members = [("a", XGBRegressor(**BOOSTING)), ("b", LGBMRegressor(verbose=-1, **BOOSTING))]
    fitted = VotingRegressor(members, weights=[3, 1]).fit(x, y)
    first, second = (Forest(member).shap_values(x) for member in fitted.estimators_)
    assert_right(Forest(fitted).shap_values(x), (3 * first + second) / 4, y)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sklearn_adaboost_median", "no sum over its trees"),
        ("pipeline_isotonic", "no sum over its trees"),
        ("pipeline_stack", "no sum over its trees"),
        ("pipeline_hard_vote", "one of its members is a linear model"),
    ],
)
def test_an_estimator_without_values_is_refused_by_name(name, reason):
    fitted, rows = estimators()[name]
    with pytest.raises(OrtboostError, match=reason):
        Forest(fitted).shap_values(rows)


def test_an_export_is_refused():
    case = ExportCase("xgboost_binary")
    forest, (x,) = Forest(case.model), case.feeds.values()
    for method in (forest.shap_values, forest.apply):
        with pytest.raises(OrtboostError, match=r"an ONNX export has no .* the trainer's own file"):
            method(x)


@pytest.mark.parametrize("name", ["xgboost_binary", "lightgbm_multiclass", "catboost_targets"])
def test_the_bits_depend_on_nothing_but_the_row(name):
    case = Case(name)
    forest, frame = Forest(case.files[0]), case.frame
    matrix = frame.to_numpy()
    chunks = pa.concat_tables([pa.table(frame[:77]), pa.table(frame[77:])])
    others = [
        Forest(case.files[0], threads=2),
        Forest(ortboost.convert(case.files[0])),
        pickle.loads(pickle.dumps(forest)),
    ]
    for method in (Forest.shap_values, Forest.apply):
        expected = method(forest, matrix)
        found = [method(other, matrix) for other in others]
        found += [method(forest, x) for x in (frame, chunks, np.asfortranarray(matrix))]
        found.append(np.vstack([method(forest, row) for row in frame.to_dict("records")]))
        for values in found:
            np.testing.assert_array_equal(values, expected, strict=True)
        assert method(forest, matrix[:0]).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize(("name", "absent"), [("xgboost_binary", np.nan), ("lightgbm_sqrt", 0)])
def test_a_sparse_matrix_lacks_what_its_trainer_says(name, absent):
    forest, matrix = Forest(Case(name).files[0]), Case(name).frame.to_numpy()
    for method in (forest.shap_values, forest.apply):
        expected = method(np.where(matrix == 0, absent, matrix))
        np.testing.assert_array_equal(method(sparse.csr_array(matrix)), expected, strict=True)


def leaves_of_trainer(case, file):
    if case.trainer == "xgboost":
        import xgboost

        rows = xgboost.DMatrix(case.frame, enable_categorical=True)
        return xgboost.Booster(model_file=file).predict(rows, pred_leaf=True)
    if case.trainer == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_file=file).predict(case.frame, pred_leaf=True)
    import catboost

    return catboost.CatBoost().load_model(str(file), file.suffix[1:]).calc_leaf_indexes(case.frame)


@pytest.mark.parametrize(
    "name",
    [
        *(f"xgboost_{n}" for n in ("categories", "dart", "forest", "pruned", "vector_leaves")),
        *(f"lightgbm_{n}" for n in ("categories", "constant", "linear", "multiclass")),
        *(f"catboost_{n}" for n in ("binary", "ctr_combinations", "lossguide", "targets")),
    ],
)
def test_leaves_have_their_trainers_numbers(name):
    case = Case(name)
    for file in case.files:  # CatBoost numbers the leaves otherwise in each format.
        expected = leaves_of_trainer(case, file).reshape(len(case.frame), -1).astype(np.int64)
        found = Forest(file, **case.options).apply(case.frame)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", ["tree", "forest", "extra_trees", "boosting"])
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_leaves_have_the_numbers_of_scikit_learn(name):
    fitted, rows = estimators()[f"sklearn_{name}"]
    expected = fitted.apply(rows.astype(np.float32)).reshape(len(rows), -1)
    np.testing.assert_array_equal(Forest(fitted).apply(rows), expected)


def test_leaves_behind_preprocessing():
    pipeline, rows = estimators()["pipeline_xgboost"]
    expected = pipeline[-1].apply(pipeline[0].transform(rows))
    np.testing.assert_array_equal(Forest(pipeline).apply(rows), expected)
