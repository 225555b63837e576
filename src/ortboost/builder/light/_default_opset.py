"""The opset of a graph whose author names none."""

from functools import cache

from onnx import TensorProto, defs, helper

# The oldest ONNX Runtime that we support loads this one.
_ALWAYS_LOADS = 21


@cache
def default_opset() -> int:
    """Return the one before onnx's newest, or an older one if ONNX Runtime cannot load that."""
    candidates = range(defs.onnx_opset_version() - 1, _ALWAYS_LOADS, -1)
    return next(filter(_runtime_loads, candidates), _ALWAYS_LOADS)


def _runtime_loads(opset: int) -> bool:
    # ONNX Runtime has no call that tells its newest opset.
    from onnxruntime import InferenceSession, SessionOptions
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "probe", [x], [y])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    options = SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except (Fail, InvalidArgument, InvalidGraph):
        return False
    return True
