"""The specs, the compiled library and the documentation say the same."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from operator_runs import make_model, open_session

import ortboost
from ortboost import ortops
from ortboost._operators.catalog import SPECS
from ortboost._operators.documentation import markdown_page
from ortboost._operators.spec import FUSED_DOMAINS, SPARSE_DOMAINS
from ortboost.ortops import cpu, cuda

REQUIRED = {"by": 1.0, "side": "left"}
PORTED = [spec for spec in SPECS if spec.domains[:3] in (FUSED_DOMAINS, SPARSE_DOMAINS)]


@pytest.mark.oldest_ort
@pytest.mark.parametrize("spec", PORTED, ids=lambda spec: spec.name)
def test_every_spec_loads_in_every_domain_and_type(spec):
    attributes = {a.name: REQUIRED[a.name] for a in spec.attributes if a.required}
    nodes, inputs, expected = [], [], {}
    for domain in spec.domains:
        for element_type in spec.types or [None]:
            reads, writes = (
                {f"{len(nodes)}{p.name}": element_type if p.type == "T" else p.type for p in side}
                for side in (spec.inputs, spec.outputs)
            )
            nodes.append(helper.make_node(spec.name, reads, writes, domain=domain, **attributes))
            inputs += [helper.make_tensor_value_info(*pair, None) for pair in reads.items()]
            expected |= writes
    session = open_session(make_model(nodes, inputs, expected))
    names = {1: "float", 6: "int32", 10: "float16", 16: "bfloat16"}
    found = [output.type for output in session.get_outputs()]
    assert found == [f"tensor({names[code]})" for code in expected.values()]


@pytest.mark.oldest_ort
def test_every_path_names_the_one_library_and_all_can_be_registered():
    paths = [ortops.SPARSE_CPU_LIB_PATH, ortops.FUSED_KERNEL_CUDA_LIB_PATH]
    assert paths == [ortboost.library_path()] * 2
    assert cpu.get_ort_ext_libs() == cuda.get_ort_ext_libs() == [str(paths[0])]
    options = onnxruntime.SessionOptions()
    for path in paths:
        options.register_custom_ops_library(str(path))
    node = helper.make_node("NegXplus1", ["x"], ["y"], domain="yaourt.ortops.fused_kernel.cuda")
    model = make_model([node], [helper.make_tensor_value_info("x", 1, [1])], ["y"])
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert session.run(None, {"x": np.float32([3])})[0].tolist() == [-2]


def test_documentation_has_a_block_for_each_operator():
    blocks = {block.split("\n")[0]: block for block in cpu.documentation() + cuda.documentation()}
    assert "onnx_extended.ortops.optim.cpu.DenseToSparse" in blocks
    assert "onnx_extended.ortops.optim.cuda.Rotary" in blocks
    for title, block in blocks.items():
        lines = block.splitlines()
        assert lines[1] == "~" * len(title)
        headings = [line.strip("*") for line in lines if line.startswith("**")]
        assert headings in (
            ["Provider", "Attributes", "Inputs", "Outputs", "Constraints"],
            ["Provider", "Inputs", "Outputs", "Constraints"],
        )
        assert ".md)" not in block


def test_documentation_needs_neither_onnx_runtime_nor_the_library():
    code = (
        "import sys; sys.modules['onnxruntime'] = sys.modules['ortboost._native'] = None\n"
        "from ortboost.ortops.cuda import documentation; assert documentation()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs/reference/operators.md"
    renew = "run: python -m ortboost._operators.documentation > docs/reference/operators.md"
    assert page.read_text() == markdown_page(), renew
