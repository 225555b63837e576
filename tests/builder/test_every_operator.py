"""Both front ends against every schema, and against every operator of ortboost."""

import ast
import inspect
import pydoc
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from builder.running import X, assert_same, opsets_of, run, shape_of
from onnx import TensorProto as T

from ortboost import builder
from ortboost._operators.catalog import SPECS
from ortboost.builder import algebra
from ortboost.builder.algebra._export import sketch
from ortboost.builder.light import Var, Vars, g, start

SCHEMAS = onnx.defs.get_all_schemas_with_history()
OWN_SPECS = [spec for spec in SPECS if "ai.ortboost" in spec.domains]
SAMPLES = {
    "INT": 2,
    "FLOAT": 0.5,
    "STRING": "s",
    "INTS": [1],
    "FLOATS": [0.5],
    "STRINGS": ["s"],
    "TENSOR": np.ones(1),
    "GRAPH": g().vin("a").vout().to_onnx(),
    "SPARSE_TENSOR": onnx.SparseTensorProto(),
    "TYPE_PROTO": onnx.helper.make_tensor_type_proto(T.FLOAT, [1]),
}


def test_both_front_ends_make_the_node_of_every_schema_with_every_attribute():
    for schema in SCHEMAS:
        attributes = {name: SAMPLES[item.type.name] for name, item in schema.attributes.items()}
        inputs = [f"in{index}" for index in range(schema.min_input)]
        outputs = [f"out{index}" for index in range(max(schema.min_output, 1))]

        graph = start(opsets={schema.domain: schema.since_version})
        getattr(Vars(graph, *inputs), schema.name)(n_outputs=len(outputs), **attributes)
        versioned = getattr(algebra, f"Onnx{schema.name}_{schema.since_version}")
        plain = getattr(algebra, f"Onnx{schema.name}")
        operators = [
            versioned(*inputs, output_names=outputs, **attributes),
            plain(*inputs, output_names=outputs, op_version=schema.since_version, **attributes),
        ]
        assert {operator.op_version for operator in operators} == {schema.since_version}

        for node in (graph.nodes[0], *(sketch(operator).node[0] for operator in operators)):
            assert (node.op_type, node.domain) == (schema.name, schema.domain)
            assert (node.input[: len(inputs)], len(node.output)) == (inputs, len(outputs))
            assert {item.name: item.type for item in node.attribute} == {
                name: item.type.value for name, item in schema.attributes.items()
            }


def test_help_shows_the_schemas_signature_and_documentation():
    for schema in onnx.defs.get_all_schemas():
        for callable_ in (getattr(Var, schema.name), getattr(algebra, f"Onnx{schema.name}")):
            assert schema.attributes.keys() <= inspect.signature(callable_).parameters.keys()
            assert (schema.doc or "").strip().partition("\n")[0].strip() in callable_.__doc__
    assert list(inspect.signature(Var.Cast).parameters)[:3] == ["self", "saturate", "to"]
    assert "alpha: float = 0.01" in pydoc.render_doc(start().vin("X").LeakyRelu)
    assert "pads (ints, required): " in pydoc.render_doc(algebra.OnnxPad_2)
    assert {"OnnxPad_11", "OnnxOperator", "FloatTensorType"} <= set(dir(algebra))


@pytest.mark.oldest_ort  # There, ortboost is installed from its wheel.
def test_the_build_installs_stubs_of_every_operator():
    def definitions(path):
        tree = ast.parse((Path(builder.__file__).parent / path).read_text(encoding="utf-8"))
        return {node.name: node for node in ast.walk(tree) if hasattr(node, "name")}

    methods, classes = definitions("light/_methods.pyi"), definitions("algebra/__init__.pyi")
    assert {item.name for item in (*SCHEMAS, *OWN_SPECS)} <= methods.keys()
    assert set(algebra.__all__) <= classes.keys()
    assert ast.unparse(methods["LeakyRelu"].args) == "self, alpha: float=0.01"
    assert ast.get_docstring(classes["OnnxAbs"]).startswith("Abs (ai.onnx")


def test_importing_loads_nothing_slow():
    slow = {"onnxruntime", "onnx_ir", "sympy", "scipy", "graphviz", "ortboost._native"}
    code = (
        "import sys, ortboost.builder.light, ortboost.builder.algebra;"
        f"print(sorted({slow} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("spec", OWN_SPECS, ids=lambda spec: spec.name)
def test_our_operators_are_methods_and_classes(spec):
    names = [item.name for item in spec.inputs if item.presence != "optional"]
    graph = start()
    getattr(Vars(graph, *names), spec.name)(n_outputs=len(spec.outputs))
    operator = getattr(algebra, f"Onnx{spec.name}")(*names, op_version=18)
    for node in (graph.nodes[0], sketch(operator).node[0]):
        assert (node.domain, node.op_type, node.input) == ("ai.ortboost", spec.name, names)
    assert graph.get_opset("ai.ortboost") == operator.op_version == 1
    assert spec.description in getattr(Var, spec.name).__doc__


def test_our_operators_run_with_their_domain_imported():
    x = start(18).vin("X", shape=[None, 3])
    fluent = x.right_bring(x, X[0]).SubMul(negative=1).ReplaceZero(by=7).vout(shape=[None, 3])
    nested = algebra.OnnxReplaceZero(algebra.OnnxSubMul("X", "X", X[0], negative=1), by=7)
    for model in (fluent.to_onnx(), nested.to_onnx({"X": X})):
        assert opsets_of(model)["ai.ortboost"] == 1
        assert shape_of(model.graph.output[0]) == [None, 3]
        assert_same(run(model, X=X), np.full_like(X, 7))


def test_our_domain_is_imported_for_a_subgraph_too():
    branch = g().get_var("X").NegXplus1().vout(shape=[2, 3]).to_onnx()
    branches = {"then_branch": branch, "else_branch": branch}
    fluent = start(18).vin("X", shape=[2, 3]).cst(np.array(True)).If(**branches).vout(shape=[2, 3])
    nested = algebra.OnnxIf(np.array(True), op_version=18, **branches)
    for model in (fluent.to_onnx(), nested.to_onnx({"X": X})):
        assert_same(run(model, X=X), 1 - X)


def test_the_shapes_of_our_operators_are_inferred():
    half = algebra.OnnxTranspose2DCastFP16("X")
    rotated = algebra.OnnxRotary(half, side="left")
    rotated.to_onnx({"X": algebra.FloatTensorType([4, "N"])})
    assert half.outputs[0][1] == rotated.outputs[0][1] == algebra.Float16TensorType(["N", 4])


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_notebook_shows_the_drawing_when_graphviz_is_there(monkeypatch):
    unfinished = start().vin("X").Neg().Softmax()
    graphs = [unfinished, unfinished.parent, algebra.OnnxSoftmax(algebra.OnnxNeg("X"))]
    for graph in graphs:
        assert all(text in graph._repr_svg_() for text in ("<svg", ">Neg<", ">Softmax<", ">X<"))
    monkeypatch.setenv("PATH", "")
    assert [graph._repr_svg_() for graph in graphs] == [None] * 3
    monkeypatch.setitem(sys.modules, "graphviz", None)
    assert [graph._repr_svg_() for graph in graphs] == [None] * 3
