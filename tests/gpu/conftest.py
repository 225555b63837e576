import pytest

from ortboost import _native
from ortboost._errors import OrtboostError


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    try:
        _native.gpu_name()
    except OrtboostError as error:
        pytest.skip(str(error))
