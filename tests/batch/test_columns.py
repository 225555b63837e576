"""Which columns feed a model, and what a model knows about them."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from onnx import TensorProto, helper
from tables import echo, parse, write
from tree_models import model_of, regressor_node

import ortboost
from ortboost import _columns
from ortboost._onnx.column_names import stored_columns
from ortboost.batch import Scorer

pytestmark = pytest.mark.filterwarnings("error")
IN_ORDER = {"y_0": [1], "y_1": [2], "y_2": [3]}


@pytest.fixture
def named(command):
    """model.onnx has nothing to gain, and stores the names a, b and c."""
    onnx.save(echo("float[N, 3]"), "plain.onnx")
    printed = command("optimize", "plain.onnx", "-o", "model.onnx", "--columns=a,b,c")
    assert "Stored the names of the columns: 'a', 'b', 'c'." in printed


def test_stored_names_are_matched_in_any_order_among_other_columns(named, scores, command):
    data = {"id": [9], "C": [3], "b": [2], "a": [1]}
    write("rows.parquet", data)
    assert scores("rows.parquet") == IN_ORDER
    assert Scorer("model.onnx")(data).to_pydict() == IN_ORDER
    assert scores("rows.parquet", "--keep=b") == {"b": [2]} | IN_ORDER
    assert scores("rows.parquet", "--columns=c,b,id") == {"y_0": [3], "y_1": [2], "y_2": [9]}
    report = json.loads(command("predict", "model.onnx", "rows.parquet", "-oo.csv", "--json"))
    assert (report["features"], report["features_by"]) == (["a", "b", "C"], "name")


def test_one_error_names_every_missing_column(named, scores):
    write("rows.parquet", {"id": [9], "b": [2], "other": [1]})
    with pytest.raises(ValueError, match="there are no columns 'key', 'a', 'c'; the columns are"):
        scores("rows.parquet", "--keep=key")
    wanted = [f"f{number}" for number in range(30)]
    with pytest.raises(ValueError, match=", ".join(map(repr, wanted))):
        scores("rows.parquet", "--columns", ",".join(wanted))


def test_data_with_none_of_the_names_goes_by_position(named, scores):
    Path("bare.csv").write_text("1,2,3\n")
    pd.DataFrame([[1, 2, 3]]).rename(columns=str).to_parquet("bare.parquet")
    assert scores("bare.csv") == scores("bare.parquet") == IN_ORDER
    write("other.parquet", {"p": [1], "q": [2], "r": [3]})
    with pytest.warns(UserWarning, match="none of the model's columns.*position: 'p', 'q', 'r'"):
        assert scores("other.parquet") == IN_ORDER


def test_the_stored_format_is_a_json_list_that_outlives_rewriting():
    model = model_of(regressor_node())
    assert stored_columns(model) is None
    for names in (["old"], ["a, b", "é"]):
        stored_columns(model, store=names)
    assert [(e.key, e.value) for e in model.metadata_props] == [
        ("ortboost.columns", '["a, b", "\\u00e9"]')
    ]
    assert stored_columns(ortboost.restore(ortboost.rewrite(model))) == ["a, b", "é"]
    model.metadata_props[0].value = "a,b"
    with pytest.raises(ValueError, match="is not a JSON list of column names"):
        Scorer(model)


def test_optimize_stores_only_names_that_fit_the_model(command):
    onnx.save(echo("float[N, 3]"), "m.onnx")
    with pytest.raises(ValueError, match="takes 3 columns, but --columns names 2"):
        command("optimize", "m.onnx", "-o", "out.onnx", "--columns=a,b")
    write("rows.parquet", {"v": [[1, 2, 3]]})
    command("optimize", "m.onnx", "-o", "out.onnx", "--columns=v", "--data=rows.parquet")
    assert stored_columns(onnx.load("out.onnx")) == ["v"]


def test_each_name_is_looked_at_a_few_times_and_only_for_the_first_batch(monkeypatch):
    looks = []
    monkeypatch.setattr(_columns, "_plain", lambda name: looks.append(name) or name)
    names = [f"f{number}" for number in range(1000)]
    scorer = Scorer(echo("float[N, 1000]"), columns=names)
    batch = pa.record_batch({name: [float(name[1:])] for name in reversed(names)})
    for _ in range(5):
        assert scorer(batch)["y_7"].to_pylist() == [7]
    assert len(looks) < 5 * len(names)


def test_a_category_column_that_goes_straight_to_trees_gets_a_warning(scores):
    onnx.save(model_of(regressor_node(), shape=[None, 2]), "model.onnx")
    frame = pd.DataFrame({"price": [1.0, 2.0], "shop": pd.Categorical([101, 205])})
    frame.to_parquet("rows.parquet")
    for score in (lambda: scores("rows.parquet"), lambda: Scorer("model.onnx")(frame)):
        with pytest.warns(
            UserWarning, match="column 'shop' .*the trainer's own model file"
        ) as seen:
            score()
        assert len(seen) == 1
    encoder = helper.make_node(
        "LabelEncoder", ["x"], ["e"], domain="ai.onnx.ml", keys_int64s=[101], values_floats=[0.0]
    )
    encoded = model_of(
        encoder, regressor_node(source="e"), shape=[None, 1], x_type=TensorProto.INT64
    )
    assert Scorer(encoded)(frame[["shop"]])["y"].to_pylist() == [1, 1]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("steps", "missing"),
    [("one-hot", np.nan), ("one-hot", None), ("ordinal", np.nan), ("imputer", "?")],
)
def test_a_null_text_is_fed_as_the_model_spells_it(steps, missing):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
    from sklearn.tree import DecisionTreeRegressor

    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoders = {
        "one-hot": one_hot,
        "ordinal": OrdinalEncoder(encoded_missing_value=9),
        "imputer": make_pipeline(SimpleImputer(missing_values="?", strategy="constant"), one_hot),
    }
    columns = {"kind": ["k"] * 4, "city": ["Oslo", "Rome", "Bern", missing]}
    frame, answers = pd.DataFrame(columns, dtype=object), [0, 0, 0, 1]
    trained = make_pipeline(
        make_column_transformer((encoders[steps], list(columns))), DecisionTreeRegressor()
    ).fit(frame, answers)
    model = to_onnx(
        trained, initial_types=[(name, StringTensorType([None, 1])) for name in columns]
    )
    columns["city"][-1] = None
    assert Scorer(model)(columns)["variable"].to_pylist() == answers
    forest = ortboost.Forest(model)
    matrix = np.array(list(columns.values()), object).T
    for each in (forest, pickle.loads(pickle.dumps(forest))):
        for rows in (columns, pd.DataFrame(columns), pa.table(columns), matrix):
            assert each.predict(rows).ravel().tolist() == answers
        assert each.predict({"kind": "k", "city": None}).item() == 1


def with_a_label_as_ml_net_has_it():
    return parse("""
        g (float[N, 2] Features, float[N, 1] Label, string[N, 1] Note)
            => (float[N, 1] Label_out, float[N, 1] Score) <int64[1] last = {1}> {
            copy = Identity(Label)  Label_out = Identity(copy)  Score = ReduceSum(Features, last) }
    """)


def test_an_input_that_no_score_needs_is_optional(scores, command):
    onnx.save(with_a_label_as_ml_net_has_it(), "model.onnx")
    write("rows.parquet", {"a": [1], "b": [2]})
    write("labelled.parquet", {"a": [1], "Label": [7], "b": [2], "Note": ["n"]})
    assert scores("rows.parquet") == scores("rows.parquet", "--columns=b,a") == {"Score": [3]}
    for options in ([], ["--columns=a,b"], ["--columns=a,b,Label,Note"]):
        assert scores("labelled.parquet", *options) == {"Label_out": [7], "Score": [3]}
    np.save("rows.npy", np.ones((3, 2)))
    for data in ("rows.parquet", "rows.npy"):
        command("optimize", "model.onnx", "-o", "fast.onnx", "--data", data)
