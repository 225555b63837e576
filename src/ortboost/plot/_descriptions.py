"""Short descriptions of types, constants and attributes, for drawings."""

import math
from collections.abc import Sequence

import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from ortboost._passes.inference import is_made_up
from ortboost._traces.labels import shorten

_MAX_VALUES_SHOWN = 6
_TYPE_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items()} | {
    TensorProto.UNDEFINED: "?",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}


def describe_type(value_type: onnx.TypeProto) -> str:
    """Such as `float32[batch,3]` or `sequence of map of int64 to float32`; empty if unknown."""
    match kind := value_type.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type":
            tensor = getattr(value_type, kind)
            if not tensor.HasField("shape"):
                return _type_name(tensor.elem_type)
            return _describe_array(tensor.elem_type, [_dimension(d) for d in tensor.shape.dim])
        case "sequence_type" | "optional_type":
            element = describe_type(getattr(value_type, kind).elem_type)
            return f"{kind.removesuffix('_type')} of {element}"
        case "map_type":
            key, value = value_type.map_type.key_type, value_type.map_type.value_type
            return f"map of {_type_name(key)} to {describe_type(value).removesuffix('[]')}"
    return ""


def describe_tensor(tensor: TensorProto | onnx.SparseTensorProto) -> str:
    """A constant's type and shape, and its values if they are few."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return f"sparse {_describe_array(tensor.values.data_type, tensor.dims)}"
    description = _describe_array(tensor.data_type, tensor.dims)
    if uses_external_data(tensor) or math.prod(tensor.dims) > _MAX_VALUES_SHOWN:
        return description
    try:
        values = numpy_helper.to_array(tensor).ravel().tolist()
    except (ValueError, TypeError, KeyError):  # People draw broken models to see what is wrong.
        return f"{description}, unreadable"
    return f"{description} = {', '.join(map(_describe_scalar, values))}" if values else description


def describe_attribute(attribute: AttributeProto) -> str:
    """An attribute's value. Long lists give their length."""
    if attribute.ref_attr_name:
        return f"@{attribute.ref_attr_name}"
    match value := helper.get_attribute_value(attribute):
        case TensorProto() | onnx.SparseTensorProto():
            return describe_tensor(value)
        case onnx.TypeProto():
            return describe_type(value)
        case int() if attribute.name in ("to", "dtype"):
            return _type_name(value)
        case list() if len(value) > _MAX_VALUES_SHOWN:
            return f"{len(value):,} values"
        case list():
            return f"[{', '.join(map(_describe_scalar, value))}]"
    return _describe_scalar(value)


def _type_name(element_type: int) -> str:
    return _TYPE_NAMES.get(element_type, "?")


def _describe_array(element_type: int, dimensions: Sequence[object]) -> str:
    return f"{_type_name(element_type)}[{','.join(map(str, dimensions))}]"


def _dimension(dimension: onnx.TensorShapeProto.Dimension) -> str:
    if dimension.HasField("dim_value"):
        return str(dimension.dim_value)
    name = dimension.dim_param
    return shorten(name, 16) if name and not is_made_up(name) else "?"


def _describe_scalar(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.4g}" if isinstance(value, float) else str(value)
