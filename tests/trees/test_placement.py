"""Trees in subgraphs, functions and files with external data."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tree_corpus import ours, stock
from tree_models import STUMP, model_of, regressor_node

import ortboost
from ortboost._onnx import model_files
from ortboost._onnx.graphs import nodes_in
from ortboost._passes.trees.nodes import is_forest_node, is_tree_node

X = np.array([[0], [1]], np.float32)


def assert_replaced_and_right(model, feeds, expected):
    rewritten = ortboost.rewrite(model)
    assert not any(map(is_tree_node, nodes_in(rewritten.graph.node)))
    for session in (ours(rewritten), stock(ortboost.restore(rewritten))):
        assert session.run(None, feeds)[0].tolist() == expected


def branch(tree, name):
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
    return helper.make_graph([regressor_node([tree], output=name)], name, [], [output])


@pytest.mark.parametrize(("flag", "expected"), [(True, [[1], [2]]), (False, [[7], [7]])])
def test_trees_in_both_branches_of_an_if(flag, expected):
    choice = helper.make_node(
        "If", ["flag"], ["y"], then_branch=branch(STUMP, "a"), else_branch=branch(7.0, "b")
    )
    model = model_of(choice, inputs=[helper.make_tensor_value_info("flag", TensorProto.BOOL, [])])
    assert_replaced_and_right(model, {"x": X, "flag": np.array(flag)}, expected)
    assert ortboost.optimize(model).check.difference.rows == 0


def test_trees_in_a_scan_whose_output_shape_must_be_inferred():
    rows, result = map(helper.make_empty_tensor_value_info, ("rows", "scores"))
    body = helper.make_graph(
        [regressor_node(source="rows", output="scores")], "b", [rows], [result]
    )
    scan = helper.make_node("Scan", ["x"], ["y"], body=body, num_scan_inputs=1)
    assert_replaced_and_right(model_of(scan, shape=(None, None, 1)), {"x": X[None]}, [[[1], [2]]])


def test_trees_in_nested_functions_with_the_callers_attributes():
    trees = regressor_node()
    trees.attribute.append(helper.make_attribute_ref("base_values", onnx.AttributeProto.FLOATS))
    call = helper.make_node("Outer", ["x"], ["y"], domain="local")
    model = model_of(call)
    model.opset_import.append(helper.make_opsetid("local", 1))
    body = [
        helper.make_node("Inner", ["x"], ["a"], domain="local", base_values=[10.0]),
        helper.make_node("Inner", ["x"], ["b"], domain="local", base_values=[100.0]),
        helper.make_node("Add", ["a", "b"], ["y"]),
    ]
    model.functions.extend(
        [
            helper.make_function(
                "local", "Inner", ["x"], ["y"], [trees], model.opset_import, ["base_values"]
            ),
            helper.make_function("local", "Outer", ["x"], ["y"], body, model.opset_import),
        ]
    )
    assert_replaced_and_right(model, {"x": X}, [[112], [114]])


@pytest.mark.parametrize(("given", "base"), [({}, 10), ({"base_values": [20.0]}, 20)])
@pytest.mark.parametrize("called", ["Inner", "Outer"])
def test_a_functions_default_attributes_reach_its_trees(called, given, base):
    model = model_of(helper.make_node(called, ["x"], ["y"], domain="local", **given))
    model.opset_import.append(helper.make_opsetid("local", 1))
    bodies = {
        "Inner": regressor_node(),
        "Outer": helper.make_node("Inner", ["x"], ["y"], domain="local"),
    }
    for name, node in bodies.items():
        node.attribute.append(helper.make_attribute_ref("base_values", onnx.AttributeProto.FLOATS))
        function = helper.make_function("local", name, ["x"], ["y"], [node], model.opset_import)
        model.functions.append(function)
    model.functions[0].attribute_proto.append(helper.make_attribute("base_values", [10.0]))
    model.functions[1].attribute.append("base_values")
    expected = [[base + 1], [base + 2]]
    assert stock(model).run(None, {"x": X})[0].tolist() == expected
    assert_replaced_and_right(model, {"x": X}, expected)


def with_a_weight():
    weight = numpy_helper.from_array(np.full((1, 500), 3, np.float32), "w")
    return model_of(
        regressor_node(output="t"), helper.make_node("Mul", ["t", "w"], ["y"]), initializer=[weight]
    )


def test_external_data_is_read_from_beside_the_model(tmp_path):
    onnx.save(
        with_a_weight(), path := tmp_path / "m.onnx", save_as_external_data=True, location="w.bin"
    )
    assert ortboost.InferenceSession(path).run(None, {"x": X})[0][:, 0].tolist() == [3, 6]
    (tmp_path / "w.bin").unlink()
    with pytest.raises(ValueError, match=r"cannot read the external data of .*m\.onnx"):
        ortboost.rewrite(path)


def test_a_model_past_the_protobuf_limit_keeps_its_forest_in_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "_PROTOBUF_LIMIT", 1000)
    model = model_of(regressor_node([(0, "LEQ", 0.5, float(i), 0.0) for i in range(200)]))
    model_files.save_model(ortboost.rewrite(model), path := tmp_path / "m.onnx")
    assert path.stat().st_size < 1000 < (tmp_path / "m.onnx.data").stat().st_size
    assert any(map(is_forest_node, onnx.load(path).graph.node))
    for source in (path, model):
        assert ortboost.InferenceSession(source).run(None, {"x": X})[0].tolist() == [[19900], [0]]


def test_trees_on_different_inputs_are_not_merged():
    nodes = [
        helper.make_node("Neg", ["x"], ["minus"]),
        regressor_node(output="a"),
        regressor_node(source="minus", output="b"),
        helper.make_node("Sum", ["a", "b"], ["y"]),
    ]
    nodes[2].name = "other"
    assert_replaced_and_right(model_of(*nodes), {"x": X}, [[2], [3]])


def test_a_merged_trees_value_stays_for_its_other_readers():
    nodes = [regressor_node(output=name) for name in "ab"]
    nodes[1].name = "other"
    tail = [helper.make_node("Sum", ["a", "b"], ["s"]), helper.make_node("Mul", ["s", "a"], ["y"])]
    assert_replaced_and_right(model_of(*nodes, *tail), {"x": X}, [[2], [8]])


def test_summed_opset_5_trees_with_several_targets_can_be_restored():
    lists = {"tree_roots": [0], "nodes_featureids": [0], "leaf_targetids": [0, 1]}
    lists |= {"nodes_truenodeids": [0], "nodes_falsenodeids": [1]}
    lists |= {"nodes_trueleafs": [1], "nodes_falseleafs": [1]}
    tensors = {"nodes_modes": np.uint8([0]), "nodes_splits": X[0], "leaf_weights": X.ravel() + 1}
    attributes = lists | {name: numpy_helper.from_array(a) for name, a in tensors.items()}
    nodes = [
        helper.make_node("TreeEnsemble", ["x"], [y], domain="ai.onnx.ml", n_targets=2, **attributes)
        for y in "ab"
    ]
    model = model_of(*nodes, helper.make_node("Sum", ["a", "b"], ["y"]), ml_opset=5)
    assert_replaced_and_right(model, {"x": X}, [[2, 0], [0, 4]])
