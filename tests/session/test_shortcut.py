"""The session's direct call of a kernel gives what ONNX Runtime gives with the same kernel."""

import gc
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from tree_corpus import Case, cases, options
from tree_models import classifier_node, model_of, regressor_node

import ortboost

pytestmark = pytest.mark.oldest_ort
X = np.float32([[-1, 0], [7, 0], [np.nan, 0]])


def on_runtime(model):
    return onnxruntime.InferenceSession(model.SerializeToString(), ortboost.register(options()))


def seen_of(session, names, feeds):
    """The outputs to the last bit, type and order of keys, or else the error."""
    try:
        outputs = session.run(names, feeds)
    except Exception as error:
        return type(error), str(error)
    return [
        repr(output)
        if isinstance(output, list)
        else (output.dtype, output.shape, output.flags.writeable, repr(output.tolist()))
        for output in outputs
    ]


def is_taken(session, feeds, names=None):
    return session._shortcut(names, feeds) is not None


def zipmap_model(labels):
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    keys = {f"classlabels_{kind}": labels}
    trees = classifier_node([(0, "LEQ", 0.5, {0: 0.1, 1: 0.7, 2: 0.2}, {0: 0, 1: 0, 2: 1})], labels)
    zipmap = helper.make_node("ZipMap", ["y"], ["maps"], domain="ai.onnx.ml", **keys)
    model = model_of(trees, zipmap, shape=[None, 2])
    model.graph.output.append(helper.make_empty_tensor_value_info("label"))
    return ortboost.rewrite(model)


@pytest.mark.parametrize("case", cases("export", "corrected"), ids=lambda case: case.name)
def test_exports_give_the_same_outputs(case):
    model = case.replaced_part()
    session, runtime = ortboost.InferenceSession(model, options()), on_runtime(model)
    for rows in (slice(None), slice(1), slice(None, None, 2), slice(0)):
        feeds = {name: x[rows] for name, x in case.feeds.items()}
        assert seen_of(session, None, feeds) == seen_of(runtime, None, feeds)


@pytest.mark.parametrize(
    "name",
    [
        "catboost_binary",
        "lightgbm_binary",
        "lightgbm_categorical",
        "sklearn_forest_double_input",
        "sklearn_forest_string_labels",
        "xgboost_multiclass",
    ],
)
def test_the_usual_exports_take_it(name, tmp_path):
    case = Case(name)
    onnx.save(ortboost.rewrite(case.model), tmp_path / "fast.onnx")
    session = ortboost.InferenceSession(tmp_path / "fast.onnx")
    assert is_taken(session, case.feeds)
    session.set_providers(["CPUExecutionProvider"])
    assert is_taken(session, case.feeds)


@pytest.mark.parametrize("labels", [[30, -10, 20], ["b", "é", "a"]])
@pytest.mark.parametrize("names", [None, [], ["label"], ["label", "maps"], ["maps", "maps"]])
def test_outputs_are_chosen_by_name_and_keys_are_in_the_runtimes_order(labels, names):
    model = zipmap_model(labels)
    session = ortboost.InferenceSession(model)
    assert is_taken(session, {"x": X}, names)
    assert seen_of(session, names, {"x": X}) == seen_of(on_runtime(model), names, {"x": X})


UNUSUAL = {
    "another type": (None, {"x": X.astype(np.float64)}),
    "another width": (None, {"x": X[:, :1]}),
    "another rank": (None, {"x": X[0]}),
    "another byte order": (None, {"x": X.astype(">f4")}),
    "a list": (None, {"x": X.tolist()}),
    "no rows": (None, {"x": X[:0]}),
    "no input": (None, {}),
    "another input": (None, {"z": X}),
    "a further input": (None, {"x": X, "z": X}),
    "an unknown output": (["z"], {"x": X}),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_call_is_left_to_the_runtime(name):
    model, (names, feeds) = zipmap_model([0, 1, 2]), UNUSUAL[name]
    session = ortboost.InferenceSession(model, options())
    assert not is_taken(session, feeds, names)
    assert seen_of(session, names, feeds) == seen_of(on_runtime(model), names, feeds)


def test_an_error_of_the_kernel_is_the_runtimes():
    model = ortboost.rewrite(model_of(regressor_node([(5, "LEQ", 0, 1.0, 2.0)])))
    error = seen_of(ortboost.InferenceSession(model, options()), None, {"x": X})
    assert error == seen_of(on_runtime(model), None, {"x": X})
    assert "the trees read 6 columns" in error[1]


@pytest.mark.parametrize(
    ("cities", "taken"),
    [
        (np.array(["Oslo", "Łódź", ""], object), True),
        (np.array(["Oslo", "Łódź", ""]), True),
        (np.array(["Oslo\0x", "Łódź\0", "\0"], object), True),
        (np.array(["Oslo\0x", "Łódź\0", "\0"]), True),
        (np.array(["Oslo", None, 7], object), False),
        (np.array([b"Oslo", b"x", b""]), False),
    ],
)
def test_text_is_read_as_the_runtime_reads_it(cities, taken):
    pytest.importorskip("sklearn", reason="the oldest ONNX Runtime is tested without trainers")
    import pandas as pd
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeClassifier

    table = pd.DataFrame({"city": ["Oslo", "Łódź", "7", "Lima"]})
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    model = ortboost.convert(pipeline.fit(table, list("abcd")))
    session, feeds = ortboost.InferenceSession(model), {"city": cities[:, None]}
    assert is_taken(session, feeds) == taken
    assert seen_of(session, None, feeds) == seen_of(on_runtime(model), None, feeds)


def test_two_outputs_are_never_one_array():
    model = model_of(regressor_node(), helper.make_node("Cast", ["y"], ["z"], to=TensorProto.FLOAT))
    model.graph.output.append(helper.make_empty_tensor_value_info("y"))
    session = ortboost.InferenceSession(model)
    assert is_taken(session, {"x": X})
    assert not np.shares_memory(*session.run(None, {"x": X}))


def test_options_that_concern_the_runtime_are_obeyed(tmp_path):
    model, profiling = zipmap_model([0, 1, 2]), options()
    profiling.enable_profiling, profiling.profile_file_prefix = True, str(tmp_path / "trace")
    session = ortboost.InferenceSession(model, profiling)
    session.run(None, {"x": X})
    assert "ForestClassifier" in (tmp_path / session.end_profiling()).read_text()

    stopping = onnxruntime.RunOptions()
    stopping.terminate = True
    with pytest.raises(Exception, match="terminate"):
        ortboost.InferenceSession(model, options()).run(None, {"x": X}, stopping)


def test_a_call_leaves_no_reference_behind():
    session, x = ortboost.InferenceSession(zipmap_model(["b", "c", "a"])), X.copy()
    calls = [(None, {"x": x}), (["z"], {"x": x}), (None, {"x": x[::2]})]
    for call in calls:
        session._shortcut(*call)
    gc.collect()
    references, blocks = sys.getrefcount(x), sys.getallocatedblocks()
    for call in calls * 1000:
        session._shortcut(*call)
    assert sys.getrefcount(x) == references
    assert sys.getallocatedblocks() < blocks + 500
