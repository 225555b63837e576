"""Finding a model's columns in tables of any library, and in single requests.

No library is imported here: an object can only be a DataFrame if pandas is loaded already.
"""

import sys
import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._columns import ColumnNames, listed, position_warning
from ortboost._errors import OrtboostError
from ortboost._inputs.pandas_columns import PandasColumns, arrays_of

CALLER_OF_FOREST = 5
"""The `stacklevel` of a warning where `Forest` calls `TableReader.read`, or beside that call."""


class TableReader:
    """Turns what users pass into a `_native.Table` with the model's columns, in its order.

    Args:
        names: The model's. Without them, columns go by position.
        width: The number of columns that the model takes, or 0 if it does not say.
        spaces_as_underscores: Whether the trainer stored the name "a b" as "a_b".
        missing_texts: By a column's place, the text that its missing cells are fed as.
    """

    def __init__(
        self,
        names: Sequence[str],
        width: int,
        spaces_as_underscores: bool,
        missing_texts: Mapping[int, str] | None = None,
    ) -> None:
        self._missing_texts = missing_texts or {}
        self._match = lru_cache(maxsize=8)(partial(_match, names, width, spaces_as_underscores))
        self._values_by_name = itemgetter(*names) if len(names) > 1 else None
        self._names, self._pandas = names, PandasColumns()

    def read(self, x: Any) -> tuple[_native.Table, Sequence[str]] | None:
        """Return the table, and what `x` calls its columns. Return None if `x` is no table."""
        if type(x) is dict and self._values_by_name:
            try:
                return self._of_values(self._values_by_name(x)), self._names
            except KeyError:
                pass  # The names are spelt otherwise, or some are missing.

        pandas = sys.modules.get("pandas")
        if pandas and isinstance(x, pandas.DataFrame):
            positions, fed = self._find(x.columns.tolist())
            return self.of_columns(self._pandas.of_frame(x, positions)), fed
        if pandas and isinstance(x, pandas.Series):
            names, values = x.index.tolist(), list(x.to_numpy())
        elif isinstance(x, Mapping):
            names, values = list(x), list(x.values())
        elif isinstance(x, np.ndarray) and x.dtype.names:
            names, values = x.dtype.names, [x[name] for name in x.dtype.names]
        elif _is_arrow(x) and (table := _native.read_arrow(x))[0]:
            names, columns = table
            positions, fed = self._find(names)
            return self.of_columns([columns[position] for position in positions]), fed
        else:
            return None
        positions, fed = self._find(names)
        return self._of_values(tuple([values[position] for position in positions])), fed

    def pandas_arrays(self, x: Any) -> list[Any]:
        """Return the arrays of the model's columns if `x` is a pandas frame, and otherwise none."""
        pandas = sys.modules.get("pandas")
        if not (pandas and isinstance(x, pandas.DataFrame)):
            return []
        return arrays_of(x, self._match(tuple(x.columns.tolist()))[0])

    def names_in(self, frame: Any) -> Sequence[str]:
        """Return what a pandas frame calls the model's columns."""
        return self._match(tuple(frame.columns.tolist()))[1]

    def of_columns(self, columns: list[Any]) -> _native.Table:
        """Join columns that are in the model's order."""
        for place, word in self._missing_texts.items():
            cells = _native.Table([columns[place]]).cells(0)
            columns[place] = [word if cell is None else cell for cell in cells]
        return _native.Table(columns)

    def _find(self, names: Sequence[Hashable]) -> tuple[Sequence[int], Sequence[str]]:
        positions, fed, warning = self._match(tuple(names))
        if warning:
            warnings.warn(warning, stacklevel=CALLER_OF_FOREST + 1)
        return positions, fed

    def _of_values(self, values: tuple[Any, ...]) -> _native.Table:
        """The values are those of one request, or else each is a column."""
        row = _native.Table.of_row(values)
        if row is not None:
            return self.of_columns([[value] for value in values]) if self._missing_texts else row
        return self.of_columns([self._column(column, place) for place, column in enumerate(values)])

    def _column(self, column: Any, place: int) -> Any:
        if isinstance(column, list | tuple):
            return column
        if pandas := sys.modules.get("pandas"):
            array = column.array if isinstance(column, pandas.Series | pandas.Index) else column
            if isinstance(array, pandas.api.extensions.ExtensionArray):
                return self._pandas.of_array(array, place)
        if _is_arrow(column):
            return _native.read_arrow(column, may_be_table=False)[1][0]
        if isinstance(column, np.ma.MaskedArray):
            return column.ravel().tolist() if column.shape[1:] == (1,) else column.tolist()
        vector = np.asarray(column)
        if vector.ndim == 0:
            raise OrtboostError(
                "a dict holds either a column for each feature or one value for each, but this "
                f"one has columns and also the single value {column!r}"
            )
        # ONNX Runtime's users have each column in the shape [rows, 1].
        return vector[:, 0] if vector.shape[1:] == (1,) else vector


def as_csr(x: Any) -> Any:
    """Return a SciPy sparse matrix by rows and with no cell listed twice. Otherwise None."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    if not (scipy_sparse and scipy_sparse.issparse(x)):
        return None
    matrix = (x.reshape(1, -1) if x.ndim == 1 else x).tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _is_arrow(x: Any) -> bool:
    return hasattr(x, "__arrow_c_stream__") or hasattr(x, "__arrow_c_array__")


def _match(
    wanted: Sequence[str], width: int, spaces_as_underscores: bool, labels: tuple[Hashable, ...]
) -> tuple[Sequence[int], Sequence[str], str | None]:
    """Return the positions of the model's columns in a table, their names, and any warning."""
    names = list(map(str, labels))
    found = ColumnNames(names)
    if spaces_as_underscores:
        wanted = found.with_spaces(wanted)
    if found.has_any(wanted):
        positions = found.positions(wanted, strict=True)
        return positions, [names[position] for position in positions], None
    if width and len(names) != width:
        if wanted:
            found.positions(wanted)  # Raises the error that names them all.
        raise OrtboostError(
            f"the model takes {width} column{'s' * (width != 1)} and stores no names to find them "
            f"by, but the data has {len(names)}: {listed(names)}"
        )
    return range(len(names)), names, position_warning(wanted, names) if wanted else None
