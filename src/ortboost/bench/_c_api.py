"""ONNX Runtime without its Python layer."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from ortboost._errors import OrtboostError
from ortboost._native import OrtSession
from ortboost._platform import library_name


def open_session(model: bytes, custom_libs: Sequence[str] = ()) -> OrtSession:
    """Open a model on the shared library that the installed onnxruntime package ships."""
    version = onnxruntime.__version__
    runtime = Path(onnxruntime.__file__).parent / "capi" / library_name("onnxruntime", version)
    if not runtime.exists():
        raise OrtboostError(
            f"the cython engines need the shared library that onnxruntime ships from 1.19 on, "
            f"and onnxruntime {version} has no {runtime}"
        )
    return OrtSession(str(runtime), model, list(custom_libs))
