"""Trainers' own models and folded pipelines on a GPU, against their answers and the CPU's bits."""

# ruff: noqa: E402

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

# A machine with a card need not have these.
for module in "pandas", "pyarrow", "sklearn":
    pytest.importorskip(module)

from gpu.provider_runs import CPU, CUDA, needs_the_provider, providers_of_nodes
from onnx import helper
from operator_runs import assert_same
from sklearn import compose, ensemble, feature_selection, impute, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from trainer_corpus import CASES, Case
from trainers.answers import as_codes, assert_close
from trainers.make_corpus import NUMBERS, training

import ortboost

# A model that went to the CPU would give the right answers too, but it would warn.
pytestmark = pytest.mark.filterwarnings("error:.*no GPU kernel")

# The first has linear leaves, and CatBoost's categories are hashed.
WITHOUT_KERNEL = ("lightgbm_linear", "catboost_one_hot", "catboost_ctr", "catboost_lossguide")
SAVED = [case.name for case in CASES if case.files and not case.name.startswith(WITHOUT_KERNEL)]

FEW = {"n_estimators": 5, "max_depth": 4, "random_state": 0}
# Each has its target, its steps and its model.
PIPELINES = {
    "scaled_boosting": (
        "classes",
        [impute.SimpleImputer(), preprocessing.StandardScaler()],
        ensemble.GradientBoostingClassifier(**FEW),
    ),
    "selected_forest": (
        "real",
        [
            impute.SimpleImputer(add_indicator=True),
            preprocessing.MinMaxScaler(),
            feature_selection.SelectKBest(feature_selection.f_regression, k=4),
        ],
        ensemble.RandomForestRegressor(**FEW),
    ),
    "binned_poisson": (
        "positive",
        [
            compose.make_column_transformer(
                (preprocessing.RobustScaler(), [0, 1, 2]),
                (make_pipeline(impute.SimpleImputer(), preprocessing.KBinsDiscretizer()), [4]),
            )
        ],
        ensemble.HistGradientBoostingRegressor("poisson", max_iter=5),
    ),
    "calibrated_forest": (
        "binary",
        [preprocessing.StandardScaler()],
        CalibratedClassifierCV(
            ensemble.ExtraTreesClassifier(**FEW), method="isotonic", cv=2, ensemble=False
        ),
    ),
}


class Trained(NamedTuple):
    model: object
    options: dict
    x: np.ndarray
    method: str  # The one of `Forest` that must give the trainer's scores.
    scores: np.ndarray


@cache
def load(name):
    if name not in PIPELINES:
        case = Case(name)
        method = "predict_proba" if "label" in case.expected else "predict"
        scores = case.expected["prediction"]
        return Trained(case.files[0], case.options, as_codes(case.frame), method, scores)
    target, steps, last = PIPELINES[name]
    frame, y = training(NUMBERS, target)
    x = frame.to_numpy()  # Training rows lie exactly on the thresholds of bins.
    pipeline = make_pipeline(*steps, last).fit(x, y)
    method = "predict_proba" if hasattr(pipeline, "predict_proba") else "predict"
    return Trained(pipeline, {}, x, method, getattr(pipeline, method)(x))


def trees_alone(name):
    """Return a converted model and its feeds, without the standard nodes that follow the trees."""
    trained = load(name)
    model = ortboost.convert(trained.model, inputs="matrix", **trained.options)
    graph = model.graph
    del graph.node[1:], graph.initializer[1:], graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, graph.node[0].output))
    dtype = helper.tensor_dtype_to_np_dtype(graph.input[0].type.tensor_type.elem_type)
    return model, {"X": trained.x.astype(dtype)}


def to_host(result):
    """Labels that are text never left it."""
    return result if isinstance(result, np.ndarray) else result.get()


@pytest.mark.parametrize("name", [*SAVED, *PIPELINES])
def test_forest_gives_the_trainers_answers_on_device_arrays(name, cupy):
    trained = load(name)
    forest = ortboost.Forest(trained.model, **trained.options)
    score = getattr(forest, trained.method)
    assert_close(score(cupy.asarray(trained.x)).get(), trained.scores)
    for rows in trained.x, trained.x.astype(np.float32):
        for method in score, forest.predict, forest.predict_margin:
            assert_same([to_host(method(cupy.asarray(rows)))], [method(rows)])


@needs_the_provider
@pytest.mark.parametrize("name", [*SAVED, *PIPELINES])
def test_a_converted_model_runs_on_the_provider(name, tmp_path):
    model, feeds = trees_alone(name)
    assert providers_of_nodes(model, feeds, tmp_path)[model.graph.node[0].op_type] == CUDA


@pytest.mark.parametrize("name", ["lightgbm_multiclass", "calibrated_forest"])
def test_a_session_streams_host_rows_through_a_converted_model(name):
    model, feeds = trees_alone(name)
    many = {"X": np.resize(feeds["X"], (100_001, len(NUMBERS)))}
    found = ortboost.InferenceSession(model, providers=[CPU], device="cuda").run(None, many)
    assert_same(found, ortboost.InferenceSession(model, providers=[CPU]).run(None, many))


@needs_the_provider
def test_a_model_without_a_kernel_runs_on_the_cpu_under_the_provider(tmp_path):
    model, feeds = trees_alone("lightgbm_linear")
    assert providers_of_nodes(model, feeds, tmp_path) == {model.graph.node[0].op_type: CPU}


def test_a_session_says_that_a_model_has_no_kernel():
    trained = load("lightgbm_linear")
    with pytest.warns(UserWarning, match="no GPU kernel, and run on the CPU") as caught:
        session = ortboost.InferenceSession(trained.model, providers=[CPU], device="cuda")
    assert caught[0].filename == __file__
    assert_close(session.run(None, {"X": trained.x})[0], trained.scores)


@needs_the_provider
def test_explanations_run_on_the_cpu_beside_predictions_on_the_provider(tmp_path):
    trained = load("xgboost_poisson")
    model = ortboost.convert(trained.model, outputs=["shap_values", "leaves"])
    ran = providers_of_nodes(model, {"X": trained.x.astype(np.float32)}, tmp_path)
    assert [ran[node.op_type] for node in model.graph.node] == [CUDA, CPU, CPU]
    with pytest.warns(UserWarning, match="no GPU kernel, and run on the CPU"):
        ortboost.InferenceSession(model, providers=[CPU], device="cuda")


@pytest.mark.parametrize(
    ("name", "method", "options", "lacking"),
    [
        ("lightgbm_linear", "predict", {}, "this model"),
        ("xgboost_poisson", "predict", {"base_margin": 0.5}, "base_margin"),
        ("xgboost_poisson", "shap_values", {}, "shap_values"),
        ("xgboost_poisson", "apply", {}, "apply"),
    ],
)
def test_forest_says_what_has_no_kernel(name, method, options, lacking, cupy):
    trained = load(name)
    compute = getattr(ortboost.Forest(trained.model), method)
    with pytest.warns(UserWarning, match=f"{lacking} has no GPU kernel") as caught:
        found = compute(cupy.asarray(trained.x), **options)
    assert caught[0].filename == __file__
    assert_same([found.get()], [compute(trained.x, **options)])
