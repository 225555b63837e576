"""The inputs on which a model is checked and timed, and how they split into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.runtime import Feeds
from ortboost._passes.trees.nodes import is_forest_node, is_tree_node


@dataclass(frozen=True)
class Input:
    """An input that a model must be fed."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    """A free dimension is its name, or "". None: the rank is free too."""
    by_row: bool
    """Whether its first axis counts rows, which the model scores one by one."""

    @property
    def fixed_rows(self) -> int | None:
        return self.shape[0] if self.shape and isinstance(self.shape[0], int) else None


def model_inputs(model: ModelProto) -> list[Input]:
    """Return the inputs that have no default. Only a model with trees is taken to have rows."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    values = [value for value in model.graph.input if value.name not in defaults]
    shapes = [_shape(value) for value in values]
    nodes = graphs.all_nodes(model)
    has_trees = any(is_tree_node(node) or is_forest_node(node) for node in nodes)
    # Rows are along the free first axes, or else along those as long as the first matrix's.
    leading = [None if shape == () else shape[0] if shape else "" for shape in shapes]
    by_row = [isinstance(size, str) for size in leading]
    if not any(by_row):
        fixed = next((shape[0] for shape in shapes if shape and len(shape) > 1), -1)
        by_row = [size == fixed for size in leading]
    return [
        Input(value.name, _dtype(value), shape, has_trees and rows)
        for value, shape, rows in zip(values, shapes, by_row, strict=True)
    ]


def _dtype(value: ValueInfoProto) -> np.dtype[Any]:
    if not value.type.tensor_type.elem_type:
        raise OrtboostError(f"the input {value.name!r} is not a tensor, so ortboost cannot feed it")
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _shape(value: ValueInfoProto) -> tuple[int | str, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(d.dim_value if d.dim_value > 0 else d.dim_param for d in tensor.shape.dim)


@dataclass(frozen=True)
class Samples:
    """An array for each input."""

    inputs: list[Input]
    arrays: dict[str, NDArray[Any]]

    @property
    def rows(self) -> int:
        """0 if the model has no rows, and is always fed the whole arrays."""
        return next((len(self.arrays[i.name]) for i in self.inputs if i.by_row), 0)

    @property
    def fixed_rows(self) -> int | None:
        """The one batch size that the model accepts, if it declares one."""
        return next((i.fixed_rows for i in self.inputs if i.by_row), None)

    def batch(self, first: int, rows: int) -> Feeds:
        """Return `rows` rows from `first` on, starting over at the end."""
        indices = np.arange(first, first + rows)
        return self.arrays | {
            i.name: self.arrays[i.name].take(indices, axis=0, mode="wrap")
            for i in self.inputs
            if i.by_row
        }

    def covering(self, rows: int) -> Iterator[tuple[int, Feeds]]:
        """Yield batches of at most `rows` rows that hold every row, each after its size."""
        step = self.fixed_rows or rows
        for first in range(0, max(self.rows, 1), step):
            size = self.fixed_rows or min(step, self.rows - first)
            yield size, self.batch(first, size)
