"""scikit-learn's own tree models."""

import numpy as np
import pytest
from estimators.checks import (
    FLOAT_TYPES,
    NUMBERS,
    assert_close,
    assert_same_answers,
    check,
    fitted,
    table,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from trainers.make_corpus import CASES, with_categories

import ortboost
from ortboost._convert.sklearn import is_estimator, read_estimator

LABELS = ["binary", "booleans", "classes", "names", "floats"]
SHALLOW = {"max_depth": [1, 4, None], "min_samples_leaf": [1, 7]}
FOREST = {**SHALLOW, "n_estimators": [1, 6]}
BAG = {
    "n_estimators": [5],
    "max_features": [1.0, 2],
    "bootstrap_features": [False, True],
    "max_samples": [1.0, 4],  # A bag of four rows often lacks a class.
}
BOOST = {"n_estimators": [5], "learning_rate": [0.3, 1.0], "init": [None, "zero"]}
HIST = {"max_iter": [5], "max_leaf_nodes": [3, 12], "early_stopping": [False, True]}
# Each class with its kinds of target, and the options to draw from.
MODELS = {
    tree.DecisionTreeClassifier: ([*LABELS, "two_classes"], SHALLOW),
    tree.DecisionTreeRegressor: (["real", "two_reals"], SHALLOW),
    tree.ExtraTreeClassifier: (LABELS, SHALLOW),
    tree.ExtraTreeRegressor: (["real"], SHALLOW),
    ensemble.RandomForestClassifier: (
        [*LABELS, "two_binaries", "two_classes"],
        FOREST | {"class_weight": [None, "balanced_subsample"]},
    ),
    ensemble.RandomForestRegressor: (["real", "two_reals"], FOREST),
    ensemble.ExtraTreesClassifier: ([*LABELS, "two_classes"], FOREST),
    ensemble.ExtraTreesRegressor: (["real", "two_reals"], FOREST),
    ensemble.BaggingClassifier: (LABELS, BAG),
    ensemble.BaggingRegressor: (["real", "two_reals"], BAG),
    ensemble.GradientBoostingClassifier: (LABELS, BOOST),
    ensemble.GradientBoostingRegressor: (
        ["real"],
        BOOST | {"loss": ["squared_error", "huber", "quantile", "absolute_error"]},
    ),
    ensemble.HistGradientBoostingClassifier: (LABELS, HIST),
    ensemble.HistGradientBoostingRegressor: (
        ["positive"],
        HIST | {"loss": ["squared_error", "absolute_error", "poisson", "gamma"]},
    ),
    ensemble.AdaBoostClassifier: (LABELS, {"n_estimators": [4, 9], "learning_rate": [0.5, 1.0]}),
    ensemble.AdaBoostRegressor: (["real"], {"n_estimators": [2, 9], "loss": ["linear", "square"]}),
    ensemble.IsolationForest: (
        ["real"],
        {
            "n_estimators": [4, 9],
            "max_samples": [8, 100],
            "max_features": [1.0, 2],
            "contamination": [0.1, 0.3],
        },
    ),
}


@pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.__name__)
@settings(max_examples=4)
@given(data=st.data())
def test_drawn_options_give_the_same_answers(kind, data):
    targets, choices = MODELS[kind]
    options = {name: data.draw(st.sampled_from(values), name) for name, values in choices.items()}
    takes_gaps = not kind.__name__.startswith(("GradientBoosting", "AdaBoost"))
    target, dtype = data.draw(st.sampled_from(targets)), data.draw(st.sampled_from(FLOAT_TYPES))
    check(kind(random_state=0, **options), target, NUMBERS, dtype, takes_gaps)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_hist_gradient_boosting_takes_its_categories(dtype):
    names = ["shop", "city", "plan"]
    model = ensemble.HistGradientBoostingClassifier(max_iter=6, categorical_features=names)
    check(model, "names", dtype=dtype)


def test_a_margin_of_zero_is_the_second_class_only_in_gradient_boosting():
    x, y = np.zeros((4, 1)), [0, 1, 0, 1]
    for model, label in [
        (ensemble.GradientBoostingClassifier(n_estimators=1), 1),
        (ensemble.HistGradientBoostingClassifier(max_iter=1), 0),
    ]:
        model.fit(x, y)
        assert (
            ortboost.Forest(model).predict(x).tolist() == model.predict(x).tolist() == [label] * 4
        )


@pytest.mark.parametrize("seed", range(4))
def test_a_row_whose_score_is_the_isolation_forests_offset_is_an_inlier(seed):
    rows = table(201, seed)[NUMBERS]
    model = ensemble.IsolationForest(n_estimators=9, contamination=0.1, random_state=seed).fit(rows)
    assert (model.decision_function(rows) == 0).any()
    assert_same_answers(model, rows)


def test_a_model_that_takes_no_missing_value_still_refuses_it():
    model = fitted(ensemble.GradientBoostingRegressor(n_estimators=2), columns=NUMBERS, gaps=False)
    with pytest.raises(ortboost.OrtboostError, match="column 'income' is missing"):
        ortboost.Forest(model).predict(table()[NUMBERS])


class OwnForest(ensemble.RandomForestRegressor):
    def predict(self, x):
        return 2 * super().predict(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsRegressor(), "KNeighborsRegressor: it is no tree model"),
        (OwnForest(1), "OwnForest: it is no tree model"),
        (ensemble.BaggingRegressor(LinearRegression(), 2), "must be trees, not LinearRegression"),
        (ensemble.AdaBoostRegressor(DummyRegressor(), n_estimators=2), "not DummyRegressor"),
        (
            ensemble.GradientBoostingRegressor(n_estimators=1, init=LinearRegression()),
            "init must be constant, and LinearRegression is not",
        ),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(model, message):
    assert is_estimator(fitted(model, columns=NUMBERS, gaps=False))
    with pytest.raises(ortboost.OrtboostError, match=message):
        read_estimator(model, dtype=np.float64)


def test_an_estimator_that_is_not_fitted_is_refused():
    with pytest.raises(ortboost.OrtboostError, match="RandomForestRegressor: it is not fitted"):
        read_estimator(ensemble.RandomForestRegressor(), dtype=np.float64)


def test_a_private_attribute_that_is_gone_gives_a_refusal():
    model = fitted(ensemble.HistGradientBoostingRegressor(max_iter=1), columns=NUMBERS)
    del model._predictors
    with pytest.raises(ortboost.OrtboostError, match=r"in scikit-learn 1\..*_predictors"):
        read_estimator(model, dtype=np.float64)


def test_an_attribute_whose_meaning_changed_gives_a_refusal(monkeypatch):
    model = fitted(ensemble.HistGradientBoostingRegressor(max_iter=2), columns=NUMBERS)
    unscaled = type(model)._raw_predict
    monkeypatch.setattr(type(model), "_raw_predict", lambda *args: 0.9 * unscaled(*args))
    with pytest.raises(ortboost.OrtboostError, match="its predict is not what ortboost reads"):
        read_estimator(model, dtype=np.float64)


@pytest.mark.parametrize("name", [case.name for case in CASES if case.name.startswith("sklearn")])
def test_the_corpus(name):
    result = next(case for case in CASES if case.name == name).train()
    model, rows = result.estimator, with_categories(result.rows)
    assert_same_answers(model, rows)
    forest = ortboost.Forest(model)
    assert_close(forest.predict_margin(rows), result.expected["margin"])
    assert forest.feature_names_in_.tolist() == model.feature_names_in_.tolist()
    np.testing.assert_equal(getattr(forest, "classes_", None), getattr(model, "classes_", None))
