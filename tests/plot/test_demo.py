import numpy as np
import onnx
import onnxruntime
import pytest

from ortboost.demo import demo_mlp_model


@pytest.mark.oldest_ort
def test_the_demo_model_is_a_perceptron():
    model = demo_mlp_model("unused.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (8, 18)
    assert [n.op_type for n in model.graph.node] == ["MatMul", "Add", "Relu", "MatMul", "Add"]
    weights = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer
    }
    x = np.linspace(-1, 1, 30, dtype=np.float32).reshape(3, 10)
    hidden = np.maximum(x @ weights["p_layers_0_weight::T10"] + weights["layers.0.bias"], 0)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [output] = session.run(["output_0"], {"x": x})
    expected = hidden @ weights["p_layers_2_weight::T10"] - 0.1422
    assert output.shape == (3, 1)
    np.testing.assert_allclose(output, expected, atol=1e-4)


def test_its_weights_come_from_the_global_generator():
    np.random.seed(0)  # noqa: NPY002
    first, second = demo_mlp_model(""), demo_mlp_model("")
    np.random.seed(0)  # noqa: NPY002
    assert demo_mlp_model("") == first != second
