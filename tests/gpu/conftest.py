import pytest

from benchmarks.gpu.device import is_emulated
from benchmarks.gpu.stand_in_cupy import import_cupy
from ortboost import _native
from ortboost._errors import OrtboostError


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    try:
        _native.gpu_name()
    except OrtboostError as error:
        pytest.skip(str(error))


@pytest.fixture
def cupy(_needs_a_gpu):
    """CuPy or its stand-in, on a stream that is not the default."""
    module = import_cupy() if is_emulated() else pytest.importorskip("cupy")
    with module.cuda.Stream(non_blocking=True):
        yield module
