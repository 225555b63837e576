"""What only CUDAExecutionProvider can show. A node that fell back to the CPU fails the test."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from operator_runs import make_model, make_node
from tree_corpus import Case

import ortboost

CUDA = "CUDAExecutionProvider"
X = np.random.default_rng(0).normal(size=(5, 6)).astype(np.float32)

pytestmark = pytest.mark.skipif(
    CUDA not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu"
)


def check_on_the_gpu(model, feeds, op_type, folder):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "trace")
    session = ortboost.InferenceSession(model, options, [CUDA])
    expected = ortboost.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)
    for found, wanted in zip(session.run(None, feeds), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    events = [
        event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())
    ]
    ours = [event for event in events if event.get("op_name") == op_type and "provider" in event]
    assert {event["provider"] for event in ours} == {CUDA}


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("AddMul", [X, X[0], X], {}),
        ("Rotary", [X, np.array([3, 3])], {"side": "left"}),
        ("TriMatrix", [np.array([3, 4]), X[0, :3]], {}),
        ("ScatterNDOfShape", [np.array([3, 6]), np.array([[0], [2], [0], [-1], [2]]), X], {}),
    ],
)
def test_a_fused_operator_runs_there(op_type, arrays, attributes, tmp_path):
    node = make_node(op_type, len(arrays), **attributes)
    feeds = dict(zip(node.input, arrays, strict=True))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    check_on_the_gpu(make_model([node], inputs, node.output), feeds, op_type, tmp_path)


def test_a_forest_runs_there(tmp_path):
    case = Case("xgboost_multiclass")
    check_on_the_gpu(case.model, case.feeds, "ForestClassifier", tmp_path)
