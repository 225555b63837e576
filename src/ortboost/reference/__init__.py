"""ONNX's Python evaluator, extended with our operators."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ortboost.reference._compiled import CReferenceEvaluator
    from ortboost.reference._evaluator import ExtendedReferenceEvaluator

__all__ = ["CReferenceEvaluator", "ExtendedReferenceEvaluator"]

# Names load on first use, so that the pure-Python evaluator imports neither ONNX Runtime nor our
# compiled code.
_HOMES = {"CReferenceEvaluator": "_compiled", "ExtendedReferenceEvaluator": "_evaluator"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
