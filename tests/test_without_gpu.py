"""Asking for a GPU that is not there. Every other test shows that the CPU needs no driver."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from tree_corpus import Case

import ortboost
from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._operators.catalog import SPECS

CASE = Case("xgboost_multiclass")


def has_gpu():
    try:
        return bool(_native.gpu_name())
    except OrtboostError:
        return False


without_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


def options_for(device):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("ortboost.device", device)
    return options


def test_info_and_the_specs_say_whether_the_library_holds_kernels(cli):
    sections = subprocess.check_output(["readelf", "-SW", ortboost.library_path()], text=True)
    holds_kernels = ".nv_fatbin" in sections
    facts = json.loads(cli("info", "--json").stdout)
    assert facts["cuda"] is holds_kernels
    assert ("built without CUDA" in facts["gpu"]) is not holds_kernels
    assert facts["gpu"].startswith("no GPU can be used: ") is not has_gpu()
    on_gpu = {spec.name for spec in SPECS if "CUDAExecutionProvider" in spec.providers}
    assert ({"Elementwise", "Rotary", "ForestRegressor"} <= on_gpu) is holds_kernels
    assert "DenseToSparse" not in on_gpu


@without_gpu
@pytest.mark.oldest_ort
def test_a_session_refuses_a_missing_gpu_and_leaves_its_options_usable():
    options = onnxruntime.SessionOptions()
    with pytest.raises(OrtboostError, match=r"^no GPU can be used: \w"):
        ortboost.InferenceSession(CASE.model, options, device="cuda")
    CASE.check(ortboost.InferenceSession(CASE.model, options))
    with pytest.raises(Exception, match="no GPU can be used"):
        ortboost.register(options_for("cuda"))


@pytest.mark.oldest_ort
def test_a_device_is_never_ignored():
    with pytest.raises(OrtboostError, match="'cpu' or 'cuda', not 'gpu'"):
        ortboost.InferenceSession(CASE.model, device="gpu")
    with pytest.raises(Exception, match="'cpu' or 'cuda', not 'gpu'"):
        ortboost.register(options_for("gpu"))
    options = ortboost.register(onnxruntime.SessionOptions())
    options.add_session_config_entry("ortboost.device", "cuda")
    with pytest.raises(Exception, match="already have ortboost's operators for 'cpu'"):
        ortboost.register(options)
    CASE.check(ortboost.InferenceSession(CASE.model, device="cpu"))


class ClaimsGpu(np.ndarray):
    def __dlpack_device__(self):
        return 2, 0


def test_forest_refuses_a_gpu_array_of_another_library():
    (x,) = CASE.feeds.values()
    with pytest.raises(OrtboostError, match="CuPy's or PyTorch's, not ClaimsGpu"):
        ortboost.Forest(CASE.model).predict(x.view(ClaimsGpu))
