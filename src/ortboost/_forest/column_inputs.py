"""The inputs of an exported pipeline, which together are the columns of one table."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from onnx import ValueInfoProto, helper

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._forest.native_model import Array
from ortboost._passes.encoded_columns import EncodedColumns


class ColumnInputs:
    """Each input is `[rows]`, or `[rows, width]` with a fixed width. They lie side by side."""

    def __init__(self, inputs: Sequence[ValueInfoProto]) -> None:
        self._inputs = {value.name: value.type.tensor_type for value in inputs}
        widths = [_width_of(value) for value in inputs]
        self._firsts = dict(zip(self._inputs, accumulate(widths, initial=0), strict=False))
        self._widths = dict(zip(self._inputs, widths, strict=True))
        self.width = sum(widths)
        self.names = list(self._inputs) if self.width == len(inputs) else []
        """Those of the columns, if each input is one."""

    def missing_texts(self, encoded: EncodedColumns) -> dict[int, str]:
        """Return the model's words for a missing text, by the places of their columns."""
        return {
            self._firsts[name] + column: word
            for (name, column), word in encoded.items()
            if word and 0 <= column < self._widths.get(name, 0)
        }

    def feed(self, name: str, table: _native.Table) -> Array:
        """Copy one input's columns out of a table, for a node that runs on ONNX Runtime."""
        tensor, first = self._inputs[name], self._firsts[name]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        columns = [table.cells(first + i) for i in range(self._widths[name])]
        matrix = np.column_stack([_as_array(cells, dtype, name) for cells in columns])
        return matrix if len(tensor.shape.dim) == 2 else matrix[:, 0]


def _width_of(value: ValueInfoProto) -> int:
    sizes = [size.dim_value for size in value.type.tensor_type.shape.dim]
    if len(sizes) not in (1, 2) or not all(size > 0 for size in sizes[1:]):
        raise OrtboostError(
            f"the model has several inputs, and {value.name!r} is not a fixed number of columns: "
            "use InferenceSession"
        )
    return int(sizes[1]) if len(sizes) == 2 else 1


def _as_array(cells: list[object], dtype: np.dtype[np.generic], name: str) -> Array:
    """A missing text is an empty one, and a missing number is NaN."""
    kinds = set(map(type, cells)) - {type(None)}
    takes_text = dtype.kind == "O"
    if kinds and (str in kinds) != takes_text:
        wanted, found = ("text", "numbers") if takes_text else ("numbers", "text")
        raise OrtboostError(f"column {name!r} holds {found}, but the model takes {wanted} there")
    if takes_text:
        return np.array([cell or "" for cell in cells], object)
    if dtype.kind == "f":
        return np.array(cells, np.float64).astype(dtype)
    with np.errstate(invalid="ignore"):
        array = np.array([np.nan if cell is None else cell for cell in cells]).astype(dtype)
    if array.tolist() != cells:
        raise OrtboostError(f"the model takes {dtype} in {name!r}, which holds other values")
    return array
