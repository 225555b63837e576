"""Whatever ONNX Runtime makes of a pattern, it makes of it after our fusion too."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from fusion_checks import op_types, parse, reasons
from onnx import numpy_helper

import ortboost

pytestmark = pytest.mark.oldest_ort

NUMBERS = """float half = {0.5}, float one = {1}, float two = {2}, float three = {3},
    float root = {1.4142135}, float tiny = {0.00001}, float cubic = {0.044715},
    float scale = {0.7978845}, float six = {6}, float zero = {0}, uint8 point = {128}"""
WEIGHTS = {"w": (16, 16), "b": (16,), "k": (16, 16, 3, 3), "k1": (16, 16, 3), "c": (16, 1, 1)}
ERF = "d = Div(p, root)  e = Erf(d)  g = Add(e, one)"
SPREAD = "q = Pow(d, two)  v = ReduceMean<axes = [-1]>(q)  e = Add(v, tiny)  s = Sqrt(e)"
NORM = f"m = ReduceMean<axes = [-1]>(p)  d = Sub(p, m)  {SPREAD}  n = Div(d, s)"
CONV = "Conv<pads = [1, 1, 1, 1]>"
QUANTISED = "q = QuantizeLinear(p, tiny, point)  d = DequantizeLinear(q, tiny, point)"

# Each pattern leads from `p` to `r`, and has arithmetic of ours on both sides.
PATTERNS = {
    "conv and activation": ("1, 16, 8, 8", f"a = {CONV}(p, k)  r = Relu(a)"),
    "conv, scale and clip": (
        "1, 16, 8, 8",
        f"a = {CONV}(p, k)  m = Mul(a, c)  n = Add(m, c)  r = Clip(n, zero, six)",
    ),
    "residual block": (
        "1, 16, 8, 8",
        f"a = {CONV}(p, k)  t = Relu(a)  u = {CONV}(t, k)  s = Add(u, t)  v = Relu(s)"
        f"  r = {CONV}(v, k)",
    ),
    "conv of a sequence": ("1, 16, 8", "a = Conv(p, k1)  r = LeakyRelu(a)"),
    "dense layer": ("4, 16", "a = MatMul(p, w)  s = Add(a, b)  r = Relu(s)"),
    "gemm": ("4, 16", "a = Gemm(p, w, b)  r = Tanh(a)"),
    "scaled product": ("2, 4, 16", "a = MatMul(p, w)  r = Div(a, three)"),
    "gelu": ("2, 4, 16", f"{ERF}  m = Mul(p, g)  r = Mul(m, half)"),
    "gelu, halved first": ("2, 4, 16", f"{ERF}  m = Mul(p, half)  r = Mul(m, g)"),
    "bias gelu": (
        "2, 4, 16",
        "a = Add(p, b)  d = Div(a, root)  e = Erf(d)  g = Add(e, one)  m = Mul(a, g)"
        "  r = Mul(m, half)",
    ),
    "tanh gelu": (
        "2, 4, 16",
        "h = Mul(p, half)  u = Pow(p, three)  v = Mul(u, cubic)  s = Add(p, v)  a = Mul(s, scale)"
        "  t = Tanh(a)  g = Add(t, one)  r = Mul(h, g)",
    ),
    "layer norm": ("2, 4, 16", f"{NORM}  a = Mul(n, b)  r = Add(a, b)"),
    "rms norm": ("2, 4, 16", f"d = Softmax(p)  {SPREAD}  n = Div(d, s)  r = Mul(n, b)"),
    "skip layer norm": ("2, 4, 16", "s = Add(p, x)  r = LayerNormalization(s, b, b)"),
    "quantised": (
        "4, 16",
        f"{QUANTISED}  a = Add(d, d)  t = Relu(a)  u = QuantizeLinear(t, half, point)"
        "  r = DequantizeLinear(u, half, point)",
    ),
    "dynamically quantised": (
        "4, 16",
        "q, s, z = DynamicQuantizeLinear(p)  a = MatMulInteger(q, bytes, z, point)"
        "  f = Cast<to = 1>(a)  t = Mul(s, half)  m = Mul(f, t)  r = Add(m, b)",
    ),
    "transpositions": (
        "2, 4, 16",
        "t = Transpose<perm = [2, 0, 1]>(p)  a = Neg(t)  e = Exp(a)"
        "  r = Transpose<perm = [1, 2, 0]>(e)",
    ),
}


def model_of(shape, body):
    text = f"""g (float[{shape}] x) => (float[{shape.replace("8", "?")}] y) <{NUMBERS}> {{
        before = Abs(x)  p = Sqrt(before)  {body}  after = Abs(r)  y = Sqrt(after) }}"""
    model, rng = parse(text, opset=17), np.random.default_rng(0)
    arrays = {name: rng.random(dims, np.float32) for name, dims in WEIGHTS.items()}
    arrays["bytes"] = rng.integers(256, size=(16, 16), dtype=np.uint8)
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in arrays.items())
    return model


def what_runs(model, path):
    options = ortboost.register(onnxruntime.SessionOptions())
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return Counter(op_types(onnx.load(path)))


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_of_onnx_runtime_survives(name, tmp_path):
    model = model_of(*PATTERNS[name])
    before = what_runs(model, tmp_path / "before.onnx")
    after = what_runs(ortboost.rewrite(model, fuse=True), tmp_path / "after.onnx")
    assert after - before == {"Elementwise": 2}
    assert before - after == {"Abs": 2, "Sqrt": 2}
    assert "ONNX Runtime" in reasons(model)


@pytest.mark.parametrize("gate", ["s = Sigmoid(x)", "a = Mul(x, k)  s = Sigmoid(a)"])
def test_a_lone_quick_gelu_stays(gate):
    model = parse(f"g (float[9] x) => (float[9] y) <float k = {{1.7}}> {{ {gate}  y = Mul(x, s) }}")
    assert ortboost.rewrite(model, fuse=True) == model


def test_a_curve_that_is_no_gelu_is_fused():
    model = model_of("4, 16", "d = Div(p, three)  e = Erf(d)  g = Add(e, one)  r = Mul(p, g)")
    assert op_types(ortboost.rewrite(model, fuse=True)) == ["Elementwise"]
