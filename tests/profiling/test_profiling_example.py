import runpy
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_the_example_prints_plots_and_draws(tmp_path, capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/profile_a_model.py")["main"](tmp_path)
    pyplot.close()
    assert "MatMul" in capsys.readouterr().out
    assert (tmp_path / "demo-profile.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "demo-graph.svg").read_text(encoding="utf-8").count("%<") == 5
