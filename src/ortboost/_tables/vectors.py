"""Columns that hold a whole vector in each row: lists, Arrow's tensors and Spark's vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ortboost._errors import OrtboostError

# `type` is 0 for a sparse vector, and 1 for a dense one, which has only `values`.
_SPARK_FIELDS = ["type", "size", "indices", "values"]


def is_vector(kind: pa.DataType) -> bool:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return _is_list(kind) or _is_spark_vector(kind)


def lengths_of(column: pa.Array) -> NDArray[np.int64]:
    """Return the number of values in each row's vector, which is 0 for a null."""
    column = _storage(column)
    if _is_spark_vector(column.type):
        size, values = (pc.struct_field(column, name) for name in ("size", "values"))
        lengths = pc.coalesce(size.cast(pa.int64()), pc.list_value_length(values).cast(pa.int64()))
    else:
        lengths = pc.list_value_length(column)
    return np.asarray(lengths.fill_null(0), np.int64)


def values_of(name: str, column: pa.Array, width: int) -> pa.Array:
    """Return the values of all rows one after another. Every vector must have `width` of them."""
    order = getattr(column.type, "permutation", None) or []
    if list(order) != sorted(order):
        raise OrtboostError(f"column {name!r} holds tensors that are not stored row by row")
    column = _storage(column)
    return _from_spark(name, column, width) if _is_spark_vector(column.type) else column.flatten()


def _from_spark(name: str, column: pa.Array, width: int) -> pa.Array:
    kinds, _, indices, values = column.flatten()
    rows = np.repeat(np.arange(len(column)), pc.list_value_length(values).fill_null(0))
    is_sparse = np.asarray(kinds)[rows] == 0
    stored = np.asarray(indices.flatten(), np.int64)
    is_inside = stored.min(initial=0) >= 0 and stored.max(initial=0) < width
    if len(stored) != np.count_nonzero(is_sparse) or not is_inside:
        raise OrtboostError(f"column {name!r} has a sparse vector with wrong indices")
    columns = np.empty(len(rows), np.int64)
    columns[is_sparse] = stored
    columns[~is_sparse] = np.arange(len(rows) - len(stored)) % width
    matrix = np.zeros((len(column), width))
    matrix[rows, columns] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.array(matrix.ravel())


def _storage(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_spark_vector(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and kind.names == _SPARK_FIELDS)
