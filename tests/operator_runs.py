"""Running one of our nodes, or its decomposition, in ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import ortboost
from ortboost._operators.catalog import decompose, find_spec

OPSET = 18


def make_node(op_type, input_count, domain="ai.ortboost", **attributes):
    outputs = [f"y{i}" for i in range(len(find_spec(domain, op_type).outputs))]
    inputs = [f"x{i}" for i in range(input_count)]
    return helper.make_node(op_type, inputs, outputs, domain=domain, **attributes)


def make_model(nodes, inputs, outputs, opset=OPSET):
    """`inputs` are ValueInfoProtos, and `outputs` are names."""
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    domains = {node.domain for node in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in domains)]
    graph = helper.make_graph(nodes, "test", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def open_session(model, threads=1, optimize=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if any(opset.domain not in ("", "ai.onnx.ml") for opset in model.opset_import):
        ortboost.register(options)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def run(
    node, *arrays, decomposed=False, bfloat16=False, threads=1, opset=OPSET, declare_shapes=False
):
    """Return the node's outputs. Unless shapes are declared, only the kernel checks them.

    NumPy has no bfloat16: with that flag, float32 arrays are cast to it and back in the graph.
    """
    feeds = dict(zip(filter(None, node.input), map(np.asarray, arrays), strict=True))
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    element_type = next((t for t in types.values() if t != TensorProto.INT64), TensorProto.FLOAT)
    if bfloat16:
        element_type = TensorProto.BFLOAT16
    nodes = decompose(node, element_type, opset=opset) if decomposed else [node]
    outputs = list(node.output)
    if bfloat16:
        for name in [name for name in feeds if types[name] == TensorProto.FLOAT]:
            feeds[f"{name}_wide"], types[f"{name}_wide"] = feeds.pop(name), types.pop(name)
            nodes.insert(0, helper.make_node("Cast", [f"{name}_wide"], [name], to=element_type))
        nodes += [helper.make_node("Cast", [y], [f"{y}_wide"], to=1) for y in outputs]
        outputs = [f"{name}_wide" for name in outputs]
    inputs = [
        helper.make_tensor_value_info(name, types[name], array.shape if declare_shapes else None)
        for name, array in feeds.items()
    ]
    return open_session(make_model(nodes, inputs, outputs, opset), threads).run(None, feeds)


def random_floats(rng, shape, dtype=np.float32):
    """Normal values, a tenth of them replaced by zeros, infinities, NaN and extremes."""
    info = np.finfo(dtype)
    special = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    values = np.where(rng.random(shape) < 0.1, rng.choice(special, shape), rng.normal(0, 3, shape))
    return values.astype(dtype)


def assert_same(found, expected):
    """The same types, shapes and values, the sign of zero and NaN payloads aside."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
