import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from tree_corpus import Case, cases, options, outputs, stock

import ortboost

pytestmark = pytest.mark.oldest_ort
XGB = Case("xgboost_regressor_missing")


@pytest.mark.parametrize(
    "form",
    [str, lambda p: p, lambda p: p.read_bytes(), onnx.load, ortboost.rewrite],
    ids=["str", "path", "bytes", "proto", "rewritten"],
)
def test_a_model_in_any_form_runs_on_our_operator(form, tmp_path):
    settings = options()
    settings.optimized_model_filepath = str(tmp_path / "seen.onnx")
    session = ortboost.InferenceSession(form(XGB.model), settings, ["CPUExecutionProvider"])
    assert isinstance(session, onnxruntime.InferenceSession)
    XGB.check(session)
    assert [n.op_type for n in onnx.load(tmp_path / "seen.onnx").graph.node] == ["ForestRegressor"]


def test_run_behaves_like_onnxruntimes():
    session, ((name, x),) = ortboost.InferenceSession(XGB.model), XGB.feeds.items()
    ((output, expected),) = XGB.expected.items()
    for feed in (x, x.tolist(), onnxruntime.OrtValue.ortvalue_from_numpy(x)):
        np.testing.assert_array_equal(session.run([output], {name: feed})[0], expected)
    errors = []
    for either in (session, stock(XGB.model)):
        with pytest.raises(ValueError, match=name) as error:
            either.run(None, {})
        errors.append(str(error.value))
    assert errors[0] == errors[1]
    session.set_providers(["CPUExecutionProvider"])
    XGB.check(session)


@pytest.mark.parametrize("case", cases("export", "corrected"), ids=lambda case: case.name)
def test_it_warns_just_when_the_installed_ort_answers_otherwise(case):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ortboost.InferenceSession(case.model)
    try:
        case.check(stock(case.model))
    except AssertionError:
        assert ["misreads" in str(warning.message) for warning in caught] == [True]
    else:
        assert not caught


def test_without_corrections_the_answers_are_onnxruntimes():
    case = Case("catboost_binary")
    session = ortboost.InferenceSession(case.model, options(), corrections=False)
    np.testing.assert_equal(outputs(session, case.feeds), outputs(stock(case.model), case.feeds))


def test_runs_may_overlap():
    session, forest = (
        ortboost.InferenceSession(XGB.model, options(2)),
        ortboost.Forest(XGB.model, threads=2),
    )
    ((name, x),), (expected,) = XGB.feeds.items(), XGB.expected.values()

    def is_right(seed):
        rows = np.random.default_rng(seed).integers(len(x), size=(1, 40, 3000)[seed % 3])
        actual = session.run(None, {name: x[rows]})[0] if seed % 2 else forest.predict(x[rows])
        return np.array_equal(actual, expected[rows])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(120)))
