"""A small model to try the profiling and drawing tools on."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

__all__ = ["demo_mlp_model"]


def demo_mlp_model(filename: str) -> onnx.ModelProto:
    """Make a two-layer perceptron from `x`, float32 (3, 10), to `output_0`, float32 (3, 1).

    Args:
        filename: Unused; nothing is read or written.

    The weights come from NumPy's global generator, so `numpy.random.seed` makes them repeatable.
    """
    normal = np.random.standard_normal
    weights = {
        "p_layers_0_weight::T10": normal((10, 32)),
        "p_layers_2_weight::T10": normal((32, 1)),
        "layers.0.bias": normal(32),
        "layers.2.bias": np.array([-0.1422]),
    }
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "p_layers_0_weight::T10"], ["product_0"]),
            helper.make_node("Add", ["product_0", "layers.0.bias"], ["linear_0"]),
            helper.make_node("Relu", ["linear_0"], ["hidden"]),
            helper.make_node("MatMul", ["hidden", "p_layers_2_weight::T10"], ["product_2"]),
            helper.make_node("Add", ["product_2", "layers.2.bias"], ["output_0"]),
        ],
        "mlp",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (3, 10))],
        [helper.make_tensor_value_info("output_0", onnx.TensorProto.FLOAT, (3, 1))],
        [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8, producer_name="ortboost"
    )
