"""The rows that `optimize` draws, and the share of the leaves that they reach."""

import json

import numpy as np
import pandas as pd
import pytest
from onnx import helper, numpy_helper
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from tree_corpus import stock
from tree_models import model_of, regressor_node

import ortboost
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.user_data import read_samples
from ortboost._verify.coverage import share_of_leaves_reached

RNG = np.random.default_rng(0)
ROWS = 600
FOREST = {"n_estimators": 5, "max_depth": 5, "random_state": 0}
ML = {"domain": "ai.onnx.ml"}


def drawn_share(model):
    rewritten = ortboost.rewrite(model)
    return share_of_leaves_reached(rewritten, draw_samples(rewritten, 4000))


def test_the_share_is_that_of_the_trainers_own_leaves():
    x = RNG.standard_normal((ROWS, 4)).astype(np.float32)
    forest = RandomForestClassifier(5, random_state=0).fit(x, x[:, 0] * x[:, 1] > 0)
    reached = sum(len(set(leaves)) for leaves in forest.apply(x[:40]).T)
    expected = reached / sum(tree.get_n_leaves() for tree in forest.estimators_)
    for model in (ortboost.rewrite(to_onnx(forest, x[:1])), ortboost.convert(forest)):
        share = share_of_leaves_reached(model, read_samples(model, x[:40]))
        assert share == pytest.approx(expected)


def test_both_branches_behind_a_shared_imputer_keep_their_thresholds():
    nodes = [
        helper.make_node("Imputer", ["x"], ["filled"], imputed_value_floats=[0.0], **ML),
        helper.make_node("ArrayFeatureExtractor", ["filled", "zero"], ["first"], **ML),
        helper.make_node("ArrayFeatureExtractor", ["filled", "one"], ["second"], **ML),
        helper.make_node("Scaler", ["second"], ["scaled"], offset=[1000.0], scale=[0.5], **ML),
        helper.make_node("Concat", ["first", "scaled"], ["both"], axis=1),
        regressor_node([(0, "LEQ", -500, 1.0, 2.0), (1, "LEQ", 8, 4.0, 8.0)], source="both"),
    ]
    indices = [numpy_helper.from_array(np.array([i]), n) for i, n in enumerate(["zero", "one"])]
    model = model_of(*nodes, shape=[None, 2], initializer=indices)
    for form in (model, ortboost.rewrite(model)):
        x = draw_samples(form, 100).arrays["x"]
        np.testing.assert_allclose(np.nanmedian(x, axis=0), [-500, 1016], rtol=1e-6)
        assert set(stock(model).run(None, {"x": x})[0].ravel()) == {5, 6, 9, 10}


def table_pipeline(*first):
    table = pd.DataFrame(
        {
            "city": RNG.choice([f"city {i}" for i in range(8)], ROWS).astype(object),
            "shop": RNG.choice([101, 205, 310, 999], ROWS),
            "price": (1e6 + 1e4 * RNG.standard_normal(ROWS)).astype(np.float32),
            "age": RNG.uniform(1000, 2000, ROWS).astype(np.float32),
            "size": RNG.uniform(-9000, -8000, ROWS).astype(np.float32),
        }
    )
    y = sum(pd.factorize(table[name])[0] % 3 for name in ("city", "shop"))
    y = y + sum(table[name].rank(pct=True) * 3 for name in ("price", "age", "size"))
    steps = make_column_transformer(
        *first,
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (preprocessing.OneHotEncoder(), ["shop"]),
        (make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler()), ["price"]),
        (preprocessing.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), ["age"]),
        (preprocessing.RobustScaler(), ["size"]),
        sparse_threshold=0,
    )
    return make_pipeline(steps, RandomForestRegressor(**FOREST)).fit(table, y), table


@pytest.mark.parametrize("is_exported", [True, False])
def test_drawn_rows_reach_the_splits_through_folded_steps(is_exported):
    pipeline, table = table_pipeline()
    assert drawn_share(to_onnx(pipeline, table[:1]) if is_exported else pipeline) > 0.95


def test_columns_beside_a_step_that_is_not_folded_keep_their_categories():
    pipeline, table = table_pipeline((PCA(2), ["age", "size"]))
    drawn = draw_samples(ortboost.rewrite(to_onnx(pipeline, table[:1])), 500).arrays
    assert set(drawn["shop"].ravel()) == set(table.shop)
    assert set(drawn["city"].ravel()) > set(table.city)


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(lowercase=False),
        TfidfVectorizer(lowercase=False, sublinear_tf=True),
        CountVectorizer(lowercase=False, ngram_range=(1, 2)),
    ],
    ids=["tfidf", "sublinear", "pairs"],
)
def test_a_text_pipeline_gets_texts_of_its_own_words(vectorizer):
    words = RNG.choice([f"word{i}" for i in range(60)], (ROWS, 8))
    texts = [" ".join(text) for text in words]
    y = np.isin(words, ["word1", "word2", "word3"]).any(axis=1).astype(int)
    pipeline = make_pipeline(vectorizer, RandomForestClassifier(**FOREST)).fit(texts, y)
    model = convert_sklearn(pipeline, "texts", [("text", StringTensorType([None, 1]))])
    assert drawn_share(model) > 0.8


@pytest.mark.parametrize(("threshold", "share"), [(0.5, 1.0), (1e6, 0.25)])
def test_the_report_gives_the_share_and_asks_for_data_when_it_is_low(threshold, share):
    # No threshold can be traced back through a sine.
    rest = (0, "LEQ", 0.9, 2.0, (0, "LEQ", 0.95, 3.0, 4.0))
    trees = regressor_node([(0, "LEQ", threshold, 1.0, rest, 1)], source="sine")
    model = model_of(helper.make_node("Sin", ["x"], ["sine"]), trees, shape=[None, 1])
    report = ortboost.optimize(model, fuse=False)
    assert f"reached     {share:.0%} of the trees' leaves" in str(report)
    assert json.loads(report.to_json())["check"]["leaves_reached"] == share
    assert ("reach few of the leaves" in str(report)) == (share < 0.5)
