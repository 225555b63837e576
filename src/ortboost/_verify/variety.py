"""Noticing answers that cannot show a fault, because they are all NaN or all the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._verify.comparison import as_arrays


@dataclass
class _Seen:
    """What is known of one output so far."""

    first_row: NDArray[Any]
    rows: int = 0
    varies: bool = False
    has_number: bool = False


class Variety:
    """Looks at a model's answers batch by batch."""

    def __init__(self) -> None:
        self._outputs: dict[str, _Seen] = {}

    def add(self, outputs: Mapping[str, Any], rows: int) -> None:
        """Take in the outputs of one run. `rows` is 0 for a model that has no rows."""
        for name, value in outputs.items():
            if not (arrays := [_by_row(array, rows) for array in as_arrays(value) if array.size]):
                continue
            matrix = np.hstack(arrays) if len(set(map(len, arrays))) == 1 else arrays[0]
            seen = self._outputs.setdefault(name, _Seen(matrix[0]))
            seen.rows += len(matrix)
            seen.varies = seen.varies or not _all_equal(matrix, seen.first_row)
            seen.has_number |= matrix.dtype.kind != "f" or bool(np.isfinite(matrix).any())

    def doubt(self) -> str:
        """Say what is suspicious about the answers, or return ""."""
        scores = {n: seen for n, seen in self._outputs.items() if seen.first_row.dtype.kind == "f"}
        for name, seen in scores.items():
            if not seen.has_number:
                kind = "NaN" if np.isnan(seen.first_row).all() else "NaN or infinite"
                return f"every value of {name!r} is {kind}"
        # Labels may well be all the same while their scores differ.
        for name, seen in (scores or self._outputs).items():
            if seen.rows > 1 and not seen.varies:
                return f"{name!r} is the same in all {seen.rows:,} rows"
        return ""


def _by_row(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return a matrix with a line for each row, or with one line if no axis counts the rows."""
    if rows not in array.shape:
        return array.reshape(1, -1)
    return np.moveaxis(array, array.shape.index(rows), 0).reshape(rows, -1)


def _all_equal(matrix: NDArray[Any], row: NDArray[Any]) -> bool:
    if matrix.shape[1:] != row.shape:
        return False
    return np.array_equal(matrix, np.broadcast_to(row, matrix.shape), matrix.dtype.kind == "f")
