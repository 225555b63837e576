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
