"""Comparing two models' answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Difference:
    largest: float = 0.0
    """The largest absolute difference between two floats."""
    rows: int = 0
    """The rows in which a label differs, or a float by more than the tolerance."""
    output: str = ""
    """The first output with such a row."""

    def __add__(self, other: "Difference") -> "Difference":
        largest = max(self.largest, other.largest)
        return Difference(largest, self.rows + other.rows, self.output or other.output)


def compare(
    expected: Mapping[str, Any], actual: Mapping[str, Any], rows: int = 0, share: float = 0.0
) -> Difference:
    """Compare the outputs of one run.

    Args:
        rows: The size of the batch, by which the axis of an output's rows is found.
        share: A float may also be off by this share of its output's largest magnitude.
    """
    largest, first_output = 0.0, ""
    wrong_rows: set[int] = set()
    for name, value in expected.items():
        for want, got in _tensors(value, actual[name]):
            gap, wrong = _compare_tensors(want, got, share)
            largest = max(largest, gap)
            if wrong.any():
                first_output = first_output or name
                axis = wrong.shape.index(rows) if rows in wrong.shape else 0
                wrong_rows.update(np.nonzero(np.atleast_1d(wrong))[axis].tolist())
    return Difference(largest, len(wrong_rows), first_output)


def as_arrays(output: Any) -> list[NDArray[Any]]:
    """Return the tensors of an output, which may be a sequence or a dictionary for each row."""
    return [array for array, _ in _tensors(output, output)]


def _tensors(expected: Any, actual: Any) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Pair up the tensors of two outputs. A dictionary per row becomes a matrix."""
    if not isinstance(expected, list):
        yield np.asarray(expected), np.asarray(actual)
    elif expected and isinstance(expected[0], dict):
        yield _matrix(expected, expected[0]), _matrix(actual, expected[0])
    elif len(expected) != len(actual):
        yield np.array(len(expected)), np.array(len(actual))
    else:
        yield from zip(expected, actual, strict=True)


def _matrix(rows: list[dict[Any, float]], keys: Mapping[Any, float]) -> NDArray[Any]:
    return np.array([[row.get(key, np.inf) for key in keys] for row in rows], np.float32)


def _compare_tensors(
    want: NDArray[Any], got: NDArray[Any], share: float
) -> tuple[float, NDArray[np.bool_]]:
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return np.inf, np.ones(want.shape[:1] if want.size else 1, bool)
    if want.dtype.kind != "f":
        return 0.0, np.asarray(want != got)
    # Masks fill with the type's extremes, which say nothing of an output's scale.
    scale = float(np.abs(want).max(initial=0, where=np.abs(want) < np.finfo(want.dtype).max / 4))
    want, got = want.astype(np.float64), got.astype(np.float64)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    with np.errstate(invalid="ignore"):
        gap = np.nan_to_num(np.where(same, 0, np.abs(want - got)), nan=np.inf, posinf=np.inf)
    allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * np.abs(np.where(np.isfinite(want), want, 0))
    return float(gap.max(initial=0)), np.asarray(gap > allowed + share * scale)
