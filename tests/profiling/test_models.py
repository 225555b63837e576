"""`ortboost profile` on models."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from traced_models import chain, control_flow, forest, kernels_by_run

import ortboost
from ortboost._traces import models
from ortboost._traces.models import ModelProfiler, Settings
from ortboost.plot import draw_model

pytestmark = pytest.mark.oldest_ort


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "_SECONDS", 0)

    def run(model, data=None, rows=100):
        onnx.save(model, tmp_path / "m.onnx")
        return ModelProfiler(Settings(data, rows, threads=1, warmup=2)).profile(tmp_path / "m.onnx")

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
    assert "% of the time is in 1 node that `ortboost optimize` would replace.\nB: " in text
    assert text.endswith("`ortboost optimize` would replace none of these nodes.\n")


def test_models_that_are_compared_get_the_same_drawn_inputs():
    other = forest()
    [thresholds] = [a for a in other.graph.node[0].attribute if a.name == "nodes_values"]
    thresholds.floats[0] = 99
    profiler = ModelProfiler(Settings(None, 100, 1, 0))
    assert profiler._samples_for(forest()) is profiler._samples_for(other)
    assert list(profiler._samples_for(chain(["a"])).arrays) == ["t0"]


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
