"""Graphs that are written by hand: ML.NET's form, errors, and what must stay."""

import numpy as np
import pytest
from folding_checks import answers, assert_same, constant, op_types, open_session
from onnx import TensorProto, helper
from tree_models import model_of, regressor_node

import ortboost
from ortboost import _passes

pytestmark = pytest.mark.oldest_ort
TREES = [(0, "LEQ", 0.5, 1.0, 2.0), (1, "LT", 0.5, 10.0, 20.0)]


def ml(op_type, inputs, output, **attributes):
    return helper.make_node(op_type, inputs, [output], domain="ai.onnx.ml", **attributes)


def before_trees(*nodes, width=2, **more):
    trees = regressor_node(TREES, nodes[-1].output[0])
    return model_of(*nodes, trees, shape=[None, width], **more)


def one_hot(**attributes):
    return [
        ml("OneHotEncoder", ["x"], "hot", **attributes),
        helper.make_node("Flatten", ["hot"], ["f"]),
    ]


def check(model, *batches):
    """Return the folded graph's nodes, and which batches stock refuses."""
    folded, refused = ortboost.rewrite(model), []
    for x in batches:
        expected = answers(open_session(model), {"x": x})
        assert_same(answers(open_session(folded), {"x": x}), expected)
        assert_same(answers(open_session(ortboost.restore(folded)), {"x": x}), expected)
        refused.append(expected is None)
    return op_types(folded), refused


def reasons(model):
    return [d.detail for d in _passes.apply(model, _passes.Options()) if d.outcome == "left alone"]


def test_a_scaled_matrix_keeps_the_operator_that_a_gpu_runs_and_comes_back_as_one_node():
    model = before_trees(ml("Scaler", ["x"], "f", offset=[1.0, 2.0], scale=[0.1, -3.0]))
    assert check(model, np.float32([[6, 1.8], [6.0000005, 1.9]])) == (["ForestRegressor"], [False])
    assert op_types(ortboost.restore(ortboost.rewrite(model))) == ["TreeEnsembleRegressor"]


def test_columns_that_are_only_chosen_stay_float32():
    gather = helper.make_node("Gather", ["x", "c"], ["f"], axis=1)
    model = before_trees(gather, initializer=[constant("c", [2, 0], np.int64)], width=3)
    assert check(model, np.float32([[0.5, 9, 0.5], [0, 9, 1]])) == (["ForestRegressor"], [False])


def test_texts_that_differ_in_any_one_byte_are_different_categories():
    sizes = range(1, 20)
    texts = ["a" * size for size in sizes]
    texts += [
        "a" * place + "b" + "a" * (size - place - 1) for size in sizes for place in range(size)
    ]
    known = texts[::2]
    encoder = ml("LabelEncoder", ["x"], "f", keys_strings=known, values_floats=np.arange(105.0))
    counting = regressor_node([(0, "LT", code, 0.0, 1.0) for code in range(len(known))], "f")
    model = model_of(encoder, counting, shape=[None, 1], x_type=TensorProto.STRING)
    assert check(model, np.array(texts, object)[:, None]) == (["TableRegressor"], [False])


def test_nodes_that_are_out_of_order_are_folded_too():
    model = before_trees(*one_hot(cats_int64s=[0, 1]), width=1, x_type=TensorProto.INT64)
    model.graph.node.reverse()
    assert check(model, np.int64([[0], [1], [2]])) == (["TableRegressor"], [False])


def test_restored_equalities_are_not_taken_for_one_set():
    """ONNX Runtime joins two such tests if their leaves agree in their first weights."""
    encoder = one_hot(cats_int64s=[0, 1, 2])
    inner = (2, "LEQ", 0.5, {0: 0.0, 1: 0.0}, {0: 1.0, 1: 3.0})
    trees = regressor_node([(1, "LEQ", 0.5, inner, {0: 1.0, 1: 2.0})], "f", n_targets=2)
    model = model_of(*encoder, trees, shape=[None, 1], x_type=TensorProto.INT64)
    assert check(model, np.int64([[0], [1], [2]])) == (["TableRegressor"], [False])


def test_a_binarizer_refuses_nan_as_stock_does():
    model = before_trees(ml("Binarizer", ["x"], "f", threshold=1.0), width=3)
    batches = np.float32([[1, 1.0000001, 0]]), np.float32([[1, 2, np.nan]])
    assert check(model, *batches) == (["TableRegressor"], [False, True])


def test_a_strict_encoder_of_floats_leaves_only_its_cast():
    cast = helper.make_node("Cast", ["x"], ["whole"], to=TensorProto.INT64)
    encoder, flatten = one_hot(cats_int64s=[0, 1], zeros=0)
    encoder.input[0] = "whole"
    batches = np.float32([[-0.5], [1.9]]), np.float32([[2]]), np.float32([[np.nan]])
    nodes, refused = check(before_trees(cast, encoder, flatten, width=1), *batches)
    assert (nodes, refused[:2]) == (["Cast", "TableRegressor"], [False, True])


def test_integers_that_float64_cannot_tell_apart_are_left_to_the_runtime():
    large = 2**60
    model = before_trees(
        *one_hot(cats_int64s=[large, large + 1]), width=1, x_type=TensorProto.INT64
    )
    assert "OneHotEncoder" in check(model, np.int64([[large], [large + 1], [3]]))[0]
    assert "it has an integer of more than 53 bits" in reasons(model)

    scaler = ml("Scaler", ["x"], "f", offset=[float(large)], scale=[1.0])
    halfway = large + 2**36  # Between two float32 numbers.
    x = np.int64([[halfway + step] * 2 for step in (-1, 0, 1)])
    assert "Scaler" in check(before_trees(scaler, x_type=TensorProto.INT64), x)[0]


@pytest.mark.parametrize(
    ("node", "value"),
    [
        (helper.make_node("Div", ["c", "x"], ["f"]), np.float32([1])),
        (helper.make_node("Div", ["x", "c"], ["f"]), np.float32([0])),
        (helper.make_node("Add", ["x", "c"], ["f"]), np.float32([[0], [1]])),
        (helper.make_node("Mul", ["x", "x"], ["f"]), np.float32([0])),
        (helper.make_node("Gather", ["x", "c"], ["f"]), np.int64([1, 0])),
        (helper.make_node("Concat", ["x", "x"], ["f"], axis=0), np.int64([0])),
        (helper.make_node("Gather", ["x", "c"], ["f"], axis=1), np.int64([0, 7])),
        (ml("Scaler", ["x"], "f", offset=[0.0] * 3, scale=[1.0] * 3), np.int64([0])),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_a_node_that_is_no_function_of_one_column_stays_with_a_reason(node, value):
    model = before_trees(node, initializer=[constant("c", value, value.dtype)])
    feeds = {"x": np.float32([[-1, 0], [3, 0.2]])}
    folded = ortboost.rewrite(model)
    assert op_types(folded) == [node.op_type, "ForestRegressor"]
    assert_same(answers(open_session(folded), feeds), answers(open_session(model), feeds))
    assert len(reasons(model)) == 1


def test_a_constant_that_a_feed_can_override_is_not_folded():
    factor = helper.make_tensor_value_info("c", TensorProto.FLOAT, [1])
    node = helper.make_node("Mul", ["x", "c"], ["f"])
    model = before_trees(node, initializer=[constant("c", [2])], inputs=[factor])
    assert op_types(ortboost.rewrite(model)) == ["Mul", "ForestRegressor"]


def test_a_step_whose_result_is_an_output_too_stays_for_that():
    model = before_trees(ml("Scaler", ["x"], "f", offset=[1.0], scale=[2.0]))
    model.graph.output.append(helper.make_empty_tensor_value_info("f"))
    assert check(model, np.float32([[1.25, 1.25]])) == (["Scaler", "ForestRegressor"], [False])


def test_the_form_of_ml_net_with_its_copied_label():
    keys = {"keys_strings": ["a", "b"], "values_int64s": [1, 2], "default_int64": 0}
    nodes = [
        ml("LabelEncoder", ["kind"], "key", **keys),
        helper.make_node("Cast", ["key"], ["unsigned"], to=TensorProto.UINT32),
        helper.make_node("Cast", ["unsigned"], ["real"], to=TensorProto.FLOAT),
        ml("OneHotEncoder", ["real"], "hot", cats_int64s=[1, 2], zeros=1),
        helper.make_node("Squeeze", ["hot"], ["indicators"], axes=[1]),
        ml("Imputer", ["x"], "filled", imputed_value_floats=[0.0], replaced_value_float=np.nan),
        ml("FeatureVectorizer", ["filled", "indicators"], "f", inputdimensions=[1, 2]),
        helper.make_node("Identity", ["Label"], ["Label.output"]),
        regressor_node(TREES, "f", "Score"),
    ]
    kind = helper.make_tensor_value_info("kind", TensorProto.STRING, [-1, 1])
    label = helper.make_tensor_value_info("Label", TensorProto.FLOAT, [-1, 1])
    model = model_of(*nodes, shape=[-1, 1], inputs=[label, kind], ml_opset=2)
    model.graph.output.insert(0, helper.make_empty_tensor_value_info("Label.output"))
    model.opset_import[0].version = 12

    folded = ortboost.rewrite(model)
    assert op_types(folded) == ["Identity", "TableRegressor"]
    columns = {
        "x": np.float32([[np.nan], [1], [0.5]]),
        "kind": np.array([["a"], ["b"], ["?"]], object),
    }
    feeds = columns | {"Label": np.zeros((3, 1), np.float32)}
    expected = answers(open_session(model), feeds)
    assert expected[1].ravel().tolist() == [21, 12, 11]
    assert_same(answers(open_session(folded), feeds), expected)
    assert_same(answers(open_session(ortboost.restore(folded)), feeds), expected)
    assert_same([ortboost.Forest(model).predict(columns)], expected[1:])
