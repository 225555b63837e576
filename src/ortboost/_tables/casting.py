"""Turning Arrow columns into the arrays that a model's inputs take."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input
from ortboost._tables import vectors

DECIMAL_COMMA = {b"ortboost": b"decimal comma"}
"""Metadata for a text field whose numbers are written like 12,5."""

NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"

_MAY_MEAN_MISSING = r"\D{1,12}"
_CONVERSION_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError)
_FAULT_IN_CELL = re.compile(
    r"row ([\d,]+) of column (?:'(.*?)'|(\d+)) ((?:is|holds) .*)", re.DOTALL
)


class CellError(OrtboostError):
    """A fault in one cell. Its arguments are the row, counted from 0, the column and the fault."""

    def __str__(self) -> str:
        row, column, fault = self.args
        return f"row {row + 1:,} of column {column!r} {fault}"

    def after(self, rows: int) -> "CellError":
        """Return the same fault for a batch that has `rows` rows before it."""
        return CellError(self.args[0] + rows, *self.args[1:])


@contextmanager
def counting_rows() -> Iterator[None]:
    """Make the native encoder's error about a cell a CellError, whose row a caller can move."""
    try:
        yield
    except OrtboostError as error:
        if not (found := _FAULT_IN_CELL.fullmatch(str(error))):
            raise
        row, name, position, fault = found.groups()
        raise CellError(int(row.replace(",", "")) - 1, name or position, fault) from None


def convert(
    model_input: Input,
    columns: pa.RecordBatch,
    na_values: Sequence[str],
    missing_texts: Mapping[int, str],
) -> pa.RecordBatch:
    """Check an input's columns, and cast them to its type as far as Arrow can.

    Args:
        na_values: The texts that the table has for a missing value.
        missing_texts: For some columns of a text input, what the model calls a missing value.
    """
    kind = _arrow_type(model_input.dtype)
    if pa.types.is_floating(kind) and all(found == kind for found in columns.schema.types):
        return columns
    arrays = []
    for position, (field, column) in enumerate(zip(columns.schema, columns.columns, strict=True)):
        if vectors.is_vector(field.type):
            arrays.append(_cast_vectors(model_input, kind, field, column))
        elif is_text(kind) and not na_values and _is_whole_text(column):
            arrays.append(column)  # Trees look a dictionary's entries up once, not once per row.
        else:
            cells = _with_nulls(decoded(column), na_values)
            arrays.append(_cast(kind, field, cells, missing_texts.get(position, "")))
    return pa.record_batch(arrays, columns.schema.names)


def to_cells(
    field: pa.Field, column: pa.Array, na_values: Sequence[str], takes_text: bool
) -> pa.Array:
    """Return a column for a model that reads any type of number or text, and nulls, in place."""
    if takes_text:
        return _with_nulls(decoded(column), na_values) if na_values else column
    column = decoded(column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    return _cast(pa.float64(), field, _with_nulls(column, na_values))


def to_array(model_input: Input, converted: pa.RecordBatch) -> NDArray[Any]:
    """Lay out what `convert` gave, or a slice of it, in the input's shape."""
    rows, first = converted.num_rows, converted.column(0)
    if vectors.is_vector(first.type):
        matrix = first.flatten().to_numpy(zero_copy_only=False).reshape(rows, first.type.list_size)
    elif pa.types.is_floating(first.type) and rows:
        matrix = converted.to_tensor(null_to_nan=True, row_major=True).to_numpy()
    else:
        matrix = np.stack([c.to_numpy(zero_copy_only=False) for c in converted.columns], axis=1)
    if model_input.shape and model_input.width:
        matrix = matrix.reshape(rows, *map(int, model_input.shape[1:]))
    array: NDArray[Any] = matrix.astype(model_input.dtype, copy=False)
    return array


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _is_whole_text(column: pa.Array) -> bool:
    """Whether it is text, or a dictionary of texts, without a null."""
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    return is_text(values.type) and not column.null_count and not values.null_count


def _arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    if dtype.kind == "O":
        return pa.large_string()
    # NumPy rounds to the short float types, once, from float64.
    return pa.from_numpy_dtype(dtype) if dtype.kind in "biu" or dtype == "f4" else pa.float64()


def _with_nulls(column: pa.Array, na_values: Sequence[str]) -> pa.Array:
    if not na_values or not is_text(column.type):
        return column
    column = column.cast(pa.large_string())
    is_missing = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(na_values, column.type))
    return pc.if_else(is_missing, None, column)


def _cast(kind: pa.DataType, field: pa.Field, column: pa.Array, missing_text: str = "") -> pa.Array:
    if column.null_count == len(column):  # Then its type is only its writer's guess.
        column = pa.nulls(len(column))
    found, to_text, to_float = column.type, is_text(kind), pa.types.is_floating(kind)
    accepted = [is_text, pa.types.is_null, pa.types.is_integer]
    if not to_text:
        accepted += [pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean]
    if not any(accepts(found) for accepts in accepted):
        wanted = "text" if to_text else "numbers"
        raise OrtboostError(f"column {field.name!r} holds {found}, but the model takes {wanted}")
    if to_text:
        texts = column.cast(kind)
        return texts.fill_null(missing_text) if texts.null_count else texts

    def to_numbers(cells: pa.Array) -> pa.Array:
        if is_text(found):
            cells = _parse(cells, kind, decimal_comma=field.metadata == DECIMAL_COMMA)
        elif pa.types.is_decimal(found) and to_float:
            cells = cells.cast(pa.string()).cast(pa.float64())  # The direct cast rounds twice.
        return cells.cast(kind, safe=not to_float)

    try:
        numbers = to_numbers(column)
    except _CONVERSION_ERRORS:
        row = _first_failure(to_numbers, column)
        raise CellError(row, field.name, _describe(column[row].as_py(), kind, field)) from None
    if numbers.null_count and not to_float:
        row = pc.index(numbers.is_null(), True).as_py()
        raise CellError(row, field.name, f"is empty, but the model takes {kind}, which has no NaN")
    return numbers


def _parse(cells: pa.Array, kind: pa.DataType, *, decimal_comma: bool) -> pa.Array:
    """Floats are read as float64, like pandas and NumPy do, so that they round the same way."""
    cells = cells.cast(pa.large_string())
    if decimal_comma:
        # A point might group thousands, so it is made unreadable.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    exact = kind if pa.types.is_integer(kind) else pa.float64()
    try:
        return cells.cast(exact)
    except pa.ArrowInvalid:
        cells = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
    for word, value in (("", None), ("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), pa.scalar(value, cells.type), cells)
    if pa.types.is_integer(kind):
        cells = pc.replace_substring_regex(cells, r"^\+?(-?\d+)(\.0*)?$", r"\1")
    return cells.cast(exact)


def _cast_vectors(
    model_input: Input, kind: pa.DataType, field: pa.Field, column: pa.Array
) -> pa.Array:
    lengths = vectors.lengths_of(column)
    width = model_input.width or int(lengths[:1].max(initial=1))
    if (wrong := np.flatnonzero(lengths != width)).size:
        raise CellError(int(wrong[0]), field.name, f"has {lengths[wrong[0]]} values, not {width}")
    values = decoded(vectors.values_of(field.name, column, width))
    try:
        return pa.FixedSizeListArray.from_arrays(_cast(kind, field, values), width)
    except CellError as error:
        raise CellError(error.args[0] // width, *error.args[1:]) from None


def _first_failure(conversion: Callable[[pa.Array], pa.Array], column: pa.Array) -> int:
    """Arrow's errors give no position, so the cell is found by halving."""
    first, end = 0, len(column)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            conversion(column[first:middle])
            first = middle
        except _CONVERSION_ERRORS:
            end = middle
    return first


def _describe(value: object, kind: pa.DataType, field: pa.Field) -> str:
    text = str(value)
    fault = f"holds {text[:40]!r}, which is not "
    fault += "a number" if pa.types.is_floating(kind) else f"a whole number that fits {kind}"
    if field.metadata == DECIMAL_COMMA and "." in text:
        return f"{fault} with a decimal comma and no grouping"
    if "," in text and re.fullmatch(NUMBER, text.strip()):
        return f"{fault}: pass --decimal-comma if that is what the comma means"
    if len(words := re.split(" +", text.strip())) > 1 and all(
        re.fullmatch(NUMBER, word) for word in words
    ):
        return f"{fault}: if the spaces separate cells, save the file with commas"
    if pa.types.is_floating(kind) and text.isprintable() and re.fullmatch(_MAY_MEAN_MISSING, text):
        return (
            f"{fault}: pass --na-values {shlex.quote(text.strip())} if that means a missing value"
        )
    return fault
