"""The public names of `algebra`. The build writes `__init__.pyi`, which lists them for editors."""

import sys
from dis import opname
from typing import Any

from ortboost.builder._faults import suggestion
from ortboost.builder.algebra import _any_opset
from ortboost.builder.algebra._classes import CLASS_SOURCES, operator_class
from ortboost.builder.algebra._operator import OnnxOperator
from ortboost.builder.algebra._tensor_types import TENSOR_TYPES

HAND_WRITTEN: dict[str, Any] = {
    "OnnxOperator": OnnxOperator,
    **{kind.__name__: kind for kind in TENSOR_TYPES.values()},
    **{name: item for name, item in vars(_any_opset).items() if "Api" in name},
}

__all__ = [*HAND_WRITTEN, *CLASS_SOURCES]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in HAND_WRITTEN:
        return HAND_WRITTEN[name]
    if name in CLASS_SOURCES:
        return operator_class(name)
    hint = "" if name.startswith("_") else suggestion(name, __all__)
    # `from ... import` would replace an AttributeError, and its hint, by a message of its own.
    caller = sys._getframe(1)
    if hint and opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
        raise ImportError(f"cannot import name {name!r} from {__package__!r}{hint}")
    raise AttributeError(f"module {__package__!r} has no attribute {name!r}{hint}")
