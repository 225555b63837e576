"""Freeing a batch size that is fixed at 1."""

import numpy as np
import onnx
import onnxmltools
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from onnx import helper, numpy_helper
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import parse
from tree_corpus import assert_same_answers, ours, outputs, stock
from tree_models import model_of, regressor_node

import ortboost
from ortboost.batch import Scorer, _exported

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 3)).astype(np.float32)
Y = np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])
CITIES = RNG.choice(["Ely", "Lima", "Oslo"], (len(X), 1)).astype(object)
SMALL = {"n_estimators": 4, "random_state": 0}


def exported(estimator, y=Y, **options):
    types = [("x", FloatTensorType([1, 3]))]
    opsets = {"": 17, "ai.onnx.ml": 3}
    model = convert_sklearn(estimator.fit(X, y), "m", types, target_opset=opsets, options=options)
    return model, {"x": X}


def lightgbm():
    fitted = LGBMClassifier(n_estimators=4, verbose=-1).fit(X, Y)
    types = [("x", booster_types.FloatTensorType([1, 3]))]
    return onnxmltools.convert_lightgbm(fitted, initial_types=types), {"x": X}


def pipeline():
    steps = make_column_transformer((OneHotEncoder(), [0]), (StandardScaler(), [1, 2, 3]))
    fitted = make_pipeline(steps, ensemble.RandomForestClassifier(**SMALL))
    fitted.fit(np.hstack([CITIES, X]), Y + (CITIES[:, 0] == "Lima"))
    types = [("city", StringTensorType([1, 1])), ("x", FloatTensorType([1, 3]))]
    return convert_sklearn(fitted, "m", types), {"city": CITIES, "x": X}


def reshaped(*shape):
    nodes = helper.make_node("Reshape", ["x", "shape"], ["row"]), regressor_node(source="row")
    constant = numpy_helper.from_array(np.array(shape), "shape")
    return model_of(*nodes, shape=[1, 3, 1], initializer=[constant]), {"x": X[:, :, None]}


MODELS = {
    "zipmap": lambda: exported(ensemble.RandomForestClassifier(**SMALL)),
    "isolation": lambda: exported(ensemble.IsolationForest(**SMALL)),
    "labels": lambda: exported(ensemble.RandomForestClassifier(**SMALL), X > 0, zipmap=False),
    "adaboost": lambda: exported(ensemble.AdaBoostClassifier(**SMALL)),
    "lightgbm": lightgbm,
    "pipeline": pipeline,
    "reshape": lambda: reshaped(1, 3),
    "flatten": lambda: reshaped(1, -1),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_freed_model_gives_a_batch_what_stock_gives_each_row(name):
    model, feeds = MODELS[name]()
    original = stock(model)
    singles = [
        outputs(original, {name: x[row : row + 1] for name, x in feeds.items()})
        for row in range(len(X))
    ]
    freed = ortboost.rewrite(model, free_batch=True)
    for session in (ours(freed), stock(ortboost.restore(freed))):
        for output, found in outputs(session, feeds).items():
            if not output.endswith(".keys"):
                axis = found.shape.index(len(X))
                assert_same_answers(found, np.concatenate([s[output] for s in singles], axis))


def mixing(text):
    """Trees whose one split lies far from every value, so that their output shows no mixing."""
    model = parse(f"g (float[1, 2] x) => (float[1, 1] y) <int64[1] first = {{0}}> {{ {text} }}")
    model.graph.node.append(regressor_node([(1, "LEQ", 1e30, 1.0, 2.0)], source="mixed"))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return model


@pytest.mark.parametrize(
    ("culprit", "text"),
    [
        ("ReduceMin", "least = ReduceMin(x, first)  mixed = Min(x, least)"),
        ("Softmax", "mixed = Softmax<axis = 0>(x)"),
        ("Div", "n = Size(x)  count = Cast<to = 1>(n)  mixed = Div(x, count)"),
    ],
)
def test_a_model_that_mixes_its_rows_is_refused_and_still_scored(culprit, text):
    with pytest.raises(ortboost.OrtboostError, match=f"cannot free the batch size: {culprit} "):
        ortboost.optimize(mixing(text), X[:20, :2], free_batch=True, fuse=False)
    scores = Scorer(mixing(text))(pa.record_batch({"a": [1, 2, 3], "b": [4, 5, 6]}))
    assert scores.to_pydict() == {"y": [1, 1, 1]}


def test_rows_that_would_mix_are_scored_one_by_one():
    model = parse("g (float[1, 1] x) => (float[1, 1] y) { y = Softmax<axis = 0>(x) }")
    assert Scorer(model)(pa.record_batch({"x": [1, 2, 3]})).to_pydict() == {"y": [1, 1, 1]}


def test_other_batch_sizes_are_left_or_refused():
    free = model_of(regressor_node(), shape=[None, 1])
    assert ortboost.rewrite(free, free_batch=True) == ortboost.rewrite(free)
    with pytest.raises(ortboost.OrtboostError, match="no input is a tensor of exactly one row"):
        ortboost.rewrite(model_of(regressor_node(), shape=[4, 1]), free_batch=True)


def test_optimize_suggests_the_option_and_then_applies_it(command):
    onnx.save(model_of(regressor_node(), shape=[1, 1]), "model.onnx")
    np.save("rows.npy", X[:, :1])
    arguments = "optimize", "model.onnx", "-o", "fast.onnx", "--data", "rows.npy"
    assert "--free-batch" in command(*arguments)
    printed = command(*arguments, "--free-batch")
    assert "freed       input 'x'" in printed
    assert "\n200 rows " in printed
    assert "--free-batch" not in printed
    (found,) = ortboost.InferenceSession("fast.onnx").run(None, {"x": np.float32([[0], [1]])})
    assert found.tolist() == [[1], [2]]


def test_a_network_is_freed_though_nothing_else_changes():
    text = "g (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {2, 3}> { y = MatMul(x, w) }"
    report = ortboost.optimize(parse(text), free_batch=True)
    assert report.status == "optimized"
    session = stock(report.model)
    assert session.get_outputs()[0].shape == ["batch_rows", 1]
    assert session.run(None, {"x": np.float32([[1, 0], [1, 1]])})[0].tolist() == [[2], [5]]


@pytest.mark.parametrize("name", ["zipmap", "labels", "pipeline"])
def test_a_scorer_frees_the_batch_unasked(name, monkeypatch):
    runs = []

    class Counting(ortboost.InferenceSession):
        def run(self, *arguments):
            runs.append(1)
            return super().run(*arguments)

    monkeypatch.setattr(_exported, "InferenceSession", Counting)
    model, feeds = MODELS[name]()
    columns = [column for x in feeds.values() for column in x.T]
    names = [f"column{i}" for i in range(len(columns))]
    scores = Scorer(model, columns=names)(pa.record_batch(columns, names))
    assert len(runs) == 1
    original = stock(model)
    for row in range(0, len(X), 10):
        labels, _ = original.run(None, {name: x[row : row + 1] for name, x in feeds.items()})
        assert list(scores.to_pylist()[row].values())[: labels.size] == labels.ravel().tolist()
