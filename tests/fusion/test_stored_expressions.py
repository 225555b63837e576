"""Files in stored/ were written by a release. They are never regenerated: add new ones instead."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from fusion_checks import op_types, parse, random_feeds
from operator_runs import open_session

import ortboost

ORIGINAL = """
    every_step (float[4, 37] x, float[37] y, float16[4, 37] h) => (
        float[4, 37] arithmetic, float[4, 37] functions, float[4, 37] choices
    ) <float half = {0.5}, float low = {-0.25}, float power = {1.5}> {
        sum = Add(x, y)
        difference = Sub(sum, half)
        product = Mul(difference, x)
        size = Abs(product)
        root = Sqrt(size)
        above = Add(root, half)
        inverse = Reciprocal(above)
        negated = Neg(x)
        arithmetic = Div(negated, inverse)

        growth = Exp(x)
        raised = Pow(growth, power)
        logarithm = Log(raised)
        sine = Sin(logarithm)
        cosine = Cos(sine)
        tangent = Tanh(cosine)
        logistic = Sigmoid(tangent)
        functions = Erf(logistic)

        wide = Cast<to = 1>(h)
        less = Less(wide, x)
        greater = Greater(wide, y)
        equal = Equal(wide, half)
        at_most = LessOrEqual(wide, low)
        at_least = GreaterOrEqual(wide, half)
        both = And(less, greater)
        unequal = Not(equal)
        either = Or(both, at_most)
        chosen = And(either, unequal)
        flag = Cast<to = 1>(at_least)
        positive = Relu(wide)
        leaky = LeakyRelu<alpha = 0.25>(wide)
        clipped = Clip(leaky, low, half)
        smaller = Min(positive, x)
        larger = Max(clipped, flag)
        choices = Where(chosen, smaller, larger)
    }
"""


@pytest.mark.oldest_ort
def test_expressions_stored_in_version_1_still_give_their_answers():
    original, stored = parse(ORIGINAL), onnx.load(Path(__file__).parent / "stored/version-1.onnx")
    assert set(op_types(stored)) == {"Elementwise"}
    feeds = random_feeds(original)
    expected = open_session(original).run(None, feeds)
    for model in (stored, ortboost.restore(stored)):
        np.testing.assert_allclose(open_session(model).run(None, feeds), expected, 1e-5, 1e-6)
