"""Whatever `onnxruntime.InferenceSession` opens or refuses, ours does too, with the same options.

Each case runs once on either class, in a new folder. It returns the arguments of the session.
"""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from tree_corpus import options
from tree_models import model_of, regressor_node

import ortboost
from ortboost._session import rewriting

pytestmark = pytest.mark.oldest_ort

WIDTH = 300  # The weights are then too large for any pass to read.
FEEDS = {"x": np.eye(2, WIDTH, dtype=np.float32)}
FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
KEPT_ALIVE = []  # Options do not own the arrays that they are given.


def model():
    """A network before two trees, whose sum has a small constant that the merge would fold."""
    nodes = [
        helper.make_node("MatMul", ["x", "weights"], ["h"]),
        regressor_node(source="h", output="a"),
        regressor_node(source="h", output="b"),
        helper.make_node("Mul", ["b", "factor"], ["c"]),
        helper.make_node("Sum", ["a", "c"], ["y"]),
    ]
    nodes[2].name = "more trees"
    tensors = {"weights": np.eye(WIDTH, dtype=np.float32), "factor": np.float32([10])}
    initializers = [numpy_helper.from_array(array, name) for name, array in tensors.items()]
    return model_of(*nodes, shape=["rows", WIDTH], initializer=initializers)


def save(folder="model", location="data.bin", size_threshold=0, **more):
    Path(folder, location).parent.mkdir(parents=True)
    path, more = Path(folder, "m.onnx"), more | {"size_threshold": size_threshold}
    onnx.save(model(), path, save_as_external_data=True, location=location, **more)
    return path


def move_behind_link(path, target):
    Path(target).parent.mkdir(exist_ok=True)
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


def supplying(**arrays):
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    KEPT_ALIVE.append((arrays, values))
    result = options()
    result.add_external_initializers(list(arrays), values)
    return result


def with_entry(key, value):
    result = options()
    result.add_session_config_entry(key, value)
    return result


def external_data():
    return [save()]


def external_data_and_options():
    return [save("modèle 模型", location="weights/data.bin"), options()]


def a_file_for_each_tensor():
    return [save(all_tensors_to_one_file=False), options()]


def a_hugging_face_cache():
    path = save()
    move_behind_link(path, "blobs/1")
    move_behind_link(path.with_name("data.bin"), "blobs/2")
    return [path]


def a_hugging_face_cache_and_options():
    return [*a_hugging_face_cache(), options()]


def data_behind_a_link_in_its_folder():
    move_behind_link(save().with_name("data.bin"), "model/real.bin")
    return ["model/m.onnx"]


def data_with_two_hard_links():
    os.link(save().with_name("data.bin"), "backup.bin")
    return ["model/m.onnx"]


def bytes_with_data_in_the_working_folder():
    content = save(size_threshold=1024).read_bytes()
    os.chdir("model")
    return [content]


def bytes_with_supplied_initializers():
    tensors = {"weights": -np.eye(WIDTH, dtype=np.float32), "factor": np.float32([7])}
    return [save().read_bytes(), supplying(**tensors)]


def a_file_with_an_overridden_initializer():
    return [save(), supplying(factor=np.float32([7]))]


def a_file_whose_absent_data_is_supplied():
    _, supplied = bytes_with_supplied_initializers()
    Path("model/data.bin").unlink()
    return ["model/m.onnx", supplied]


def data_files_in_memory():
    result = options()
    if not hasattr(result, "add_external_initializers_from_files_in_memory"):
        pytest.skip("this ONNX Runtime takes no files in memory")
    content, data = save().read_bytes(), np.fromfile("model/data.bin", np.uint8)
    KEPT_ALIVE.append(data)
    result.add_external_initializers_from_files_in_memory(["data.bin"], [data], [len(data)])
    return [content, result]


def a_named_data_folder():
    if onnxruntime.__version__.startswith("1.18."):
        pytest.skip("this ONNX Runtime has no such entry")
    return [save().read_bytes(), with_entry(FOLDER_ENTRY, "model")]


def options_that_opened_another_model():
    other, used = save("other"), options()
    other.with_name("data.bin").write_bytes(bytes(other.with_name("data.bin").stat().st_size))
    ortboost.InferenceSession(other, used)
    return [save(), used]


def options_from_our_session():
    path, copied = save(), options()
    for _ in range(4):  # A copy may get the address of an earlier one.
        copied = ortboost.InferenceSession(path, copied).get_session_options()
    return [path, copied]


def options_registered_by_hand():
    result = options()
    result.register_custom_ops_library(str(ortboost.library_path()))
    return [save(), result]


def options_from_a_stock_session_with_our_library():
    path, registered = options_registered_by_hand()
    return [path, onnxruntime.InferenceSession(path, registered).get_session_options()]


def a_dimension_fixed_by_the_options():
    result = options()
    result.add_free_dimension_override_by_name("rows", 2)
    return [model().SerializeToString(), result]


def providers_with_options():
    return [model().SerializeToString(), None, [("CPUExecutionProvider", {})]]


OPENED = [
    external_data,
    external_data_and_options,
    a_file_for_each_tensor,
    a_hugging_face_cache,
    a_hugging_face_cache_and_options,
    data_behind_a_link_in_its_folder,
    data_with_two_hard_links,
    bytes_with_data_in_the_working_folder,
    bytes_with_supplied_initializers,
    a_file_with_an_overridden_initializer,
    a_file_whose_absent_data_is_supplied,
    data_files_in_memory,
    a_named_data_folder,
    options_that_opened_another_model,
    options_from_our_session,
    options_registered_by_hand,
    options_from_a_stock_session_with_our_library,
    a_dimension_fixed_by_the_options,
    providers_with_options,
]


@pytest.fixture
def new_folder(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.chdir(tmp_path_factory.mktemp("case"))


def seen_of(session):
    values = [*session.get_inputs(), *session.get_outputs()]
    return {
        "values": [(value.name, value.type) for value in values],
        "input shapes": [value.shape for value in session.get_inputs()],
        "overridable": [value.name for value in session.get_overridable_initializers()],
        "answers": session.run(None, FEEDS)[0].tolist(),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", OPENED, ids=lambda case: case.__name__)
def test_what_stock_opens_gives_the_same_answers_on_our_operator(case, new_folder, capfd):
    new_folder()
    expected = seen_of(onnxruntime.InferenceSession(*case()))
    new_folder()
    capfd.readouterr()
    session = ortboost.InferenceSession(*case())
    assert seen_of(session) == expected
    session.set_providers(["CPUExecutionProvider"])
    assert seen_of(session) == expected
    assert capfd.readouterr() == ("", "")
    assert b"Forest" in (session._model_bytes or Path(session._model_path).read_bytes())


def absent_data():
    save().with_name("data.bin").unlink()
    return ["model/m.onnx"]


def data_that_is_cut_short():
    save().with_name("data.bin").write_bytes(bytes(100))
    return ["model/m.onnx", options()]


def with_unknown_operator():
    broken = model()
    broken.graph.node[0].op_type = "Unknown"
    return [broken.SerializeToString(), options()]


REFUSED = {
    "a missing file": (lambda: ["missing.onnx"], FileNotFoundError),
    "a folder": (lambda: ["."], OSError),
    "no bytes": (lambda: [b""], ortboost.OrtboostError),
    "a cut file": (lambda: [model().SerializeToString()[:-99]], ortboost.OrtboostError),
    "a number": (lambda: [7], TypeError),
    "absent data": (absent_data, Exception),
    "data that is cut short": (data_that_is_cut_short, Exception),
    "an unknown operator": (with_unknown_operator, Exception),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_stock_refuses_is_caught_by_its_class_and_by_ours(name, new_folder):
    case, our_class = REFUSED[name]
    errors = []
    for either in (onnxruntime.InferenceSession, ortboost.InferenceSession):
        new_folder()
        with pytest.raises(Exception) as caught:  # noqa: PT011
            either(*case())
        errors.append(caught.value)
    stocks, ours = errors
    for error in (ours, pickle.loads(pickle.dumps(ours))):
        assert isinstance(error, type(stocks))
        assert isinstance(error, our_class)
        assert str(error) == str(ours)


@pytest.mark.parametrize(
    "feeds", [{}, {"X": FEEDS["x"]}, {"x": FEEDS["x"][:, :5]}, FEEDS | {"more": FEEDS["x"]}]
)
def test_bad_feeds_raise_and_log_as_on_stock(feeds, capfd):
    seen = []
    for either in (onnxruntime.InferenceSession, ortboost.InferenceSession):
        with pytest.raises(Exception) as caught:  # noqa: PT011
            either(model().SerializeToString()).run(None, feeds)
        seen.append((caught.type, str(caught.value), capfd.readouterr()))
    assert seen[0] == seen[1]


def test_weights_are_not_loaded_and_small_constants_are_folded(new_folder):
    new_folder()
    stored = Path(ortboost.InferenceSession(save())._model_path)
    assert not stored.exists(), "the temporary files outlive the session"
    session = ortboost.InferenceSession("model/m.onnx")
    graph = onnx.load(session._model_path, load_external_data=False).graph
    assert [node.op_type for node in graph.node].count("ForestRegressor") == 1
    assert not next(t for t in graph.initializer if t.name == "weights").raw_data


@pytest.mark.filterwarnings("error")
def test_fusion_does_not_take_an_overridden_initializer_for_a_constant(new_folder):
    new_folder()
    steps = [("Mul", ["x", "factor"], ["a"]), ("Sin", ["a"], ["b"]), ("Add", ["b", "x"], ["y"])]
    network = model_of(*(helper.make_node(*step) for step in steps), shape=["rows", WIDTH])
    network.graph.initializer.append(numpy_helper.from_array(np.float32([10]), "factor"))
    onnx.save(network, "m.onnx", save_as_external_data=True, size_threshold=0)
    session = ortboost.InferenceSession("m.onnx", supplying(factor=np.float32([0])), fuse=True)
    assert b"Elementwise" in Path(session._model_path).read_bytes()
    assert session.get_overridable_initializers() == []
    np.testing.assert_array_equal(session.run(None, FEEDS)[0], FEEDS["x"])


def test_rewrite_reads_a_hugging_face_cache_but_follows_no_link_elsewhere(new_folder):
    new_folder()
    (path,) = a_hugging_face_cache()
    assert ortboost.rewrite(path) == ortboost.rewrite(model())
    move_behind_link(Path("blobs/2"), "elsewhere/2")
    with pytest.raises(ValueError, match=r"'data\.bin' leads outside the model's folder"):
        ortboost.rewrite(path)


def test_a_model_that_cannot_be_rewritten_runs_as_it_is_with_a_warning(monkeypatch):
    def fail(*_):
        raise KeyError("a fault in a pass")

    content = model().SerializeToString()
    monkeypatch.setattr(rewriting._passes, "apply", fail)
    with pytest.warns(UserWarning, match="ONNX Runtime's own speed.*a fault in a pass"):
        session = ortboost.InferenceSession(content)
    assert seen_of(session) == seen_of(onnxruntime.InferenceSession(content))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_model_from_a_pipe_is_read_once(tmp_path):
    content = model().SerializeToString()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    expected = seen_of(onnxruntime.InferenceSession(content))
    assert seen_of(ortboost.InferenceSession(pipe)) == expected


def test_a_malformed_forest_never_reaches_stock():
    with pytest.raises(ValueError, match="is its own descendant"):
        ortboost.InferenceSession(model_of(regressor_node(nodes_truenodeids=[0, 0, 0])))


def as_ort_file(source, path):
    saving = ortboost.register(options())
    saving.optimized_model_filepath = path
    onnxruntime.InferenceSession(source.SerializeToString(), saving)
    return path


@pytest.mark.filterwarnings("error")
def test_an_ort_file_with_stock_trees_warns_and_is_named_by_the_rewrite(new_folder):
    new_folder()
    expected = seen_of(onnxruntime.InferenceSession(as_ort_file(model(), "stock.ort")))
    with pytest.warns(UserWarning, match=r"stock\.ort is in ONNX Runtime's \.ort format"):
        assert seen_of(ortboost.InferenceSession("stock.ort")) == expected
    with pytest.raises(ValueError, match=r"\.ort format.*convert it to \.ort after"):
        ortboost.optimize("stock.ort")
    fast = as_ort_file(ortboost.rewrite(model()), "fast.ort")
    assert seen_of(ortboost.InferenceSession(fast)) == expected


def test_opening_a_rewritten_file_does_not_import_onnx(tmp_path):
    onnx.save(ortboost.rewrite(model()), tmp_path / "fast.onnx")
    code = "import sys, ortboost; ortboost.InferenceSession('fast.onnx'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "onnxruntime" in modules.split()
    assert "onnx" not in modules.split()
