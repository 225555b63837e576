"""The code of docs/guide/builders.md and of the example."""

import doctest
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guide/builders.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.filterwarnings("error")
def test_the_page_runs_and_draws_the_pictures_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("python"):
        exec(block, names)
    [transcript] = blocks("pycon")
    examples = doctest.DocTestParser().get_doctest(transcript, names, "builders.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 1)

    shown = set(re.findall(r"\(\.\./images/(.*?)\)", PAGE))
    assert shown == {file.name for file in tmp_path.iterdir()}
    assert shown <= {file.name for file in (ROOT / "docs/images").iterdir()}


@pytest.mark.oldest_ort
def test_the_example(capsys):
    names = runpy.run_path(ROOT / "examples/write_a_graph.py")
    expected = 1 / (1 + np.exp(-(names["rows"] @ names["weights"] + names["bias"]).ravel()))
    printed = re.findall(r"0\.\d+", capsys.readouterr().out)
    np.testing.assert_allclose(np.float32(printed), np.tile(expected, 2), rtol=1e-6)
