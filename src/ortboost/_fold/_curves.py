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

    The curves must differ only in their lanes. All are bisected together, in 32 or 64 calls.
    """
    batch = _Batch(curves, cuts)
    float_type, key_type = (np.float32, np.int32) if is_float32 else (np.float64, np.int64)

    # Keys order as floats do. A key is a float's bits less the sign, negated if it is negative.
    def number(keys: NDArray[Any]) -> Floats:
        return np.asarray(np.copysign(np.abs(keys).view(float_type), keys), np.float64)

    def is_above(keys: NDArray[Any]) -> NDArray[np.bool_]:
        return batch.evaluate(number(keys)) > batch.matrix

    high: NDArray[Any] = np.full_like(batch.matrix, np.inf, float_type).view(key_type)
    low = -high
    starts_above = is_above(low)
    crosses = starts_above != is_above(high)
    for _ in range(8 * high.itemsize):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)  # Their sum could overflow.
        is_before = is_above(middle) == starts_above
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    crossings = batch.unpack(np.where(crosses, number(low), np.nan))
    return [found[~np.isnan(found)] for found in crossings]


def line_of(curve: Curve) -> tuple[float, float] | None:
    """The slope and the intercept of a curve, if all of its steps are straight."""
    slope, intercept = 1.0, 0.0
    for step, lane in curve:
        if step.lines is None:
            return None
        slopes, intercepts = step.lines
        slope, intercept = slope * slopes[lane], intercept * slopes[lane] + intercepts[lane]
    return slope, intercept
