import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from ortboost import _native, library_path
from ortboost._errors import OrtboostError
from ortboost.bench._c_api import open_session


def model_of(nodes, inputs, element_type=TensorProto.FLOAT):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, element_type, None) for name in inputs],
        [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes],
    )
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def one_node(op_type, element_type=TensorProto.FLOAT, **attributes):
    return model_of([helper.make_node(op_type, ["x"], ["y"], **attributes)], ["x"], element_type)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_each_element_type_comes_back_as_it_went_in(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    (y,) = open_session(one_node("Transpose", helper.np_dtype_to_tensor_dtype(x.dtype))).run([x])
    np.testing.assert_array_equal(y, x.T, strict=True)


def test_inputs_and_outputs_are_in_the_order_of_the_model():
    nodes = [helper.make_node("Sub", ["b", "a"], ["z"]), helper.make_node("Neg", ["a"], ["y"])]
    session = open_session(model_of(nodes, ["b", "a"]), [str(library_path())])
    assert session.run([np.float32([5]), np.float32([2])]) == [[3], [-2]]


ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    "x", [ROWS.T, ROWS[::-1, ::2], ROWS[:0], ROWS[1, 1, ...], np.broadcast_to(ROWS, (2, 3, 4))]
)
def test_any_layout_is_accepted(x):
    np.testing.assert_array_equal(open_session(one_node("Neg")).run([x])[0], -x, strict=True)


def test_an_output_outlives_its_session_and_its_input():
    x = ROWS.copy()
    negated, same = (open_session(one_node(op)).run([x])[0] for op in ("Neg", "Identity"))
    x[:] = 0
    gc.collect()
    np.testing.assert_array_equal([negated, same], [-ROWS, ROWS])


def test_an_input_that_is_also_an_output_is_not_aliased():
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, None)
    graph = helper.make_graph([], "model", [value], [value])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    x = ROWS.copy()
    (y,) = open_session(model.SerializeToString()).run([x])
    x[:] = 0
    np.testing.assert_array_equal(y, ROWS)


def test_calls_may_overlap():
    session = open_session(one_node("Neg"))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: session.run([ROWS + k])[0], range(200)))
    np.testing.assert_array_equal(results, [-(ROWS + k) for k in range(200)])


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (one_node("Neg"), [], "takes 1 inputs, got 0"),
        (one_node("Neg"), [ROWS.astype(np.float64)], r"tensor\(double\)"),
        (one_node("Neg"), [ROWS.astype(np.complex64)], "real numbers"),
        (one_node("SequenceConstruct"), [ROWS], "output 'y' must be a tensor"),
        (one_node("Cast", to=TensorProto.STRING), [ROWS], "got string"),
        (b"not a model", [], "protobuf"),
    ],
    ids=["count", "type", "complex", "sequence", "string", "model"],
)
def test_faults_are_named(model, inputs, message):
    with pytest.raises(OrtboostError, match=message):
        open_session(model).run(inputs)


def test_a_library_that_is_not_onnx_runtime_is_refused():
    with pytest.raises(OrtboostError, match="is not ONNX Runtime"):
        _native.OrtSession(str(library_path()), one_node("Neg"), [])


def test_a_package_without_the_shared_library_is_told_to_upgrade(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.18.1")
    with pytest.raises(OrtboostError, match=r"from 1\.19 on"):
        open_session(one_node("Neg"))
