"""The tests of answers again, on each instruction set below this CPU's best."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ortboost import _native

FILES = ["test_against_decompositions.py", "test_expressions.py", "test_sparse.py"]


@pytest.mark.parametrize("target", _native.available_targets()[:-1])
def test_the_same_answers_on_a_lower_instruction_set(target):
    command = [sys.executable, "-m", "pytest", "-qx", *map(Path(__file__).with_name, FILES)]
    environment = os.environ | {"ORTBOOST_SIMD": target}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
