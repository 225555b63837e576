"""`Forest` on trainers' own models, against what the trainers answered."""

import pickle
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from trainer_corpus import CASES, Case
from trainers.answers import as_codes
from trainers.make_corpus import NUMBERS, training, with_categories

import ortboost
from ortboost import Forest, OrtboostError

# Before 3.4, XGBoost cuts the names of categories that are not ASCII.
SAVED = [case for case in CASES if case.files and case.name != "xgboost_unicode"]


def assert_answers(forest, x, expected):
    predict = forest.predict_proba if "label" in expected else forest.predict
    np.testing.assert_allclose(predict(x), expected["prediction"], 1e-6, 2e-7, strict=True)
    np.testing.assert_array_equal(forest.predict_margin(x), expected["margin"], strict=True)


@pytest.mark.parametrize("case", SAVED, ids=lambda case: case.name)
def test_every_form_of_a_table_gives_the_trainers_answers(case):
    forest, rows, expected = Forest(case.files[0], **case.options), case.rows, case.expected
    shuffled = rows[rows.columns[::-1]].assign(unused=pd.Timestamp(0))
    arrow = pa.Table.from_pandas(shuffled)
    coded = with_categories(rows)
    tables = [shuffled, rows.astype(object), coded, arrow, pl.from_arrow(arrow), arrow.to_pydict()]
    for table in [*tables, pa.Table.from_pandas(coded)]:
        assert_answers(forest, table, expected)
    for row, request in enumerate(arrow.to_pylist()[:10]):
        assert_answers(forest, request, {name: x[row : row + 1] for name, x in expected.items()})
    assert forest.predict(rows[:0]).shape == (0, *forest.predict(rows).shape[1:])

    for copy in (
        pickle.loads(pickle.dumps(forest)),
        Forest(ortboost.convert(case.files[0], **case.options)),
    ):
        assert_answers(copy, coded, expected)
        assert copy.predict(coded).tolist() == forest.predict(coded).tolist()
        assert copy.feature_names_in_.tolist() == list(rows)
        assert copy.n_features_in_ == rows.shape[1]


@pytest.mark.parametrize("name", ["xgboost_categories", "lightgbm_categories"])
def test_a_bare_matrix_holds_codes(name):
    case = Case(name)
    forest, codes = Forest(case.files[0]), as_codes(case.frame)
    for matrix in (codes, codes.tolist(), codes.astype(object), np.ma.masked_invalid(codes)):
        assert_answers(forest, matrix, case.expected)


def test_a_matrix_of_objects_or_a_list_of_rows_holds_values():
    case = Case("catboost_ctr")
    forest = Forest(case.files[0])
    assert_answers(forest, case.rows.to_numpy(), case.expected)
    assert_answers(forest, case.rows.to_numpy().tolist(), case.expected)
    assert forest.predict(case.rows.to_numpy()[0].tolist()).shape == (1,)


def test_lightgbms_lists_pair_with_the_tables_category_columns():
    case = Case("lightgbm_categories")
    forest = Forest(case.files[0])
    pickled = pickle.dumps(forest)
    assert b"ortboost._" not in pickled
    for each in (forest, pickle.loads(pickled)):
        assert_answers(each, case.frame[case.frame.columns[::-1]], case.expected)
    with pytest.raises(OrtboostError, match=r"\('city', 'plan', 'town'\) are not those.*4 lists"):
        forest.predict(case.rows)


BOOSTING = {"n_estimators": 4, "n_jobs": 1}
LIGHTGBM = BOOSTING | {"verbose": -1, "min_child_samples": 5}
CATBOOST = {"iterations": 4, "thread_count": 1, "verbose": False, "allow_writing_files": False}


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (xgboost.XGBClassifier(**BOOSTING), "binary"),
        (xgboost.XGBClassifier(**BOOSTING), "two_binaries"),
        (xgboost.XGBRegressor(**BOOSTING), "two_reals"),
        (lightgbm.LGBMClassifier(**LIGHTGBM), "class_names"),
        (lightgbm.LGBMClassifier(**LIGHTGBM), "booleans"),
        (lightgbm.LGBMClassifier(**LIGHTGBM), "floats"),
        (catboost.CatBoostClassifier(**CATBOOST), "class_names"),
        (catboost.CatBoost(CATBOOST | {"loss_function": "Logloss"}), "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_live_model_keeps_its_shapes_and_labels(model, target):
    x, y = training(NUMBERS, "binary" if target in ("booleans", "floats") else target)
    if target in ("booleans", "floats"):
        y = y == 1 if target == "booleans" else 5.0 - 2 * y
    model.fit(x, y)
    converted = ortboost.convert(model)
    for forest in (Forest(model), Forest(converted)):
        found, expected = forest.predict(x), model.predict(x)
        assert found.shape == expected.shape
        if hasattr(model, "predict_proba"):
            assert found.tolist() == expected.tolist()
            assert forest.classes_.tolist() == model.classes_.tolist()
            np.testing.assert_allclose(forest.predict_proba(x), model.predict_proba(x), 1e-6, 2e-7)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
    session = ortboost.InferenceSession(converted)
    first = session.run(None, {"X": x.to_numpy(session_dtype(session))})[0]
    assert first.tolist() == found.tolist()


def session_dtype(session):
    return np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64


def test_base_margin_is_the_trainers_offset():
    x, y = training(NUMBERS, "positive")
    exposure = np.linspace(-1, 1, len(x))
    model = xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)
    forest = Forest(model.fit(x, y, base_margin=exposure))
    expected = model.predict(x, base_margin=exposure, output_margin=True)
    np.testing.assert_array_equal(forest.predict_margin(x, base_margin=exposure), expected)
    np.testing.assert_allclose(forest.predict(x, base_margin=exposure), np.exp(expected), 1e-6)
    assert forest.predict_margin(x.iloc[0].to_dict(), base_margin=-1) == expected[0]

    model = lightgbm.LGBMRegressor(objective="poisson", **LIGHTGBM).fit(x, y, init_score=exposure)
    chunked = pa.Table.from_batches(pa.Table.from_pandas(x).to_batches(50))
    found = Forest(model).predict(chunked, base_margin=pd.Series(exposure))
    np.testing.assert_allclose(found, np.exp(model.predict(x, raw_score=True) + exposure), 1e-12)
    with pytest.raises(OrtboostError, match=r"margins' shape, \[600\], not \[2\]"):
        forest.predict(x, base_margin=[1, 2])


def sparse_training(width):
    rng = np.random.default_rng(0)
    dense = np.where(rng.random((700, 12)) < 0.4, rng.normal(size=(700, 12)), 0)
    narrow = scipy.sparse.csr_matrix(dense)
    narrow.data[::9] = 0  # Stored zeros are no gaps, even to XGBoost.
    columns = narrow.indices * (width // 12)
    x = scipy.sparse.csr_matrix((narrow.data, columns, narrow.indptr), (700, width))
    return x, (dense[:, :6] == 0).sum(axis=1) + dense[:, 6:].sum(axis=1)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(**BOOSTING),
        lightgbm.LGBMRegressor(**LIGHTGBM),
        catboost.CatBoostRegressor(**CATBOOST),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_absent_entry_means_what_it_does_to_the_trainer(model):
    x, y = sparse_training(48)
    forest, expected = Forest(model.fit(x, y), threads=2), model.predict(x)
    twice = scipy.sparse.csr_array(
        (np.repeat(x.data / 2, 2), np.repeat(x.indices, 2), 2 * x.indptr), x.shape
    )
    for form in (x, x.tocsc(), scipy.sparse.coo_array(x), twice):
        np.testing.assert_array_equal(forest.predict(form), expected, strict=True)
    np.testing.assert_array_equal(forest.predict(scipy.sparse.csr_array(x)[3]), expected[3:4])
    with pytest.raises(OrtboostError, match=r"takes \[rows, 48\], not \[700, 47\]"):
        forest.predict(x[:, 1:])


def test_a_wide_sparse_matrix_is_never_spread_over_its_width():
    x, y = sparse_training(60_000)
    model = lightgbm.LGBMRegressor(**LIGHTGBM).fit(x, y)
    forest, tall = Forest(model), scipy.sparse.vstack([x] * 100)  # 34 GB as a dense matrix.
    before = psutil.Process().memory_info().rss
    found = forest.predict(tall)
    assert psutil.Process().memory_info().rss - before < 50e6
    np.testing.assert_array_equal(found, np.tile(model.predict(x), 100))


def test_lightgbms_underscore_matches_a_space_and_made_up_names_do_not_count():
    x, y = training(NUMBERS, "real")
    spaced = x.rename(columns={"age": "age in years"})
    model = lightgbm.LGBMRegressor(**LIGHTGBM).fit(spaced, y)
    found = Forest(model).predict(spaced[spaced.columns[::-1]])
    np.testing.assert_array_equal(found, model.predict(spaced))

    forest = Forest(model.fit(x.to_numpy(), y))
    assert not hasattr(forest, "feature_names_in_")
    assert not hasattr(forest, "classes_")
    np.testing.assert_array_equal(forest.predict(x), model.booster_.predict(x.to_numpy()))


def test_data_with_none_of_the_names_goes_by_position():
    case = Case("xgboost_poisson")
    forest = Forest(case.files[0])
    assert_answers(forest, pd.DataFrame(case.rows.to_numpy()), case.expected)
    with pytest.warns(UserWarning, match="fed by position: 'my_age'") as caught:
        assert_answers(forest, case.rows.add_prefix("my_"), case.expected)
    assert caught[0].filename == __file__


def test_catboost_takes_a_whole_number_for_its_decimal_text():
    x, y = training([*NUMBERS, "city"], "real")
    large = 2**60 + 1
    x["city"] = x["city"].astype(object).where(x["city"] != "Oslo", large)
    x["customer"] = np.where(y > 3, large, large + 1)
    model = catboost.CatBoostRegressor(**CATBOOST).fit(x, y, cat_features=["city", "customer"])
    for table in (x, x.astype({"customer": "Int64"}), x.astype({"customer": "str"})):
        np.testing.assert_array_equal(Forest(model).predict(table), model.predict(x))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("xgboost_poisson", lambda x: x.drop(columns=["age", "visits"]), "'age', 'visits'; the"),
        ("xgboost_poisson", lambda x: {"age": 1}, "'income', 'balance', 'visits', 'tenure'; the"),
        ("xgboost_poisson", lambda x: pd.concat([x, x.age], axis=1), "2 columns are called 'age'"),
        ("xgboost_poisson", lambda x: x.to_numpy()[:, 1:], r"\[rows, 5\], not \[200, 4\]"),
        ("xgboost_poisson", lambda x: [[1], [1, 2]], "not all of the same length"),
        ("xgboost_codes", lambda x: x.astype({"code": "category"}), "no categories for 'code'"),
        ("lightgbm_codes", lambda x: x.astype({"code": "str"}), "column 'code' holds text"),
        ("xgboost_categories", lambda x: x.assign(city="Ys"), "row 1 of column 'city' holds 'Ys'"),
        ("xgboost_categories", lambda x: x.assign(plan=2), "the model's categories are text"),
        ("xgboost_categories", lambda x: x[:2].assign(plan=["pro", 2]), "both text and numbers"),
        ("catboost_ctr", lambda x: x.assign(shop=0.5), "a category is text or a whole number"),
        (
            "catboost_ctr",
            lambda x: pa.concat_tables(
                map(pa.Table.from_pandas, [x, x.assign(city=x.city.where(x.index != 2))])
            ),
            "row 203 of column 'city' is missing",
        ),
    ],
)
def test_data_that_does_not_fit_names_the_cause(name, change, message):
    case = Case(name)
    with pytest.raises(OrtboostError, match=message):
        Forest(case.files[0]).predict(change(case.rows))


def test_a_trainers_file_needs_no_onnx_and_pandas_no_pyarrow():
    case = Case("xgboost_categories")
    rows = case.rows.dropna()[:3]
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "pyarrow", "xgboost", "sklearn"]))
import ortboost, pandas
table = pandas.DataFrame({rows.to_dict("list")}).astype({{"city": "string", "plan": "category"}})
print(ortboost.Forest(sys.argv[1]).predict(table).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", code, case.files[0]], text=True)
    assert printed.strip() == str(case.expected["prediction"][rows.index].tolist())
