"""Writing small networks as text, and holding their fusion to stock ONNX Runtime's answers."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper
from operator_runs import assert_same, open_session

import ortboost
from ortboost import _passes
from ortboost._onnx import graphs
from ortboost._passes.decisions import Outcome
from ortboost.reference import ExtendedReferenceEvaluator


def parse(text, opset=18, imports=""):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}{imports}]>{text}')


def op_types(model):
    return [n.op_type for n in graphs.nodes_in(model.graph.node) if n.op_type != "Constant"]


def fused_op_types(model):
    return op_types(ortboost.rewrite(model, fuse=True))


def reasons(model):
    """Why the passes leave nodes alone."""
    options = _passes.Options(fuse_for="CPUExecutionProvider")
    decisions = _passes.apply(onnx.load_from_string(model.SerializeToString()), options)
    return " ".join(d.detail for d in decisions if d.outcome == Outcome.LEFT)


def random_feeds(model, **sizes):
    rng, feeds = np.random.default_rng(0), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or sizes.get(dim.dim_param, 5) for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        draw = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(2, size=shape)
        feeds[value.name] = np.asarray(draw).astype(dtype)
    return feeds


def check(model, feeds=None, tolerance=0, evaluate=True, target="cpu"):
    """Compare the fused model, its restoration and the evaluator. Return the fused operators."""
    feeds = random_feeds(model) | (feeds or {})
    fused = ortboost.rewrite(model, fuse=True, target=target)
    restored = ortboost.restore(fused)
    assert {entry.domain for entry in restored.opset_import} <= {"", "ai.onnx.ml"}
    onnx.shape_inference.infer_shapes(restored, check_type=True)
    expected = open_session(model).run(None, feeds)
    results = [open_session(m).run(None, feeds) for m in (fused, restored)]
    if evaluate:
        with np.errstate(all="ignore"):
            results.append(ExtendedReferenceEvaluator(fused).run(None, feeds))
    for found in results:
        if not tolerance:
            assert_same(found, expected)
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
    return op_types(fused)
