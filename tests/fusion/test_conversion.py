"""What onnx-ir cannot hold, or would change, comes back from fusion and inlining as it was."""

import numpy as np
import onnx
import pytest
import tree_corpus
from fusion_checks import check, fused_op_types, op_types, parse
from onnx import TensorProto, helper, numpy_helper
from tree_models import model_of, regressor_node

import ortboost
from ortboost._onnx.functions import inline_functions

pytestmark = pytest.mark.oldest_ort

CHAIN = "a = Neg(x)  b = Abs(a)"


def fused(model):
    result = ortboost.rewrite(model, fuse=True)
    assert "Elementwise" in op_types(result)
    return result


def test_a_zipmap_keeps_its_type_and_labels():
    text = f"""g (float[N, 2] x) => (seq(map(string, float)) y) {{
        {CHAIN}  y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "sí"]>(b) }}"""
    model = parse(text, imports=', "ai.onnx.ml": 1')
    result = fused(model)
    assert (result.graph.output, result.graph.node[-1]) == (
        model.graph.output,
        model.graph.node[-1],
    )
    (rows,) = tree_corpus.ours(result).run(None, {"x": np.float32([[1, -2]])})
    assert rows == [{"no": 1, "sí": 2}]


@pytest.mark.parametrize("as_initializer", [False, True])
def test_a_sparse_constant_stays(as_initializer):
    model = parse(f"g (float[4] x) => (float[4] y) {{ {CHAIN}  y = MatMul(b, w) }}")
    values = numpy_helper.from_array(np.float32([5]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1])), [4, 4])
    if as_initializer:
        model.graph.sparse_initializer.append(sparse)
    else:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    assert check(model, evaluate=False) == ["Elementwise", "MatMul"]
    assert fused(model).graph.sparse_initializer == model.graph.sparse_initializer


def test_other_nodes_inputs_and_metadata_are_not_touched():
    model = parse(
        f"g (float[N, 8] x) => (y, x) {{ {CHAIN}  d, mask = Dropout(b)  y = other.F(d) }}",
        imports=', "other": 1',
    )
    odd = model.graph.node[-1]
    odd.output.append("")
    odd.attribute.extend(
        [helper.make_attribute("a", b"\xff"), helper.make_attribute("b", [b"\xff"])]
    )
    model.metadata_props.add(key="author", value="someone")
    result = fused(model)
    for theirs, ours in zip(model.graph.node[2:], result.graph.node[1:], strict=True):
        assert (ours.input, ours.output) == (theirs.input, theirs.output)
        assert ours.attribute == theirs.attribute
    assert (result.graph.input, result.metadata_props) == (model.graph.input, model.metadata_props)


def test_the_default_domain_may_have_its_long_name():
    model = parse(f"g (float[9] x) => (float[9] y) {{ {CHAIN}  y = Softmax(b) }}")
    model.opset_import[0].domain = "ai.onnx"
    assert fused_op_types(model) == ["Elementwise", "Softmax"]


def test_weights_in_another_file_are_not_read():
    model = parse(f"g (float[9] x) => (float[9] y) {{ {CHAIN}  y = Mul(b, w) }}")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[1])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="absent.bin")
    assert fused(model).graph.initializer == [weight]


def test_a_value_that_is_made_twice_is_named():
    model = parse("g (float[9] x) => (float[9] a) { a = Neg(x)  a = Abs(x) }")
    with pytest.raises(ValueError, match="cannot read the model's graph: Output 'a'"):
        ortboost.rewrite(model, fuse=True)


def test_a_name_that_is_not_utf8_is_refused():
    model = parse(f"damaged (float[9] x) => (float[9] b) {{ {CHAIN} }}")
    with pytest.raises(ValueError, match="the model is damaged"):
        ortboost.rewrite(model.SerializeToString().replace(b"damaged", b"d\xe9maged"), fuse=True)


def branches(body):
    return f"<then_branch = t () => (float[9] r) {body}, else_branch = e () => (float[9] r) {body}>"


@pytest.mark.parametrize(
    ("calls", "function", "expected"),
    [
        ("y = local.F(x)", "(p) => (q, r) { r = Neg(p)  q = Add(r, r) }", -2),
        ("a, y = local.F(x)", "(p) => (q, r) { q = Neg(p)  r = Add(q, q) }", -2),
        ("a, b = local.F(x)  y = Add(a, b)", "(p) => (p, q) { q = Add(p, p) }", 3),
        ("y = local.F(x)", "(p) => (q) { q = Add(s, s)  s = Neg(p) }", -2),
        (
            f"a = local.F(x)  y = If(c) {branches('{ s = Neg(a)  r = Add(s, s) }')}",
            "(p) => (q) { s = Add(p, p)  q = Add(s, p) }",
            -6,
        ),
        (
            "y = local.F(x, c)",
            f"(p, d) => (q) {{ q = If(d) {branches('<float x = {5}> { r = Mul(p, x) }')} }}",
            5,
        ),
    ],
    ids=[
        "fewer outputs",
        "unnamed output",
        "passed through",
        "unsorted",
        "same name",
        "hidden name",
    ],
)
def test_inlining(calls, function, expected):
    text = f"""g (float[9] x, bool c) => (float[9] y) {{ {calls} }}
        <domain: "local", opset_import: ["": 18]> F {function}"""
    model = parse(text, imports=', "local": 1')
    if calls.startswith("a, y"):
        model.graph.node[0].output[0] = ""
    inline_functions(model, lambda function: True)
    assert not model.functions
    onnx.checker.check_model(model, full_check=True)
    (y,) = tree_corpus.stock(model).run(None, {"x": np.ones(9, np.float32), "c": np.array(True)})
    assert y.tolist() == [expected] * 9


def test_functions_that_call_each_other_are_named():
    text = """g (float[9] x) => (float[9] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local": 1]> F (p) => (q) { q = local.F(p) }"""
    with pytest.raises(ValueError, match=r"cannot inline the model's functions: .*local::F"):
        inline_functions(parse(text, imports=', "local": 1'), lambda function: True)


def test_a_step_with_weights_in_another_file_stays_before_the_trees():
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="absent.bin")
    step = helper.make_node("Mul", ["x", "w"], ["h"])
    model = model_of(step, regressor_node(source="h"), shape=[None, 2], initializer=[weight])
    assert [n.op_type for n in ortboost.rewrite(model).graph.node] == ["Mul", "ForestRegressor"]
