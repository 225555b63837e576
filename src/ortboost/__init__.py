"""Faster ONNX models on stock ONNX Runtime."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ortboost.ortops._library import library_path, register
    from ortboost.pipeline.forest import Forest
    from ortboost.pipeline.optimizing import optimize
    from ortboost.pipeline.rewriting import restore, rewrite
    from ortboost.pipeline.session import InferenceSession

    __version__: str

__all__ = [
    "Forest",
    "InferenceSession",
    "__version__",
    "library_path",
    "optimize",
    "register",
    "restore",
    "rewrite",
]

# Names load on first use, so that the pure-Python parts import neither ONNX Runtime nor our
# compiled code.
_HOMES = {
    "Forest": "pipeline.forest",
    "InferenceSession": "pipeline.session",
    "library_path": "ortops._library",
    "optimize": "pipeline.optimizing",
    "register": "ortops._library",
    "restore": "pipeline.rewriting",
    "rewrite": "pipeline.rewriting",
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
