"""Rotary, scatter into zeros, triangular matrices, and transposition with a cast."""

import numpy as np
import pytest
from fusion_checks import check, fused_op_types, parse, reasons

import ortboost

pytestmark = pytest.mark.oldest_ort

INTEGERS = """int64[1] i0 = {0}, int64[1] i2 = {2}, int64[1] i3 = {3}, int64[1] i4 = {4},
    int64[1] last = {-1}, int64[1] end = {9223372036854775807}, int64[2] even = {4, 4},
    int64[2] uneven = {3, 5}, int64 zero = {0}, int64 one = {1}, int64 two = {2},
    int64 minus = {-1}, int64[2] column = {-1, 1},
    float low = {-1.5}, float nought = {0}, float high = {7}"""
RIGHT = "n = Neg(b)  y = Concat<axis = -1>(n, a)"
HALF_OF_SHAPE = "s = Shape(x)  w = Gather(s, minus)  d = Div(w, two)  h = Unsqueeze(d, i0)"


def model_of(inputs, body, opset=18, outputs="y"):
    model = parse(f"g ({inputs}) => ({outputs}) <{INTEGERS}> {{ {body} }}", opset)
    for output in model.graph.output:
        output.ClearField("type")
    return model


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize(
    ("body", "opset"),
    [
        (f"a, b = Split<axis = -1>(x, even)  {RIGHT}", 13),
        (f"a, b = Split<axis = 2>(x)  {RIGHT}", 13),
        (f"a, b = Split<axis = -1, split = [4, 4]>(x)  {RIGHT}", 11),
        ("a, b = Split<axis = 2, num_outputs = 2>(x)  n = Neg(a)  y = Concat<axis = 2>(b, n)", 18),
        (f"a = Slice(x, i0, i4, last)  b = Slice(x, i4, end, i2)  {RIGHT}", 18),
        (f"{HALF_OF_SHAPE}  a = Slice(x, i0, h, last)  b = Slice(x, h, end, last)  {RIGHT}", 18),
    ],
)
def test_rotary(element, body, opset):
    assert check(model_of(f"{element}[N, 3, 8] x", body, opset)) == ["Rotary"]


def test_an_output_without_a_declared_shape_keeps_the_inferred_one():
    model = model_of("float[N, 8] x", f"a, b = Split<axis = -1>(x, even)  {RIGHT}")
    assert ortboost.InferenceSession(model, fuse=True).get_outputs()[0].shape == ["N", 8]


def test_rotary_keeps_a_half_that_is_used_elsewhere_and_joins_a_region():
    body = """a, b = Split<axis = -1>(x, even)  n = Neg(b)  r = Concat<axis = -1>(n, a)
        p = Mul(x, c)  q = Mul(r, c)  y = Add(p, q)"""
    model = model_of("float[N, 8] x, float[8] c", body, outputs="y, a")
    assert check(model) == ["Split", "Rotary", "Elementwise"]


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[N, 8] x", f"a, b = Split<axis = -1>(x, uneven)  {RIGHT}"),
        ("float[N, 8] x", f"b, a = Split<axis = -1>(x, even)  {RIGHT}"),
        ("float[8, 8] x", f"a, b = Split<axis = 0>(x, even)  {RIGHT}"),
        (
            "float[8, 8] x",
            "a, b = Split<axis = 1>(x, even)  n = Neg(b)  y = Concat<axis = 0>(n, a)",
        ),
        ("float[N, W] x", f"a, b = Split<axis = -1, num_outputs = 2>(x)  {RIGHT}"),
        ("float[N, 9] x", f"a = Slice(x, i0, i4, last)  b = Slice(x, i4, end, last)  {RIGHT}"),
        ("float[N, W] x", f"a = Slice(x, i0, i4, last)  b = Slice(x, i4, end, last)  {RIGHT}"),
        ("float[N, 8] x", f"a = Slice(x, i0, i4, last, i2)  b = Slice(x, i4, end, last)  {RIGHT}"),
        ("double[N, 8] x", f"a, b = Split<axis = -1>(x, even)  {RIGHT}"),
    ],
)
def test_what_only_looks_like_rotary_stays(inputs, body):
    model = model_of(inputs, body)
    assert "Rotary" not in check(model)
    assert "not proven" in reasons(model)


SCATTER_INPUTS = "int64[2] s, int64[N, 1] i, float[N, 4] u"
SCATTER_FEEDS = {"s": np.array([3, 4]), "i": np.array([[0], [-1], [0], [2], [-1]])}
ADD = 'ScatterND<reduction = "add">'


@pytest.mark.parametrize("zeros", ["ConstantOfShape(s)", "Expand(nought, s)"])
@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max", "none"])
def test_scatter_into_zeros(zeros, reduction):
    body = f'z = {zeros}  y = ScatterND<reduction = "{reduction}">(z, i, u)'
    assert check(model_of(SCATTER_INPUTS, body), SCATTER_FEEDS) == ["ScatterNDOfShape"]


@pytest.mark.parametrize("indices", ["i", "j"])
def test_masked_scatter(indices):
    body = f"""z = ConstantOfShape(s)  m = Equal(i, minus)  v = Where(m, nought, u)
        {"j = Where(m, zero, i)" * (indices == "j")}  y = {ADD}(z, {indices}, v)"""
    assert check(model_of(SCATTER_INPUTS, body), SCATTER_FEEDS) == ["MaskedScatterNDOfShape"]


@pytest.mark.parametrize(
    ("updates", "fill"), [("float[1, 4] u", "nought"), ("float[N, 4] u", "high")]
)
def test_a_mask_that_broadcasts_or_fills_otherwise_stays(updates, fill):
    body = (
        f"z = ConstantOfShape(s)  m = Equal(i, minus)  v = Where(m, {fill}, u)  y = {ADD}(z, i, v)"
    )
    model = model_of(f"int64[2] s, int64[N, 1] i, {updates}", body)
    assert check(model, SCATTER_FEEDS) == ["Equal", "Where", "ScatterNDOfShape"]


@pytest.mark.parametrize(
    ("inputs", "zeros"),
    [
        (SCATTER_INPUTS, "ConstantOfShape<value = float[1] {1}>(s)"),
        (SCATTER_INPUTS, "Expand(high, s)"),
        ("int64[2] s, int64[N, K] i, float[N, 4] u", "ConstantOfShape(s)"),
        ("int64[2] s, int64[N, 1] i, double[N, 4] u", "ConstantOfShape<value = double[1] {0}>(s)"),
    ],
)
def test_other_scatters_stay(inputs, zeros):
    assert fused_op_types(model_of(inputs, f"z = {zeros}  y = {ADD}(z, i, u)"))[-1] == "ScatterND"


GRID = """rows = Range(zero, m, one)  j = Range(zero, n, one)  i = Reshape(rows, column)"""
SIZES = {"m": np.array(4), "n": np.array(6)}


@pytest.mark.parametrize(
    "body",
    [
        "e = Equal(i, j)  w = Where(e, nought, low)  l = Less(i, j)  y = Where(l, high, w)",
        "e = Greater(j, i)  w = Where(e, v, low)  l = Equal(j, i)  y = Where(l, high, w)",
        "l = LessOrEqual(j, i)  y = Where(l, nought, low)",
        "c = Unsqueeze(j, last)  r = Unsqueeze(rows, i0)  l = Less(c, r)  y = Where(l, v, low)",
    ],
)
def test_triangle_from_row_and_column_numbers(body):
    fused = check(model_of("int64 m, int64 n, float v", f"{GRID} {body}"), SIZES)
    assert fused[-1] == "TriMatrix"
    assert fused.count("TriMatrix") == 1
    assert "Where" not in fused


@pytest.mark.parametrize(
    "body",
    [
        "k = Range(one, n, one)  l = Less(i, k)  y = Where(l, high, low)",
        "k = Range(zero, n, two)  l = Less(i, k)  y = Where(l, high, low)",
        "l = Less(j, j)  y = Where(l, high, low)",
        "l = Less(i, j)  y = Where(l, v, low)",
        "l = Less(i, j)  y = Where(l, one, zero)",
    ],
)
def test_other_selections_stay(body):
    assert "TriMatrix" not in check(
        model_of("int64 m, int64 n, float[6] v", f"{GRID} {body}"), SIZES
    )


@pytest.mark.parametrize(
    ("upper", "offset", "fires"),
    [(1, "zero", True), (1, "one", True), (0, "minus", True), (0, "one", False), (1, "k", False)],
)
def test_triangle_from_trilu(upper, offset, fires):
    body = (
        f"f = ConstantOfShape<value = float[1] {{-9}}>(s)  y = Trilu<upper = {upper}>(f, {offset})"
    )
    fused = check(model_of("int64[2] s, int64 k", body), {"s": np.array([4, 6])})
    assert fused == (["TriMatrix"] if fires else ["ConstantOfShape", "Trilu"])


@pytest.mark.parametrize(("source", "to", "name"), [("float", 10, "FP16"), ("float16", 1, "FP32")])
@pytest.mark.parametrize(
    "body", ["t = Transpose<perm = [1, 0]>(x)  y = {}(t)", "t = {}(x)  y = Transpose(t)"]
)
def test_transpose_and_cast(source, to, name, body):
    model = model_of(f"{source}[N, 33] x", body.format(f"Cast<to = {to}>"))
    assert check(model) == [f"Transpose2DCast{name}"]


@pytest.mark.parametrize(
    ("inputs", "body", "outputs"),
    [
        ("float[2, 3, 4] x", "t = Transpose(x)  y = Cast<to = 10>(t)", "y"),
        ("float[2, 3] x", "t = Transpose<perm = [0, 1]>(x)  y = Cast<to = 10>(t)", "y"),
        ("float[2, 3] x", "t = Transpose(x)  y = Cast<to = 11>(t)", "y"),
        ("float[2, 3] x", "t = Transpose(x)  y = Cast<to = 10>(t)", "y, t"),
        ("float16[3, 3] x", "t = Transpose(x)  c = Cast<to = 1>(t)  y = MatMul(c, c)", "y"),
    ],
)
def test_other_transpositions_stay(inputs, body, outputs):
    assert fused_op_types(model_of(inputs, body, outputs=outputs))[:2] == ["Transpose", "Cast"]
