import json
import os
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper
from traced_models import AWKWARD_NAMES, chain, control_flow, forest, kernels_by_run, record

import ortboost
from ortboost._traces.labels import format_time, printable
from ortboost.demo import demo_mlp_model
from ortboost.plot import draw_model

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

SVG = "{http://www.w3.org/2000/svg}"


class Layout:
    """A drawing as Graphviz understood it."""

    def __init__(self, drawing):
        laid_out = json.loads(drawing.pipe(format="json"), strict=False)
        objects = laid_out["objects"]
        self.legend = self._lines(laid_out)
        self.boxes = [o | {"lines": self._lines(o)} for o in objects if "nodes" not in o]
        title = {o["_gvid"]: self._lines(o)[0] for o in objects}
        self.arrows = [
            (title[e["tail"]], title[e["head"]], "".join(self._lines(e)).strip())
            for e in laid_out.get("edges", [])
        ]
        self.clusters = {
            title[o["_gvid"]]: {title[n] for n in o["nodes"]} for o in objects if "nodes" in o
        }

    def find(self, title):
        return [box for box in self.boxes if box["lines"][0] == title]

    @staticmethod
    def _lines(drawn):
        return [step["text"] for step in drawn.get("_ldraw_", []) if step["op"] == "T"]


def test_types_are_inferred_through_our_operators():
    text = """<ir_version: 8, opset_import: ["": 18, "ai.ortboost": 1]> g (float[3] x) => (y) {
        a = ai.ortboost.AddMul(x, x, x)  y = Softmax(a) }"""
    layout = Layout(draw_model(onnx.parser.parse_model(text)))
    assert [caption for *_, caption in layout.arrows] == ["(3 times)", "float32", ""]
    assert layout.find("y")[0]["lines"] == ["y", "float32"]


def test_operators_constants_and_inferred_shapes():
    layout = Layout(draw_model(demo_mlp_model("")))
    assert layout.arrows == [
        ("x", "MatMul", ""),
        ("MatMul", "Add", "float32[3,32]"),
        ("Add", "Relu", "float32[3,32]"),
        ("Relu", "MatMul", "float32[3,32]"),
        ("MatMul", "Add", "float32[3,1]"),
        ("Add", "output_0", ""),
    ]
    assert layout.find("x")[0]["lines"] == ["x", "float32[3,10]"]
    assert layout.find("Add")[1]["lines"] == ["Add", "layers.2.bias: float32[1] = -0.1422"]


def test_subgraphs_are_nested_clusters_that_read_outer_values():
    layout = Layout(draw_model(control_flow()))
    assert layout.clusters["then_branch"] == {"Sin", "p"}
    assert layout.clusters["else_branch"] == {"Cos", "q"}
    assert {"i", "If", "Cos", "t"} <= layout.clusters["body"]
    assert not {"Greater", "Loop"} & layout.clusters["body"]
    assert {("Greater", "If", "bool[]"), ("q", "If", ""), ("t", "Loop", "")} <= set(layout.arrows)


def test_shapes_pass_through_preprocessing_that_onnx_has_no_rule_for():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["ai.onnx.ml" : 3]>
        steps (double[N, 4] x) => (float[N, 4] y) {
            filled = ai.onnx.ml.Imputer<imputed_value_floats = [0.0]>(x)
            scaled = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(filled)
            y = ai.onnx.ml.Normalizer(scaled)
        }
    """)
    before = model.SerializeToString()
    assert Layout(draw_model(model)).arrows[1:3] == [
        ("Imputer", "Scaler", "float64[N,4]"),
        ("Scaler", "Normalizer", "float32[N,4]"),
    ]
    assert model.SerializeToString() == before


def test_shapes_that_nodes_compute_are_followed_at_an_old_opset():
    model = onnx.parser.parse_model("""
        <ir_version: 6, opset_import: ["" : 11]>
        heads (float[N, 12] x) => (float[N, 3, 4] y)
            <int64[1] first = {0}, int64[2] rest = {3, 4}> {
            shape = Shape(x)
            rows = Gather(shape, first)
            wanted = Concat<axis = 0>(rows, rest)
            split = Reshape(x, wanted)
            y = Neg(split)
        }
    """)
    assert ("Reshape", "Neg", "float32[N,3,4]") in Layout(draw_model(model)).arrows


def test_a_forest_is_one_box_with_its_size():
    model = forest(trees=400)
    [box] = Layout(draw_model(model)).find("TreeEnsembleRegressor")
    assert box["lines"] == ["TreeEnsembleRegressor", "400 trees, 400 splits"]
    layout = Layout(draw_model(ortboost.rewrite(model)))
    assert layout.find("ForestRegressor")[0]["lines"][1:] == [
        " (ortboost)",
        "400 trees, 400 splits",
    ]
    assert ("ForestRegressor", "Sin", "float32[?,1]") in layout.arrows


def test_a_forest_in_external_data_which_may_be_missing(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(ortboost.rewrite(forest(400)), path, save_as_external_data=True, location="m.data")
    assert "400 trees" in draw_model(path).source
    (tmp_path / "m.data").unlink()
    assert "score.forest: uint8[" in draw_model(path).source


def test_a_broken_forest_shows_its_attributes():
    node = helper.make_node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", tree_roots=[0])
    [box] = Layout(draw_model(helper.make_graph([node], "g", [], []))).find("TreeEnsemble")
    assert box["lines"] == ["TreeEnsemble", "tree_roots = [0]"]


@pytest.mark.parametrize(
    ("domain", "marked"),
    [("ai.ortboost", True), ("onnx_extended.ortops.optim.cuda", True), ("com.example", False)],
)
def test_our_operators_are_marked(domain, marked):
    node = helper.make_node("AddMul", ["x", "x", "x"], ["y"], domain=domain)
    [box] = Layout(draw_model(helper.make_graph([node], "g", [], []))).find("AddMul")
    assert ("(ortboost)" in "".join(box["lines"])) == marked


def test_an_unsorted_graph_with_missing_names_and_no_types():
    nodes = [helper.make_node("Neg", ["b"], ["c"]), helper.make_node("Mul", ["a", "a"], ["b"])]
    graph = helper.make_graph(nodes, "g", [], [helper.make_empty_tensor_value_info("c")])
    layout = Layout(draw_model(graph))
    assert set(layout.arrows) == {("a", "Mul", "(2 times)"), ("Mul", "Neg", ""), ("Neg", "c", "")}
    assert layout.find("a")[0]["lines"] == ["a", "not defined here"]


def test_a_function():
    function = onnx.parser.parse_function("""
        <domain: "local", opset_import: ["" : 18]>
        Leaky <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
    """)
    [box] = Layout(draw_model(function)).find("LeakyRelu")
    assert box["lines"] == ["LeakyRelu", "alpha = @slope"]


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_stay_text(name):
    value = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [name[:4]])
    branch = helper.make_graph([helper.make_node("Neg", [name], ["n"])], name, [], [])
    node = helper.make_node(name, [name], ["y"], name=f"{name} ", **{name: branch})
    svg = ET.fromstring(draw_model(helper.make_graph([node], name, [value], [])).pipe("svg"))
    texts = [text.text.replace("\xa0", " ").strip() for text in svg.iter(f"{SVG}text")]
    assert texts.count(printable(name)) == 4  # The input, operator type, node and subgraph.
    assert f"float32[{printable(name[:4])}]" in texts


def test_long_names_are_shortened():
    [box] = Layout(draw_model(chain(["/encoder" + "/layer" * 50 + "/query/Sin"]))).find("Sin")
    assert box["lines"][1] == "/encoder/laye...er/layer/layer/query/Sin"


@pytest.mark.oldest_ort
def test_unnamed_nodes_in_subgraphs_get_their_own_times(tmp_path):
    trace = record(control_flow(), tmp_path)
    layout = Layout(draw_model(control_flow(), profile=trace))
    # A run calls the outer Sin once, then the loop's and the branch's in turn.
    runs = [[e["dur"] for e in run if e["name"].startswith("Sin")] for run in kernels_by_run(trace)]
    measured = np.array(runs[1:])
    times = [measured[:, calls].sum() / 3 for calls in (0, slice(1, None, 2), slice(2, None, 2))]
    assert [box["lines"][-1].split(",")[0] for box in layout.find("Sin")] == [
        format_time(time) for time in times
    ]
    assert layout.find("Cos")[0]["fillcolor"] == "white"
    assert len(layout.legend) == 1


def test_the_slowest_node_is_darkest_and_fused_time_is_owned_up_to(tmp_path):
    model = demo_mlp_model("")
    fused = Layout(draw_model(model, profile=record(model, tmp_path)))
    assert fused.legend[1] == "100.0% is in nodes that are not in this graph,"

    as_written = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    trace = record(model, tmp_path, graph_optimization_level=as_written)
    shaded = [b for b in Layout(draw_model(model, profile=trace)).boxes if "%" in b["lines"][-1]]
    shaded.sort(key=lambda box: float(box["lines"][-1].split()[-1].rstrip("%")))
    greens = [int(box["fillcolor"][3:5], 16) for box in shaded]
    assert len(greens) == 5
    assert greens == sorted(greens, reverse=True)
    assert greens[-1] == 110


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG")])
def test_images(tmp_path, suffix, start):
    draw_model(demo_mlp_model(""), tmp_path / f"m.{suffix}")
    assert (tmp_path / f"m.{suffix}").read_bytes().startswith(start)


def test_only_images_need_the_graphviz_program(cli, tmp_path):
    onnx.save(control_flow(), tmp_path / "m.onnx")
    without_dot = os.environ | {"PATH": ""}
    assert cli("draw", "m.onnx", "-o", "m.dot", env=without_dot).returncode == 0
    assert (tmp_path / "m.dot").read_text() == draw_model(control_flow()).source
    assert cli("draw", "m.onnx", env=without_dot).stdout == draw_model(control_flow()).source

    (tmp_path / "m.svg").write_text("old")
    result = cli("draw", "m.onnx", "-o", "m.svg", env=without_dot)
    assert result.returncode == 1
    assert "apt install graphviz" in result.stderr
    assert result.stderr.count("\n") == 1
    assert (tmp_path / "m.svg").read_text() == "old"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"use a \.svg, \.png, \.pdf or \.dot file"):
        draw_model(control_flow(), tmp_path / "m.onnx")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", chain(["a"]).SerializeToString()[:40]])
def test_any_other_file_is_refused(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=r"m\.onnx: the model is (empty|not an ONNX model)"):
        draw_model(tmp_path / "m.onnx")
