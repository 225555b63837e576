"""`predict --explain` and `ortboost explain`."""

import json
import pickle
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from converted import estimators
from trainer_corpus import Case
from tree_corpus import Case as ExportCase

import ortboost
from ortboost import Forest, OrtboostError
from ortboost._jobs import ranking
from ortboost.batch import Scorer, _explaining

BINARY = Case("xgboost_binary")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_explaining, "_VALUES_AT_ONCE", 900)
    monkeypatch.setattr(ranking, "_VALUES_AT_ONCE", 900)


def assert_reasons(results, values, names, count, prefix="reason_"):
    """`values` are those of the output that is explained, with the expected value last."""
    for row, own in zip(results.to_dict("records"), values[:, :-1], strict=True):
        expected = sorted(zip(names, own, strict=True), key=lambda pair: -abs(pair[1]))[:count]
        ranks = range(1, count + 1)
        assert [(row[f"{prefix}{i}"], row[f"{prefix}{i}_shap"]) for i in ranks] == expected


@pytest.mark.parametrize("name", ["xgboost_binary", "catboost_ctr"])
def test_predict_adds_the_strongest_features(name, command):
    case = Case(name)
    case.rows.assign(id=range(200)).iloc[:, ::-1].to_parquet("rows.parquet")
    command("predict", case.files[0], "rows.parquet", "-oout.parquet", "--keep=id", "--explain=2")
    results = pd.read_parquet("out.parquet")
    assert list(results)[-4:] == ["reason_1", "reason_1_shap", "reason_2", "reason_2_shap"]
    values = Forest(case.files[0]).shap_values(case.rows)
    assert values.shape[1] == 1
    assert_reasons(results, values[:, 0], case.rows.columns, 2)


def score(model, rows, **options):
    return pickle.loads(pickle.dumps(Scorer(model, **options)))(pa.table(rows)).to_pandas()


def test_several_classes_explain_the_predicted_one():
    fitted, rows = estimators()["sklearn_forest"]
    winners = fitted.predict_proba(rows).argmax(axis=1)
    values = Forest(fitted).shap_values(rows)[np.arange(len(rows)), winners]
    assert len(set(winners)) == 3
    assert_reasons(score(fitted, rows, explain=3), values, rows.columns, 3)


def test_two_classes_explain_the_second_and_a_dropped_column_is_no_reason():
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline

    rows, kept = BINARY.rows, ["income", "visits"]
    steps = make_column_transformer(("passthrough", kept)), RandomForestClassifier(3, max_depth=3)
    fitted = make_pipeline(*steps).fit(rows, rows.visits > 3)
    results = score(fitted, rows[kept], explain=9)
    assert "reason_3" not in results
    assert_reasons(results, Forest(fitted).shap_values(rows)[:, 1, [1, 3, 5]], kept, 2)


def test_each_target_gets_reasons_of_its_own():
    case = Case("xgboost_targets")
    results, values = score(case.files[0], case.rows, explain=1), Forest(case.files[0]).shap_values
    for target in range(2):
        own = values(case.rows)[:, target]
        assert_reasons(results, own, case.rows.columns, 1, f"output_{target}_reason_")
    assert list(score(case.files[0], case.rows[:0], explain=1)) == list(results)


def test_the_outputs_of_a_file_become_columns():
    model = ortboost.convert(BINARY.files[0], outputs=["shap_values", "leaves"])
    results, forest = score(model, BINARY.rows), Forest(model)
    assert (results.filter(like="leaves_") == forest.apply(BINARY.rows)).all(axis=None)
    assert (results.shap_values_0_5 == forest.shap_values(BINARY.rows)[:, 0, 5]).all()


def test_a_model_without_values_is_refused_before_anything_is_written(command):
    shutil.copy(ExportCase("xgboost_binary").model, "export.onnx")
    np.savetxt("export.csv", *ExportCase("xgboost_binary").feeds.values(), delimiter=",")
    BINARY.rows.to_parquet("rows.parquet")
    for model, data, reason in (
        ("export.onnx", "export.csv", "the trainer's own file"),
        (Case("lightgbm_linear").files[0], "rows.parquet", "linear leaves"),
    ):
        with pytest.raises(OrtboostError, match=reason):
            command("predict", model, data, "-oout.csv", "--explain=1")
        with pytest.raises(OrtboostError, match=reason):
            command("explain", model, data)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("data", ["rows.parquet", "rows.csv", "rows.npy"])
def test_explain_ranks_by_the_mean_over_all_rows(data, command):
    case = Case("lightgbm_multiclass")
    case.rows.assign(id=1).to_parquet("rows.parquet")
    case.rows.to_csv("rows.csv", index=False)
    np.save("rows.npy", case.rows.to_numpy())
    values = Forest(case.files[0]).shap_values(case.rows)
    means = pd.DataFrame(np.abs(values).mean(axis=0).T[:-1], case.rows.columns)
    order = means.sum(axis=1).sort_values(ascending=False)

    report = json.loads(command("explain", case.files[0], data, "--json"))
    assert (report["rows"], report["outputs"]) == (200, ["0", "1", "2"])
    assert report["expected_values"] == values[0, :, -1].tolist()
    found = pd.DataFrame(report["features"])
    assert found.name.tolist() == order.index.tolist()
    np.testing.assert_allclose(found.mean_absolute_value, order, 1e-12)
    np.testing.assert_allclose(found.by_output.tolist(), means.loc[order.index], 1e-12)

    printed = command("explain", case.files[0], data, "--top=2")
    assert re.findall(r"(?m)^ (\w+) +\d", printed) == order.index[:2].tolist()


def test_the_plot_keeps_names_as_text(command):
    from sklearn.tree import DecisionTreeClassifier

    rows = BINARY.rows.rename(columns={"age": "$a^$ [bold]"})
    labels = np.array(["$x^$", "_b", "c"])[np.arange(200) % 3]
    onnx.save(ortboost.convert(DecisionTreeClassifier().fit(rows, labels)), "model.onnx")
    rows.to_parquet("rows.parquet")
    assert "$a^$ [bold]" in command("explain", "model.onnx", "rows.parquet", "--plot=a.svg")
    texts = {"".join(e.itertext()) for e in ElementTree.parse("a.svg").findall(".//{*}text")}
    assert {*rows.columns, *labels} <= texts


def test_explain_names_a_bad_cell_and_refuses_no_rows(command):
    case = Case("xgboost_categories")
    rows = case.rows.copy()
    rows.loc[150, "city"] = "Atlantis"
    rows.to_parquet("rows.parquet")
    with pytest.raises(OrtboostError, match=r"row 151 .*Atlantis"):
        command("explain", case.files[0], "rows.parquet")
    rows[:0].to_parquet("rows.parquet")
    with pytest.raises(OrtboostError, match="has no rows"):
        command("explain", case.files[0], "rows.parquet")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_the_guide_runs(command, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    page = (Path(__file__).parents[2] / "docs/guide/explaining.md").read_text(encoding="utf-8")
    shutil.copy(BINARY.files[0], "model.json")
    BINARY.rows.assign(id=range(200)).to_parquet("rows.parquet")
    lines = re.findall(r"(?m)^ortboost (.*)", "".join(re.findall(r"(?s)```sh\n(.*?)```", page)))
    assert len(lines) >= 3
    for line in lines:
        command(*shlex.split(line, comments=True))
    names = {"table": BINARY.rows}
    for block in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(block, names)
