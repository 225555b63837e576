"""Comparing a model's outputs with the predictions that a user has for the same rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._errors import OrtboostError
from ortboost._verify.comparison import Difference, compare

_Columns = list[tuple[str, NDArray[Any]]]
"""Vectors, each with the name of the output that it is a column of."""


def compare_with_user(expected: Any, outputs: Mapping[str, Any], rows: int) -> Difference:
    """Compare with whichever outputs the predictions can be, and return the closest.

    Users save what they have: labels, all probabilities, the probability of the second class, or
    labels and probabilities side by side.

    Args:
        expected: An array, or arrays by any names, which lie side by side.
    """
    given = expected.values() if isinstance(expected, Mapping) else [expected]
    theirs = [column for array in given for column in _columns(np.asarray(array), rows)]
    by_output = {
        name: [(name, column) for column in _columns(array, rows)]
        for name, array in outputs.items()
    }
    differences = [
        _compare_columns(theirs, ours, rows)
        for ours in _candidates(by_output)
        if len(ours) == len(theirs)
    ]
    if not differences:
        widths = ", ".join(f"{len(columns)} in {name!r}" for name, columns in by_output.items())
        raise OrtboostError(
            f"the expected predictions have {len(theirs)} columns, but the model gives {widths}"
        )
    return min(differences, key=lambda difference: (difference.rows, difference.largest))


def _columns(array: NDArray[Any], rows: int) -> list[NDArray[Any]]:
    if array.shape[:1] != (rows,):
        raise OrtboostError(
            f"the data has {rows:,} rows, but predictions for it have the shape {list(array.shape)}"
        )
    if array.dtype.names:
        return [column for name in array.dtype.names for column in _columns(array[name], rows)]
    return list(array.reshape(rows, -1).T)


def _candidates(by_output: Mapping[str, _Columns]) -> Iterator[_Columns]:
    yield from by_output.values()
    yield [column for columns in by_output.values() for column in columns]
    first, *others = by_output.values() or [[]]
    for columns in others:
        if len(columns) == 2:
            yield columns[1:]
            yield [*first, *columns[1:]]


def _compare_columns(theirs: list[NDArray[Any]], ours: _Columns, rows: int) -> Difference:
    pairs = [_alike(their, our) for their, (_, our) in zip(theirs, ours, strict=True)]
    wanted, found = ({str(i): pair[side] for i, pair in enumerate(pairs)} for side in (0, 1))
    difference = compare(wanted, found, rows)
    return replace(difference, output=difference.output and ours[int(difference.output)][0])


def _alike(theirs: NDArray[Any], ours: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A CSV file holds numbers and booleans as text. Whole numbers must be equal, not close."""
    if ours.dtype.kind != "O":
        words = np.char.lower(theirs.astype(str)) if theirs.dtype.kind in "OUS" else None
        try:
            if words is not None:
                spelt = [words == "true", words == "false", (words == "") | (words == "none")]
                theirs = np.select(spelt, ["1", "0", "nan"], words)
            numbers = theirs.astype(np.float64)
        except ValueError:
            pass
        else:
            if ours.dtype.kind == "f":
                return numbers, ours.astype(np.float64)
            return numbers.astype(object), ours.astype(np.float64).astype(object)
    return theirs.astype(str).astype(object), ours.astype(str).astype(object)
