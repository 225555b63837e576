"""Each operator, in each type, against its decomposition into standard ONNX."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from operator_runs import OPSET, assert_same, make_model, make_node, random_floats, run

from ortboost._operators.catalog import decompose, find_spec

pytestmark = pytest.mark.oldest_ort

EXACT = [
    *((name, {}) for name in ["AddAdd", "MulMul", "AddAddAdd", "MulMulMul", "AddMul", "MulAdd"]),
    *((name, {}) for name in ["AddSharedInput", "MulSharedInput", "NegXplus1"]),
    *((name, {"negative": flag}) for name in ["SubMul", "MulSub"] for flag in (0, 1, 2)),
    *(("ReplaceZero", {"by": 0.1, "equal": equal}) for equal in (0, 1)),
]
examples = settings(max_examples=12)
rngs = st.integers(0, 2**32).map(np.random.default_rng)
types = st.sampled_from(["float32", "float16", "bfloat16"])
# Around a vector, a chunk and a tile of every instruction set.
widths = st.sampled_from([1, 3, 0, 8, 31, 33, 64, 100, 128, 129, 300, 513, 1100])


def shapes(min_rank=1, max_rank=4):
    leading = st.lists(st.integers(1, 4), min_size=min_rank - 1, max_size=max_rank - 1)
    return st.builds(lambda outer, width: (*outer, width), leading, widths)


def operand(rng, shape, type_name, broadcast=False):
    if broadcast and rng.random() < 0.6:
        shape = [size if rng.random() < 0.5 else 1 for size in shape]
        shape = shape[rng.integers(len(shape) + 1) :]
    return random_floats(rng, shape, np.float16 if type_name == "float16" else np.float32)


def check(node, *arrays, type_name="float32", **options):
    options["bfloat16"] = type_name == "bfloat16"
    assert_same(run(node, *arrays, **options), run(node, *arrays, decomposed=True, **options))


@pytest.mark.parametrize(("name", "attributes"), EXACT, ids=str)
@examples
@given(rngs, shapes(), types)
def test_arithmetic_keeps_the_bits(name, attributes, rng, shape, type_name):
    count = len(find_spec("ai.ortboost", name).inputs)
    arrays = [operand(rng, shape, type_name, broadcast=True) for _ in range(count)]
    check(make_node(name, count, **attributes), *arrays, type_name=type_name)


@pytest.mark.parametrize("name", ["AddMul", "MulAdd"])
@examples
@given(rngs, shapes(4, 4), types)
def test_transpose_middle(name, rng, shape, type_name):
    arrays = [operand(rng, shape, type_name, broadcast=i > 0) for i in range(3)]
    rng.shuffle(arrays)
    check(make_node(name, 3, transposeMiddle=1), *arrays, type_name=type_name)


@examples
@given(rngs, widths.filter(bool), widths.filter(bool), types)
def test_many_rows_share_a_short_one(rng, rows, width, type_name):
    shapes = [(2, rows, 1), (2, 1, width), (width,)]
    arrays = [operand(rng, shape, type_name) for shape in shapes]
    check(make_node("MulAdd", 3), *arrays, type_name=type_name, threads=2)


def test_one_minus_int32_wraps_around():
    x = np.arange(-150, 150, dtype=np.int32)
    x[:2] = np.iinfo(np.int32).min, np.iinfo(np.int32).max
    assert_same(run(make_node("NegXplus1", 1), x), [1 - x])
    check(make_node("NegXplus1", 1), x[2:])


@pytest.mark.parametrize("name", ["MulSigmoid", "MulMulSigmoid", "MulSoftmax"])
@examples
@given(rngs, shapes().filter(all), st.sampled_from([1, 8]), st.booleans())
@np.errstate(all="ignore")
def test_gates_keep_their_tolerance(name, rng, shape, scale, with_specials):
    spec = find_spec("ai.ortboost", name)
    node = make_node(name, len(spec.inputs))
    arrays = [rng.normal(0, 3 * scale, shape).astype(np.float32) for _ in spec.inputs]
    if with_specials:
        arrays[-1].flat[rng.integers(arrays[-1].size, size=3)] = np.nan, np.inf, -np.inf
    inputs = [helper.make_tensor_value_info(x, TensorProto.DOUBLE, None) for x in node.input]
    exact = ReferenceEvaluator(make_model(decompose(node, opset=OPSET), inputs, node.output))
    (expected,) = exact.run(None, dict(zip(node.input, np.float64(arrays), strict=True)))
    (found,) = run(node, *arrays)
    np.testing.assert_allclose(found, expected, *spec.tolerance)

    halves = [array.astype(np.float16) for array in arrays]
    (widened,) = run(node, *np.float32(halves))
    assert_same(run(node, *halves), [widened.astype(np.float16)])


@pytest.mark.parametrize("name", ["MulSigmoid", "MulMulSigmoid", "MulSoftmax"])
def test_gates_agree_with_onnx_runtimes_own_approximations(name):
    node = make_node(name, len(find_spec("ai.ortboost", name).inputs))
    arrays = np.random.default_rng(0).normal(size=(len(node.input), 7, 99)).astype(np.float32)
    np.testing.assert_allclose(run(node, *arrays), run(node, *arrays, decomposed=True), 1e-5, 1e-6)


@examples
@given(
    rngs,
    shapes(),
    types,
    st.sampled_from(["left", "right", "RIGHT"]),
    st.sampled_from([11, 13, 18]),
)
def test_rotary(rng, shape, type_name, side, opset):
    x = operand(rng, (*shape[:-1], 2 * shape[-1]), type_name)
    opset = 18 if type_name == "bfloat16" else opset
    check(make_node("Rotary", 1, side=side), x, type_name=type_name, opset=opset)
    splits = np.array([shape[-1]] * 2)
    check(make_node("Rotary", 2, side=side), x, splits, type_name=type_name, opset=opset)


def test_rotary_takes_an_empty_name_for_its_optional_input():
    node = helper.make_node("Rotary", ["x", ""], ["y"], domain="ai.ortboost", side="right")
    assert run(node, np.float32([1, 2, 3, 4]))[0].tolist() == [-3, -4, 1, 2]


@examples
@given(rngs, widths, widths, types)
def test_tri_matrix(rng, rows, columns, type_name):
    values = operand(rng, 3, type_name)
    check(make_node("TriMatrix", 2), np.array([rows, columns]), values, type_name=type_name)


@pytest.mark.parametrize("suffix", ["FP16", "16", "FP32", "32"])
@examples
@given(rngs, widths, widths)
def test_transpose_and_cast(suffix, rng, rows, columns):
    x = operand(rng, (rows, columns), "float32" if suffix.endswith("16") else "float16")
    check(make_node(f"Transpose2DCast{suffix}", 1), x)


def scatter_updates(rng, shape, type_name, reduction):
    updates = operand(rng, shape, type_name)
    # ONNX does not say what these reductions make of a NaN, and ONNX Runtime's releases differ.
    if reduction in ("min", "max"):
        updates[np.isnan(updates)] = 2
    return updates


@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max", "none"])
@examples
@given(rngs, shapes().filter(all), types, st.sampled_from([(), (0,), (40,), (3, 5)]))
def test_scatter(reduction, rng, shape, type_name, batch):
    depth = rng.integers(1, len(shape) + 1)
    sizes = np.array(shape[:depth])
    indices = rng.integers(-sizes, sizes, (*batch, depth))
    updates = scatter_updates(rng, (*batch, *shape[depth:]), type_name, reduction)
    node = make_node("ScatterNDOfShape", 3, reduction=reduction, strategy="optimize")
    check(node, np.array(shape), indices, updates, type_name=type_name)


@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max", "none"])
@examples
@given(rngs, widths.filter(bool), types, st.sampled_from([-1, 0, 99]))
def test_masked_scatter(reduction, rng, width, type_name, masked):
    indices = np.where(rng.random((9, 20, 1)) < 0.3, masked, rng.integers(-40, 40, (9, 20, 1)))
    updates = scatter_updates(rng, (9, 20, width), type_name, reduction)
    node = make_node("MaskedScatterNDOfShape", 3, reduction=reduction, maskedValue=masked)
    check(node, np.array([40, width]), indices, updates, type_name=type_name)


@pytest.mark.parametrize("threads", [1, 2])
def test_outputs_large_enough_to_be_split_and_streamed(threads):
    rng = np.random.default_rng(0)
    x = rng.random((2051, 2054), np.float32)
    half = np.concatenate([x, x]).astype(np.float16)
    indices = rng.integers(2051, size=(300, 1))
    cases = [
        (make_node("MulAdd", 3), [x, x[0], x[:, :1]], x * x[0] + x[:, :1]),
        (make_node("NegXplus1", 1), [half], 1 - half),
        (make_node("Rotary", 1, side="left"), [x], np.hstack([x[:, 1027:], -x[:, :1027]])),
        (make_node("TriMatrix", 2), [x.shape, np.float32([1, 1, 0])], np.tri(*x.shape, dtype="f")),
        (make_node("Transpose2DCast32", 1), [half], np.float32(half.T)),
        (make_node("Transpose2DCast16", 1), [np.float32(half)], half.T),
        (make_node("Transpose2DCast32", 1), [half[:2080]], np.float32(half[:2080].T)),
        (make_node("Transpose2DCast16", 1), [np.float32(half[:4096])], half[:4096].T),
    ]
    for node, arrays, expected in cases:
        (found,) = run(node, *arrays, threads=threads)
        assert found.dtype == expected.dtype
        assert np.array_equal(found, expected), node.op_type
    (whole,), (start,) = (run(make_node("MulSoftmax", 1), y, threads=threads) for y in (x, x[:99]))
    assert np.array_equal(whole[:99], start)
    expected = np.zeros_like(x)
    np.add.at(expected, indices[:, 0], x[:300])
    (found,) = run(make_node("ScatterNDOfShape", 3), x.shape, indices, x[:300], threads=threads)
    assert np.array_equal(found, expected)
