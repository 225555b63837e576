"""Turning Python values into element types, constants and attributes."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import AttributeProto, GraphProto, TensorProto, helper, numpy_helper
from onnx.defs import OpSchema

from ortboost.builder._catalog import Schema, kind_name, kind_of

Array = NDArray[Any]
ElementType = int | DTypeLike
SCALARS = (int, float, np.number, np.bool_)

_LIST_TYPES = (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS)


def element_type_of(given: ElementType) -> int:
    """Return the ONNX code of a NumPy type. A code stays as it is."""
    if isinstance(given, int | np.integer):
        return int(given)
    dtype = np.dtype(given)
    return TensorProto.STRING if dtype.kind in "SU" else helper.np_dtype_to_tensor_dtype(dtype)


def element_type_name(element_type: int) -> str:
    return str(TensorProto.DataType.Name(element_type)).lower()


def is_floating(element_type: int) -> bool:
    return "float" in helper.tensor_dtype_to_np_dtype(element_type).name


def tensor_of(array: Array, name: str | None = None) -> TensorProto:
    if array.dtype.kind == "S":
        array = array.astype(object)
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    return numpy_helper.from_array(array, name)


def array_of_type(value: object, element_type: int) -> Array:
    """Convert numbers, which may be rounded to a float but never truncated or overflow."""
    given = np.asarray(value)
    if given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = given.astype(helper.tensor_dtype_to_np_dtype(element_type))
        if is_floating(element_type):
            fits = np.isfinite(converted) == np.isfinite(given)
        else:
            fits = converted == given
        if fits.all():
            return converted
    raise ValueError(f"{value!r} is not a value of type {element_type_name(element_type)}")


def make_attribute(
    op_type: str, name: str, value: Any, formal: OpSchema.Attribute | None
) -> AttributeProto:
    """Write `value` as the schema's type: `alpha=1` is a float, and `[]` has a type."""
    if formal is None:
        is_array = isinstance(value, np.ndarray)
        return helper.make_attribute(name, tensor_of(value) if is_array else value)
    kind = kind_of(formal)
    try:
        converted = _converted(value, kind)
        attribute = helper.make_attribute(
            name, converted, attr_type=kind if kind in _LIST_TYPES else None
        )
    except (TypeError, ValueError) as error:
        raise _wrong_type(op_type, formal, value) from error
    if attribute.type != kind:
        raise _wrong_type(op_type, formal, value)
    return attribute


def _wrong_type(op_type: str, formal: OpSchema.Attribute, value: object) -> TypeError:
    return TypeError(
        f"{op_type}: the attribute {formal.name!r} must be of type {kind_name(formal)}, "
        f"not {value!r:.60}"
    )


def _converted(value: Any, kind: int) -> Any:
    if kind == AttributeProto.FLOAT and isinstance(value, Real):
        return float(value)
    if kind == AttributeProto.INT and isinstance(value, Integral | np.bool_):
        return int(value)
    if kind == AttributeProto.INT and isinstance(value, type | np.dtype):
        return element_type_of(value)
    if isinstance(value, np.ndarray):
        if kind == AttributeProto.TENSOR:
            return tensor_of(value)
        return value.ravel().tolist() if kind in _LIST_TYPES else _converted(value.item(), kind)
    return value


def implied_output_count(schema: Schema, attributes: Mapping[str, Any], split: Any) -> int | None:
    """Return how many outputs a variadic operator must have, if its arguments tell.

    `split` is the value of the input of that name, where it is a constant.
    """
    for value in attributes.values():
        if isinstance(value, GraphProto):
            # A loop keeps its body's first output, the condition, to itself.
            return len(value.output) - (schema.name == "Loop")
    split = attributes.get("split", split)
    if isinstance(split, np.ndarray | list | tuple):
        return len(split)
    return attributes.get("num_outputs")
