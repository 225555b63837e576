"""Our operators under ONNX Runtime's CUDAExecutionProvider.

No model here needs a CUDA kernel of ONNX Runtime's own, since the emulation cannot run those.
"""

import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from gpu.provider_runs import (
    CPU,
    CUDA,
    needs_the_provider,
    on_the_cpu,
    open_on_the_gpu,
    providers_of_nodes,
)
from onnx import TensorProto, helper
from operator_runs import assert_same, make_model, make_node
from tree_corpus import Case

from benchmarks.gpu.device import is_emulated

X = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
FOREST = Case("xgboost_multiclass")
SCATTER = ("ScatterNDOfShape", [np.array([3, 8]), np.array([[0], [2], [0], [-1], [2]]), X])

pytestmark = needs_the_provider


def declared(feeds):
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]


def one_node(op_type, arrays, **attributes):
    node = make_node(op_type, len(arrays), **attributes)
    feeds = dict(zip(node.input, arrays, strict=True))
    return make_model([node], declared(feeds), node.output), feeds


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("AddMul", [X, X[0], X], {}),
        ("MulSharedInput", [X[0, :7], X[:, :7], X[:1, :1]], {}),
        ("Rotary", [X, np.array([4, 4])], {"side": "left"}),
        ("TriMatrix", [np.array([3, 4]), X[0, :3]], {}),
        ("Transpose2DCastFP16", [X], {}),
        (*SCATTER, {}),
    ],
)
def test_a_fused_operator_runs_there(op_type, arrays, attributes, tmp_path):
    model, feeds = one_node(op_type, arrays, **attributes)
    assert providers_of_nodes(model, feeds, tmp_path)[op_type] == CUDA


def test_a_forest_runs_there(tmp_path):
    assert providers_of_nodes(FOREST.model, FOREST.feeds, tmp_path)["ForestClassifier"] == CUDA


def test_an_operator_without_a_kernel_runs_on_the_cpu_between_two_with_one(tmp_path):
    chain = ["NegXplus1", "DenseToSparse", "SparseToDense", "NegXplus1"]
    nodes = [
        helper.make_node(op_type, [f"v{i}"], [f"v{i + 1}"], domain="ai.ortboost")
        for i, op_type in enumerate(chain)
    ]
    feeds = {"v0": X}
    ran = providers_of_nodes(make_model(nodes, declared(feeds), ["v4"]), feeds, tmp_path)
    assert [ran[op_type] for op_type in chain] == [CUDA, CPU, CPU, CUDA]


@pytest.mark.parametrize(("condition", "op_type"), [(True, "AddMul"), (False, "MulAdd")])
def test_a_node_in_a_branch_runs_there(condition, op_type, tmp_path):
    def branch(name):
        node = helper.make_node(name, ["x", "x", "x"], [name], domain="ai.ortboost")
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape)
        return helper.make_graph([node], name, [], [output])

    node = helper.make_node(
        "If", ["c"], ["y"], then_branch=branch("AddMul"), else_branch=branch("MulAdd")
    )
    feeds = {"c": np.array(condition), "x": X}
    model = make_model([node], declared(feeds), ["y"])
    model.opset_import.append(helper.make_opsetid("ai.ortboost", 1))
    assert providers_of_nodes(model, feeds, tmp_path)[op_type] == CUDA


def test_a_second_gpu_gets_its_own_forest_and_scratch_memory(tmp_path):
    if not is_emulated():
        pytest.skip("only the emulation is sure to have two GPUs")
    for model, feeds in (FOREST.model, FOREST.feeds), one_node(*SCATTER):
        assert CUDA in providers_of_nodes(model, feeds, tmp_path, device_id=1).values()


def test_runs_overlap():
    ((name, x),) = FOREST.feeds.items()
    batches = [{name: x[start : start + 3 * start + 1]} for start in range(12)]
    expected = [on_the_cpu(FOREST.model, feeds) for feeds in batches]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = open_on_the_gpu(FOREST.model, options)
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(
            pool.map(lambda f: session.run(None, f), batches), expected, strict=True
        ):
            assert_same(found, wanted)
    finished = queue.Queue()
    names = [output.name for output in session.get_outputs()]
    session.run_async(names, batches[-1], lambda *answer: finished.put(answer), None)
    found, _, error = finished.get(timeout=60)
    assert not error
    assert_same(found, expected[-1])


@pytest.mark.parametrize("forest", [False, True], ids=["operator", "forest"])
def test_a_captured_graph_replays_on_new_data(forest):
    model, feeds = (FOREST.model, FOREST.feeds) if forest else one_node("AddMul", [X, X[0], X])
    session = open_on_the_gpu(model, enable_cuda_graph=True)
    binding, to_gpu = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
    inputs = {name: to_gpu(x, "cuda") for name, x in feeds.items()}
    outputs = [to_gpu(np.zeros_like(y), "cuda") for y in on_the_cpu(model, feeds)]
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for output, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(output.name, value)
    for shift in range(4):
        shifted = {name: np.roll(x, shift, axis=0) for name, x in feeds.items()}
        for name, x in shifted.items():
            inputs[name].update_inplace(x)
        session.run_with_iobinding(binding)
        assert_same([value.numpy() for value in outputs], on_the_cpu(model, shifted))


def test_a_bad_input_is_an_error_after_which_the_session_still_works():
    node = make_node("AddMul", 3)
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in node.input]
    session = open_on_the_gpu(make_model([node], inputs, node.output))
    with pytest.raises(Exception, match="do not broadcast"):
        session.run(None, {"x0": X, "x1": X.T, "x2": X})
    assert_same(session.run(None, dict.fromkeys(node.input, X)), [(X + X) * X])


# The library decides once for each process, so each machine is a new one.
ON_ANOTHER_MACHINE = """
import sys
import ortboost
from gpu.provider_runs import providers_of_nodes
from tree_corpus import Case
case = Case("xgboost_multiclass")
print(providers_of_nodes(case.model, case.feeds, sys.argv[1])["ForestClassifier"])
try:
    ortboost.InferenceSession(case.model, device="cuda")
except ortboost.OrtboostError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("driver", "capability", "refusal"),
    [
        (13000, 75, None),
        (12080, 90, "the NVIDIA driver is for CUDA 12.8, and this build of ortboost needs 13.0"),
        (13000, 70, "a card has compute capability 7.0, and ortboost needs 7.5"),
    ],
)
def test_a_forest_stays_on_the_cpu_where_the_kernels_cannot_run(
    driver, capability, refusal, tmp_path
):
    if not is_emulated():
        pytest.skip("only the emulation can pretend to be another machine")
    machine = {"EMULATED_CUDA_DRIVER": str(driver), "EMULATED_CUDA_CAPABILITY": str(capability)}
    printed = subprocess.check_output(
        [sys.executable, "-c", ON_ANOTHER_MACHINE, tmp_path],
        env={**os.environ, **machine, "PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
    )
    assert printed.splitlines() == ([CPU, f"no GPU can be used: {refusal}"] if refusal else [CUDA])
