"""The nodes that join several values of a row, as bins and rare categories are exported.

Each value must be constant in pieces. The result is then a table over those pieces.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ortboost import _fold
from ortboost._fold import Feature, Floats, Folder
from ortboost._native import Head
from ortboost._passes.pipelines.arithmetic import is_in_steps
from ortboost._passes.pipelines.layout import within_row
from ortboost._passes.pipelines.values import INT64, TEXT, Call, Rows, require, rows_of

# The table has a number for each value and each piece.
_MOST_NUMBERS = 1 << 22

_Join = Callable[[Floats], Floats]
"""From a row of numbers for each value, with a column for each piece, to the result's numbers."""


def _joined(folder: Folder, features: list[Feature], join: _Join) -> Feature:
    require(all(map(is_in_steps, features)), "it joins numbers that are not constant in pieces")
    require(len(features) ** 2 <= _MOST_NUMBERS, "it joins too many values")
    *others, last = features
    if all(feature.column == last.column for feature in others):
        alike: list[Feature] = _fold.in_common_cells(features)
        return alike[0].with_constants(join(np.array([feature.values for feature in alike])))

    # skl2onnx ends the bins of every column with 0 * x + 1 of the first column, which is NaN if
    # that is not finite. So a stage numbers the pairs of pieces, and the table is over those.
    require(len({feature.column for feature in others}) == 1, "it joins several columns")
    alike = _fold.in_common_cells(others)
    own, theirs = len(alike[0].values), len(last.values)
    require(len(features) * own * theirs <= _MOST_NUMBERS, "it joins too many values")
    table = join(np.array([*(np.tile(f.values, theirs) for f in alike), last.values.repeat(own)]))
    places = [f.with_constants(np.arange(len(f.values), dtype=float)) for f in (alike[0], last)]
    pair = folder.add_sums(places, np.array([[1.0, own]]), np.zeros(1))
    [pair_number] = _fold.freeze(folder.add_stage([pair], Head(), 1), [np.arange(len(table) - 1.0)])
    return pair_number.with_constants(np.append(table, table[0]))


def _along_axis(folder: Folder, call: Call, axis: int, join: _Join, dtype: np.dtype[Any]) -> Rows:
    rows = call.rows()
    require(rows.dtype != TEXT, "it reads text")
    axis = within_row(axis, rows.cells.ndim)
    lined_up = np.moveaxis(rows.cells, axis, -1)
    lines = lined_up.reshape(-1, lined_up.shape[-1]).tolist()
    joined = rows_of([_joined(folder, line, join) for line in lines], lined_up.shape[1:-1], dtype)
    keeps_axis = call.attribute("keepdims", 1)
    return Rows(np.expand_dims(joined.cells, axis), dtype) if keeps_axis else joined


def _arg_max(folder: Folder, call: Call) -> Rows:
    def first_largest(values: Floats) -> Floats:
        """In ONNX Runtime, NaN is larger than nothing."""
        require(not np.isnan(values[0]).any(), "its first value may be NaN")
        return np.asarray(np.nanargmax(values, axis=0), np.float64)

    require(not call.attribute("select_last_index"), "it takes the last of equal values")
    return _along_axis(folder, call, call.attribute("axis", 0), first_largest, INT64)


def _reduce_sum(folder: Folder, call: Call) -> Rows:
    def count(values: Floats) -> Floats:
        require(np.isin(values, (0, 1)).all(), "its sum depends on the order of its terms")
        return np.asarray(values.sum(axis=0))

    rows, axes = call.rows(), call.constant(1, "axes")
    require(axes.size == 1, "it sums over several axes")
    axis = within_row(axes.item(), rows.cells.ndim)
    if rows.cells.shape[axis] > 1:
        return _along_axis(folder, call, axis, count, rows.dtype)
    return rows if call.attribute("keepdims", 1) else Rows(rows.cells.squeeze(axis), rows.dtype)


RULES: dict[str, Callable[[Folder, Call], Rows]] = {"ArgMax": _arg_max, "ReduceSum": _reduce_sum}
