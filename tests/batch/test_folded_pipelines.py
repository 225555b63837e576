"""Scoring an exported pipeline, whose steps are folded and whose trees then read the columns."""

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import echo, write

import ortboost
from ortboost._inputs.user_data import read_samples
from ortboost._tables import casting
from ortboost.batch import Scorer

pytestmark = pytest.mark.filterwarnings("error")
TYPES = [
    ("city", StringTensorType([None, 1])),
    ("plan", StringTensorType([None, 1])),
    ("shop", Int64TensorType([None, 1])),
    ("age", FloatTensorType([None, 1])),
]


@pytest.fixture(scope="module")
def case():
    """An export, rows with nulls and a category column, and the trainer's answers for those."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "city": pd.Series(
                rng.choice(np.array(["Ely", "Oslo", np.nan], object), 200), dtype=object
            ),
            "plan": pd.Series(rng.choice(["free", "paid", "paid", "?"], 200), dtype=object),
            "shop": rng.choice([101, 205, 310], 200),
            "age": rng.integers(20, 60, 200).astype(np.float32),
        }
    )
    y = rows.city.isna() + 2 * (rows.plan != "free") + 4 * (rows.shop == 205) + 8 * (rows.age > 40)
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (make_pipeline(imputer, OneHotEncoder()), ["plan"]),
        (OneHotEncoder(), ["shop"]),
        (StandardScaler(), ["age"]),
        sparse_threshold=0,
    )
    pipeline = make_pipeline(steps, DecisionTreeRegressor(random_state=0)).fit(rows, y)
    table = pa.table(
        rows.assign(plan=rows.plan.mask(rows.plan == "?")).astype({"shop": "category"})
    )
    return convert_sklearn(pipeline, "pipeline", TYPES), table, pipeline.predict(rows).tolist()


def test_nulls_and_categories_mean_the_same_before_and_after_folding(case, monkeypatch):
    model, table, expected = case
    folded = ortboost.rewrite(model)
    assert "OneHotEncoder" not in {node.op_type for node in folded.graph.node}
    assert Scorer(ortboost.restore(folded))(table).column(0).to_pylist() == expected
    monkeypatch.delattr(casting, "to_array")  # No column may become rows.
    for form in (model, folded, ortboost.rewrite(folded)):
        assert Scorer(form)(table).column(0).to_pylist() == expected


def test_optimize_keeps_what_the_encoders_told(case, command, scores):
    model, table, expected = case
    onnx.save(model, "export.onnx")
    write("rows.parquet", table)
    assert "folded" in command("optimize", "export.onnx", "-o", "model.onnx", "--data=rows.parquet")
    assert scores("rows.parquet") == {"variable": expected}


def test_the_nulls_of_a_table_in_memory_are_fed_as_those_of_a_file(case):
    model, table, expected = case
    for rows in (table, table.to_pandas()):
        samples = read_samples(model, rows)
        assert set(samples.arrays["city"].ravel()) == {"Ely", "Oslo", "nan"}
        (found,) = ortboost.InferenceSession(model).run(None, samples.arrays)
        assert found.ravel().tolist() == expected


def test_no_rows_pass_a_stack_whose_encoder_stays_on_onnx_runtime():
    rows = pd.DataFrame({"city": ["Ely", "Oslo", "Lima"] * 10, "age": np.arange(30, dtype="f4")})
    steps = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"]))
    stack = StackingClassifier([("tree", DecisionTreeClassifier())], cv=2, passthrough=True)
    pipeline = make_pipeline(steps, stack).fit(rows, rows.city == "Ely")
    model = convert_sklearn(pipeline, "stack", TYPES[::3], options={id(stack): {"zipmap": False}})
    forest, scorer = ortboost.Forest(model), Scorer(model)
    assert forest.predict(rows[:0]).shape == (0,)
    assert forest.predict_proba(rows[:0]).shape == (0, 2)
    assert scorer(pa.table(rows)[:0]).schema == scorer(rows).schema


def test_an_unknown_category_is_named_with_its_row_in_the_file(case, scores):
    model, table, _ = case
    onnx.save(model, "model.onnx")
    rows = table.take(np.zeros(70_000, int)).set_column(2, "shop", [[101] * 69_999 + [7]])
    write("rows.parquet", rows)
    with pytest.raises(ValueError, match="row 70,000 of column 'shop' holds the number 7"):
        scores("rows.parquet")


@pytest.mark.parametrize("value", ["{", "7", '[["city", 0]]', '[["city", "0", "nan"]]'])
def test_damaged_metadata_is_refused(case, value):
    folded = ortboost.rewrite(case[0])
    onnx.helper.set_model_props(folded, {"ortboost.encoded_columns": value})
    with pytest.raises(ValueError, match="is not a JSON list"):
        Scorer(folded)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
def test_any_form_of_text_feeds_the_trees_and_other_nodes(case, kind):
    model, table, expected = case
    is_whole = table["city"].is_valid().to_numpy() & table["plan"].is_valid().to_numpy()
    table = table.filter(is_whole)
    cities = pa.array(table["city"].to_pylist(), kind)
    scores = Scorer(model)(table.set_column(0, "city", cities))
    assert scores.column(0).to_pylist() == np.array(expected)[is_whole].tolist()
    assert Scorer(echo("string[N, 1]"))({"x": cities})["y"].to_pylist() == cities.to_pylist()
