"""Every operator opens and runs on a thread with a 128 kB stack, which is musl's default."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from operator_runs import make_model, make_node, run
from tree_corpus import cases
from tree_models import STUMP, classifier_node, model_of, regressor_node, tree_attributes

import ortboost
from ortboost import _native
from ortboost._operators.catalog import SPECS
from ortboost._operators.expression import MAX_INPUTS, OPERATOR_NAMES, ExpressionBuilder
from ortboost._operators.spec import EXTENDED_CPU_DOMAIN

MATRIX = np.ones((300, 200), np.float32)
REQUIRED = {"by": 1.0, "side": "left"}


def node_case(node, *arrays):
    feeds = dict(zip(node.input, arrays, strict=True))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feeds.items()
    ]
    if node.op_type == "ElementwiseBFloat16":  # NumPy has no such type.
        cast = helper.make_node("Cast", node.output, ["wide"], to=TensorProto.FLOAT)
        return make_model([node, cast], inputs, cast.output), [feeds]
    return make_model([node], inputs, node.output), [feeds]


def example_input(parameter, dtype, packed):
    special = {
        "shape": np.array(MATRIX.shape),
        "indices": np.arange(len(MATRIX))[:, None],
        "cst": np.ones(3, dtype),
        "packed": packed,
    }
    if parameter.type != "T":
        dtype = helper.tensor_dtype_to_np_dtype(parameter.type)
    return special.get(parameter.name, MATRIX.astype(dtype))


def attributes_for(spec):
    if spec.domains != (EXTENDED_CPU_DOMAIN,):
        return {a.name: REQUIRED[a.name] for a in spec.attributes if a.required}
    if "Classifier" in spec.name:
        lists = tree_attributes([STUMP], "class") | {"classlabels_int64s": [0, 1, 2]}
    else:
        lists = tree_attributes([STUMP]) | {"n_targets": 1}
    return lists | {"nodes_modes": ",".join(lists["nodes_modes"])}


def cases_with_fixed_inputs():
    (packed,) = run(make_node("DenseToSparse", 1), MATRIX)
    for spec in SPECS:
        parameters = [p for p in spec.inputs if p.presence != "optional"]
        if all(p.type != "any" for p in parameters):
            node = make_node(spec.name, len(parameters), spec.domains[0], **attributes_for(spec))
            for dtype in (np.float32, np.float16) if spec.types else (np.float32,):
                yield node_case(node, *(example_input(p, dtype, packed) for p in parameters))


def widest_expressions():
    for output_type in OPERATOR_NAMES:
        builder = ExpressionBuilder()
        total, *others = (builder.input() for _ in range(MAX_INPUTS))
        for other in others:
            total = builder.apply("Pow", builder.apply("Erf", total), other)
        expression = builder.build(total, output_type=output_type)
        node = expression.to_node([f"x{i}" for i in range(MAX_INPUTS)], ["y"])
        yield node_case(node, *[MATRIX[:8], MATRIX[0]] * (MAX_INPUTS // 2))


def forests():
    """Batches of these sizes reach the scan, the walk and the sweep."""
    sizes = (1, 16, 1100)
    for case in cases("export", "corrected"):
        feeds = case.feeds.items()
        batches = [{n: np.resize(x, (rows, *x.shape[1:])) for n, x in feeds} for rows in sizes]
        yield ortboost.rewrite(case.model), batches
    # The deepest trees that the scan and the sweep take, and one that only the walk does.
    for depth in (255, 2047, 5000):
        chain = -1.0
        for level in reversed(range(depth)):
            chain = (0, "LEQ", level, float(level), chain)
        batches = [{"x": np.full((rows, 1), depth, np.float32)} for rows in sizes]
        yield ortboost.rewrite(model_of(regressor_node([chain] * 2))), batches
    for node in (regressor_node(), classifier_node([STUMP], [0, 1, 2])):
        double = model_of(node, x_type=TensorProto.DOUBLE)
        double.graph.output[-1].type.tensor_type.elem_type = TensorProto.DOUBLE
        yield ortboost.rewrite(double), [{"x": np.zeros((rows, 1))} for rows in sizes]


def tables():
    """The same models, on the operators that go through the encoder."""
    for model, batches in forests():
        for node in model.graph.node:
            if node.op_type.startswith("Forest"):
                node.op_type = node.op_type.replace("Forest", "Table")
                node.input.reverse()
        yield model, batches


def explanations():
    corpus = Path(__file__).parents[1] / "trainers/corpus"
    for file in ("xgboost_binary/model.json", "catboost_binary/model.cbm"):
        model = ortboost.convert(corpus / file, outputs=("shap_values", "leaves"))
        yield model, [{"X": np.zeros((rows, 5), np.float32)} for rows in (1, 300)]


@pytest.fixture(scope="module")
def pickled_cases(tmp_path_factory):
    found, covered = [], set()
    for model, batches in (
        *cases_with_fixed_inputs(),
        *widest_expressions(),
        *forests(),
        *tables(),
        *explanations(),
    ):
        ours = {node.op_type for node in model.graph.node if node.domain not in ("", "ai.onnx.ml")}
        found.append((" ".join(ours), model.SerializeToString(), batches))
        covered |= ours
    assert covered == {spec.name for spec in SPECS}
    path = tmp_path_factory.mktemp("stack") / "cases.pickle"
    path.write_bytes(pickle.dumps(found))
    return path


@pytest.mark.parametrize("target", _native.available_targets())
def test_every_operator_runs_on_a_stack_of_128_kb(target, pickled_cases):
    script = Path(__file__).with_name("run_on_a_small_stack.py")
    command = [sys.executable, script, ortboost.library_path(), pickled_cases]
    environment = os.environ | {"ORTBOOST_SIMD": target}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{result.stdout.splitlines()[-1:]}: {result.stderr}"
