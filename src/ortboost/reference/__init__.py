"""ONNX's Python evaluator, extended with our operators."""

from importlib import import_module

__all__: list[str] = []

# Names load on first use, so that the pure-Python evaluator imports neither ONNX Runtime nor our
# compiled code.
_HOMES: dict[str, str] = {}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
