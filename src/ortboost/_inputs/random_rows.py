"""Making up inputs for a model, the same on every run."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost._inputs.boundaries import Boundaries, find_boundaries
from ortboost._inputs.samples import Input, Samples, model_inputs
from ortboost._inputs.sizes import Sizes, with_sizes, with_typical_sizes
from ortboost._inputs.words import draw_texts

_MAX_CELLS = 40_000_000
_NAN_SHARE = 0.02
_KEYS_PER_ROW = 50


def draw_samples(
    model: ModelProto, rows: int = 10_000, sizes: Sizes | None = None, *, typical: bool = False
) -> Samples:
    """Draw values on and next to the model's thresholds, with NaNs, and random ones elsewhere.

    Very wide models get fewer rows. A free dimension other than the rows has the size 1, unless
    `sizes` has it or a network's inputs are to be `typical`.
    """
    inputs, boundaries = model_inputs(model), find_boundaries(model)
    sized = with_sizes(inputs, sizes or {})
    if typical and not any(i.by_row for i in inputs):
        sized = with_typical_sizes(sized)
    rows = next((i.fixed_rows for i in sized if i.by_row and i not in inputs), None) or rows
    shapes = {i.name: _shape(i, boundaries[i.name]) for i in sized}
    cells_per_row = sum(prod(shapes[i.name][1:]) for i in inputs if i.by_row)
    rows = max(1, min(rows, _MAX_CELLS // max(cells_per_row, 1)))
    rng = np.random.default_rng(0)
    arrays = {
        i.name: _draw_rows(rng, i.dtype, (rows, *shapes[i.name][1:]), boundaries[i.name])
        if i.by_row
        else _draw_plain(rng, i.dtype, shapes[i.name])
        for i in inputs
    }
    for model_input in inputs:
        if model_input.keys:
            _leave_out_keys(rng, arrays[model_input.name])
    return Samples(inputs, arrays)


def stand_in_row(model: ModelProto, empty: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return one row in the place of arrays without rows, which some operators refuse.

    An encoder may refuse a blank row in turn, so the model's inputs get categories that it knows.
    """
    drawn = draw_samples(model, 2).arrays  # The second row has no NaN among its numbers.
    row = {}
    for name, array in empty.items():
        shape = (1, *array.shape[1:])
        if name in drawn and drawn[name][1:2].shape == shape:
            row[name] = drawn[name][1:2]
        else:
            row[name] = np.full(shape, "" if array.dtype == object else 0, array.dtype)
    return row


def _leave_out_keys(rng: np.random.Generator, matrix: NDArray[Any]) -> None:
    """A real dictionary holds a few of the model's keys, and a model may know a million."""
    kept = min(_KEYS_PER_ROW / matrix.shape[1], 0.9)
    matrix[rng.random(matrix.shape, np.float32) > kept] = 0 if matrix.dtype.kind != "O" else ""


def _shape(model_input: Input, boundaries: Boundaries) -> tuple[int, ...]:
    declared = ("", "") if model_input.shape is None else model_input.shape
    shape = [size if isinstance(size, int) else 1 for size in declared]
    if len(declared) == 2 and isinstance(declared[1], str):
        shape[1] = 1 + max((int(c.max(initial=0)) for c in boundaries.columns), default=0)
    return tuple(shape)


def _draw_plain(
    rng: np.random.Generator, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> NDArray[Any]:
    if dtype.kind in "biuO":
        bits = np.asarray(rng.integers(2, size=shape))
        return bits.astype(str).astype(object) if dtype.kind == "O" else bits.astype(dtype)
    return np.asarray(rng.standard_normal(shape, np.float32)).astype(dtype, copy=False)


def _draw_rows(
    rng: np.random.Generator, dtype: np.dtype[Any], shape: tuple[int, ...], boundaries: Boundaries
) -> NDArray[Any]:
    matrix = _draw_plain(rng, dtype, shape).reshape(shape[0], -1)
    if boundaries.columns and dtype.kind in "fi":
        _put_thresholds(rng, matrix, boundaries)
    if dtype.kind == "f":
        # Half of the rows stay whole: a NaN can decide a wide model's path by itself.
        holed = matrix[::2]
        is_hole = rng.random(holed.shape, np.float32) < 2 * _NAN_SHARE
        is_hole[:, [column for column in boundaries.without_nan if column < len(holed.T)]] = False
        holed[is_hole] = np.nan
    for column, categories in boundaries.categories.items():
        if column < matrix.shape[1] and isinstance(categories[0], str) == (dtype.kind == "O"):
            # An integer has no missing value.
            held = [c for c in categories if dtype.kind in "fO" or not np.isnan(c)]
            matrix[:, column] = rng.choice(np.array(held, dtype), len(matrix))
    for column, words in boundaries.words.items():
        if column < matrix.shape[1] and dtype.kind == "O" and words:
            matrix[:, column] = draw_texts(rng, words, len(matrix))
    return matrix.reshape(shape)


def _put_thresholds(rng: np.random.Generator, matrix: NDArray[Any], boundaries: Boundaries) -> None:
    """Each cell takes the threshold of a random split on its column, or one of its neighbours."""
    columns, values = np.concatenate(boundaries.columns), np.concatenate(boundaries.thresholds)
    order = np.argsort(columns, kind="stable")
    used, first, count = np.unique(columns[order], return_index=True, return_counts=True)
    for column, start, size in zip(used, first, count, strict=True):
        if not 0 <= column < matrix.shape[1]:
            continue
        picked = values[order[start + rng.integers(size, size=len(matrix))]]
        side = rng.choice([-1, 0, 0, 1], len(matrix))
        with np.errstate(over="ignore"):
            if matrix.dtype.kind == "i":
                limit = np.iinfo(matrix.dtype).max / 2
                matrix[:, column] = np.nan_to_num(picked).clip(-limit, limit).round() + side
            else:
                exact = picked.astype(matrix.dtype)
                beside = np.nextafter(exact, np.copysign(np.inf, side).astype(matrix.dtype))
                matrix[:, column] = np.where(side, beside, exact)
