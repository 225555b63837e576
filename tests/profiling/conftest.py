import pytest
from typer.testing import CliRunner

from ortboost._cli import app


@pytest.fixture
def quick_cli(tmp_path, monkeypatch):
    """Run the command in this process, for tests that need no new one."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, [*map(str, arguments)], catch_exceptions=False
    )
