"""The README and the pages that no other test owns."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from fusion_checks import parse

import ortboost

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    runpy.run_path(ROOT / "examples/train_example_model.py")["main"](folder)
    return folder


def write_network():
    """The files of docs/guide/fusion.md."""
    text = """network (float[batch, sequence] x) => (float[batch, sequence] y) {
        sine = Sin(x)
        y = Add(sine, x)
    }"""
    onnx.save(parse(text), "network.onnx")
    np.savez("inputs.npz", x=np.ones((8, 128), np.float32))


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/guide/trainers.md",
        "docs/guide/optimising.md",
        "docs/guide/fusion.md",
        "docs/guide/bench.md",
        "docs/guide/profiling.md",
    ],
)
def test_the_code_and_the_commands_run(name, example_folder, monkeypatch, cli, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(example_folder, tmp_path, dirs_exist_ok=True)
    shutil.copy("model.onnx", "pipeline.onnx")
    onnx.save(ortboost.rewrite("model.onnx"), "pipeline.fast.onnx")
    names = {"rows": np.load("rows.npy")}
    np.savez("tokens.npz", X=names["rows"])
    write_network()

    lines = "".join(blocks(ROOT / name, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("ortboost ")]
    assert commands
    for _, *arguments in commands:
        result = cli(*arguments)
        assert result.returncode == 0, result.stderr
    for block in blocks(ROOT / name, "python"):
        exec(block, names)


def test_the_example_times_five_engines(capsys):
    runpy.run_path(ROOT / "examples/bench_trees.py")["main"]()
    assert len(re.findall(r" ms +[\d.]+x\n", capsys.readouterr().out)) == 5


def test_the_example_reads_the_first_digits_three_ways(example_folder, capsys):
    runpy.run_path(ROOT / "examples/speed_up_a_model.py")["main"](example_folder)
    assert capsys.readouterr().out == "[0 1 2 3 4 5 6 7 8 9]\n" * 3


def test_the_page_of_python_names_is_current():
    page = runpy.run_path(ROOT / "docs/write_python_api.py")["page"]()
    assert (ROOT / "docs/reference/python-api.md").read_text(encoding="utf-8") == page


def linked_files(page):
    links = re.findall(r"\[[^]]+\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    return {(page.parent / link).resolve() for link in links}


def test_every_link_leads_to_a_file_and_the_readme_to_every_page():
    targets = {page: linked_files(page) for page in PAGES}
    assert [link for links in targets.values() for link in links if not link.exists()] == []
    assert {page.resolve() for page in PAGES[1:]} <= targets[PAGES[0]]
