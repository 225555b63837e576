"""Pipelines as skl2onnx exports them, through every way in."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from folding_checks import answers, assert_same, beside, folded_thresholds, op_types, open_session
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import ortboost
from ortboost.batch import Scorer

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
NUMBERS, TEXTS = ["age", "income"], ["city", "plan"]
TYPES = [(name, FloatTensorType([None, 1])) for name in NUMBERS]
TYPES += [("children", Int64TensorType([None, 1]))]
TYPES += [(name, StringTensorType([None, 1])) for name in TEXTS]

update_registered_converter(
    LGBMClassifier,
    "LightGbmLGBMClassifier",
    calculate_linear_classifier_output_shapes,
    convert_lightgbm,
    options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({name: np.float32(rng.normal(40, 9, rows).round(1)) for name in NUMBERS})
    x["children"] = rng.integers(4, size=rows)
    x["city"] = pd.Series(rng.choice(["Oslo", "Łódź", "Lima", "Ely", ""], rows), dtype=object)
    x["plan"] = pd.Series(rng.choice(["free", "paid"], rows), dtype=object)
    score = (x.age - x.income) / 9 + (x.city == "Lima") + x.children / 2 + rng.normal(size=rows)
    x.loc[rng.random(rows) < 0.1, "age"] = np.nan
    return x, score.to_numpy()


def columns(numbers=None, texts=None, counts=None):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), numbers or preprocessing.StandardScaler()), NUMBERS),
        (counts or one_hot(), ["children"]),
        (texts or one_hot(), TEXTS),
        sparse_threshold=0,
    )


def one_hot(**options):
    return preprocessing.OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def forest():
    return ensemble.RandomForestClassifier(5, max_depth=5, random_state=0)


def booster():
    return LGBMClassifier(n_estimators=6, num_leaves=8, min_child_samples=3, verbose=-1)


def members():
    return [("booster", booster()), ("forest", forest()), ("linear", LogisticRegression())]


def voting(**options):
    return ensemble.VotingClassifier(members(), flatten_transform=False, **options)


ORDINAL = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
TEXT_IMPUTER = SimpleImputer(missing_values="", strategy="most_frequent")
# Each has its steps, its classes, and whether all of it but the presenting of results is folded.
PIPELINES = {
    "one-hot": ([columns(), booster()], [0, 1], True),
    "ordinal": ([columns(preprocessing.MinMaxScaler(clip=True), ORDINAL), forest()], "abc", True),
    "target": ([columns(texts=preprocessing.TargetEncoder()), booster()], [0, 1], True),
    "imputed text": (
        [columns(texts=make_pipeline(TEXT_IMPUTER, one_hot(drop="first"))), forest()],
        [0, 1],
        True,
    ),
    "infrequent": ([columns(texts=one_hot(max_categories=3)), forest()], [0, 1, 2], True),
    "bins": (
        [columns(preprocessing.KBinsDiscretizer(4, encode="onehot-dense")), forest()],
        [0, 1],
        True,
    ),
    "selected": (
        [columns(preprocessing.Binarizer(threshold=40)), SelectKBest(k=5), forest()],
        "ab",
        True,
    ),
    "PCA": ([columns(PCA(2)), forest()], [0, 1], False),
    "sigmoid": ([columns(), CalibratedClassifierCV(booster(), cv=2)], "ab", True),
    "isotonic": (
        [columns(), CalibratedClassifierCV(forest(), method="isotonic", cv=3)],
        [0, 1],
        True,
    ),
    "three calibrated": ([columns(), CalibratedClassifierCV(forest(), cv=2)], [0, 1, 2], False),
    "soft voting": ([columns(), voting(voting="soft")], [3, 5, 8], True),
    "hard voting": ([columns(), voting()], [0, 1], False),
    "stacking": ([columns(), ensemble.StackingClassifier(members(), cv=2)], [0, 1], True),
    "stacked trees": (
        [columns(), ensemble.StackingClassifier(members()[1:2], forest(), cv=2, passthrough=True)],
        [0, 1],
        False,
    ),
    "one against the rest": ([columns(), OneVsRestClassifier(forest())], [0, 1, 2], False),
}


def export(steps, classes, opset=17):
    x, score = table(300)
    y = np.array(list(classes))[pd.qcut(score, len(classes), labels=False)]
    pipeline = make_pipeline(*steps).fit(x, y)
    return convert_sklearn(pipeline, initial_types=TYPES, target_opset={"": opset, "ai.onnx.ml": 3})


@cache
def case(name):
    """The export, its folded form, and rows on the folded thresholds with unknown categories."""
    model = export(*PIPELINES[name][:2])
    folded, (x, _), rng = ortboost.rewrite(model), table(600, seed=1), np.random.default_rng(2)
    thresholds = folded_thresholds(folded)
    edges = beside(np.append(thresholds[(thresholds > 5) & (thresholds < 99)], np.nan), np.float32)
    for column in NUMBERS:
        x.loc[:399, column] = rng.choice(edges, 400)
    x.loc[::7, "city"], x.loc[::11, "children"] = "Atlantis", 9
    return model, folded, x


def feeds_of(x):
    return {name: x[[name]].to_numpy() for name in x}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_way_in_gives_the_answers_of_stock(name):
    model, folded, x = case(name)
    assert {"OneHotEncoder", "LabelEncoder"}.isdisjoint(op_types(folded))
    feeds, session = feeds_of(x), ortboost.InferenceSession(model)
    if PIPELINES[name][2]:
        assert session._shortcut(None, feeds), op_types(folded)
    expected = answers(open_session(model), feeds)
    ours = answers(open_session(folded), feeds)
    assert_same(ours, expected, 1e-6)
    assert_same(answers(session, feeds), ours)
    assert_same(answers(open_session(ortboost.restore(folded)), feeds), expected, 1e-6)

    direct = ortboost.Forest(model)
    assert list(direct.feature_names_in_) == list(x)
    assert list(direct.classes_) == list(PIPELINES[name][1])
    arrow = pa.table(x[x.columns[::-1]].astype({"city": "category"}))
    assert_same([direct.predict(arrow), direct.predict_proba(x)], ours)
    scored = Scorer(model)(arrow).to_pandas()
    assert_same([scored.iloc[:, 1:].to_numpy()], ours[1:])


@pytest.mark.parametrize("name", ["ordinal", "bins", "isotonic", "three calibrated", "PCA"])
def test_without_an_exponential_in_the_head_the_bits_are_stocks(name):
    model, folded, x = case(name)
    assert_same(
        answers(open_session(folded), feeds_of(x)), answers(open_session(model), feeds_of(x))
    )


@pytest.mark.parametrize("name", ["three calibrated", "hard voting", "one against the rest"])
def test_members_share_one_operator_even_if_their_joining_stays(name):
    assert sum("Regressor" in each or "Classifier" in each for each in op_types(case(name)[1])) == 1


@pytest.mark.parametrize("name", ["one-hot", "PCA"])
def test_forest_takes_requests_matrices_and_gaps_and_is_pickled(name):
    model, _, x = case(name)
    direct = pickle.loads(pickle.dumps(ortboost.Forest(model)))
    rows = x[:20].assign(city="")
    expected = direct.predict_proba(rows)
    assert_same([direct.predict_proba(rows.assign(city=None))], [expected])
    assert_same([direct.predict_proba(rows.to_numpy())], [expected])
    assert_same([direct.predict_proba(rows.to_dict("records")[3])], [expected[3:4]], 1e-6)
    assert direct.predict_proba(rows[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"'age' holds text"):
        direct.predict(rows.assign(age="old"))
    with pytest.raises(ValueError, match="plan"):
        direct.predict(rows.drop(columns="plan"))


@pytest.mark.parametrize("name", ["soft voting", "PCA"])
def test_optimize_checks_a_folded_pipeline_and_tells_what_it_folded(name, monkeypatch):
    monkeypatch.setattr("ortboost._verify.measure._TURN_SECONDS", 1e-4)
    report = ortboost.optimize(case(name)[0], fuse=False)
    assert report.status != "answers differ"
    assert report.check.rows == 10_000
    assert re.search("folded +into the splits: .*3 OneHotEncoder", repr(report))


def test_nulls_are_found_wherever_an_arrow_table_is_cut():
    model, _, x = case("one-hot")
    direct, arrow = ortboost.Forest(model), pa.table(x)
    assert arrow["age"].null_count > 10
    for first in (0, 3, 64):
        assert_same([direct.predict_proba(arrow[first:])], [direct.predict_proba(x[first:])])


def test_a_linear_member_makes_nan_of_a_missing_number_as_stock_does():
    unfilled = make_column_transformer(
        (preprocessing.StandardScaler(), ["income"]), (one_hot(), TEXTS), sparse_threshold=0
    )
    model, (x, _) = export([unfilled, voting(voting="soft")], [0, 1]), table(100)
    x.loc[::3, "income"] = np.nan
    folded, feeds = ortboost.rewrite(model), feeds_of(x[[i.name for i in model.graph.input]])
    assert op_types(folded) == ["TableClassifier", "ZipMap"]
    expected = answers(open_session(model), feeds)
    assert np.isnan(expected[1][::3]).all()
    assert_same(answers(open_session(folded), feeds), expected, 1e-6)


def test_an_encoder_that_raises_still_raises():
    strict = one_hot(handle_unknown="error")
    model = export([columns(texts=strict, counts=strict), forest()], [0, 1])
    folded, (x, _) = ortboost.rewrite(model), table(50)
    assert "OneHotEncoder" not in op_types(folded)
    sessions = [open_session(each) for each in (folded, ortboost.restore(folded))]
    for rows in (x, x.assign(city="Atlantis"), x.assign(plan=""), x.assign(children=9)):
        expected = answers(open_session(model), feeds_of(rows))
        assert (expected is None) == (rows is not x)
        for session in (*sessions, ortboost.InferenceSession(model)):
            assert_same(answers(session, feeds_of(rows)), expected)
    with pytest.raises(ValueError, match="row 1 of column 'city' holds 'Atlantis'"):
        ortboost.Forest(model).predict(x.assign(city="Atlantis"))


@pytest.mark.parametrize("opset", [9, 12])
def test_an_export_of_an_old_opset_is_restored(opset):
    model = export([columns(), CalibratedClassifierCV(forest(), cv=2)], [0, 1, 2], opset)
    restored, feeds = ortboost.restore(ortboost.rewrite(model)), feeds_of(table(200)[0])
    assert_same(answers(open_session(restored), feeds), answers(open_session(model), feeds))
