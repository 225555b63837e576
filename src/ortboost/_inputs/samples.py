"""The inputs on which a model is checked and timed, and how they split into batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper

from ortboost._errors import OrtboostError
from ortboost._inputs.optional_inputs import optional_inputs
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
    keys: tuple[str | int, ...] | None = None
    """Set for an input that is a dictionary: the keys that its DictVectorizer knows. Its values are
    held like any matrix, with a column for each key, and are fed one row at a time."""
    is_optional: bool = False
    """Whether no score depends on it, so that a user's data may lack it."""

    @property
    def fixed_rows(self) -> int | None:
        return self.shape[0] if self.shape and isinstance(self.shape[0], int) else None

    @property
    def width(self) -> int | None:
        """How many values it takes for each row, if it says."""
        if self.shape is None or any(isinstance(size, str) for size in self.shape[1:]):
            return None
        return math.prod(map(int, self.shape[1:]))

    def placeholder(self, rows: int) -> NDArray[Any]:
        """Return something to feed to an optional input, since ONNX Runtime wants them all."""
        sizes = [size if isinstance(size, int) else 1 for size in self.shape or ()]
        shape = [self.fixed_rows or rows, *sizes[1:]] if self.shape != () else []
        return np.full(shape, "" if self.dtype == object else 0, self.dtype)

    def feed(self, array: NDArray[Any]) -> Any:
        """Return an array in the form that ONNX Runtime takes for this input."""
        if self.keys is None:
            return array
        # An absent key means 0, but ONNX Runtime refuses a dictionary with no key at all.
        present = np.flatnonzero(array[0]).tolist() or [0]
        return dict(zip((self.keys[i] for i in present), array[0, present].tolist(), strict=True))


def model_inputs(model: ModelProto) -> list[Input]:
    """Return the inputs that have no default. Only a model with trees is taken to have rows."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    inputs = [_describe(value, model) for value in model.graph.input if value.name not in defaults]
    optional = optional_inputs(model.graph)
    inputs = [replace(i, is_optional=i.name in optional) for i in inputs]
    nodes = graphs.all_nodes(model)
    if not any(is_tree_node(node) or is_forest_node(node) for node in nodes):
        return inputs
    # Rows lie along the free first axes. If there is none, they lie along the first axes that are
    # as long as that of the first matrix.
    if any(_has_free_first_axis(i) for i in inputs):
        return [replace(i, by_row=_has_free_first_axis(i) or i.keys is not None) for i in inputs]
    rows = next((i.fixed_rows for i in inputs if i.shape and len(i.shape) > 1), -1)
    return [replace(i, by_row=i.fixed_rows == rows) for i in inputs]


def require_one_name_per_value(model: ModelProto, names: Sequence[str]) -> None:
    """Refuse names for a model's columns if it takes another number of them."""
    inputs = model_inputs(model)
    required = [i for i in inputs if not i.is_optional]
    counts = [sum(i.width or 1 for i in covered) for covered in (required, inputs)]
    takes_any_number = len(required) == 1 and required[0].width is None
    if len(names) not in counts and not takes_any_number:
        raise OrtboostError(
            f"the model takes {counts[0]:,} column{'s' * (counts[0] != 1)}, but --columns names "
            f"{len(names):,}. To name a column of vectors, give a table that has it as --data"
        )


def _has_free_first_axis(model_input: Input) -> bool:
    return model_input.shape != () and model_input.fixed_rows is None


def _describe(value: ValueInfoProto, model: ModelProto) -> Input:
    if element_type := value.type.tensor_type.elem_type:
        return Input(value.name, _dtype(value.name, element_type), _shape(value), by_row=False)
    element_type = value.type.map_type.value_type.tensor_type.elem_type
    if element_type and (keys := _vocabulary(value.name, model)):
        return Input(value.name, _dtype(value.name, element_type), (1, len(keys)), False, keys)
    raise OrtboostError(
        f"the input {value.name!r} is neither a tensor nor the dictionary of a DictVectorizer, "
        "so ortboost cannot feed it"
    )


def _vocabulary(name: str, model: ModelProto) -> tuple[str | int, ...]:
    for node in model.graph.node:
        if graphs.is_standard(node, "DictVectorizer") and name in node.input:
            words = graphs.attribute(node, "string_vocabulary", [])
            numbers = graphs.attribute(node, "int64_vocabulary", [])
            return (*(word.decode(errors="replace") for word in words), *numbers)
    return ()


def _dtype(name: str, element_type: int) -> np.dtype[Any]:
    if element_type not in helper.get_all_tensor_dtypes():
        raise OrtboostError(f"the input {name!r} has the unknown element type {element_type}")
    return helper.tensor_dtype_to_np_dtype(element_type)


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
        return next((i.fixed_rows for i in self.inputs if i.by_row and i.fixed_rows), None)

    def batch(self, first: int, rows: int) -> Feeds:
        """Return `rows` rows from `first` on, starting over at the end."""
        indices = np.arange(first, first + rows)
        feeds = {}
        for model_input in self.inputs:
            array = self.arrays[model_input.name]
            if model_input.by_row:
                array = array.take(indices, axis=0, mode="wrap")
            feeds[model_input.name] = model_input.feed(array)
        return feeds

    def covering(self, rows: int) -> Iterator[tuple[int, Feeds]]:
        """Yield batches of at most `rows` rows that hold every row, each after its size."""
        step = self.fixed_rows or rows
        for first in range(0, max(self.rows, 1), step):
            size = self.fixed_rows or min(step, self.rows - first)
            yield size, self.batch(first, size)
