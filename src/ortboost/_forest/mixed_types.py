"""Choosing a pipeline's model for a table whose columns are of different types.

A step of scikit-learn computes in float32 only if all of its own columns fit that type. So where
float32 columns are scaled and an int64 column is passed through, the answers are those of neither a
float32 table nor a float64 one, and the pipeline is converted again for just those types.
"""

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ortboost._columns import listed
from ortboost._convert.conventions import Conventions
from ortboost._errors import OrtboostError
from ortboost._inputs.tables import TableReader

POLARS = "polars:"
"""Stands before the letters of a polars frame."""
FLOAT16 = "e"
_FLOAT32, _FLOAT64, _BOOL, _TEXT, _MISSING = "f", "d", "?", "O", "-"


class TypeChooser:
    """Tells which model gives a table scikit-learn's answers.

    Args:
        numbers: The columns that the trees read as numbers.
    """

    def __init__(
        self, conventions: Conventions, numbers: Sequence[int], tables: TableReader
    ) -> None:
        self._choose = lru_cache(maxsize=64)(partial(_choose, conventions, numbers))
        self._takes_float32_from_polars = conventions.takes_float32_from_polars
        self._joined, self._lone = sorted(conventions.joined_columns), conventions.lone_columns
        self._tables = tables

    def choose(self, types: str, x: Any) -> str:
        """Return "float32", "float64", or else NumPy's letter for the type of each column.

        `types` has those letters too, or "-" for a column that holds nothing. They are those of the
        table that was read from `x`.
        """
        if _FLOAT32 not in types:
            return "float64"
        if arrays := self._tables.pandas_arrays(x):
            self._require_plain_types(types, arrays, x)
            types = "".join(map(_as_pandas_shows_it, types, arrays))
        chosen = self._choose(types)
        polars = sys.modules.get("polars")
        if chosen == "float64" or not (polars and isinstance(x, polars.DataFrame)):
            return chosen
        return POLARS + _filled(types) if self._takes_float32_from_polars else "float64"

    def _require_plain_types(self, types: str, arrays: list[Any], frame: Any) -> None:
        """Refuse the columns that give an array a type which only pandas knows.

        That type depends on the release of pandas, and on whether the rows have any gaps.
        """
        if not self._takes_float32_from_polars:  # Then no step keeps the types of a frame.
            return
        unclear = [
            column
            for column in self._joined
            if not isinstance(arrays[column], np.ndarray)
            if column in self._lone or hasattr(arrays[column], "categories")
            if np.can_cast(_filled(types[column]), np.float32)
        ]
        if unclear and self._choose(types) != "float64":
            names = self._tables.names_in(frame)
            raise OrtboostError(
                f"{listed([names[column] for column in unclear])}: ortboost cannot tell whether "
                "pandas joins such a category, nullable or Arrow column with the float32 columns "
                "as float32 or as float64, and a later step rounds otherwise in each. Give it a "
                "NumPy type with `astype`, when you fit and when you predict"
            )


def _as_pandas_shows_it(letter: str, array: Any) -> str:
    """scikit-learn converts the numbers of a nullable, Arrow or category column to float64."""
    if isinstance(array, np.ndarray):
        return array.dtype.char if array.dtype.char in (FLOAT16, _BOOL) else letter
    return letter if letter == _TEXT else _FLOAT64


def _filled(types: str) -> str:
    return types.replace(_MISSING, _FLOAT32)


def _choose(conventions: Conventions, numbers: Sequence[int], types: str) -> str:
    types, groups = _filled(types), conventions.float32_groups
    computed_in = {np.result_type(*{types[i] for i in group}).char for group in groups}
    if computed_in.isdisjoint((FLOAT16, _FLOAT32)):
        return "float64"
    joined = {types[i] for i in conventions.joined_columns} - {_TEXT}
    is_narrow = all(
        np.can_cast(letter, np.float32) for letter in joined | {types[i] for i in numbers}
    )
    # Beside a bool, the type depends on whether pandas or scikit-learn makes the array.
    is_narrow &= _BOOL not in joined or not conventions.takes_float32_from_polars
    return "float32" if computed_in == {_FLOAT32} and is_narrow else types
