"""Rare layouts and values give the trainers' own answers, and rare events harm no process."""

import _thread
import random
import signal
import subprocess
import sys
import threading
import time
from decimal import Decimal
from functools import cache

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.tree import DecisionTreeRegressor

import ortboost
from ortboost import _native

ROWS = 300
RANDOM = np.random.default_rng(0)
# These lengths reach each way of hashing a text, and both forms of Arrow's views.
CITIES = ["A", "Oslo", "Montevideo", "Stratford-upon-Avon", "x" * 12, "x" * 13, "x" * 40, "x" * 70]
CODES = RANDOM.integers(len(CITIES), size=ROWS)
NUMBERS = RANDOM.normal(size=ROWS)
TARGET = RANDOM.normal(size=len(CITIES))[CODES] + NUMBERS / 10
CATBOOST = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def fit(trainer, frame, **lightgbm_parameters):
    if trainer == "catboost":
        estimator = catboost.CatBoostRegressor(8, depth=4, cat_features=["c"], **CATBOOST)
        return estimator.fit(frame, TARGET)
    if trainer == "xgboost":
        estimator = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1)
        return estimator.fit(frame, TARGET)
    options = {"min_data_per_group": 5, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
    return lightgbm.LGBMRegressor(n_estimators=5, **options, **lightgbm_parameters).fit(
        frame, TARGET
    )


def assert_same(answers, expected):
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(answers, expected, rtol=1e-12)


@cache
def city_model(trainer):
    """Return the cities, the forest and the trainer's answers. CatBoost takes no missing city."""
    is_missing = (np.arange(ROWS) % 7 == 3) & (trainer != "catboost")
    cities = [None if gap else CITIES[code] for code, gap in zip(CODES, is_missing, strict=True)]
    frame = pd.DataFrame({"c": pd.Categorical(cities), "x": NUMBERS})
    estimator = fit(trainer, frame)
    return cities, ortboost.Forest(estimator, threads=2), estimator.predict(frame)


def sliced(cities, kind):
    return pa.array(["Lima", None, "Rome", *cities], kind)[3:]


def with_own_dictionaries(cities):
    return pa.chunked_array(
        pa.array(cities[first : first + 11], pa.string()).dictionary_encode()
        for first in range(0, ROWS, 11)
    )


def with_unused_entries(cities):
    entries = [None, *(f"unused {i}" for i in range(2 * ROWS)), *CITIES]
    indices = pa.array(map(entries.index, cities), pa.uint16())
    return pa.DictionaryArray.from_arrays(indices, pa.array(["cut off", *entries])[1:])


LAYOUTS = {
    "sliced": lambda cities: sliced(cities, pa.string()),
    "large": lambda cities: sliced(cities, pa.large_string()),
    "views": lambda cities: sliced(cities, pa.string_view()),
    "a sliced dictionary": lambda cities: sliced(cities, pa.string()).dictionary_encode()[:ROWS],
    "null as an entry": lambda cities: pa.array(cities).dictionary_encode("encode"),
    "a dictionary for each chunk": with_own_dictionaries,
    "more entries than rows": with_unused_entries,
    "polars categories": lambda cities: pl.Series(["Lima", *cities], dtype=pl.Categorical)[1:],
    "polars enum": lambda cities: pl.Series(cities, dtype=pl.Enum(CITIES[::-1])),
    "pandas, reversed twice": lambda cities: pd.Categorical(cities[::-1], CITIES[::-1])[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("trainer", ["catboost", "lightgbm", "xgboost"])
def test_categories_in_any_layout(trainer, layout):
    cities, forest, expected = city_model(trainer)
    column = LAYOUTS[layout](cities)
    assert_same(forest.predict({"c": column, "x": NUMBERS}), expected)
    assert forest.predict({"c": column[:0], "x": NUMBERS[:0]}).shape == (0,)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(8, dtype=np.uint64) * 2**61 + 1,
        np.arange(-4, 4) * 2**60 + 1,
        np.arange(8) % 2 == 0,
    ],
    ids=["uint64", "int64", "bool"],
)
def test_catboosts_categories_that_are_no_text(values):
    frame = pd.DataFrame({"c": values[CODES], "x": NUMBERS})
    estimator = fit("catboost", frame)
    forest, expected = ortboost.Forest(estimator), estimator.predict(frame)
    for table in (frame, pa.table(frame), frame.astype(object), frame.to_dict("list")):
        assert_same(forest.predict(table), expected)
    assert_same([forest.predict(row)[0] for row in frame.to_dict("records")], expected)


@pytest.mark.parametrize("scale", [0, 10, 18, 28])
def test_a_decimal_of_many_places_is_its_category(scale):
    """Spark gives decimals 18 places unless it is told otherwise."""
    identifiers = np.random.default_rng(1).integers(-(10**9), 10**9, 40)
    identifiers = identifiers[CODES + len(CITIES) * (np.arange(ROWS) % 5)]
    frame = pd.DataFrame({"c": pd.Categorical(identifiers), "x": NUMBERS})
    estimator = fit("xgboost", frame)
    decimals = pa.array(map(Decimal, identifiers.tolist()), pa.decimal128(38, scale))
    answers = ortboost.Forest(estimator).predict({"c": decimals, "x": NUMBERS})
    assert_same(answers, estimator.predict(frame))


@pytest.mark.parametrize("scale", [-3, 0, 2, 18, 22, 23, 38])
def test_a_decimal_of_any_size_is_its_nearest_float(scale):
    draw = random.Random(scale)
    integers = [
        draw.randrange(-(10**digits), 10**digits)
        for digits in range(13 if scale < 0 else 38)
        for _ in range(20)
    ]
    # These lie halfway between two floats, and just beside that.
    tie = (2**53 + 1) * 10 ** min(max(scale, 0), 18)
    integers += [tie - 1, tie, tie + 1] if scale >= 0 else []
    decimals = [Decimal(f"{integer}e{-scale}") for integer in integers]
    column = pa.array([None] * 11 + decimals, pa.decimal128(38, scale))[10:]
    table = _native.Table(_native.read_arrow(column)[1])
    assert table.cells(0) == [None, *map(float, decimals)]


def test_large_integers_reach_onnx_runtimes_nodes_as_they_are():
    values = [2**64 - 1, 2**63, 5]
    table = _native.Table([np.array(values, np.uint64), values])
    assert table.cells(0) == table.cells(1) == values


def test_an_error_gives_all_digits_of_an_unknown_category():
    frame = pd.DataFrame({"c": pd.Categorical(CODES + 123_456_000), "x": NUMBERS})
    forest = ortboost.Forest(fit("xgboost", frame))
    for unknown in (123_456_789, 2**64 - 1, 123_456_001.5):
        with pytest.raises(ValueError, match=f"holds the number {unknown}, which is none"):
            forest.predict({"c": unknown, "x": 0})


def test_an_arrow_table_without_rows_still_tells_its_category_columns():
    """LightGBM's file does not tell which column has ordered categories."""
    cities = pd.Categorical.from_codes(CODES, CITIES, ordered=True)
    frame = pd.DataFrame({"c": cities, "x": NUMBERS})
    forest = ortboost.Forest(fit("lightgbm", frame))
    assert forest.predict(pa.Table.from_batches([], pa.table(frame).schema)).shape == (0,)


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
@pytest.mark.parametrize("declared", ["auto", ["c"], "name:c", [0]], ids=str)
def test_lightgbm_saves_the_parameter_for_categories_as_it_was_given(declared):
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(CODES, CITIES), "x": NUMBERS})
    estimator = fit("lightgbm", frame, categorical_feature=declared)
    assert_same(ortboost.Forest(estimator).predict(frame), estimator.predict(frame))


@pytest.mark.parametrize(
    "estimator",
    [
        catboost.CatBoostRegressor(4, **CATBOOST),
        xgboost.XGBRegressor(n_estimators=2, n_jobs=1),
        DecisionTreeRegressor(max_depth=4),
    ],
    ids=["catboost", "xgboost", "scikit-learn"],
)
def test_a_column_whose_name_is_empty(estimator):
    """That is what polars and PyArrow call the index in a CSV file from pandas."""
    frame = pd.DataFrame({"": CODES * 1.0, "x": NUMBERS})
    forest = ortboost.Forest(estimator.fit(frame, TARGET))
    assert_same(forest.predict(frame[["x", ""]]), estimator.predict(frame))
    with pytest.raises(ValueError, match="there is no column ''"):
        forest.predict(frame[["x"]])


def test_an_interrupt_during_a_run_is_raised(request):
    # A shell's background job starts with interrupts ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    # Its labels come as a column, so the graph goes on after the trees.
    estimator = catboost.CatBoostClassifier(30, depth=4, **CATBOOST).fit(NUMBERS[:, None], CODES)
    session = ortboost.InferenceSession(ortboost.convert(estimator).SerializeToString())
    feeds = {"X": np.zeros((100_000, 1), np.float32)}

    def run_until_interrupted():
        threading.Timer(0.02, _thread.interrupt_main).start()
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            session.run(None, feeds)

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()


SERVER = """
import sys, threading
import numpy as np, ortboost

forest = ortboost.Forest(sys.argv[1], threads=2)
session = ortboost.InferenceSession(sys.argv[2])
rows = np.zeros((5000, 2))[:, :1]

def serve(call, has_served):
    while True:
        call(rows)
        has_served.set()

for call in (forest.predict, forest.shap_values, lambda x: session.run(None, {"X": x})):
    has_served = threading.Event()
    threading.Thread(target=serve, args=(call, has_served), daemon=True).start()
    has_served.wait()
"""


def test_python_can_exit_while_a_daemon_thread_predicts(tmp_path):
    saved, converted = tmp_path / "model.txt", tmp_path / "model.onnx"
    fit("lightgbm", NUMBERS[:, None]).booster_.save_model(saved)
    converted.write_bytes(ortboost.convert(saved).SerializeToString())
    command = [sys.executable, "-c", SERVER, saved, converted]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
