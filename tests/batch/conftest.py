import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from ortboost._cli import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in this process, which is quicker than `cli`, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def scores(command):
    """Run `predict` with model.onnx, and return the columns that it writes."""

    def run(data, *options):
        command("predict", "model.onnx", data, "-o", "out.parquet", *options)
        return pq.read_table("out.parquet").to_pydict()

    return run
