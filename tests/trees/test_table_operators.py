"""The Table operators on numbers. The tests of converted models give them strings."""

import numpy as np
import pytest
from onnx import helper
from tree_corpus import Case, ours

import ortboost
from ortboost.reference import ExtendedReferenceEvaluator

pytestmark = pytest.mark.oldest_ort

CASE = Case("xgboost_regressor_missing")
(X,), (EXPECTED,) = CASE.feeds.values(), CASE.expected.values()


def on_columns(feeds):
    """The case's forest, reading these inputs side by side."""
    model = ortboost.rewrite(CASE.model)
    node = next(node for node in model.graph.node if node.op_type == "ForestRegressor")
    node.op_type, node.input[:] = "TableRegressor", [node.input[1], *feeds]
    del model.graph.input[:]
    for name, x in feeds.items():
        element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element_type, None))
    return model


def test_vectors_and_matrices_lie_side_by_side():
    feeds = {"a": X[:, 0].copy(), "b": X[:, 1:2].copy(), "c": X[:, 2:].copy()}
    for session in (ours(on_columns(feeds)), ExtendedReferenceEvaluator(on_columns(feeds))):
        np.testing.assert_array_equal(session.run(None, feeds)[0], EXPECTED, strict=True)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"a": X[:, :2]}, "columns, but the input has 2"),
        ({"a": X[:, :1], "b": X[1:, 1:]}, "input 2 has the shape"),
        ({"a": np.full((len(X), 1), "1", object), "b": X[:, 1:]}, "column 0 holds text"),
        ({"a": np.zeros(X.shape, np.float16)}, "a column must be"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(feeds, message):
    with pytest.raises(Exception, match=message):
        ours(on_columns(feeds)).run(None, feeds)
