"""Estimators that combine others become one model."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from estimators.checks import (
    NUMBERS,
    TEXTS,
    assert_close,
    assert_same_answers,
    check,
    fitted,
    hard_rows,
    table,
    target,
)
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import ortboost
from ortboost._convert.sklearn import read_estimator


def prepared(model, scaler=StandardScaler):
    numbers = make_pipeline(SimpleImputer(strategy="median"), scaler())
    encoder = OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
    parts = (numbers, NUMBERS), (encoder, [*TEXTS, "shop"])
    return make_pipeline(make_column_transformer(*parts, sparse_threshold=0), model)


def forest():
    return ensemble.RandomForestClassifier(4, max_depth=5, random_state=0)


def hist():
    return ensemble.HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=8)


def xgboost():
    return XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1)


def lightgbm():
    return LGBMClassifier(n_estimators=4, num_leaves=8, n_jobs=1, verbose=-1)


def catboost(**options):
    options |= {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return CatBoostClassifier(iterations=6, depth=4, **options)


def classifiers():
    members = [forest(), xgboost(), lightgbm(), LogisticRegression()]
    return [(type(member).__name__, member) for member in members]


def regressors():
    return [
        ("trees", ensemble.ExtraTreesRegressor(3, max_depth=5, random_state=0)),
        ("xgboost", XGBRegressor(n_estimators=4, max_depth=3, n_jobs=1)),
        ("dropped", "drop"),
        ("linear", Ridge()),
    ]


def stack(final=None, **options):
    return ensemble.StackingClassifier(classifiers(), final, cv=2, **options)


CLASSIFIERS = {
    "soft vote": lambda: ensemble.VotingClassifier(classifiers(), voting="soft"),
    "weighted vote": lambda: ensemble.VotingClassifier(
        classifiers(), voting="soft", weights=[3, 0.5, 0, 1]
    ),
    "hard vote": lambda: ensemble.VotingClassifier([*classifiers(), ("svc", LinearSVC())]),
    "hard vote with ties": lambda: ensemble.VotingClassifier(classifiers(), weights=[1, 2, 2, 1]),
    "stack": stack,
    "stack with passthrough": lambda: stack(passthrough=True),
    "stack under trees": lambda: stack(hist()),
    "stack under a pipeline": lambda: stack(
        make_pipeline(StandardScaler(), forest()), passthrough=True
    ),
    "stack of labels": lambda: stack(stack_method="predict"),
    "stack of margins": lambda: ensemble.StackingClassifier(
        [("hist", hist()), ("svc", LinearSVC())], stack_method="decision_function", cv=2
    ),
    "vote of stacks": lambda: ensemble.VotingClassifier(
        [("first", stack(forest())), ("hist", hist()), ("second", stack(lightgbm()))], voting="soft"
    ),
    "one vs rest, on margins": lambda: OneVsRestClassifier(hist()),
    "one vs rest, on probabilities": lambda: OneVsRestClassifier(forest()),
    "one vs rest, without probabilities": lambda: OneVsRestClassifier(LinearSVC()),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *zip(CLASSIFIERS, itertools.cycle(["names", "binary"]), strict=False),
        ("stack", "binary"),
        ("one vs rest, on margins", "names"),
        ("one vs rest, on probabilities", "binary"),
    ],
)
def test_ensembles_of_classifiers(name, kind):
    check(prepared(CLASSIFIERS[name]()), kind)


@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("member", [lightgbm, xgboost], ids=["margins", "probabilities"])
def test_calibration(member, method, kind):
    check(prepared(CalibratedClassifierCV(member(), method=method, cv=2)), kind)


def test_calibrating_a_whole_pipeline_gives_each_fold_its_own_steps():
    dtype = np.float32
    parts = (StandardScaler(), NUMBERS), (TargetEncoder(), TEXTS)
    member = make_pipeline(make_column_transformer(*parts), lightgbm())
    check(CalibratedClassifierCV(member, cv=2), "booleans", dtype=dtype)
    check(CalibratedClassifierCV(member, cv=2, ensemble=False), "binary", dtype=dtype)
    frozen = FrozenEstimator(fitted(member, "binary", dtype=dtype, seed=5))
    check(CalibratedClassifierCV(frozen, method="isotonic"), "binary", dtype=dtype)


def test_a_fold_that_lacks_a_class():
    frame = table()
    everyone = np.arange(len(frame))
    y = np.where(everyone % 7 == 0, 3, target(frame, "classes"))
    folds = [(everyone[y != 1], everyone), (everyone[:200], everyone[200:])]
    model = prepared(CalibratedClassifierCV(forest(), cv=folds)).fit(frame, y)
    assert_same_answers(model, hard_rows(model))


def test_members_with_categories_of_their_own():
    frame = table(gaps=False).astype(dict.fromkeys(TEXTS, "category"))
    members = [
        ("lightgbm", lightgbm().set_params(min_data_per_group=5)),
        ("hist", hist()),
        ("pipeline", prepared(LogisticRegression())),
    ]
    for model in [
        ensemble.VotingClassifier(members, voting="soft"),
        CalibratedClassifierCV(catboost(cat_features=tuple(TEXTS), one_hot_max_size=2), cv=2),
    ]:
        model.fit(frame, target(frame, "binary"))
        rows = hard_rows(model, gaps=False).astype(dict.fromkeys(TEXTS, "category"))
        assert_same_answers(model, rows)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (ensemble.VotingRegressor(regressors(), weights=[1, 2, 9, 0.5]), "real"),
        (ensemble.StackingRegressor(regressors(), cv=2), "real"),
        (ensemble.StackingRegressor(regressors(), regressors()[0][1], cv=2), "real"),
        (MultiOutputRegressor(LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)), "two_reals"),
        (MultiOutputClassifier(hist()), "two_classes"),
        (MultiOutputClassifier(xgboost()), "two_binaries"),
        (OneVsRestClassifier(lightgbm()), "two_binaries"),
        (OneVsRestClassifier(Ridge()), "classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_regressors_and_several_outputs(model, kind):
    check(prepared(model), kind)


def test_a_label_that_every_training_row_has():
    frame = table()
    y = np.column_stack([target(frame, "two_binaries"), np.ones(len(frame), int)])
    with pytest.warns(UserWarning, match="present in all"):
        model = prepared(OneVsRestClassifier(hist())).fit(frame, y)
    assert_same_answers(model, hard_rows(model))


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (LogisticRegression(), "names"),
        (LogisticRegression(l1_ratio=1, solver="liblinear", C=0.5), "binary"),
        (linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0), "classes"),
        (linear_model.SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0), "classes"),
        (linear_model.RidgeClassifier(), "two_binaries"),
        (LinearDiscriminantAnalysis(), "classes"),
        (linear_model.LinearRegression(), "two_reals"),
        (linear_model.Lasso(0.1), "real"),
        (linear_model.PoissonRegressor(), "positive"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_linear_models(model, kind):
    check(prepared(model, lambda: MinMaxScaler(clip=True)), kind)


@pytest.mark.parametrize("name", ["soft vote", "stack"])
def test_a_linear_member_in_float32(name):
    """Its margins are left out: BLAS sums them in float32, in an order that follows the CPU."""
    model = fitted(prepared(CLASSIFIERS[name]()), "binary", dtype=np.float32)
    forest, rows = ortboost.Forest(model), hard_rows(model, dtype=np.float32)
    assert forest.predict(rows).tolist() == model.predict(rows).tolist()
    assert_close(forest.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble.VotingClassifier([("a", forest()), ("b", GaussianNB())]), "convert GaussianNB"),
        (stack(GaussianNB()), "convert GaussianNB"),
    ],
)
def test_any_other_member_is_refused_by_name(model, message):
    with pytest.raises(ortboost.OrtboostError, match=message):
        read_estimator(fitted(prepared(clone(model)), "binary"), dtype=np.float64)


def undecided_one_vs_rest():
    """Its members give just 0 or 1, so that new rows often tie, and some get only zeros."""
    model = OneVsRestClassifier(ensemble.ExtraTreesClassifier(1, random_state=0))
    return fitted(model, "names", NUMBERS, gaps=False), table(seed=1, gaps=False)[NUMBERS]


def test_one_vs_rest_keeps_a_row_of_zeros():
    model, rows = undecided_one_vs_rest()
    assert (model.predict_proba(rows).sum(axis=1) == 0).any()
    assert_same_answers(model, rows)


def test_one_vs_rest_breaks_ties_as_the_installed_release_does(monkeypatch):
    def predict_last_of_ties(self, x):
        scores = np.array([member.predict_proba(x)[:, 1] for member in self.estimators_])
        return self.classes_[::-1][scores[::-1].argmax(axis=0)]

    model, rows = undecided_one_vs_rest()
    first_of_ties = model.predict(rows)
    monkeypatch.setattr(OneVsRestClassifier, "predict", predict_last_of_ties)
    assert (model.predict(rows) != first_of_ties).any()
    assert_same_answers(model, rows)
    assert ortboost.Forest(model).classes_.tolist() == model.classes_.tolist()


def by_name():
    return make_pipeline(make_column_transformer(("passthrough", ["age", "year"])), Ridge())


def small_catboost():
    return CatBoostRegressor(iterations=3, verbose=0, thread_count=1, allow_writing_files=False)


@pytest.mark.parametrize("make_member", [by_name, small_catboost])
def test_a_member_that_was_fitted_on_other_columns_is_refused(make_member):
    def stacked(columns):
        first = fitted(Ridge(), columns=NUMBERS, gaps=False)
        members = [("a", first), ("b", fitted(make_member(), columns=columns, gaps=False))]
        return fitted(ensemble.StackingRegressor(members, cv="prefit"), columns=NUMBERS, gaps=False)

    assert_same_answers(stacked(NUMBERS), table(gaps=False)[NUMBERS])
    with pytest.raises(ortboost.OrtboostError, match="fitted on the columns 'year', 'balance'"):
        ortboost.Forest(stacked(NUMBERS[::-1]))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("make_member", [by_name, small_catboost])
def test_a_stack_that_passes_columns_through_needs_their_order(make_member, is_frozen):
    def stacked(*members):
        named = [(str(i), FrozenEstimator(m) if is_frozen else m) for i, m in enumerate(members)]
        stack = ensemble.StackingRegressor(named, cv=2 if is_frozen else "prefit", passthrough=True)
        return fitted(stack, columns=NUMBERS, gaps=False)

    rows = table(gaps=False)[NUMBERS]
    with pytest.raises(ortboost.OrtboostError, match="does not record the order of its columns"):
        ortboost.Forest(stacked(fitted(make_member(), columns=NUMBERS[::-1], gaps=False)))
    member = fitted(make_member(), columns=NUMBERS, gaps=False)
    assert_same_answers(make_pipeline(FunctionTransformer().fit(rows), stacked(member)), rows)
    assert_same_answers(stacked(member, fitted(Ridge(), columns=NUMBERS, gaps=False)), rows)


def test_a_classifier_of_several_outputs_keeps_the_axis_of_a_single_one():
    frame = table(gaps=False)
    rows, y = frame[NUMBERS], target(frame, "classes")[:, None]
    model = MultiOutputClassifier(ensemble.RandomForestClassifier(3, random_state=0)).fit(rows, y)
    assert_same_answers(model, rows)
    assert [own.tolist() for own in ortboost.Forest(model).classes_] == [[0, 1, 2]]
    labels, _ = ortboost.InferenceSession(ortboost.convert(model)).run(None, {"X": rows.to_numpy()})
    assert labels.tolist() == model.predict(rows).tolist()


def test_a_later_step_that_was_fitted_on_other_columns_is_refused():
    frozen = FrozenEstimator(fitted(by_name(), columns=NUMBERS[::-1], gaps=False))
    pipeline = make_pipeline(SimpleImputer().set_output(transform="pandas"), frozen)
    with pytest.raises(ortboost.OrtboostError, match="fitted on the columns 'year', 'balance'"):
        ortboost.Forest(fitted(pipeline, columns=NUMBERS))


def test_a_member_that_was_fitted_without_names_takes_any():
    frame = table(gaps=False)
    rows, y = frame[NUMBERS], target(frame, "real")
    boosters = LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1), small_catboost()
    members = [(str(i), booster.fit(rows.to_numpy(), y)) for i, booster in enumerate(boosters)]
    model = ensemble.StackingRegressor([*members, ("r", Ridge().fit(rows, y))], cv="prefit")
    assert_same_answers(model.fit(rows, y), rows)


def with_numbered_categories(ordered):
    frame = table(gaps=False)
    return frame[NUMBERS].assign(shop=pd.Categorical(frame.shop, ordered=ordered)), frame.shop


def test_a_lightgbm_member_that_cannot_pair_its_categories_is_refused():
    member = LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)
    model = ensemble.VotingRegressor([("a", member)]).fit(*with_numbered_categories(True))
    with pytest.raises(ortboost.OrtboostError, match="which columns its categories are for"):
        ortboost.Forest(model)


def test_an_xgboost_member_without_its_categories_is_refused():
    member = XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True)
    rows, y = with_numbered_categories(False)
    model = ensemble.VotingRegressor([("a", member)]).fit(rows, y)
    assert_same_answers(model, rows)

    booster = model.estimators_[0].get_booster()
    as_before_3_1 = json.loads(booster.save_raw("json"))
    del as_before_3_1["learner"]["gradient_booster"]["model"]["cats"]
    booster.load_model(bytearray(json.dumps(as_before_3_1).encode()))
    with pytest.raises(ortboost.OrtboostError, match="stores no categories for 'shop'"):
        ortboost.Forest(model)
