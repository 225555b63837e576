"""The ways to give the type of a graph's input or output."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper

from ortboost.builder._values import Array, element_type_of


class TensorType:
    """A tensor type. Dimensions are ints, None or names; no shape, or `[]`, declares none."""

    _element_type: ClassVar[int]

    def __init__(self, shape: Sequence[int | str | None] | None = None) -> None:
        self.shape = list(shape or [])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.shape == other.shape

    def to_onnx_type(self) -> TypeProto:
        sizes = [int(size) if isinstance(size, np.integer) else size for size in self.shape]
        return helper.make_tensor_type_proto(self._element_type, sizes or None)


class BooleanTensorType(TensorType):
    _element_type = TensorProto.BOOL


class Complex64TensorType(TensorType):
    _element_type = TensorProto.COMPLEX64


class Complex128TensorType(TensorType):
    _element_type = TensorProto.COMPLEX128


class DoubleTensorType(TensorType):
    _element_type = TensorProto.DOUBLE


class FloatTensorType(TensorType):
    _element_type = TensorProto.FLOAT


class Float16TensorType(TensorType):
    _element_type = TensorProto.FLOAT16


class Int8TensorType(TensorType):
    _element_type = TensorProto.INT8


class Int16TensorType(TensorType):
    _element_type = TensorProto.INT16


class Int32TensorType(TensorType):
    _element_type = TensorProto.INT32


class Int64TensorType(TensorType):
    _element_type = TensorProto.INT64


class StringTensorType(TensorType):
    _element_type = TensorProto.STRING


class UInt8TensorType(TensorType):
    _element_type = TensorProto.UINT8


class UInt16TensorType(TensorType):
    _element_type = TensorProto.UINT16


class UInt32TensorType(TensorType):
    _element_type = TensorProto.UINT32


class UInt64TensorType(TensorType):
    _element_type = TensorProto.UINT64


TENSOR_TYPES = {kind._element_type: kind for kind in TensorType.__subclasses__()}


@runtime_checkable
class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array in any format. ortboost does not depend on SciPy."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def tocoo(self) -> Any: ...


TypeLike = TensorType | Array | SparseMatrix | np.generic | ValueInfoProto | TensorProto


def declared_type(name: str, given: TypeLike) -> TypeProto:
    if isinstance(given, np.ndarray | SparseMatrix):
        # An array is a sample batch: the model should take any number of rows.
        shape = [None, *given.shape[1:]] if given.shape else []
        return helper.make_tensor_type_proto(element_type_of(given.dtype), shape)
    if isinstance(given, np.generic):
        return helper.make_tensor_type_proto(element_type_of(given.dtype), [1])
    if isinstance(given, TensorProto):
        return helper.make_tensor_type_proto(given.data_type, given.dims)
    if isinstance(given, ValueInfoProto):
        declared = TypeProto()
        declared.CopyFrom(given.type)
        for dim in declared.tensor_type.shape.dim:
            if not dim.dim_value:
                dim.ClearField("value")
        return declared
    if hasattr(given, "to_onnx_type"):  # ours, or the class of the same name in skl2onnx
        return given.to_onnx_type()
    raise TypeError(
        f"the type of {name!r} must be a tensor type such as FloatTensorType([None, 2]), a NumPy "
        f"array, a SciPy sparse matrix, a ValueInfoProto or a TensorProto, not {given!r:.60}"
    )


def tensor_type_of(value_type: TypeProto | None) -> TensorType | TypeProto | None:
    """Return the instance of our classes that stands for `value_type`, where one does."""
    if value_type is None or value_type.tensor_type.elem_type not in TENSOR_TYPES:
        return value_type
    shape = [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in value_type.tensor_type.shape.dim
    ]
    return TENSOR_TYPES[value_type.tensor_type.elem_type](shape)
