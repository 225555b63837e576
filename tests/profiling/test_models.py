"""`ortboost profile` on models."""

import json
import re
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from traced_models import chain, control_flow, forest, kernels_by_run
from tree_models import dictionary_model

import ortboost
from ortboost._traces import models
from ortboost._traces.models import Settings, profile_models
from ortboost.plot import draw_model

pytestmark = pytest.mark.oldest_ort


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "_SECONDS_PER_SESSION", 0)
    monkeypatch.setattr(models, "_SECONDS_PER_TURN", 0)

    def run(model, data=None, rows=100):
        onnx.save(model, tmp_path / "m.onnx")
        return profile_models([tmp_path / "m.onnx"], Settings(data, rows, threads=1, warmup=2))[0]

    return run


def replaceable(report):
    return {node.path for node in report.replaceable}


def test_the_numbers_are_those_of_the_saved_trace(quick_cli, tmp_path):
    onnx.save(forest(), tmp_path / "model")  # Its content tells that it is a model.
    result = quick_cli("profile", "model", "--json", "--rows", 50, "--save-trace", "t.json")
    report = json.loads(result.stdout)
    runs = kernels_by_run(tmp_path / "t.json")[3:]
    trees, sine = np.mean([[event["dur"] for event in run] for run in runs], axis=0)
    assert (report["kind"], report["runs"], report["warmup_runs"]) == ("model", len(runs), 3)
    assert report["inputs"] == "drawn inputs (x[50,64]) with 1 thread"
    assert runs[0][0]["args"]["input_type_shape"] == [{"float": [50, 64]}]
    assert report["node_time_us"] == pytest.approx(trees + sine)
    assert report["replaceable"]["share"] == pytest.approx(trees / (trees + sine))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model", "t.json"]
    assert "not in this graph" not in draw_model(forest(), profile=tmp_path / "t.json").source


def test_a_model_beside_its_rewritten_form(quick_cli, tmp_path):
    onnx.save(forest(), tmp_path / "a.onnx")
    onnx.save(ortboost.rewrite(forest()), tmp_path / "b.onnx")
    np.save(tmp_path / "rows.npy", np.ones((7, 64)))
    text = quick_cli("profile", "a.onnx", "--compare", "b.onnx", "--data", "rows.npy").stdout
    assert "B = b.onnx on rows.npy (x[7,64]) with 1 thread" in text
    assert "\nForestRegressor " in text
    assert "nodes' time, is in 1 node that `ortboost optimize` would replace.\nB: " in text
    assert text.endswith("`ortboost optimize` would replace none of these nodes.\n")


def test_models_that_are_compared_take_turns_on_the_same_drawn_inputs(tmp_path, monkeypatch):
    other = forest()
    [thresholds] = [a for a in other.graph.node[0].attribute if a.name == "nodes_values"]
    thresholds.floats[0] = 99
    paths = [tmp_path / name for name in "abc"]
    for model, path in zip([forest(), other, chain(["a"])], paths, strict=True):
        onnx.save(model, path)
    calls = []

    def run(session, names, feeds, run=onnxruntime.InferenceSession.run):
        calls.append((session, feeds))
        return run(session, names, feeds)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    monkeypatch.setattr(models, "_SECONDS_PER_TURN", 0)
    profile_models(paths, Settings(None, 100, 1, 0))
    sessions, feeds = zip(*calls, strict=True)
    assert len(set(sessions)) == 6
    assert sessions[:6] == sessions[6:12]
    np.testing.assert_array_equal(feeds[0]["x"], feeds[2]["x"])
    assert list(feeds[4]) == ["t0"]


def test_a_run_is_timed_without_the_profiler_and_with_the_time_outside_the_nodes(
    quick_cli, tmp_path, monkeypatch
):
    """By the clock, each call from Python takes 0.25 s, or 2 s if the profiler is on."""
    clock = SimpleNamespace(now=0, sleep=lambda _: None, perf_counter=lambda: clock.now)

    def run(session, *arguments, run=onnxruntime.InferenceSession.run):
        clock.now += 2 if session.get_session_options().enable_profiling else 0.25
        return run(session, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    monkeypatch.setattr(models, "time", clock)
    onnx.save(forest(), tmp_path / "m.onnx")
    report = json.loads(quick_cli("profile", "m.onnx", "--json", "--rows=1").stdout)
    assert report["whole_call"] == {
        "without_profiler": {"median_us": 250_000, "spread": 0},
        "time_us": 2_000_000,
        "outside_nodes_us": pytest.approx(2_000_000 - report["node_time_us"]),
        "python_us": pytest.approx(2_000_000 - report["run_time_us"]),
    }
    text = quick_cli("profile", "m.onnx", "--rows=1").stdout
    assert "\n250 ms a run without the profiler" in text
    assert "A run took 8.0 times as long with the profiler" in text
    assert "goes to passing values to and from Python" in text
    assert re.search(r"\nOutside the nodes +[12]\.\d\d s +(9\d|100)\.\d%", text)


def test_a_dictionary_is_drawn_for_a_dict_vectorizer(profile):
    report = profile(dictionary_model())
    assert {node.op_type for node in report.summary.nodes} >= {"DictVectorizer"}
    assert re.match(r"drawn inputs \(x\[\d keys?\]\)", report.inputs)


def test_subgraphs_and_the_number_of_runs(profile):
    report = profile(control_flow())
    assert (report.summary.runs, report.summary.warmup_runs) == (5, 2)
    assert ("Loop_3", "If_2", "Sin_0") in {node.path for node in report.summary.nodes}
    assert not report.replaceable


def test_a_fixed_batch_size_is_kept(profile):
    model = forest()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3
    assert "x[3,64]" in profile(model).inputs


def test_nodes_that_merge_into_a_forest_are_replaceable_too(profile):
    model = forest(trees=1)
    tree, sine = model.graph.node
    other = helper.make_node(tree.op_type, ["x"], ["other"], domain=tree.domain)
    other.attribute.extend(tree.attribute)
    tree.output[0], sine.input[0] = "one", "total"
    nodes = [
        tree,
        helper.make_node("Constant", [], ["two"], value=numpy_helper.from_array(np.float32(2))),
        helper.make_node("Mul", ["one", "two"], ["doubled"]),
        other,
        helper.make_node("Sum", ["doubled", "other"], ["total"]),
        sine,
    ]
    model.graph.CopyFrom(helper.make_graph(nodes, "g", model.graph.input, model.graph.output))
    assert replaceable(profile(model)) == {
        ("TreeEnsembleRegressor_0",),
        ("Mul_1",),
        ("TreeEnsembleRegressor_2",),
        ("Sum_3",),
    }


def test_nodes_that_fuse_are_replaceable_at_the_given_shape(quick_cli, tmp_path):
    model = chain(["a", "b", "c", "d"])
    model.graph.node[3].op_type = "Softmax"
    onnx.save(model, tmp_path / "m.onnx")
    report = json.loads(quick_cli("profile", "m.onnx", "--shape", "N=5", "--json").stdout)
    assert "t0[5,64]" in report["inputs"]
    assert {node["name"] for node in report["nodes"] if node["replaceable"]} == {"a", "b", "c"}


def test_a_forest_in_a_function_is_replaceable(profile):
    model = forest()
    function = helper.make_function(
        "local", "F", ["x"], ["y"], model.graph.node, model.opset_import
    )
    model.functions.append(function)
    model.opset_import.add(domain="local", version=1)
    del model.graph.node[:]
    model.graph.node.append(helper.make_node("F", ["x"], ["y"], domain="local"))
    assert [node.op_type for node in profile(model).replaceable] == ["TreeEnsembleRegressor"]


def test_a_forest_that_stock_cannot_run_is_refused_before_it_is_opened(profile):
    model = forest()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    with pytest.raises(ValueError, match=r"cannot run TreeEnsembleRegressor.*float64"):
        profile(model)


def test_failures_are_one_line(profile, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        groups (float[N] x) => (float[M, 7] y) <int64[2] shape = {-1, 7}> { y = Reshape(x, shape) }
    """)
    with pytest.raises(ValueError, match=r"^\S+ fails on drawn inputs, .*--shape: .*Reshape.*$"):
        profile(model)
    np.save(tmp_path / "x.npy", np.ones(7))
    assert "x.npy (x[7])" in profile(model, tmp_path / "x.npy").inputs
    model.graph.node[0].op_type = "Unknown"
    with pytest.raises(ValueError, match=r"^ONNX Runtime cannot open \S+m\.onnx: .*Unknown.*$"):
        profile(model)
