import numpy as np
import pytest
from onnx import TensorProto, checker, helper
from onnx.reference import ReferenceEvaluator

from ortboost._errors import OrtboostError
from ortboost._operators.catalog import decompose
from ortboost._operators.expression import Expression, ExpressionBuilder

DOCUMENTED = [1, 1, 6, 0, 1, 0, 1, 4, 0, 1, 1, 1056964608, 2, 2, 3, 20, 4, 5]


def test_the_documented_example_encodes_and_decodes():
    builder = ExpressionBuilder()
    product = builder.apply("Mul", builder.input(), builder.input())
    total = builder.apply("Add", product, builder.constant(0.5))
    expression = builder.build(builder.apply("Relu", total))
    assert expression.encode() == DOCUMENTED
    assert Expression.decode(DOCUMENTED) == expression


def test_outputs_may_repeat_or_be_inputs():
    builder = ExpressionBuilder()
    x = builder.input()
    negated = builder.apply("Neg", x)
    node = builder.build(negated, x, negated).to_node(["x"], ["a", "b", "c"])
    x, *outputs = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xabc")
    model = helper.make_model(helper.make_graph(decompose(node, opset=18), "g", [x], outputs))
    checker.check_model(model, full_check=True)
    results = ReferenceEvaluator(model).run(None, {"x": np.float32([2])})
    assert np.concatenate(results).tolist() == [-2, 2, -2]


def test_a_newer_version_says_to_upgrade():
    with pytest.raises(OrtboostError, match=r"version 2.*upgrade"):
        Expression.decode([2, *DOCUMENTED[1:]])
