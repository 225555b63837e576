"""Faster ONNX models on stock ONNX Runtime."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ortboost._errors import OrtboostError
    from ortboost._forest.forest import Forest
    from ortboost._onnx.converted import convert
    from ortboost._operators.library import library_path, register
    from ortboost._optimize.optimizing import optimize
    from ortboost._optimize.report import Report
    from ortboost._optimize.rewriting import restore, rewrite
    from ortboost._session.session import InferenceSession

    __version__: str

__all__ = [
    "Forest",
    "InferenceSession",
    "OrtboostError",
    "Report",
    "__version__",
    "convert",
    "library_path",
    "optimize",
    "register",
    "restore",
    "rewrite",
]

# Names load on first use, so that the pure-Python parts import neither ONNX Runtime nor our
# compiled code.
_HOMES = {
    "Forest": "_forest.forest",
    "InferenceSession": "_session.session",
    "OrtboostError": "_errors",
    "Report": "_optimize.report",
    "convert": "_onnx.converted",
    "library_path": "_operators.library",
    "optimize": "_optimize.optimizing",
    "register": "_operators.library",
    "restore": "_optimize.rewriting",
    "rewrite": "_optimize.rewriting",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
