"""What the pass knows of a graph's values while it follows the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs

Array = NDArray[Any]
FLOAT32, FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
BOOL, TEXT = np.dtype(np.bool_), np.dtype(object)

EXACT_INTEGERS = 2**53
"""Below this, the float64 numbers that folding works with tell all integers apart."""


class NotFoldableError(OrtboostError):
    """A node must stay in the graph. The message says why.

    Args:
        blames_input: The node could be folded if the one before it stayed instead.
    """

    def __init__(self, reason: str, *, blames_input: bool = False) -> None:
        super().__init__(reason)
        self.blames_input = blames_input


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise NotFoldableError(reason)


def require_exact(numbers: Array, dtype: np.dtype[Any]) -> None:
    is_exact = dtype.kind == "f" or (np.abs(numbers.astype(np.float64)) < EXACT_INTEGERS).all()
    require(is_exact, "it has an integer of more than 53 bits")


@dataclass(frozen=True)
class Rows:
    """A tensor whose first axis is the batch, described by one row.

    `cells` has the shape of a batch of one, and each cell says how that value is computed. So a
    node that only moves values does the same to `cells`. A constant is a plain array instead.
    """

    cells: Array
    dtype: np.dtype[Any]

    @property
    def flat(self) -> list[Any]:
        return list(self.cells.flat)

    def holding(self, cells: Sequence[Any], dtype: DTypeLike | None = None) -> "Rows":
        """Return a tensor of this shape with other cells."""
        return rows_of(cells, self.cells.shape[1:], self.dtype if dtype is None else dtype)

    def broadcast_with(self, constant: Array) -> tuple["Rows", Array]:
        """Return the tensor in the shape of an element-wise result, and each cell's constant."""
        shape = np.broadcast_shapes(self.cells.shape, constant.shape)
        require(len(shape) == self.cells.ndim and shape[0] == 1, "its constant differs by row")
        widened = Rows(np.broadcast_to(self.cells, shape), self.dtype)
        return widened, np.broadcast_to(constant, shape).ravel()


def rows_of(cells: Sequence[Any], row_shape: Sequence[int], dtype: DTypeLike) -> Rows:
    array = np.fromiter(cells, object, len(cells))
    return Rows(array.reshape(1, *row_shape), np.dtype(dtype))


@dataclass(frozen=True)
class Call:
    """A node, and what is known of its inputs. One that is left out is None."""

    node: NodeProto
    inputs: Sequence[Any]

    @property
    def op_type(self) -> str:
        return str(self.node.op_type)

    def attribute(self, name: str, default: Any = None) -> Any:
        return graphs.attribute(self.node, name, default)

    def rows(self, index: int = 0) -> Rows:
        value = self.inputs[index]
        if not isinstance(value, Rows):
            raise NotFoldableError("it reads a constant in the place of a row's values")
        return value

    def constant(self, index: int, attribute: str = "") -> Any:
        """Return an input, or else the attribute that older opsets have for it."""
        value = self.optional_constant(index, attribute)
        require(value is not None, f"it has no {attribute or 'constant'}")
        return value

    def optional_constant(self, index: int, attribute: str = "") -> Any:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            listed = self.attribute(attribute)
            return None if listed is None else np.array(listed)
        require(isinstance(value, np.ndarray), "it needs more than one column for a value")
        return value

    def with_constant(self) -> tuple[Rows, Array, bool]:
        """For a binary node: its rows, each cell's constant, and whether that comes first."""
        require(not self.attribute("broadcast"), "it broadcasts by the rules of an old opset")
        is_first = not isinstance(self.inputs[0], Rows)
        rows, constant = self.rows(int(is_first)), self.constant(1 - is_first)
        return *rows.broadcast_with(constant), is_first
