import pytest

from ortboost import _native


@pytest.fixture(autouse=True)
def cuda_target(monkeypatch):
    """Let `target="cuda"` fuse in a build without nvcc too. The results run on the CPU."""
    monkeypatch.setattr(_native, "is_built_with_cuda", lambda: True)
