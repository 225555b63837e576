"""A fault gets an error that names the operator, the rule and the value found."""

import re

import numpy as np
import pytest
from onnx import helper
from operator_runs import make_node, run

pytestmark = pytest.mark.oldest_ort


def ones(*shape):
    return np.ones(shape, np.float32)


def case(op_type, arrays, message, **attributes):
    return pytest.param(make_node(op_type, len(arrays), **attributes), arrays, message, id=message)


def scatter(shape, indices, updates, message, op_type="ScatterNDOfShape", **attributes):
    return case(op_type, [np.int64(shape), np.int64(indices), updates], message, **attributes)


MASKED = "MaskedScatterNDOfShape"
HUGE = 2**62


@pytest.mark.parametrize(
    ("node", "arrays", "message"),
    [
        case("AddAdd", [ones(2, 3), ones(2), ones()], "[2, 3] and [2] do not broadcast"),
        case("MulMul", [ones(0), ones(1), ones(2)], "[0] and [2] do not broadcast"),
        case("AddSharedInput", [ones(3), ones(3), ones(4)], "[3] and [4] do not broadcast"),
        case("AddMul", [ones(2, 3)] * 3, "rank 4, not 2", transposeMiddle=1),
        case(
            "AddAdd",
            [ones(2**14, 1, 1), ones(2**14, 1), ones(2**14)],
            "at most 2^40 elements, but its shape is [16384, 16384, 16384]",
        ),
        case("ReplaceZero", [ones(2)], "'by' is required"),
        case("MulSoftmax", [ones()], "must have an axis"),
        case("Rotary", [ones(2, 5)], "must be even, but the shape is [2, 5]", side="left"),
        case("Rotary", [ones()], "must be even, but the shape is []", side="left"),
        case("Rotary", [ones(4), np.int64([1, 3])], "halves [2, 2], not [1, 3]", side="left"),
        case("Rotary", [ones(4), np.int64([4])], "shape [2], not [1]", side="left"),
        case("Rotary", [ones(4)], "'side' must be one of left, right, not 'up'", side="up"),
        case("Rotary", [ones(4)], "not '??'", side=b"\xff\n"),
        case("Rotary", [ones(4)], "'side' is required"),
        case("TriMatrix", [np.int64([2, -1]), ones(3)], "negative, but its shape is [2, -1]"),
        case("TriMatrix", [np.int64([HUGE, 4]), ones(3)], f"its shape is [{HUGE}, 4]"),
        case("TriMatrix", [np.int64([2, 2, 2]), ones(3)], "rows and columns, not [2, 2, 2]"),
        case("TriMatrix", [np.int64([2, 2]), ones(2)], "'cst' must have the shape [3], not [2]"),
        case("Transpose2DCast16", [ones(2, 2, 2)], "rank 2, but its shape is [2, 2, 2]"),
        scatter([3, 2], [[3]], ones(1, 2), "index 3 is out of range for axis 0, whose size is 3"),
        scatter([3, 2], [[0, -3]], ones(1), "index -3 is out of range for axis 1"),
        scatter([3, 0], [[-(2**63)]], ones(1, 0), f"index {-(2**63)} is out of range"),
        scatter([0, 2], [[0]], ones(1, 2), "whose size is 0"),
        scatter([3, 2], [[0]], ones(1, 3), "'updates' must have the shape [1, 2], not [1, 3]"),
        scatter([3], [[0, 0]], ones(1), "must be 1 to 1, the output's rank"),
        scatter([[3, 2]], [[0]], ones(1, 2), "'shape' must have rank 1"),
        scatter([HUGE, HUGE], [[0, 0]], ones(1), f"its shape is [{HUGE}, {HUGE}]"),
        scatter([3], [[0]], ones(1), "add, mul, min, max, none, not 'mean'", reduction="mean"),
        scatter([3], [[0]], ones(1), "none, optimize, not 'fast'", strategy="fast"),
        scatter([3, 2], [[-4]], ones(1, 2), "index -4 is out of range", MASKED),
        scatter([3, 2], [[0, 0]], ones(1), "last dimension of 1, but its shape is [1, 2]", MASKED),
        scatter([3], [[0]], ones(1), "rows and columns, not [3]", MASKED),
        case("DenseToSparse", [ones(4)], "rank 2, but its shape is [4]"),
    ],
)
def test_the_error_names_the_operator_the_rule_and_the_value(node, arrays, message):
    with pytest.raises(Exception, match=f"{node.op_type}: .*{re.escape(message)}"):
        run(node, *arrays)


def test_the_error_names_the_node():
    node = helper.make_node("Rotary", ["x"], ["y"], "layer3", domain="ai.ortboost", side="left")
    with pytest.raises(Exception, match="Rotary 'layer3': the last dimension must be even"):
        run(node, ones(3))


def test_an_empty_output_with_absurdly_many_rows_costs_nothing():
    shape = np.int64([2**39, 0])
    (result,) = run(make_node("ScatterNDOfShape", 3), shape, np.int64([[5]]), ones(1, 0))
    assert result.shape == tuple(shape)
    assert run(make_node("TriMatrix", 2), shape, ones(3))[0].shape == tuple(shape)


def test_unknown_attributes_are_ignored():
    assert run(make_node("NegXplus1", 1, colour="red"), ones(1))[0].tolist() == [0]
