import json
import os
import subprocess
import sys

import pytest

import ortboost


def test_importing_the_package_loads_nothing_heavy():
    heavy = {"pandas", "matplotlib", "sklearn", "ray", "onnxruntime", "ortboost._native"}
    code = f"import sys, ortboost; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.oldest_ort
def test_info_reports_the_capped_instruction_set_and_the_library(cli):
    result = cli("info", "--json", env=os.environ | {"ORTBOOST_SIMD": "baseline"})
    facts = json.loads(result.stdout)
    assert facts["instruction_set"] == "baseline"
    assert facts["library"] == str(ortboost.library_path())
    assert facts["ortboost"] == ortboost.__version__


def test_a_misspelt_instruction_set_is_one_line(cli):
    result = cli("info", env=os.environ | {"ORTBOOST_SIMD": "avx3"})
    assert result.returncode == 1
    assert result.stderr == (
        "error: ORTBOOST_SIMD must be baseline, avx2, avx512 or avx512_vbmi, not 'avx3'\n"
    )
