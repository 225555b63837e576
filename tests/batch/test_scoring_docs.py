"""The code of docs/guide/scoring-files.md and of the example. test_ray.py runs that for Ray."""

import runpy
import shutil
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import REGRESSOR, assert_scored, numbered_rows, recipe


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, answers = numbered_rows(30)
    shutil.copy(REGRESSOR.model, "model.onnx")
    pq.write_table(table, "rows.parquet")
    pyarrow.csv.write_csv(table, "rows.csv")
    return answers


def test_the_commands(answers, command):
    for line in recipe("ortboost predict").splitlines():
        command(*line.split()[1:])
    assert_scored("scores.parquet", answers)
    assert pyarrow.csv.read_csv("scores.csv").num_rows == len(answers)


def test_the_scorer(answers):
    exec(recipe("Scorer("), names := {})
    assert names["scores"]["variable"].to_pylist() == answers.tolist()


def test_the_example(answers, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/score_a_file.py")
    example["main"]("model.onnx", "rows.parquet")
    expected = [str({"id": i, "variable": score}) for i, score in enumerate(answers.tolist())]
    assert capsys.readouterr().out.splitlines() == expected
