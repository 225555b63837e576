"""The sparse and tree operators, as `onnx_extended.ortops.optim.cpu` offers them."""

from ortboost._operators.documentation import restructured_blocks
from ortboost._operators.library import get_ort_ext_libs
from ortboost._operators.spec import EXTENDED_CPU_DOMAIN

__all__ = ["documentation", "get_ort_ext_libs"]


def documentation() -> list[str]:
    """Return a block of reStructuredText for each operator. The library need not be built."""
    return restructured_blocks(EXTENDED_CPU_DOMAIN)
