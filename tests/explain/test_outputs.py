"""The outputs `shap_values` and `leaves` of a converted model, on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from converted import estimators, feeds_of, outputs_of
from trainer_corpus import Case
from tree_corpus import Case as ExportCase

import ortboost
from ortboost import OrtboostError
from ortboost.reference import ExtendedReferenceEvaluator

BOTH = ("shap_values", "leaves")
BINARY = Case("xgboost_binary")


def open_on_stock(model, threads=1):
    options = ortboost.register(onnxruntime.SessionOptions())
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_outputs_are_forests(source, rows, **options):
    model = ortboost.convert(source, outputs=BOTH, **options)
    onnx.checker.check_model(model)
    plain = ortboost.convert(source, **options)
    assert model.graph.initializer == plain.graph.initializer
    feeds, forest = feeds_of(model, rows), ortboost.Forest(model)
    expected = outputs_of(open_on_stock(plain), feeds)
    expected |= {"shap_values": forest.shap_values(rows), "leaves": forest.apply(rows)}
    for session in (open_on_stock(model, 2), ortboost.InferenceSession(model.SerializeToString())):
        found = outputs_of(session, feeds)
        assert list(found) == list(expected)
        for output in session.get_outputs():
            np.testing.assert_array_equal(found[output.name], expected[output.name], strict=True)
            assert output.shape[1:] == list(found[output.name].shape[1:])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("xgboost_binary", {}),
        ("xgboost_binary", {"inputs": "columns"}),
        ("lightgbm_multiclass", {}),
        ("lightgbm_categories", {}),
        ("catboost_ctr_combinations", {}),
    ],
)
def test_a_file_gives_what_forest_does(name, options):
    case = Case(name)
    assert_outputs_are_forests(case.files[0], case.rows, **case.options, **options)


@pytest.mark.parametrize("name", ["sklearn_forest", "sklearn_isolation", "pipeline_xgboost"])
def test_an_estimator_gives_what_forest_does(name):
    assert_outputs_are_forests(*estimators()[name])


def test_the_evaluator_runs_them_and_no_rows_give_none():
    model = ortboost.convert(BINARY.files[0], outputs=BOTH)
    feeds = feeds_of(model, BINARY.rows)
    session = open_on_stock(model)
    found = ExtendedReferenceEvaluator(model).run(list(BOTH), feeds)
    for ours, expected in zip(found, session.run(BOTH, feeds), strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)
    assert session.run(["shap_values"], {"X": feeds["X"][:0]})[0].shape == (0, 1, 6)


def test_a_column_may_have_the_name_of_an_output():
    from sklearn.tree import DecisionTreeRegressor

    x = BINARY.rows.rename(columns={"age": "leaves"})
    fitted = DecisionTreeRegressor(max_depth=3).fit(x, x.tenure.fillna(0))
    model = ortboost.convert(fitted, inputs="columns", outputs="leaves")
    feeds = feeds_of(model, x.rename(columns={"leaves": "leaves_"}))
    assert (open_on_stock(model).run(["leaves"], feeds)[0][:, 0] == fitted.apply(x)).all()


def test_refusals():
    with pytest.raises(OrtboostError, match="'shap_values' and 'leaves', not 'shap'"):
        ortboost.convert(BINARY.files[0], outputs=["shap"])
    with pytest.raises(OrtboostError, match="linear leaves"):
        ortboost.convert(Case("lightgbm_linear").files[0], outputs=BOTH)
    with pytest.raises(OrtboostError, match="the trainer's own file"):
        ortboost.optimize(ExportCase("xgboost_binary").model, outputs=BOTH)
    with pytest.raises(OrtboostError, match="cannot compute the output 'leaves'"):
        ortboost.restore(ortboost.convert(BINARY.files[0], outputs=["leaves"]))


def test_a_node_refuses_a_stored_export():
    model = ortboost.convert(BINARY.files[0], outputs=["shap_values"])
    (stored,) = ortboost.rewrite(ExportCase("xgboost_binary").model).graph.initializer
    stored.name = model.graph.initializer[0].name
    model.graph.initializer[0].CopyFrom(stored)
    with pytest.raises(Exception, match="the trainer's own file"):
        open_on_stock(model)


def test_optimize_adds_them_and_says_what_they_cost(command):
    np.save("rows.npy", BINARY.rows.to_numpy(np.float32))
    printed = command(
        "optimize", BINARY.files[0], "-oa.onnx", "--data=rows.npy", "--outputs=leaves"
    )
    assert "write a second file without --outputs" in printed
    printed = command("optimize", "a.onnx", "-ob.onnx", "--outputs", "leaves,shap_values")
    assert "the same model" not in printed
    assert onnx.load("b.onnx") == ortboost.convert(BINARY.files[0], outputs=BOTH[::-1])
