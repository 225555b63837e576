"""Converted graphs on ONNX Runtime, and their restored forms, against the trainers' answers."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from converted import assert_same_outputs, estimators, feeds_of, outputs_of, pipelines
from trainer_corpus import CASES, Case
from trainers.answers import as_codes
from trainers.make_corpus import NUMBERS, training
from tree_corpus import Case as ExportCase
from tree_corpus import ours, stock

import ortboost
from ortboost import OrtboostError
from ortboost.reference import ExtendedReferenceEvaluator

SAVED = [case for case in CASES if case.files and case.name != "xgboost_unicode"]
ESTIMATORS = [case.name for case in CASES if not case.files] + [
    f"pipeline_{name}" for name in ("xgboost", "isotonic", "hard_vote", "stack")
]


def declared(values):
    return {
        value.name: (
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            *(size.dim_value for size in value.type.tensor_type.shape.dim[1:]),
        )
        for value in values
    }


def checked_outputs(model, feeds):
    """Run a converted graph, and see that its declarations and its restored form agree."""
    onnx.checker.check_model(model)
    outputs = outputs_of(ours(model), feeds)
    assert declared(model.graph.output) == {
        name: (x.dtype.name, *x.shape[1:]) for name, x in outputs.items()
    }
    if not (model.graph.name == "catboost" and "city" in feeds):
        restored = ortboost.restore(model)
        onnx.checker.check_model(restored, full_check=True)
        assert_same_outputs(outputs_of(stock(restored), feeds), outputs)
    return outputs


@pytest.mark.parametrize("case", SAVED, ids=lambda case: case.name)
def test_a_file_gives_the_trainers_answers(case):
    model, expected = ortboost.convert(case.files[-1], **case.options), case.expected
    *labels, scores = checked_outputs(model, feeds_of(model, case.rows)).items()
    assert [name for name, _ in (*labels, scores)] == (
        ["label", "probabilities"] if "label" in expected else ["prediction"]
    )
    np.testing.assert_allclose(scores[1], expected["prediction"], 1e-6, 2e-7, strict=True)
    if labels and case.trainer != "lightgbm":  # LightGBM's files hold no labels.
        assert labels[0][1].tolist() == expected["label"].tolist()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_gives_its_own_answers_everywhere(name):
    fitted, rows = estimators()[name]
    model, forest = ortboost.convert(fitted), pickle.loads(pickle.dumps(ortboost.Forest(fitted)))
    expected = {"prediction": fitted.predict(rows)}
    if hasattr(fitted, "predict_proba"):
        scores, found = fitted.predict_proba(rows), forest.predict_proba(rows)
        assert type(found) is type(scores)
        np.testing.assert_allclose(found, scores, 1e-6, 2e-7)
        side_by_side = np.hstack(scores) if isinstance(scores, list) else scores
        expected = {"label": fitted.predict(rows), "probabilities": side_by_side}
    if hasattr(fitted, "score_samples"):
        expected["scores"] = fitted.score_samples(rows)
        np.testing.assert_allclose(forest.score_samples(rows), expected["scores"], 1e-12)
    assert_same_outputs(checked_outputs(model, feeds_of(model, rows)), expected)

    first = next(iter(expected))
    for each in (forest, ortboost.Forest(model)):
        assert_same_outputs({first: each.predict(rows)}, {first: expected[first]})
        assert each.feature_names_in_.tolist() == list(rows)
        assert hasattr(each, "classes_") == hasattr(fitted, "classes_")
        if hasattr(fitted, "classes_"):
            assert np.array(each.classes_).tolist() == np.array(fitted.classes_).tolist()
        if hasattr(fitted, "decision_function"):
            margins = fitted.decision_function(rows)
            np.testing.assert_allclose(each.predict_margin(rows), margins, 1e-9, 1e-12, strict=True)


def test_a_pipeline_follows_the_float_type_of_its_table():
    fitted, wide = pipelines()["pipeline_xgboost"]
    narrow = wide.astype(dict.fromkeys(NUMBERS, np.float32))
    forest = pickle.loads(pickle.dumps(ortboost.Forest(fitted)))
    # The steps round otherwise in float32, so the same numbers take other paths as float64.
    widened = narrow.astype(dict.fromkeys(NUMBERS, np.float64))
    assert abs(fitted.predict_proba(narrow) - fitted.predict_proba(widened)).max() > 1e-3
    for table in (wide, narrow, widened):
        found, expected = forest.predict_proba(table), fitted.predict_proba(table)
        np.testing.assert_allclose(found, expected, 1e-6, 2e-7)

    model = ortboost.convert(fitted, dtype="float32")
    found = checked_outputs(model, feeds_of(model, narrow))["probabilities"]
    np.testing.assert_allclose(found, fitted.predict_proba(narrow), 1e-6, 2e-7)
    np.testing.assert_array_equal(ortboost.Forest(model).predict_proba(wide), found)


@pytest.mark.parametrize(
    ("name", "options", "operator", "inputs"),
    [
        ("xgboost_binary", {}, "ForestClassifier", {"X": ("float32", 5)}),
        ("xgboost_poisson", {"dtype": np.float64}, "ForestRegressor", {"X": ("float64", 5)}),
        ("lightgbm_sqrt", {}, "ForestRegressorDouble", {"X": ("float64", 5)}),
        ("lightgbm_linear", {}, "TableRegressorDouble", {"X": ("float64", 5)}),
        ("xgboost_categories", {"inputs": "matrix"}, "ForestRegressor", {"X": ("float32", 8)}),
        (
            "catboost_poisson",
            {"inputs": "columns"},
            "TableRegressorDouble",
            dict.fromkeys(NUMBERS, ("float32", 1)),
        ),
        (
            "xgboost_categories",
            {},
            "TableRegressor",
            dict.fromkeys(NUMBERS, ("float32", 1))
            | {"city": ("object", 1), "plan": ("object", 1), "shop": ("float64", 1)},
        ),
    ],
)
def test_the_inputs_and_the_operator(name, options, operator, inputs):
    case = Case(name)
    model = ortboost.convert(case.files[0].read_bytes(), **options)
    assert (model.graph.node[0].op_type, declared(model.graph.input)) == (operator, inputs)
    codes = pd.DataFrame(as_codes(case.frame))
    feeds = feeds_of(model, codes if "X" in inputs else case.rows)
    *_, scores = checked_outputs(model, feeds).values()
    np.testing.assert_allclose(scores, case.expected["prediction"], 1e-6, 2e-7)
    np.testing.assert_allclose(ExtendedReferenceEvaluator(model).run(None, feeds)[-1], scores, 1e-6)


def test_a_feature_may_have_the_name_of_an_output():
    from sklearn.tree import DecisionTreeClassifier

    x, y = training(NUMBERS, "classes")
    x = x.rename(columns={"age": "label", "income": "ortboost.forest"})
    fitted = DecisionTreeClassifier(max_depth=4).fit(x, y)
    model = ortboost.convert(fitted, inputs="columns")
    feeds = dict(zip(declared(model.graph.input), x.to_numpy("f4").T[:, :, None], strict=True))
    assert list(feeds)[:2] == ["label_", "ortboost.forest_"]
    assert checked_outputs(model, feeds)["label"].tolist() == fitted.predict(x).tolist()
    assert ortboost.Forest(model).predict(x).tolist() == fitted.predict(x).tolist()


def test_a_graph_that_was_added_to_is_not_taken_for_its_source():
    case = Case("xgboost_poisson")
    model = ortboost.convert(case.files[0])
    model.graph.node.append(onnx.helper.make_node("Neg", ["prediction"], ["negated"]))
    model.graph.output[0].name = "negated"
    found = ortboost.Forest(model).predict(case.rows[case.rows.columns[::-1]])
    np.testing.assert_allclose(found, -case.expected["prediction"], 1e-6)


def test_a_booster_in_a_search_still_pairs_its_categories():
    from lightgbm import LGBMRegressor
    from sklearn.model_selection import GridSearchCV

    x, y = training([*NUMBERS, "city", "plan"], "real")
    x = x.astype({"city": "category", "plan": pd.CategoricalDtype(sorted(set(x.plan)), True)})
    search = GridSearchCV(LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1), {}, cv=2).fit(x, y)
    forest = pickle.loads(pickle.dumps(ortboost.Forest(search)))
    np.testing.assert_array_equal(forest.predict(x), search.predict(x))


def test_a_restored_model_refuses_what_the_converted_one_does():
    case = Case("xgboost_categories")
    model = ortboost.restore(case.files[0])
    for column, value in (("city", "Atlantis"), ("shop", 99)):
        with pytest.raises(Exception, match=f"unknown category in '{column}'"):
            stock(model).run(None, feeds_of(model, case.rows.assign(**{column: value})))
    fitted, rows = estimators()["sklearn_boosting"]
    model = ortboost.restore(fitted)
    with pytest.raises(Exception, match="takes no missing value"):
        stock(model).run(None, feeds_of(model, rows.assign(age=np.nan)))


XGBOOST = Case("xgboost_binary").files[0]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ortboost.convert(XGBOOST, inputs="rows"), "'matrix' or 'columns', not 'rows'"),
        (lambda: ortboost.convert(XGBOOST, dtype="int64"), "'float32' or 'float64', not 'int64'"),
        (lambda: ortboost.convert(ExportCase("xgboost_binary").model), "use `rewrite`"),
        (lambda: ortboost.convert(Case("lightgbm_categories").files[0]), "--categories"),
        (lambda: ortboost.convert(pipelines()["pipeline_stack"][0], inputs="matrix"), "of text"),
        (lambda: ortboost.convert({}), "not of the type dict"),
        (lambda: ortboost.Forest(ExportCase("xgboost_binary").model, missing=0), "'missing' is"),
        (lambda: ortboost.Forest(b'{"a": 1}'), "Nor is it a file that XGBoost"),
        (lambda: ortboost.InferenceSession(pickle.dumps([])), "load it in Python"),
        (lambda: ortboost.InferenceSession(XGBOOST.read_bytes()[:900]), "cut or damaged"),
        (lambda: ortboost.restore(Case("catboost_ctr").files[0]), "cannot hold .* their hashes"),
    ],
)
def test_misuse_names_the_cause(misuse, message):
    with pytest.raises(OrtboostError, match=message):
        misuse()


def test_a_session_and_rewrite_take_every_source():
    case = Case("catboost_ctr")
    model = ortboost.rewrite(case.files[0], fuse=True)
    assert model == ortboost.convert(case.files[0])
    for source in (case.files[0], str(case.files[1]), case.files[0].read_bytes()):
        _, found = ortboost.InferenceSession(source).run(None, feeds_of(model, case.rows))
        np.testing.assert_allclose(found, case.expected["prediction"], 1e-12)
    fitted, rows = estimators()["sklearn_tree"]
    (found,) = ortboost.InferenceSession(fitted).run(None, {"X": rows.to_numpy(np.float32)})
    np.testing.assert_array_equal(found, fitted.predict(rows), strict=True)
