"""Running a model under ONNX Runtime's CUDAExecutionProvider."""

import json
from pathlib import Path

import onnxruntime
import pytest
from operator_runs import assert_same

import ortboost

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

needs_the_provider = pytest.mark.skipif(
    CUDA not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu"
)


def on_the_cpu(model, feeds):
    return ortboost.InferenceSession(model, providers=[CPU]).run(None, feeds)


def open_on_the_gpu(model, options=None, **provider_options):
    session = ortboost.InferenceSession(model, options, [(CUDA, provider_options), CPU])
    # ONNX Runtime would otherwise hide a failure by opening the model again for the CPU.
    session.disable_fallback()
    assert session.get_providers()[0] == CUDA
    return session


def providers_of_nodes(model, feeds, folder, **provider_options):
    """Check the answers against the CPU's bits, and return where each type of node ran."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "trace"))
    session = open_on_the_gpu(model, options, **provider_options)
    assert_same(session.run(None, feeds), on_the_cpu(model, feeds))
    events = [
        event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())
    ]
    return {event["op_name"]: event["provider"] for event in events if "provider" in event}
