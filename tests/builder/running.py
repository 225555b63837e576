"""What the builders' tests share."""

import numpy as np
import onnxruntime

import ortboost

X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)


def session(model):
    options = ortboost.register(onnxruntime.SessionOptions())
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, **feeds):
    """Return the only output, or the list of them."""
    outputs = session(model).run(None, feeds)
    return outputs[0] if len(outputs) == 1 else outputs


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def opsets_of(model):
    return {item.domain: item.version for item in model.opset_import}


def shape_of(declaration):
    """Return the dimensions, or None if no shape is declared."""
    tensor = declaration.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [dim.dim_param or dim.dim_value or None for dim in tensor.shape.dim]
