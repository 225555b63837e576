"""Functions that write an operator for any opset, where an attribute has become an input."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ortboost.builder._catalog import BY_NAME
from ortboost.builder._values import Array
from ortboost.builder.algebra._classes import operator_class
from ortboost.builder.algebra._node import Opset, version_of
from ortboost.builder.algebra._operator import OnnxOperator

Integers = Sequence[int] | Array | None
Names = str | list[str] | None


def _for_opset(
    name: str, inputs: Sequence[Any], op_version: Opset, output_names: Names, **arguments: Any
) -> OnnxOperator:
    """Pass each argument that is not None as an attribute or, failing that, an int64 input."""
    schema = BY_NAME[name].at(_main_version(name, op_version))
    attributes = {}
    for key, value in arguments.items():
        if value is not None and key in schema.input_names[1:] and key not in schema.attributes:
            inputs = [*inputs, np.array(value, np.int64).ravel()]
        elif value is not None:
            attributes[key] = value
    make = operator_class(f"Onnx{name}")
    return make(*inputs, op_version=op_version, output_names=output_names, **attributes)


def _main_version(name: str, op_version: Opset) -> int:
    version = version_of(op_version, "")
    if version is None:
        raise RuntimeError(f"op_version is required, to know what form {name} takes")
    return version


class _Reduction(Protocol):
    def __call__(
        self,
        *x: Any,
        axes: Integers = None,
        keepdims: int = 1,
        op_version: Opset = None,
        output_names: Names = None,
    ) -> OnnxOperator: ...


def _reduction(name: str, version: int) -> _Reduction:
    def function(
        *x: Any,
        axes: Integers = None,
        keepdims: int = 1,
        op_version: Opset = None,
        output_names: Names = None,
    ) -> OnnxOperator:
        return _for_opset(name, x, op_version, output_names, axes=axes, keepdims=keepdims)

    function.__name__ = function.__qualname__ = f"Onnx{name}Api{version}"
    function.__doc__ = f"{name}, with `axes` in the form that `op_version` wants."
    return function


OnnxReduceSumApi11 = _reduction("ReduceSum", 11)
OnnxReduceL2Api18 = _reduction("ReduceL2", 18)
OnnxReduceLogSumExpApi18 = _reduction("ReduceLogSumExp", 18)
OnnxReduceMaxApi18 = _reduction("ReduceMax", 18)
OnnxReduceMeanApi18 = _reduction("ReduceMean", 18)
OnnxReduceSumSquareApi18 = _reduction("ReduceSumSquare", 18)


def OnnxSqueezeApi11(
    *x: Any, axes: Integers = None, op_version: Opset = None, output_names: Names = None
) -> OnnxOperator:
    """Squeeze, with `axes` in the form that `op_version` wants."""
    return _for_opset("Squeeze", x, op_version, output_names, axes=axes)


def OnnxUnsqueezeApi11(
    *x: Any, axes: Integers = None, op_version: Opset = None, output_names: Names = None
) -> OnnxOperator:
    """Unsqueeze, with `axes` in the form that `op_version` wants."""
    return _for_opset("Unsqueeze", x, op_version, output_names, axes=axes)


def OnnxReshapeApi13(
    *x: Any, allowzero: int = 0, op_version: Opset = None, output_names: Names = None
) -> OnnxOperator:
    """Reshape, for opsets with and without `allowzero`."""
    return _for_opset("Reshape", x, op_version, output_names, allowzero=allowzero or None)


def OnnxSplitApi18(
    *x: Any,
    axis: int = 0,
    split: Integers = None,
    num_outputs: int | None = None,
    op_version: Opset = None,
    output_names: Names = None,
) -> OnnxOperator:
    """Split, into the sizes `split` or into `num_outputs` parts: by default, one for each name."""
    if num_outputs is None and output_names:
        num_outputs = 1 if isinstance(output_names, str) else len(output_names)
    schema = BY_NAME["Split"].at(_main_version("Split", op_version))
    is_even = split is None and len(x) == 1
    count = num_outputs if is_even and "num_outputs" in schema.attributes else None
    operator = _for_opset(
        "Split", x, op_version, output_names, axis=axis, split=split, num_outputs=count
    )
    operator._output_count = operator._output_count or num_outputs
    return operator
