"""Fusion through `optimize`, `InferenceSession`, `restore` and the command line."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tree_corpus
from fusion_checks import op_types, parse, random_feeds
from onnx import helper
from operator_runs import assert_same, open_session
from typer.testing import CliRunner

import ortboost
from ortboost._cli import app
from ortboost._errors import OrtboostError
from ortboost._operators import catalog
from ortboost._optimize import optimizing, trials
from ortboost._passes import randomness
from ortboost._passes.fusion import steps
from ortboost._verify.comparison import compare
from ortboost._verify.measure import Timing
from ortboost.reference import ExtendedReferenceEvaluator

NETWORK = """g ({0}[batch, length, 8] x) => ({0}[batch, length, 8] y) {{
    a, b = Split<axis = -1, num_outputs = 2>(x)  n = Neg(b)  r = Concat<axis = -1>(n, a)
    s = Sin(r)  p = Mul(s, x)  y = Add(p, r) }}"""
NOISY = """g (float[N] x) => (float[N] y) {
    noise = RandomNormalLike(x)  s = Mul(noise, x)  y = Add(s, x) }"""


@pytest.fixture
def network():
    return parse(NETWORK.format("float"))


@pytest.fixture(autouse=True)
def costs(monkeypatch):
    """In the place of a clock, a model takes as long as its operators cost here: 1 by default."""
    prices = {}

    class Priced(trials.Runner):
        def __init__(self, model, role):
            super().__init__(model, role)
            self.price = sum(prices.get(op_type, 1) for op_type in op_types(model))

    def time_runners(runners, samples, rows, seconds=0):
        return [Timing(runner.price, 0, [runner.price] * 5) for runner in runners]

    for module in (trials, optimizing):
        monkeypatch.setattr(module, "Runner", Priced)
        monkeypatch.setattr(module, "time_runners", time_runners)
    return prices


@pytest.mark.parametrize(("element", "target"), [("float", "cpu"), ("float16", "cuda")])
def test_optimize_fuses_by_default(element, target):
    report = ortboost.optimize(parse(NETWORK.format(element)), target=target)
    assert report.status == "optimized"
    assert [op.removesuffix("Float16") for op in op_types(report.model)] == [
        "Rotary",
        "Elementwise",
    ]
    assert "Sin, Mul, Add" in str(report)
    assert "random inputs (x [1, 64, 8])" in str(report)


def test_fusion_can_be_turned_off(network):
    report = ortboost.optimize(network, fuse=False)
    assert (report.status, report.model) == ("nothing to gain", network)


def test_a_slower_family_is_dropped_and_the_others_stay(network, costs):
    costs["Rotary"] = 9
    report = ortboost.optimize(network)
    assert op_types(report.model) == ["Split", "Neg", "Concat", "Elementwise"]
    assert "Rotary 'r': measured no faster (0.50x)" in str(report)


def test_the_original_is_kept_if_every_family_is_slower(network, costs):
    costs.update(Rotary=9, Elementwise=9)
    report = ortboost.optimize(network)
    assert "tried on    random inputs (x [1, 64, 8])" in str(report)
    assert (report.status, report.model) == ("nothing to gain", network)


def test_a_family_that_changes_the_answers_is_dropped(network, monkeypatch):
    monkeypatch.setitem(steps._VARIADIC, "Mul", "Max")
    report = ortboost.optimize(network)
    assert op_types(report.model) == ["Rotary", "Sin", "Mul", "Add"]
    assert "the answers would differ" in str(report)


def test_the_tolerance_follows_an_outputs_peak_but_not_a_mask():
    expected = {"y": np.float32([100, 0, np.finfo(np.float32).min, np.inf])}
    near, far = ({"y": expected["y"] + np.float32([0, gap, 0, 0])} for gap in (0.009, 0.011))
    assert not compare(expected, near, share=1e-4).rows
    assert compare(expected, far, share=1e-4).rows
    assert compare(expected, near).rows


def test_outputs_that_are_all_nan_check_nothing():
    model = parse("g (float[N] x) => (float[N] y) { a = Neg(x)  y = Sqrt(a) }")
    report = ortboost.optimize(model, np.ones(4))
    assert report.model == model
    assert "only NaN" in str(report)


def test_a_random_model_is_checked_with_a_seed_that_is_not_saved():
    report = ortboost.optimize(parse(NOISY))
    assert op_types(report.model) == ["RandomNormalLike", "Elementwise"]
    assert not report.model.graph.node[0].attribute
    assert report.check.difference.largest == 0
    assert "own randomness, in 'noise'" in str(report)


def test_a_models_own_seed_is_saved():
    report = ortboost.optimize(parse(NOISY.replace("Like(x)", "Like<seed = 1.0>(x)")))
    assert op_types(report.model) == ["RandomNormalLike", "Elementwise"]
    assert report.model.graph.node[0].attribute == [helper.make_attribute("seed", 1.0)]


def test_randomness_that_no_seed_fixes_is_named(monkeypatch):
    monkeypatch.setattr(randomness, "RANDOM_OPERATORS", ())
    model = parse(
        NOISY.replace("noise = ", "a = Neg(x)  b = Abs(a)  noise = ").replace("(x)  s", "(b)  s")
    )
    report = ortboost.optimize(model)
    assert (report.status, report.model) == ("nothing to gain", model)
    assert "the model's own randomness prevents a check" in str(report)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"batch": 3}, (3, 64, 8)),
        ({"batch": 3, "length": 5}, (3, 5, 8)),
        ({"x": (2, 7, 8)}, (2, 7, 8)),
    ],
)
def test_shapes(network, shape, expected):
    assert ortboost.optimize(network, shape=shape).check.shapes == {"x": expected}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"bach": 3}, r"'bach' is not a free dimension \(batch, length\)"),
        ({"batch": 0}, "from 1, not 0"),
        ({"batch": 1.5}, "whole number"),
        ({"x": (2, 7, 9)}, r"has the shape \[batch, length, 8\], not \[2, 7, 9\]"),
        ({"batch": 10**6, "length": 10**6}, "would have 8,000,000,000,000 elements"),
    ],
)
def test_bad_shapes(network, shape, message):
    with pytest.raises(OrtboostError, match=message):
        ortboost.optimize(network, shape=shape)


def test_a_model_that_needs_particular_sizes_says_how_to_give_them():
    model = parse("""g (float[N] x) => (float[3, 3] y) <int64[2] s = {3, 3}> {
        a = Neg(x)  b = Abs(a)  y = Reshape(b, s) }""")
    with pytest.raises(OrtboostError, match=r"fails on these inputs.*--shape"):
        ortboost.optimize(model)
    assert ortboost.optimize(model, shape={"N": 9}).status == "optimized"


def test_a_cuda_target_gets_only_operators_with_a_cuda_kernel(network, monkeypatch):
    for key, spec in catalog._BY_NAME.items():
        only_rotary = replace(spec, has_cuda_kernel=spec.name == "Rotary")
        monkeypatch.setitem(catalog._BY_NAME, key, only_rotary)
    fused = ortboost.rewrite(network, fuse=True, target="cuda")
    assert op_types(fused) == ["Rotary", "Sin", "Mul", "Add"]
    assert "Elementwise 'y': ortboost has no CUDA kernel" in str(
        ortboost.optimize(network, target="cuda")
    )
    with pytest.raises(OrtboostError, match="'cpu' or 'cuda', not 'gpu'"):
        ortboost.rewrite(network, target="gpu")


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(
    ("arguments", "is_fused"),
    [
        ({}, False),
        ({"fuse": True}, True),
        ({"fuse": True, "providers": ["AzureExecutionProvider", "CPUExecutionProvider"]}, True),
        (
            {"fuse": True, "providers": [("CoreMLExecutionProvider", {}), "CPUExecutionProvider"]},
            False,
        ),
    ],
)
def test_a_session_fuses_on_request_for_its_provider(network, tmp_path, arguments, is_fused):
    onnx.save(network, tmp_path / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "ran.onnx"), 4
    session = ortboost.InferenceSession(tmp_path / "model.onnx", options, **arguments)
    assert ("Elementwise" in op_types(onnx.load(tmp_path / "ran.onnx"))) == is_fused
    feeds = random_feeds(network)
    np.testing.assert_allclose(
        session.run(None, feeds), open_session(network).run(None, feeds), 0, 1e-5
    )


def test_a_plain_tree_model_does_not_import_onnx_ir():
    model = tree_corpus.Case("xgboost_binary").model
    code = f"""import sys, ortboost; ortboost.InferenceSession({str(model)!r})
print([name for name in sys.modules if "fusion" in name or name in ("sympy", "onnx_ir")])
ortboost.restore(ortboost.rewrite({str(model)!r}, fuse=True)); print("onnx_ir" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["[]", "False"]


@pytest.mark.parametrize(("element", "tolerance"), [("float", 0), ("float16", 0.1)])
def test_restore_expands_other_libraries_operators_of_inferred_types(element, tolerance):
    domain = "yaourt.ortops.fused_kernel.cuda"
    text = f"""g ({element}[4, 6] x) => ({element}[4, 6] y) {{
        a = {domain}.AddMul(x, x, x)  b, c = {domain}.MulSharedInput(a, x, a)  d = Relu(b)
        e = local.F(d)  y = {domain}.SubMul<negative = 1>(e, c, x) }}
        <domain: "local", opset_import: ["{domain}": 1]> F (p) => (q) {{
        q = {domain}.Rotary<side = "left">(p) }}"""
    model = parse(text, imports=f', "{domain}": 1, "local": 1')
    restored = ortboost.restore(model)
    onnx.checker.check_model(restored, full_check=True)
    assert domain not in {entry.domain for entry in restored.opset_import}
    feeds = random_feeds(model)
    expected = ExtendedReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(open_session(restored).run(None, feeds), expected, 0, tolerance)


def test_restore_names_a_node_that_has_no_standard_form():
    text = "g (float[4, 6] x) => (float[N] y) { y = ai.ortboost.DenseToSparse(x) }"
    with pytest.raises(OrtboostError, match=r"cannot restore 'y': .* no equivalent"):
        ortboost.restore(parse(text, imports=', "ai.ortboost": 1'))


def test_the_arithmetic_after_trees_is_fused_and_restored():
    case = tree_corpus.Case("xgboost_regressor_missing")
    model = onnx.load(case.model)
    scores = model.graph.output[0].name
    model.graph.node.append(helper.make_node("Abs", [scores], ["size"]))
    model.graph.node.append(helper.make_node("Sqrt", ["size"], ["root"]))
    model.graph.output[0].name = "root"
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 3)])
    report = ortboost.optimize(model, case.data)
    assert op_types(report.model) == ["ForestRegressor", "Elementwise"]
    sessions = map(tree_corpus.stock, (model, ortboost.restore(report.model)))
    assert_same(*(session.run(None, case.feeds) for session in sessions))


def test_the_command_takes_shapes_and_a_target(network, tmp_path, monkeypatch):
    onnx.save(network, source := tmp_path / "model.onnx")

    def run(*options):
        arguments = ["optimize", str(source), "-o", str(tmp_path / "fast.onnx"), *options]
        return CliRunner().invoke(app, arguments)

    for options in (
        ["batch=2", "--shape", "length=3"],
        ["batch=2,length=3"],
        ["x=2x3x8"],
        ["x=2,3,8"],
    ):
        report = json.loads(run("--json", "--shape", *options).stdout)
        assert report["check"]["shapes"] == {"x": [2, 3, 8]}
    assert op_types(onnx.load(tmp_path / "fast.onnx")) == ["Rotary", "Elementwise"]
    for has_kernels in (True, False):
        monkeypatch.setattr("ortboost._native.is_built_with_cuda", lambda built=has_kernels: built)
        assert ("no CUDA kernel" in run("--target", "cuda").stdout) is not has_kernels
        assert (onnx.load(tmp_path / "fast.onnx") == network) is not has_kernels
    for misuse in (
        ["--shape", "batch"],
        ["--target", "tpu"],
        ["--shape", "a=1", "--data", "x.npy"],
    ):
        assert run(*misuse).exit_code == 2


def test_the_example_runs(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/fuse_a_network.py")["main"]()
    assert "Mul, Mul, Add, Sin, Mul, Add" in capsys.readouterr().out
