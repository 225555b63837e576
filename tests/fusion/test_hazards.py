"""Models on which ONNX Runtime departs from the letter of ONNX, and fusing must follow it."""

import numpy as np
import pytest
from fusion_checks import check, fused_op_types, op_types, parse, reasons

import ortboost

MEAN = "ReduceMean<axes = [-1]>"


@pytest.mark.parametrize(
    ("source", "result", "body"),
    [
        ("float16", "float16", f"d = Neg(x)  s = Mul(d, d)  m = {MEAN}(s)  y = Sqrt(m)"),
        ("float16", "float16", "s = ReduceSumSquare(x)  r = Sqrt(s)  y = Abs(r)"),
        ("float16", "float", "s = Mul(x, x)  c = Cast<to = 1>(s)  y = Sqrt(c)"),
        ("float", "float16", "s = Mul(x, x)  c = Cast<to = 10>(s)  y = Sqrt(c)"),
        ("float", "float16", "s = Mul(x, x)  t = Transpose(s)  c = Cast<to = 10>(t)  y = Sqrt(c)"),
    ],
)
def test_a_square_does_not_overflow_float16_on_the_cpu(source, result, body):
    model = parse(f"g ({source}[1, 1] x) => ({result}[1, 1] y) {{ {body} }}", opset=17)
    feeds = {"x": np.full((1, 1), 300, np.float16 if source == "float16" else np.float32)}
    assert ortboost.InferenceSession(model, fuse=True).run(None, feeds)[0].item() == 300
    assert "keeps in float32" in reasons(model)
    assert op_types(ortboost.rewrite(model, fuse=True, target="cuda")) != op_types(model)


def test_float16_from_inputs_to_outputs_is_fused():
    model = parse("g (float16[9] x) => (float16[9] s, float16[9] y) { s = Neg(x)  y = Abs(s) }")
    assert check(model) == ["ElementwiseFloat16"]


@pytest.mark.parametrize("rows", ["4", "N"])
def test_a_shape_left_from_before_an_input_was_resized_proves_nothing(rows):
    model = parse(f"""g (float[{rows}, 8] x) => (float[{rows}, 8] y)
        <float[1, 8] a, float f, int64 first = {{0}}> {{
        a = Relu(x)  s = Shape(a)  n = Gather(s, first)  f = Cast<to = 1>(n)
        b = Abs(a)  y = Div(b, f) }}""")
    assert check(model) == op_types(model)
    assert "declares the shape [1, 8] for 'a'" in reasons(model)


@pytest.mark.parametrize("declarations", ["(float[1, 8] y)", "(float[N, 8] y) <float[M, K] a>"])
def test_a_harmless_declaration_does_not_stop_fusion(declarations):
    model = parse(f"g (float[N, 8] x) => {declarations} {{ a = Neg(x)  y = Abs(a) }}")
    assert fused_op_types(model) == ["Elementwise"]


def test_an_initializer_that_hides_an_outer_value_is_left_to_the_runtime():
    model = parse("""g (float[9] x, bool c) => (float[9] y) <float k = {3}> {
        y = If(c) <then_branch = t () => (float[9] r) <float k = {5}> { a = Neg(x)  r = Mul(a, k) },
                   else_branch = e () => (float[9] r) { r = Mul(x, k) }> }""")
    assert check(model, {"c": np.array(True)}, evaluate=False) == op_types(model)
    assert "the outer value 'k'" in reasons(model)


def test_arithmetic_on_short_integers_wraps_round():
    model = parse("""g (float[9] x) => (float[9] y) <int8 k = {100}> {
        twice = Add(k, k)  factor = Cast<to = 1>(twice)  n = Neg(x)  y = Mul(n, factor) }""")
    session = ortboost.InferenceSession(model, fuse=True)
    assert session.run(None, {"x": np.ones(9, np.float32)})[0].tolist() == [56] * 9
