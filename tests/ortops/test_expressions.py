"""The general element-wise operator."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from operator_runs import assert_same, random_floats, run

from ortboost._errors import OrtboostError
from ortboost._operators.expression import (
    MAX_INPUTS,
    MAX_OUTPUTS,
    MAX_STEPS,
    PRIMITIVES,
    Expression,
    ExpressionBuilder,
)

pytestmark = pytest.mark.oldest_ort

# Each approximation's function, and its relative and absolute error in the manual.
APPROXIMATIONS = {
    "Pow": (np.power, 1.2e-7, 2e-45),
    "Exp": (np.exp, 2.5e-7, 2e-38),
    "Log": (np.log, 3e-7, 0),
    "Sin": (np.sin, 0, 2e-7),
    "Cos": (np.cos, 0, 2e-7),
    "Tanh": (np.tanh, 5e-7, 2e-45),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 5e-7, 1e-37),
    "Erf": (np.vectorize(math.erf), 5e-7, 2e-45),
}
# ONNX Runtime's releases differ on these, in NaN or in the last bit, so NumPy is their oracle.
UNSETTLED = {"Min", "Max", "Relu", "Clip", "Sqrt"}
EXACT = sorted(set(PRIMITIVES) - set(APPROXIMATIONS) - UNSETTLED - {"Input", "Constant"})
SPECIAL = np.float32([0, -0.0, 1, -1, 2, -3, 0.5, 1e-45, 3e38, -3e38, np.inf, -np.inf, np.nan])


def node_of(expression):
    inputs = [f"x{i}" for i in range(len(expression.input_types))]
    return expression.to_node(inputs, [f"y{i}" for i in range(len(expression.outputs))])


def apply(op, *arrays, constants=()):
    builder = ExpressionBuilder()
    operands = [*(builder.input() for _ in arrays), *map(builder.constant, constants)]
    return run(node_of(builder.build(builder.apply(op, *operands))), *arrays)[0]


def random_expression(rng, dtypes, step_count):
    builder = ExpressionBuilder()
    values = {"f": [], "b": [], "c": []}
    for dtype in dtypes:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        values["b" if dtype is bool else "f"].append(builder.input(code))
    values["c"] = [builder.constant(value) for value in (0.3, -1.5)]
    values["f"] = values["c"] + values["f"]
    for op in map(str, rng.choice(EXACT, step_count)):
        kinds = PRIMITIVES[op].arguments
        if all(values[kind] for kind in kinds):
            # Mostly recent values, so that chains form and few steps are dead.
            operands = [values[kind][-min(rng.geometric(0.4), len(values[kind]))] for kind in kinds]
            if op in ("Div", "Reciprocal"):  # Dividing by a zero would show its sign.
                operands[-1] = builder.apply("Abs", operands[-1])
            values[PRIMITIVES[op].result].append(builder.apply(op, *operands))
    outputs = [values["f"][-1], *rng.choice(values["f"], rng.integers(3)).tolist()]
    output_type = TensorProto.FLOAT16 if rng.random() < 0.3 else TensorProto.FLOAT
    return builder.build(*outputs, output_type=output_type)


@settings(max_examples=80)
@given(
    st.integers(0, 2**32),
    st.lists(st.sampled_from([np.float32, np.float16, bool]), min_size=1, max_size=4),
    st.integers(1, 50),
    st.sampled_from([1, 7, 64, 150, 700]),
)
def test_random_expressions_keep_the_bits_of_their_graphs(seed, dtypes, step_count, width):
    rng = np.random.default_rng(seed)
    node = node_of(random_expression(rng, dtypes, step_count))
    arrays = []
    for dtype in dtypes:
        shape = [size if rng.random() < 0.7 else 1 for size in (2, 3, width)][rng.integers(3) :]
        is_boolean = dtype is bool
        arrays.append(rng.random(shape) < 0.5 if is_boolean else random_floats(rng, shape, dtype))
    assert_same(run(node, *arrays), run(node, *arrays, decomposed=True))


def test_selections_keep_nan():
    x, y = SPECIAL[:, None], SPECIAL
    assert_same([apply("Min", x, y), apply("Max", x, y)], [np.minimum(x, y), np.maximum(x, y)])
    assert_same([apply("Relu", y)], [np.maximum(y, 0)])
    for low, high in [(-1, 1.5), (2, -2), (-np.inf, 0)]:
        assert_same([apply("Clip", y, constants=(low, high))], [np.clip(y, low, high)])


@np.errstate(invalid="ignore")
def test_square_roots_are_correctly_rounded():
    x = random_floats(np.random.default_rng(0), 500)
    assert_same([apply("Sqrt", x)], [np.sqrt(x)])


@pytest.mark.parametrize("op", APPROXIMATIONS)
@np.errstate(all="ignore")
def test_approximations_keep_their_documented_error(op):
    rng = np.random.default_rng(0)
    anything = rng.integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    usual = [rng.uniform(-limit, limit, 20_000) for limit in (1, 10, 110, 40_000)]
    arrays = [np.float32(np.concatenate([SPECIAL.repeat(len(SPECIAL)), anything, *usual]))]
    if op == "Pow":
        exponents = rng.normal(0, 5, len(arrays[0]) - len(SPECIAL) ** 2)
        exponents[::3] = exponents[::3].round()
        arrays.append(np.float32([*np.tile(SPECIAL, len(SPECIAL)), *exponents]))
    function, relative, absolute = APPROXIMATIONS[op]
    exact = function(*np.float64(arrays))
    exact = np.where(np.isinf(np.float32(exact)), np.float32(exact), exact)
    np.testing.assert_allclose(apply(op, *arrays), exact, relative, absolute)


@pytest.mark.parametrize("power", [2, 3])
@np.errstate(all="ignore")
def test_squares_and_cubes_multiply(power):
    x = random_floats(np.random.default_rng(0), 500)
    assert_same([apply("Pow", x, constants=[power])], [x * x if power == 2 else x * x * x])


def test_an_expression_at_every_limit():
    builder = ExpressionBuilder()
    values = [builder.input() for _ in range(MAX_INPUTS)]
    while len(values) < MAX_STEPS:
        values.append(builder.apply("Sub", values[-MAX_INPUTS], values[-1]))
    node = node_of(builder.build(*values[-MAX_OUTPUTS:]))
    arrays = np.random.default_rng(0).random((MAX_INPUTS, 3, 333), np.float32)
    assert_same(run(node, *arrays), run(node, *arrays, decomposed=True))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([2, 1, 1, 0, 1, 0], "version 2, and this release reads version 1: upgrade ortboost"),
        ([1, 1], "must start with a version, a type and a count"),
        ([1, 7, 1, 0, 1, 0], "cannot give the ONNX type 7"),
        ([1, 1, 129, 0, 1, 0], "1 to 128 steps, not 129"),
        ([1, 1, 2, 0, 1], "ends before step 1 is complete"),
        ([1, 1, 2, 0, 1, 99, 0, 1], "step 1 has the unknown code 99"),
        ([1, 1, 1, 0, 7, 0], "step 0 (Input) cannot read the ONNX type 7"),
        ([1, 1, 2, 0, 1, 1, -1, 1], "step 1 (Constant) must hold 32 bits, not -1"),
        ([1, 1, 2, 0, 1, 9, 1, 1], "step 1 (Neg) must refer to a step before 1, not to 1"),
        ([1, 1, 2, 0, 1, 28, 0, 0], "step 1 (Not) needs a boolean, not step 0 (Input)"),
        ([1, 1, 2, 0, 1, 21, 0, 0, 1], "step 1 (LeakyRelu) needs a Constant, not step 0 (Input)"),
        ([1, 1, 2, 0, 1, 23, 0, 0, 1], "an output needs a float, not step 1 (Equal)"),
        ([1, 1, 1, 1, 0, 0], "1 to 16 inputs, not 0"),
        ([1, 1, 17, *[0, 1] * 17, 0], "1 to 16 inputs, not 17"),
        ([1, 1, 1, 0, 1, *[0] * 9], "1 to 8 outputs, not 9"),
    ],
)
def test_both_decoders_refuse_a_malformed_expression_alike(words, message):
    node = helper.make_node("Elementwise", ["x"], ["y"], domain="ai.ortboost", expression=words)
    with pytest.raises(Exception, match=f"Elementwise: .*{re.escape(message)}"):
        run(node, SPECIAL)
    with pytest.raises(OrtboostError, match=re.escape(message)):
        Expression.decode(words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (None, "'expression', a list of integers, is required"),
        ("Relu(x)", "'expression', a list of integers, is required"),
        ([1, 10, 1, 0, 1, 0], "must give float32, not float16"),
        ([1, 1, 1, 0, 10, 0], "reads input 0 as float16, but it is float32"),
        ([1, 1, 2, 0, 1, 0, 1, 0], "reads 2 inputs, but the node has 1"),
        ([1, 1, 1, 0, 1, 0, 0], "gives 2 outputs, but the node has 1"),
    ],
)
@pytest.mark.parametrize("declare_shapes", [False, True])
def test_an_expression_must_match_its_node(words, message, declare_shapes):
    node = helper.make_node("Elementwise", ["x"], ["y"], domain="ai.ortboost", expression=words)
    with pytest.raises(Exception, match=f"Elementwise: .*{re.escape(message)}"):
        run(node, SPECIAL, declare_shapes=declare_shapes)
