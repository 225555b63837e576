"""Values that depend only on which leaf of one tree a row reaches.

Such a value can be computed once per leaf instead of once per row. Each rule here fires only when
it proves that the operator treats every row alone and alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native
from ortboost._onnx.graphs import attribute

Array = NDArray[Any]

EXACT_IN_FLOAT32 = 2**24
"""The largest integer up to which a leaf's weight can stand for any."""


@dataclass(frozen=True, eq=False)
class Tree:
    forest: _native.Model
    columns: list[int]
    """The source's column for each feature. Empty: the features are its columns."""


@dataclass(frozen=True)
class LeafValue:
    source: str
    """The matrix whose rows these are."""
    tree: Tree | None
    """None for a value that is the same in every row."""
    table: Array
    """The value, with one entry per leaf where it has one per row."""
    row_axis: int
    is_shape: bool = False
    """Stands for the shape of that value."""

    @property
    def shape(self) -> list[int]:
        """The shape, with -1 for the rows."""
        return [-1 if axis == self.row_axis else n for axis, n in enumerate(self.table.shape)]

    @property
    def is_row_major(self) -> bool:
        return prod(self.table.shape[: self.row_axis]) == 1

    @property
    def by_leaf(self) -> Array:
        """The table as a matrix, with a row for each leaf."""
        return np.moveaxis(self.table, self.row_axis, 0).reshape(
            self.table.shape[self.row_axis], -1
        )


def _rounded_once(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    # NumPy's float32 forms differ between CPUs, and a rewritten model must not.
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "Identity": lambda x: x,
    "Abs": np.abs,
    "Neg": np.negative,
    "Exp": _rounded_once(np.exp),
    "Log": _rounded_once(np.log),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": lambda *x: reduce(np.maximum, x),
    "Min": lambda *x: reduce(np.minimum, x),
    "Equal": np.equal,
    "Greater": np.greater,
    "Less": np.less,
    "Where": np.where,
}
_CASTS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
OP_TYPES = (
    *_ELEMENTWISE,
    *("Cast", "LabelEncoder", "ArrayFeatureExtractor", "ArgMax", "ReduceSum"),
    *("Reshape", "Transpose", "Shape", "ConstantOfShape"),
)


def evaluate(node: NodeProto, inputs: Sequence[LeafValue | Array]) -> LeafValue | None:
    """Return the output of a node of OP_TYPES, or None if it is not provably a leaf value."""
    first = inputs[0]
    if node.op_type == "ConstantOfShape":
        return _fill(node, first) if isinstance(first, LeafValue) and first.is_shape else None
    if any(isinstance(value, LeafValue) and value.is_shape for value in inputs):
        return None
    if node.op_type in _ELEMENTWISE:
        # Before opset 7, attributes changed how operands broadcast.
        return None if node.attribute else _broadcast(node.op_type, inputs)
    if not isinstance(first, LeafValue):
        match node.op_type, *inputs[1:]:
            case ("ArrayFeatureExtractor", LeafValue() as indices):
                return _look_up(first, indices)
        return None
    match node.op_type, *inputs[1:]:
        case ("Cast",):
            return _cast(node, first)
        case ("LabelEncoder",):
            return _encode(node, first)
        case ("ArgMax",):
            return _argmax(node, first)
        case ("Shape",) if not node.attribute:
            return replace(first, is_shape=True)
        case ("Reshape", np.ndarray() as shape):
            return _reshape(first, shape.tolist())
        case ("Transpose",):
            return _transpose(node, first)
        case ("ReduceSum",):
            return _sum(node, first, attribute(node, "axes"))
        case ("ReduceSum", np.ndarray() as axes):
            return _sum(node, first, axes.ravel().tolist())
    return None


def _broadcast(op_type: str, inputs: Sequence[LeafValue | Array]) -> LeafValue | None:
    values = [value for value in inputs if isinstance(value, LeafValue)]
    trees = {value.tree for value in values} - {None}
    from_end = {value.row_axis - value.table.ndim for value in values}
    if len(trees) > 1 or len(from_end) != 1 or len({value.source for value in values}) != 1:
        return None
    if any(value.table.dtype == object for value in values):
        return None
    (axis,) = from_end
    if any(isinstance(c, np.ndarray) and c.ndim >= -axis and c.shape[axis] != 1 for c in inputs):
        return None
    tables = [value.table if isinstance(value, LeafValue) else value for value in inputs]
    if op_type == "Div" and tables[0].dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        table = _ELEMENTWISE[op_type](*tables)
    return LeafValue(values[0].source, next(iter(trees), None), table, table.ndim + axis)


def _cast(node: NodeProto, value: LeafValue) -> LeafValue | None:
    if (to := attribute(node, "to")) not in _CASTS or value.table.dtype == object:
        return None
    if not (np.abs(value.table) < 2**31).all():
        return None
    return replace(value, table=value.table.astype(helper.tensor_dtype_to_np_dtype(to)))


def _encode(node: NodeProto, value: LeafValue) -> LeafValue | None:
    keys = attribute(node, "keys_int64s") or attribute(node, "keys_floats")
    results = attribute(node, "values_floats") or attribute(node, "values_strings")
    if not keys or not results or not len(keys) == len(set(keys)) == len(results):
        return None
    mapping = dict(zip(keys, results, strict=True))
    if not mapping.keys() >= set(found := value.table.ravel().tolist()):
        return None
    dtype = object if isinstance(results[0], bytes) else np.float32
    table = np.array([mapping[key] for key in found], dtype).reshape(value.table.shape)
    return replace(value, table=table)


def _look_up(values: Array, indices: LeafValue) -> LeafValue | None:
    """ArrayFeatureExtractor picks along the last axis, and gives at least a matrix."""
    picks = indices.by_leaf
    if picks.shape[1] != 1 or picks.dtype != np.int64 or not values.ndim or values.dtype == object:
        return None
    if picks.min() < 0 or picks.max() >= values.shape[-1]:
        return None
    table = np.atleast_2d(values)[..., picks[:, 0]]
    return replace(indices, table=table, row_axis=table.ndim - 1)


def _transpose(node: NodeProto, value: LeafValue) -> LeafValue | None:
    axes = list(range(value.table.ndim))
    if sorted(order := attribute(node, "perm", axes[::-1])) != axes:
        return None
    return replace(value, table=value.table.transpose(order), row_axis=order.index(value.row_axis))


def _sum(node: NodeProto, value: LeafValue, axes: list[int] | None) -> LeafValue | None:
    rank = value.table.ndim
    if not axes or len(axes) > 1 or value.table.dtype.kind != "f":
        return None
    if not -rank <= axes[0] < rank or axes[0] % rank <= value.row_axis:
        return None
    keeps_axis = bool(attribute(node, "keepdims", 1))
    return replace(value, table=value.table.sum(axes[0], keepdims=keeps_axis))


def _argmax(node: NodeProto, value: LeafValue) -> LeafValue | None:
    axis = attribute(node, "axis", 0) % value.table.ndim
    if (
        axis <= value.row_axis
        or value.table.dtype == object
        or attribute(node, "select_last_index")
        or np.isnan(value.table).any()
    ):
        return None
    table = value.table.argmax(axis, keepdims=bool(attribute(node, "keepdims", 1)))
    return replace(value, table=table.astype(np.int64))


def _fill(node: NodeProto, like: LeafValue) -> LeafValue:
    fill = attribute(node, "value")
    element = np.zeros(1, np.float32) if fill is None else numpy_helper.to_array(fill)
    table = np.full([abs(n) for n in like.shape], element.item(), element.dtype)
    return LeafValue(like.source, None, table, like.row_axis)


def _reshape(value: LeafValue, shape: list[int]) -> LeafValue | None:
    """The rows stay apart if as many elements lie before them, and after them, as did."""
    if shape.count(-1) != 1 or prod(shape) != prod(value.shape):
        return None
    row_axis = shape.index(-1)
    if prod(shape[:row_axis]) != prod(value.shape[: value.row_axis]):
        return None
    return replace(value, table=value.table.reshape(shape), row_axis=row_axis)
