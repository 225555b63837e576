"""A pass that adds a standard node keeps a model of a very old opset valid."""

import numpy as np
import onnx
import pytest
from fusion_checks import parse
from onnx import TensorProto, helper
from tree_corpus import ours
from tree_models import regressor_node

import ortboost
from ortboost._onnx import graphs

X = np.float32([[0], [1]])


def with_zipmap(body, opset):
    """Trees read `t`, which `body` makes. Dropping the ZipMap after them adds an Identity."""
    text = f"""g (float[2, 1] x) => (seq(map(int64, float)) y) {{
        {body}  y = ai.onnx.ml.ZipMap<classlabels_int64s = [0]>(scores) }}"""
    model = parse(text, opset, imports=', "ai.onnx.ml": 1')
    model.graph.node.insert(len(model.graph.node) - 1, regressor_node(source="t", output="scores"))
    onnx.checker.check_model(model)
    return model


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ('t = Cast<to = "FLOAT">(x)', 1),
        ("t = Cast<to = 1>(x)", 6),
        ("t = Abs<consumed_inputs = [0]>(x)", 1),
        ("t = Concat(x)", 1),
        ("t = Reshape<shape = [-1, 1]>(x)", 1),
        ("t = Mul<broadcast = 1>(x, x)", 6),
    ],
)
def test_old_nodes_are_rewritten_when_the_opset_is_raised(body, opset):
    rewritten = ortboost.rewrite(with_zipmap(body, opset), drop_zipmap=True)
    assert graphs.opset(rewritten, "") == 9
    onnx.checker.check_model(rewritten)
    assert ours(rewritten).run(None, {"x": X})[0].tolist() == [[1], [2]]


@pytest.mark.parametrize("node", ["Mul<broadcast = 1, axis = 0>(c, c)", "PRelu(c, c)"])
def test_the_opset_stays_if_a_node_would_change_its_meaning(node):
    model = with_zipmap(f'c = Cast<to = "FLOAT">(x)  t = {node}', opset=1)
    rewritten = ortboost.rewrite(model, drop_zipmap=True)
    assert graphs.opset(rewritten, "") == 1
    assert rewritten.graph.node[:2] == model.graph.node[:2]
    onnx.checker.check_model(rewritten)


def test_a_node_that_the_old_opset_cannot_hold_is_refused():
    editor = graphs.Editor(with_zipmap("t = PRelu(x, x)", opset=1))
    with pytest.raises(ValueError, match="must add a Cast node, for which the model's opset 1"):
        editor.node("Cast", ["x"], ["z"], to=TensorProto.FLOAT)


def test_functions_move_to_the_new_opset_with_their_model():
    model = with_zipmap("t = Identity(x)", opset=1)
    cast = helper.make_node("Cast", ["p"], ["q"], to="FLOAT")
    model.functions.append(
        helper.make_function("local", "F", ["p"], ["q"], [cast], model.opset_import)
    )
    model.opset_import.add(domain="local", version=1)
    model.graph.node[0].CopyFrom(helper.make_node("F", ["x"], ["t"], domain="local"))
    rewritten = ortboost.rewrite(model, drop_zipmap=True)
    onnx.checker.check_model(rewritten)
    assert ours(rewritten).run(None, {"x": X})[0].tolist() == [[1], [2]]
