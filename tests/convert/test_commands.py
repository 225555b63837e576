"""`optimize`, `Scorer` and the commands on trainers' own models."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from converted import estimators, feeds_of
from trainer_corpus import CASES, Case
from trainers.answers import as_codes
from trainers.make_corpus import NUMBERS, training
from tree_corpus import Case as ExportCase
from tree_corpus import stock

import ortboost
from ortboost import OrtboostError
from ortboost._convert.sources import ConvertOptions, identify
from ortboost._inputs.random_rows import draw_samples
from ortboost._optimize import optimizing
from ortboost._verify import measure, trainers
from ortboost.batch import Scorer

SAVED = [case for case in CASES if case.files and case.name != "xgboost_unicode"]
BINARY = Case("xgboost_binary")


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """Draw few rows, and time each call a few times."""
    monkeypatch.setattr(optimizing, "BATCH_ROWS", 500)
    monkeypatch.setattr(measure, "_TURN_SECONDS", 1e-9)
    monkeypatch.setattr(measure, "_MIN_TURNS", 2)
    monkeypatch.setattr(measure, "_FRESH_ROWS", 2)
    for function in (measure.time_in_turns, measure.time_runners):
        monkeypatch.setattr(function, "__defaults__", (0, *function.__defaults__[1:]))


@pytest.mark.parametrize("case", SAVED, ids=lambda case: case.name)
def test_a_file_is_checked_against_its_trainer(case):
    report = ortboost.optimize(case.files[0], **case.options)
    assert report.status == "optimized", report
    is_of_another_release = case.name.endswith(("3.4.1", "1.6.2", "2.1.4"))
    assert report.check.against.lower().startswith(
        "a plain" if is_of_another_release else case.trainer
    )
    assert ("may misread a file" in str(report)) == is_of_another_release
    assert bool(report.check.doubt) == (case.name == "lightgbm_constant")


@pytest.mark.parametrize(
    "name",
    ["sklearn_boosting", "sklearn_hist_categories", "sklearn_isolation", "pipeline_isotonic"],
)
def test_an_estimator_is_checked_against_itself(name):
    fitted, rows = estimators()[name]
    for report in (
        ortboost.optimize(fitted),
        ortboost.optimize(fitted, rows[rows.columns[::-1]], expect=fitted.predict(rows)),
    ):
        assert (report.status, report.check.against[:12]) == ("optimized", "scikit-learn"), report
        assert all(measurement.before for measurement in report.measurements[:2])


def test_a_live_booster_is_checked_and_left_as_it_was():
    from xgboost import XGBClassifier

    fitted = XGBClassifier(n_estimators=3, n_jobs=2, missing=0).fit(*training(NUMBERS, "classes"))
    report = ortboost.optimize(fitted, dtype="float64")
    assert (report.status, report.check.against[:7]) == ("optimized", "XGBoost")
    assert fitted.n_jobs == 2


def test_a_misread_model_is_not_written(monkeypatch, command):
    load = trainers._LOADERS["xgboost"]
    other = Case("xgboost_logitraw").files[0].read_bytes()
    monkeypatch.setitem(trainers._LOADERS, "xgboost", lambda m, _, c: load(m, other, c))
    with pytest.raises(AssertionError, match=r"(?s)The answers differ in 500 rows.*Nothing was"):
        command("optimize", Case("xgboost_poisson").files[0], "-o", "model.onnx")
    assert not Path("model.onnx").exists()


def test_without_the_trainer_the_plain_walk_checks_and_the_report_says_so(monkeypatch, command):
    monkeypatch.setitem(sys.modules, "catboost", None)
    case = Case("catboost_ctr")
    printed = command("optimize", case.files[0], "-o", "model.onnx")
    for words in ("converted   CatBoost", "against     a plain walk", "not installed", "made-up"):
        assert words in printed
    np.testing.assert_allclose(
        ortboost.Forest("model.onnx").predict_proba(case.rows), case.expected["prediction"], 1e-12
    )
    assert "plain walk" in command("bench", "model.onnx", "-b", 10)


def test_the_drawn_rows_hold_every_category_and_nothing_that_is_refused():
    case = Case("lightgbm_categories")
    drawn = draw_samples(ortboost.convert(case.files[0], **case.options), 500).arrays
    assert set(drawn["plan"].flat) == {"plus", "basic", "pro", "an unknown category", ""}
    assert np.unique(drawn["shop"])[:-1].tolist() == [-3, 5, 12, 40, 700, 701]
    assert np.isnan(drawn["age"]).any()
    assert drawn["age"][~np.isnan(drawn["age"])].mean() > 20  # They lie at its thresholds.


def write_predictions(how, labels, scores):
    if how == "labels.npy":
        np.save(how, labels)
    elif how == "second.csv":
        pd.Series(scores[:, 1]).to_csv(how)
    elif how == "both.csv":
        pd.DataFrame(scores).to_csv(how, index=False)
    elif how == "spaces.txt":
        np.savetxt(how, scores)
    elif how == "labels.csv":
        Path(how).write_text("".join(f"{label}\n" for label in labels))
    elif how == "records.npy":
        np.save(how, np.rec.fromarrays(scores.T))
    elif how == "sparks_vectors":
        vectors = [
            {"type": 1, "size": 2, "indices": np.zeros(0, int), "values": row} for row in scores
        ]
        pd.DataFrame({"probability": vectors}).to_parquet(how)
    else:
        pd.DataFrame({"class": labels, "p": scores[:, 1]}, index=labels).to_parquet(how)


@pytest.mark.parametrize(
    "how",
    [
        "labels.npy",
        "second.csv",
        "both.csv",
        "spaces.txt",
        "labels.csv",
        "mixed.parquet",
        "records.npy",
        "sparks_vectors",
    ],
)
def test_expect_takes_predictions_as_users_save_them(how, command):
    case = Case("catboost_binary")
    labels, scores = case.expected["label"], case.expected["prediction"]
    case.rows.to_csv("rows.csv", index=False)
    arguments = ["optimize", case.files[0], "-o", "model.onnx", "--data", "rows.csv", "--json"]
    write_predictions(how, labels, scores)
    assert json.loads(command(*arguments, "--expect", how))["expected"]["rows_differing"] == 0

    labels[7], scores[7] = {"owl": "cat", "cat": "owl"}[labels[7]], scores[7] + 1e-3
    write_predictions(how, labels, scores)
    with pytest.raises(AssertionError, match="differ from your predictions in 1 row"):
        command(*arguments, "--expect", how)


def test_an_export_is_checked_against_onnx_runtime_only_unless_there_are_predictions():
    case = ExportCase("xgboost_regressor_missing")
    (x,), (y,) = case.feeds.values(), case.expected.values()
    report = str(ortboost.optimize(case.model, x))
    assert "ONNX Runtime 1." in report
    assert " only\n" in report
    assert "the trainer's own file" in report
    assert "the trainer's own file" not in str(ortboost.optimize(case.model, x, expect=y.ravel()))
    wrong = ortboost.optimize(case.model, x, expect=y + 1)
    assert (wrong.status, wrong.model) == ("answers differ", onnx.load(case.model))
    for expect, message in ((y[1:], "have the shape"), (np.hstack([y, y]), "have 2 columns")):
        with pytest.raises(OrtboostError, match=message):
            ortboost.optimize(case.model, x, expect=expect)
    with pytest.raises(OrtboostError, match="need the data"):
        ortboost.optimize(case.model, expect=y)


def test_every_command_takes_a_trainers_file_and_its_options(command):
    case = Case("lightgbm_categories")
    file, rows, expected = case.files[0], case.rows, case.expected["prediction"]
    model = [file, "--categories", "city,plan,shop,town"]
    rows[rows.columns[::-1]].assign(id=range(len(rows))).to_csv("rows.csv", index=False)

    command("predict", *model, "rows.csv", "-o", "out.parquet", "--keep", "id")
    np.testing.assert_array_equal(pd.read_parquet("out.parquet")["prediction"], expected)
    command("restore", *model, "-o", "standard.onnx")
    (found,) = stock("standard.onnx").run(None, feeds_of(onnx.load("standard.onnx"), rows))
    np.testing.assert_array_equal(found, expected)
    assert "TableRegressorDouble" in command("draw", *model)
    assert "TableRegressorDouble" in command("profile", *model, "--data", "rows.csv", "--json")
    assert json.loads(command("bench", *model, "-b", 5, "--json"))["baseline"][:8] == "LightGBM"

    command("optimize", *model, "-o", "fast.onnx", "--inputs", "matrix", "--dtype", "float32")
    assert ortboost.InferenceSession("fast.onnx").get_inputs()[0].type == "tensor(float)"
    assert json.loads(command("bench", "fast.onnx", "-b", 5, "--json"))["baseline"][:4] == "ONNX"
    command("predict", "fast.onnx", "rows.csv", "-o", "out.parquet")
    np.testing.assert_array_equal(pd.read_parquet("out.parquet")["prediction"], expected)

    case = Case("xgboost_missing_zero")
    np.save("rows.npy", case.rows.to_numpy())
    np.save("expected.npy", case.expected["prediction"])
    check = ["--data", "rows.npy", "--expect", "expected.npy"]
    command("optimize", case.files[0], "-o", "zero.onnx", "--missing", 0, *check)


def test_a_trainers_file_is_never_replaced(command):
    Path("model.json").write_bytes(content := BINARY.files[0].read_bytes())
    for name in ("optimize", "restore"):
        with pytest.raises(OrtboostError, match="would overwrite the input"):
            command(name, "model.json", "-o", "model.json")
    assert Path("model.json").read_bytes() == content


def test_stored_columns_win_over_the_trainers_names(command):
    names = [f"my {name}" for name in NUMBERS]
    command("optimize", BINARY.files[0], "-o", "model.onnx", "--columns", ",".join(names))
    table = BINARY.rows.set_axis(names, axis=1)[names[::-1]]
    forest = pickle.loads(pickle.dumps(ortboost.Forest("model.onnx")))
    assert forest.predict(table).tolist() == BINARY.expected["label"].tolist()
    assert Scorer("model.onnx")(table)["label"].to_pylist() == BINARY.expected["label"].tolist()


def test_a_scorer_names_its_columns_by_class_and_can_be_pickled():
    case = Case("catboost_one_vs_all")
    scorer = pickle.loads(pickle.dumps(Scorer(case.files[0])))
    found = scorer(case.rows[case.rows.columns[::-1]]).to_pandas()
    assert list(found) == ["label", "probabilities_cat", "probabilities_owl", "probabilities_yak"]
    assert found["label"].tolist() == case.expected["label"].ravel().tolist()
    assert scorer(case.rows[:0]).num_rows == 0
    vectors = pa.table({"features": list(case.rows.to_numpy())})
    assert Scorer(case.files[0], columns=["features"])(vectors).to_pandas().equals(found)


def test_a_scorer_follows_a_pipelines_float_type_and_lightgbms_names():
    from lightgbm import LGBMRegressor

    fitted, rows = estimators()["pipeline_xgboost"]
    narrow = rows.astype(dict.fromkeys(NUMBERS, np.float32))
    found = Scorer(fitted)(narrow)["probabilities_1"]
    np.testing.assert_allclose(found, fitted.predict_proba(narrow)[:, 1], 1e-6, 2e-7)

    x, y = training(NUMBERS, "real")
    x = x.rename(columns={"age": "age in years"})
    fitted = LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1).fit(x, y)
    found = Scorer(fitted)(x[x.columns[::-1]])["prediction"]
    np.testing.assert_array_equal(found, fitted.predict(x))


def test_unnamed_columns_for_a_matrix_hold_codes():
    case = Case("xgboost_categories")
    scorer = Scorer(ortboost.convert(case.files[0], inputs="matrix"))
    for table in (pd.DataFrame(as_codes(case.frame)), case.frame):
        np.testing.assert_array_equal(scorer(table)["prediction"], case.expected["prediction"])


def test_optimize_names_a_column_of_text_where_the_model_takes_codes():
    case = Case("xgboost_codes")
    with pytest.raises(OrtboostError, match="column 'code' holds text"):
        ortboost.optimize(case.files[0], case.rows.assign(code="Oslo"))


def test_predict_refuses_what_the_trainer_would_misread_or_refuse(command):
    case = Case("xgboost_codes")
    case.rows.astype({"code": "category"}).to_parquet("rows.parquet")
    with pytest.raises(OrtboostError, match="stores no categories for 'code'"):
        command("predict", case.files[0], "rows.parquet", "-o", "out.csv")

    case = Case("catboost_ctr")
    rows = pd.concat([case.rows] * 400, ignore_index=True)
    rows.loc[70_000, "city"] = None
    rows.to_parquet("rows.parquet")
    with pytest.raises(OrtboostError, match=r"rows\.parquet: row 70,001 of column 'city' is miss"):
        command("predict", case.files[0], "rows.parquet", "-o", "out.csv")


@pytest.mark.parametrize("inputs", ["matrix", "columns"])
def test_columns_that_a_pipeline_drops_are_needed_nowhere(inputs):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.tree import DecisionTreeRegressor

    x, y = training([*NUMBERS, "city"], "real")
    kept = ["visits", "balance"]
    steps = make_column_transformer(("passthrough", kept)), DecisionTreeRegressor(max_depth=4)
    fitted = make_pipeline(*steps).fit(x, y)
    model, expected = ortboost.convert(fitted, inputs=inputs), fitted.predict(x)
    forest = ortboost.Forest(model)
    assert forest.feature_names_in_.tolist() == list(x)
    np.testing.assert_array_equal(forest.predict(x[kept]), expected)
    np.testing.assert_array_equal(Scorer(model)(x[kept])["prediction"], expected)
    report = ortboost.optimize(identify(fitted, ConvertOptions(inputs)), x[kept], expect=expected)
    assert (report.status, report.check.against[:12]) == ("optimized", "scikit-learn")
