import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from onnx import helper
from tables import REGRESSOR, echo, numbered_rows, parse
from tree_corpus import INDEX, Case, outputs
from tree_models import model_of, regressor_node

import ortboost
from ortboost import _passes
from ortboost._tables import casting
from ortboost.batch import Scorer, _column_trees, _exported

EXPORTED = [name for name in INDEX if name.startswith(("sklearn", "xgboost", "lightgbm", "cat"))]
PAIR = parse("""pair (float[N, 1] a, int64[N] b) => (float[N, 1] x, int64[N] y) {
    x = Identity(a)  y = Identity(b) }""")


def as_batch(feeds):
    if len(feeds) > 1:
        return pa.record_batch({name: feeds[name].ravel() for name in reversed(feeds)})
    (x,) = feeds.values()
    return pa.record_batch({f"f{i}": column for i, column in enumerate(x.T)})


def score(model, data, **options):
    return Scorer(model, **options)(pa.record_batch(data)).to_pydict()


@pytest.mark.filterwarnings("ignore:ONNX Runtime .* misreads")
@pytest.mark.parametrize("name", EXPORTED)
def test_exported_models_give_the_sessions_bits_in_the_same_columns_once_rewritten(name):
    case = Case(name)
    batch, scorer = as_batch(case.feeds), Scorer(case.model)
    results = scorer(batch)
    expected = [
        column
        for output, value in outputs(ortboost.InferenceSession(case.model), case.feeds).items()
        if not output.endswith(".keys")
        for column in (value.swapaxes(0, 1) if value.ndim == 3 else value).reshape(len(batch), -1).T
    ]
    for found, wanted in zip(results.columns, expected, strict=True):
        assert found.equals(pa.array(wanted))
    assert Scorer(ortboost.rewrite(case.model))(batch).equals(results)
    assert scorer(batch[:0]).equals(results[:0])


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [[1, 2, 3], ["high", "low", "mid"]])
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "BaggingClassifier"])
def test_columns_are_named_after_the_classes(kind, classes, zipmap):
    import sklearn.ensemble
    from skl2onnx import to_onnx

    x = np.arange(60, dtype=np.float32)[:, None]
    trained = getattr(sklearn.ensemble, kind)(n_estimators=2, random_state=0)
    trained.fit(x, np.repeat(classes, 20))
    model = to_onnx(trained, x, options={"zipmap": zipmap}, target_opset=17)
    label, probability = (output.name for output in model.graph.output)
    expected = {label: classes[2:]} | {f"{probability}_{c}": [c == classes[2]] for c in classes}
    assert score(model, {"f": [59]}) == score(ortboost.rewrite(model), {"f": [59]}) == expected


def test_kept_columns_are_features_only_when_named():
    data = {"id": ["007"], "a": [1], "b": [2]}
    assert score(echo("float[N, 2]"), data, keep="id") == {"id": ["007"], "y_0": [1], "y_1": [2]}
    listed = score(echo("float[N, 2]"), data, keep=["a"], columns=["b", "a"])
    assert listed == {"a": [1], "y_0": [2], "y_1": [1]}
    assert score(PAIR, data, keep=["b"]) == {"b": [2], "x": [1], "y": [2]}
    assert score(PAIR, data, columns=["b", "a"]) == {"x": [2], "y": [1]}


def test_an_output_gives_way_to_a_kept_column_of_its_name():
    assert score(echo("float[N]"), {"y": [5], "x": [1]}, keep="y") == {"y": [5], "predicted_y": [1]}


def test_an_exact_name_wins_over_another_case():
    assert score(PAIR, {"A": [1], "a": [2], " B ": [3]}) == {"x": [2], "y": [3]}


@pytest.mark.parametrize(
    ("declaration", "cells", "expected"),
    [
        ("float[N]", [" 1e3", "", None, "TRUE", "-inf"], [1000, np.nan, np.nan, 1, -np.inf]),
        ("float[N]", [2**24 + 1, None], [2**24, np.nan]),
        ("float[N]", [True, None], [1, np.nan]),
        ("float[N]", [None], [np.nan]),
        ("double[N]", [Decimal("0.3"), Decimal("1234.567")], [0.3, 1234.567]),
        ("float16[N]", [0.1], [np.float16(0.1)]),
        ("int64[N]", ["9007199254740993", "12.0", "+3"], [2**53 + 1, 12, 3]),
        ("int32[N]", [12.0], [12]),
        ("string[N, 1]", pa.array(["007", None]).dictionary_encode(), ["007", ""]),
        ("float[2, 1]", [1, 2, 3, 4, 5], [1, 2, 3, 4, 5]),
    ],
)
def test_cells_reach_the_model(declaration, cells, expected):
    np.testing.assert_array_equal(score(echo(declaration), {"x": cells})["y"], expected)


SPARK_VECTORS = [
    {"type": 0, "size": 4, "indices": [1, 3], "values": [2.0, 4.0]},
    {"type": 1, "size": None, "indices": None, "values": [5.0, 6.0, 7.0, 0.0]},
    {"type": 0, "size": 4, "indices": [], "values": []},
]
MATRIX = np.array([[0, 2, 0, 4], [5, 6, 7, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    "column",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(MATRIX),
        pa.FixedShapeTensorArray.from_numpy_ndarray(MATRIX.reshape(3, 2, 2)),
        pa.array(SPARK_VECTORS),
    ],
    ids=["tensor", "matrix tensor", "Spark"],
)
def test_a_column_of_tensors_or_spark_vectors_fills_an_input(column):
    for first in (0, 1):
        found = score(echo("float[N, 4]"), {"features": column[first:]})
        np.testing.assert_array_equal(list(found.values()), MATRIX[first:].T)


@pytest.mark.filterwarnings("error")
def test_a_dataframe_or_a_dictionary_is_scored_as_a_table():
    scorer, columns = Scorer(echo("float[N, 2]"), keep="id"), {"a": [1, 3], "b": [2.0, 4.0]}
    expected = {"id": [5, 7], "y_0": [1, 3], "y_1": [2, 4]}
    for data in (
        columns | {"id": [5, 7]},
        pd.DataFrame(columns | {"id": [5, 7]}, index=["p", "q"]),
        pd.DataFrame(columns, index=pd.Index([5, 7], name="id")),
        pd.DataFrame(columns, index=pd.RangeIndex(5, 9, 2, name="id")),
    ):
        assert scorer(data).to_pydict() == expected
    with pytest.raises(ValueError, match="cannot make a table of this ndarray"):
        scorer(MATRIX)
    with pytest.raises(ValueError, match=r"cannot make a table of this DataFrame: .*column a"):
        scorer(pd.DataFrame({"a": [1, "x"]}))


def test_a_category_may_grow_from_chunk_to_chunk():
    shops = [f"shop {number}" for number in range(200)]
    kind = pa.dictionary(pa.int8(), pa.string())
    chunks = [pa.array(part).dictionary_encode().cast(kind) for part in (shops[:100], shops[100:])]
    table = pa.table({"shop": pa.chunked_array(chunks), "x": range(200)})
    assert Scorer(echo("float[N]"), keep="shop")(table)["shop"].to_pylist() == shops


def test_a_column_of_lists_fills_an_input():
    found = score(echo("float[N, 2, 2]"), {"other": [0], "x": [[1, 2, 3, 4]]})
    assert found == {"y_0_0": [1], "y_0_1": [2], "y_1_0": [3], "y_1_1": [4]}


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (PAIR, {"a": [1]}, "there is no column 'b'; the columns are 'a'"),
        (PAIR, {"a": [1], "B": [1], "b ": [1]}, "2 columns are called 'b'"),
        (PAIR, {"a": [1, 1], "b": [1, None]}, "row 2 of column 'b' is empty"),
        (PAIR, {"a": [1, 1], "b": [1, 1.5]}, "row 2 of column 'b' holds '1.5', which is not a who"),
        (PAIR, {"a": ["1", "", "n/a", "?"], "b": [1] * 4}, "row 3 of column 'a' holds 'n/a'"),
        (PAIR, {"a": pa.array([1], pa.date32()), "b": [1]}, "column 'a' holds date32"),
        (echo("float[N, 2]"), {"id": [1], "a": [1], "b": [1]}, "takes 2 columns, but 3 would"),
        (echo("float[N, 2]"), {"x": [[1, 2], [3]]}, "row 2 of column 'x' has 1 values, not 2"),
        (echo("string[N]"), {"x": [1.5]}, "column 'x' holds double, but the model takes text"),
        (echo("float"), {"x": [1]}, "the input 'x' is a scalar"),
        (
            parse("total (float[N] x) => (float[1] y) { y = ReduceSum(x) }"),
            {"x": [1, 2]},
            "the output 'y' has the shape .1. for 2 rows",
        ),
    ],
)
def test_bad_input_names_the_cause(model, data, message):
    with pytest.raises(ValueError, match=message):
        score(model, data)


@pytest.mark.parametrize(
    "name", ["lightgbm_binary", "sklearn_forest_double_input", "sklearn_isolation_forest"]
)
@pytest.mark.filterwarnings("ignore:ONNX Runtime .* misreads")
def test_columns_that_only_trees_read_never_become_rows(name, monkeypatch):
    case = Case(name)
    expected = Scorer(case.model)(batch := as_batch(case.feeds))
    monkeypatch.delattr(casting, "to_array")
    assert Scorer(case.model)(batch).equals(expected)


def test_an_input_that_trees_and_other_nodes_read_feeds_both():
    model = model_of(regressor_node(output="tree"), helper.make_node("Add", ["tree", "x"], ["y"]))
    assert score(model, {"a": [0, 10, None]}) == {"y": pytest.approx([1, 12, np.nan], nan_ok=True)}


def test_a_model_that_cannot_be_rewritten_is_scored_as_it_is(monkeypatch):
    def fail(*_):
        raise KeyError("a fault in a pass")

    monkeypatch.setattr(_passes, "apply", fail)
    with pytest.warns(UserWarning, match="at ONNX Runtime's own speed"):
        assert score(model_of(regressor_node()), {"a": [0, 1]}) == {"y": [1, 2]}


def test_copies_carry_the_model_and_open_it_once_in_a_process(tmp_path, monkeypatch):
    opened = []

    def counting(model, inputs, threads):
        opened.append(threads)
        return _column_trees.take_out_trees(model, inputs, threads)

    monkeypatch.setattr(_exported, "take_out_trees", counting)
    (path := tmp_path / "model.onnx").write_bytes(REGRESSOR.model.read_bytes())
    scorer = Scorer(path, keep="id", threads=2)
    path.unlink()
    table, answers = numbered_rows(50)
    for _ in range(3):
        scorer = pickle.loads(pickle.dumps(scorer))
        results = scorer(pa.concat_tables([table[:20], table[20:]]))
        np.testing.assert_array_equal(results.column(1), answers)
    assert isinstance(results, pa.Table)
    assert opened == [2]
