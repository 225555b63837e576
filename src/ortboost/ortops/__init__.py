"""The operator library and the operators in it.

Both path constants name the one library, which holds every operator.
"""

from pathlib import Path

from ortboost._operators.library import library_path as _library_path

__all__ = ["FUSED_KERNEL_CUDA_LIB_PATH", "SPARSE_CPU_LIB_PATH"]

FUSED_KERNEL_CUDA_LIB_PATH: Path
SPARSE_CPU_LIB_PATH: Path


def __getattr__(name: str) -> Path:
    # Looked up on use, because the specs in this package work without the compiled library.
    if name in __all__:
        return _library_path()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
