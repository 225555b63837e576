"""What ONNX Runtime learns about our outputs while it loads a model."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from operator_runs import make_model, make_node, open_session

from ortboost._operators.expression import ExpressionBuilder
from ortboost._passes.trees.nodes import read_tree_node

pytestmark = pytest.mark.oldest_ort


def declare(node, shapes, element_type=TensorProto.FLOAT):
    pairs = zip(node.input, shapes, strict=True)
    return [helper.make_tensor_value_info(name, element_type, shape) for name, shape in pairs]


def inferred(node, *shapes, element_type=TensorProto.FLOAT):
    model = make_model([node], declare(node, shapes, element_type), node.output)
    return [(output.type, output.shape) for output in open_session(model).get_outputs()]


@pytest.mark.parametrize(
    ("node", "inputs", "outputs"),
    [
        (make_node("AddAdd", 3), [["n", 1], [1, 4], [2, 1, 1]], [[2, "n", 4]]),
        (make_node("AddAdd", 3), [["n"], [3], [None]], [[3]]),
        (make_node("AddMul", 3, transposeMiddle=1), [[2, "n", 4, 5], [5], [1]], [[2, 4, "n", 5]]),
        (make_node("MulSharedInput", 3), [[3], [1], ["n", 3]], [[3], ["n", 3]]),
        (make_node("MulSoftmax", 1), [["n", 3]], [["n", 3]]),
    ],
)
@pytest.mark.parametrize("type_name", ["float", "float16"])
def test_shapes_and_types_are_inferred(node, inputs, outputs, type_name):
    found = inferred(node, *inputs, element_type=getattr(TensorProto, type_name.upper()))
    assert found == [(f"tensor({type_name})", shape) for shape in outputs]


def test_a_cast_gives_its_own_type():
    assert inferred(make_node("Transpose2DCast16", 1), ["n", 3]) == [("tensor(float16)", [3, "n"])]


def test_the_first_output_of_an_expression_has_the_shape_of_its_own_inputs():
    builder = ExpressionBuilder()
    x, y = builder.input(), builder.input()
    expression = builder.build(x, builder.apply("Add", x, y), output_type=TensorProto.FLOAT16)
    assert inferred(expression.to_node(["x", "y"], ["a", "b"]), [3], ["n", 1]) == [
        ("tensor(float16)", [3]),
        ("tensor(float16)", []),
    ]


@pytest.mark.parametrize(
    "declared",
    [
        [None, None, None],
        [None, [3], [3]],
        [[2, 3], [], [3]],
        [[None, None], [None], [None]],
        [["n", "one"], ["m"], ["m"]],
    ],
    ids=str,
)
def test_an_unknown_rank_or_size_is_never_folded_into_a_wrong_shape(declared):
    node = make_node("AddAdd", 3)
    nodes = [node, helper.make_node("Shape", ["y0"], ["shape"])]
    session = open_session(make_model(nodes, declare(node, declared), ["shape"]), optimize=True)
    first = (2, 1) if declared[0] == ["n", "one"] else (2, 3)
    shapes = [first, () if declared[1] == [] else (3,), (3,)]
    feeds = {name: np.ones(shape, "f") for name, shape in zip(node.input, shapes, strict=True)}
    assert session.run(None, feeds)[0].tolist() == [2, 3]


def open_forest(input_shape, **attributes):
    """A classifier of three classes, as the rewriter stores it."""
    tree = helper.make_node(
        "TreeEnsembleClassifier",
        ["x"],
        ["labels", "scores"],
        domain="ai.onnx.ml",
        **{
            f"nodes_{name}ids": [0] for name in ("tree", "node", "feature", "truenode", "falsenode")
        },
        **{f"class_{name}ids": [0] for name in ("tree", "node", "")},
        nodes_modes=["LEAF"],
        nodes_values=[0.0],
        class_weights=[1.0],
        classlabels_int64s=[0, 1, 2],
    )
    stored = numpy_helper.from_array(np.frombuffer(read_tree_node(tree).model.encode(), "B"), "x1")
    node = make_node("ForestClassifier", 2, **attributes)
    model = make_model([node], declare(node, [input_shape, None])[:1], node.output)
    model.graph.initializer.append(stored)
    return open_session(model)


@pytest.mark.parametrize(("shape", "rows"), [(["n", 4], "n"), ([4], 1)])
def test_a_forest_has_shapes_where_its_node_gives_the_columns(shape, rows):
    outputs = open_forest(shape, score_columns=3).get_outputs()
    assert [(y.type, y.shape) for y in outputs] == [
        ("tensor(int64)", [rows]),
        ("tensor(float)", [rows, 3]),
    ]
    assert [y.shape for y in open_forest(shape).get_outputs()] == [[], []]
    with pytest.raises(Exception, match="score_columns is 2, but the forest gives 3"):
        open_forest(shape, score_columns=2)
