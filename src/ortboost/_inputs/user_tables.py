"""Taking the arrays for a model's inputs from a pandas, polars or Arrow table in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._columns import ColumnNames
from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input


def arrays_by_name(
    table: Any, inputs: Sequence[Input], stored: Sequence[str] | None
) -> dict[str, NDArray[Any]] | None:
    """Return an array for each input. Return None unless this is a table with the model's names."""
    labels = getattr(table, "column_names", None) or getattr(table, "columns", None)
    wanted = stored or [model_input.name for model_input in inputs]
    widths = [model_input.width or 1 for model_input in inputs]
    if labels is None or len(wanted) != sum(widths):
        return None
    names = ColumnNames(list(map(str, labels)))
    if not names.has_any(wanted := names.with_spaces(wanted)):
        return None
    found = (labels[position] for position in names.positions(wanted, strict=True))
    return {
        model_input.name: np.column_stack(
            [_cells(table, next(found), model_input) for _ in range(width)]
        )
        for model_input, width in zip(inputs, widths, strict=True)
    }


def _cells(table: Any, label: Any, model_input: Input) -> NDArray[Any]:
    """An ONNX tensor has an empty string or NaN for a missing cell."""
    column = table[label]
    if hasattr(column, "isna"):
        column = column.astype(object).where(column.notna(), None)
    values = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    if model_input.dtype != object and any(isinstance(value, str) for value in values):
        raise OrtboostError(f"column {label!r} holds text, but the model takes numbers there")
    missing = "" if model_input.dtype == object else np.nan
    cells = [missing if value is None else value for value in values]
    return np.array(cells, object if model_input.dtype == object else None)
