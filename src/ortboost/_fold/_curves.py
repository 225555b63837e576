"""Evaluating chains of monotone functions, and finding where they cross given values.

Nothing is inverted. `threshold * scale + mean` is wrong in the last bit, and thresholds often lie
exactly on values of the data. So the real function is evaluated, and the floats are bisected.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# A call to one of scikit-learn's scalers costs about as much as this many cells in it. So a small
# search tries many floats at once, and makes fewer calls.
_CELLS_PER_CALL = 1 << 15


@dataclass(frozen=True, eq=False)
class Monotone:
    """A step that takes each of its lanes through a function that only rises or only falls.

    A scaler of five columns has five lanes. `evaluate(lanes, x)` takes column j of the matrix x
    through lane `lanes[j]`. It takes any number, infinities too, and rounds as the real step does.
    """

    evaluate: Callable[[Integers, Floats], NDArray[Any]]
    # If the functions are straight lines, but for rounding: each one's slope and intercept.
    lines: tuple[Floats, Floats] | None = None


# The steps that a number goes through, in order, each with the lane that it takes.
Curve = tuple[tuple[Monotone, int], ...]


class _Batch:
    """A list of numbers for each of several curves, as one matrix that each step takes in one call.

    A long list is spread over several columns, so at most half of the matrix is padding.
    """

    def __init__(self, curves: Sequence[Curve], lists: Sequence[Floats]) -> None:
        sizes = np.array([len(numbers) for numbers in lists])
        rows = max(1, -(-sizes.sum() // len(sizes)))
        columns = np.maximum(1, -(-sizes // rows))
        starts = (np.cumsum(columns) - columns) * rows
        self._places = [slice(a, b) for a, b in zip(starts, starts + sizes, strict=True)]
        cells = np.zeros(columns.sum() * rows)
        for place, numbers in zip(self._places, lists, strict=True):
            cells[place] = numbers
        self.matrix = cells.reshape(-1, rows).T
        self._steps = [
            (uses[0][0], np.repeat([lane for _, lane in uses], columns))
            for uses in zip(*curves, strict=True)
        ]

    def evaluate(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            for step, lanes in self._steps:
                x = np.asarray(step.evaluate(lanes, x), np.float64)
        return x

    def unpack(self, matrix: Floats) -> list[Floats]:
        cells = matrix.T.ravel()
        return [cells[place] for place in self._places]


def evaluate(curves: Sequence[Curve], lists: Sequence[Floats]) -> list[Floats]:
    """Take each list through its curve. The curves must differ only in their lanes."""
    batch = _Batch(curves, lists)
    return batch.unpack(batch.evaluate(batch.matrix))


def find_crossings(
    curves: Sequence[Curve], cuts: Sequence[Floats], is_float32: bool
) -> list[Floats]:
    """For each curve, the last argument before it passes each of its cuts that it reaches.

    The curves must differ only in their lanes. All are searched together: the floats are numbered
    in order from minus infinity, and each call finds the next bits of every crossing's number.
    """
    batch = _Batch(curves, cuts)
    float_type = np.dtype(np.float32 if is_float32 else np.float64)
    unsigned = np.dtype(f"u{float_type.itemsize}")
    zero = np.array(np.inf, float_type).view(unsigned)  # Positive floats order as their bits do.

    def float_at(places: NDArray[Any]) -> Floats:
        bits = np.minimum(np.where(places < zero, zero - places, places - zero), zero)
        magnitudes: Floats = bits.view(float_type).astype(np.float64)
        return np.where(places < zero, -magnitudes, magnitudes)

    def is_above(places: NDArray[Any]) -> NDArray[np.bool_]:
        values = batch.evaluate(float_at(places).reshape(-1, places.shape[-1]))
        return values.reshape(places.shape) > batch.matrix

    found = np.zeros(batch.matrix.shape, unsigned)
    starts_above, ends_above = is_above(np.stack([found, found + zero + zero]))
    bits = next((bits for bits in (8, 4, 2) if found.size << bits <= _CELLS_PER_CALL), 1)
    digits = np.arange(1, 1 << bits, dtype=unsigned)[:, None, None]
    for shift in reversed(range(0, 8 * unsigned.itemsize, bits)):
        is_before = is_above(found + (digits << shift)) == starts_above
        found += is_before.sum(axis=0, dtype=unsigned) << shift
    crossings = batch.unpack(np.where(starts_above != ends_above, float_at(found), np.nan))
    return [own[~np.isnan(own)] for own in crossings]


def line_of(curve: Curve) -> tuple[float, float] | None:
    """The slope and the intercept of a curve, if all of its steps are straight."""
    slope, intercept = 1.0, 0.0
    for step, lane in curve:
        if step.lines is None:
            return None
        slopes, intercepts = step.lines
        slope, intercept = slope * slopes[lane], intercept * slopes[lane] + intercepts[lane]
    return slope, intercept
