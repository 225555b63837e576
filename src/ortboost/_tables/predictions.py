"""Reading the predictions that a user has for some data."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ortboost._errors import OrtboostError
from ortboost._inputs.table_options import TableOptions
from ortboost._tables import casting, vectors
from ortboost._tables.feeding import features_by_position
from ortboost._tables.folders import is_parquet
from ortboost._tables.parquet_files import open_parquet
from ortboost._tables.sources import FileRows, naming

if TYPE_CHECKING:
    from ortboost._tables.csv_files import CsvRows, Fit


def read_predictions(path: Path, rows: int, options: TableOptions) -> dict[str, NDArray[Any]]:
    """Return the columns of a Parquet or CSV file, which is to have this many rows."""
    with naming(path):
        file: FileRows = open_parquet(path) if is_parquet(path) else _open_csv(path, rows, options)
        if file.rows != rows:
            raise OrtboostError(f"has {file.rows:,} rows, but the data has {rows:,}")
        positions = features_by_position(file.schema, set())
        table = pa.Table.from_batches(list(file.batches(positions, rows)))
        columns = zip(table.column_names, table.columns, strict=True)
        return {str(i): _to_array(*column, options) for i, column in enumerate(columns)}


def _open_csv(path: Path, rows: int, options: TableOptions) -> "CsvRows":
    """A header may well be numbers, such as "0,1". But it makes one line more than the data has."""
    from ortboost._tables.csv_files import open_csv

    bare = open_csv(path, replace(options, header=False), _fit)
    return open_csv(path, replace(options, header=True), _fit) if bare.rows > rows else bare


def _fit(rows: "CsvRows") -> "Fit":
    """`np.savetxt` separates numbers by spaces, which first read as one column."""
    from ortboost._tables.csv_files import Fit

    words = rows.first_cells[0].split()
    is_spaced = len(words) > 1 and all(re.fullmatch(casting.NUMBER, word) for word in words)
    return Fit.NOT_AT_ALL if is_spaced else Fit.BY_POSITION


def _to_array(name: str, chunks: pa.ChunkedArray, options: TableOptions) -> NDArray[Any]:
    column = casting.decoded(chunks.combine_chunks())
    if vectors.is_vector(column.type):
        width, *others = np.unique(vectors.lengths_of(column)).tolist()
        if others:
            raise OrtboostError(f"column {name!r} holds vectors of different lengths")
        cells = vectors.values_of(name, column, width).to_numpy(zero_copy_only=False)
        return np.reshape(cells, (len(column), width))
    values = column.to_pylist()
    if options.decimal_comma:
        values = [
            value.replace(",", ".")
            if isinstance(value, str) and re.fullmatch(casting.NUMBER, value)
            else value
            for value in values
        ]
    return np.array(values)
