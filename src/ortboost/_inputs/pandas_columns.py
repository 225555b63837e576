"""The columns of pandas, read where they lie. This needs no PyArrow."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ortboost import _native


def arrays_of(frame: Any, positions: Sequence[int]) -> list[Any]:
    """Return a NumPy array or an extension array for each of these columns."""
    # Making a Series for each column takes 20 times as long as this private method.
    if get_array := getattr(frame, "_get_column_array", None):
        return list(map(get_array, positions))
    return [frame.iloc[:, position].values for position in positions]


class PandasColumns:
    """Turns pandas' arrays into what `_native.Table` takes.

    It remembers each column's latest categories. So the slices of one table, which share theirs,
    do not convert them again.
    """

    def __init__(self) -> None:
        self._categories: dict[int, tuple[Any, _native.Column]] = {}

    def of_frame(self, frame: Any, positions: Sequence[int]) -> list[Any]:
        return [
            array if type(array) is np.ndarray else self.of_array(array, place)
            for place, array in enumerate(arrays_of(frame, positions))
        ]

    def of_array(self, array: Any, place: int) -> Any:
        """Convert an extension array, which is to be the model's column `place`."""
        arrays = sys.modules["pandas"].arrays
        if isinstance(array, arrays.Categorical):
            return _native.Column.coded(array.codes, self._column_of(array.categories, place))
        if isinstance(array, arrays.ArrowExtensionArray):
            _, (column,) = _native.read_arrow(array.__arrow_array__(), may_be_table=False)
            return column
        if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
            numbers = array.to_numpy(array.dtype.numpy_dtype, na_value=False)
            return _native.Column.masked(numbers, array.isna())
        return np.asarray(array)

    def _column_of(self, categories: Any, place: int) -> _native.Column:
        latest = self._categories.get(place)
        if latest is None or latest[0] is not categories:
            latest = self._categories[place] = categories, _native.Column.of(np.asarray(categories))
        return latest[1]
