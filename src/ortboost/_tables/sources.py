"""The files that a user names as data, and the columns that a model takes from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input
from ortboost._tables import casting, matching
from ortboost._tables.parquet_files import open_parquet, parquet_files

if TYPE_CHECKING:
    from ortboost._tables.csv_files import CsvRows

PARQUET_SUFFIXES = (".parquet", ".pq")
CSV_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")

_CELLS_PER_BATCH = 3_000_000
_MOST_ROWS_PER_BATCH = 1 << 16


class Source(Protocol):
    """Consecutive rows of one file."""

    @property
    def path(self) -> Path: ...
    @property
    def schema(self) -> pa.Schema: ...
    @property
    def rows(self) -> int: ...
    @property
    def first_row(self) -> int: ...
    def batches(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield at least the named columns, in batches of at most `rows` rows."""


@dataclass(frozen=True)
class Reading:
    """What a user says about the data. See `Scorer` and `open_csv`."""

    keep: Sequence[str] = ()
    columns: Sequence[str] | None = None
    header: bool | None = None
    decimal_comma: bool = False


@dataclass(frozen=True)
class Selection:
    """The columns to read. The first file decides them, and the others are matched by name."""

    inputs: list[Input]
    features: list[str]
    keep: Sequence[str]

    def batches(self, source: Source) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield each batch after the number of rows that come before it in its file."""
        names = [*self.features, *self.keep]
        width = max(len(names), matching.cells_per_row(self.inputs))
        rows = min(_CELLS_PER_BATCH // width + 1, _MOST_ROWS_PER_BATCH)
        first = source.first_row
        with naming(source.path):
            for batch in source.batches(names, rows):
                yield first, batch
                first += len(batch)
            if first != source.first_row + source.rows:
                raise OrtboostError("changed while it was being read")


@contextmanager
def naming(path: Path, first_row: int = 0) -> Iterator[None]:
    """Put the file's name on errors, and count their rows from the file's start."""
    try:
        yield
    except OrtboostError as error:
        if isinstance(error, ImportError):
            raise
        fault = error.after(first_row) if isinstance(error, casting.CellError) else error
        raise OrtboostError(f"{path}: {fault}") from error


def is_csv(path: Path) -> bool:
    return path.name.lower().endswith(CSV_SUFFIXES) and not path.is_dir()


def open_data(model: ModelProto, path: Path, reading: Reading) -> tuple[list[Source], Selection]:
    """Open every file and check that it has the columns, so that a long job fails early."""
    path.stat()
    sources: list[Source] = []
    for file in parquet_files(path):
        with naming(file):
            sources.append(_open(file, path, reading))
    if not sources:
        raise OrtboostError(f"{path} holds no files")
    inputs, first = matching.row_inputs(model), sources[0]
    with naming(first.path), _suspecting_a_title(first):
        features = matching.feature_names(inputs, first.schema, reading.keep, reading.columns)
        hands = matching.deal(inputs, first.schema, features)
    for source in sources:
        with naming(source.path):
            for name in (*features, *reading.keep):
                matching.find_column(source.schema.names, name)
    if is_csv(path):
        rows = cast("CsvRows", first)
        texts = [hand for i, hand in zip(inputs, hands, strict=True) if i.dtype.kind == "O"]
        for position in chain(*texts):
            rows.warn_of_spaces(rows.schema.names[position])
        is_named = reading.keep or reading.columns or features == [i.name for i in inputs]
        if texts and not is_named and reading.header is None:
            rows.warn_of_header()
    return sources, Selection(inputs, features, reading.keep)


def read_arrays(
    model: ModelProto, path: Path, reading: Reading, most_rows: int
) -> tuple[dict[str, NDArray[Any]], int]:
    """Return the first rows as an array for each input, and how many rows there are in all."""
    sources, selection = open_data(model, path, reading)
    parts: dict[str, list[NDArray[Any]]] = {target.name: [] for target in selection.inputs}
    left = most_rows
    for source, (first, batch) in ((s, found) for s in sources for found in selection.batches(s)):
        with naming(source.path, first):
            hands = matching.deal(selection.inputs, batch.schema, selection.features)
            for target, hand in zip(selection.inputs, hands, strict=True):
                converted = casting.convert(target, batch[:left].select(hand))
                parts[target.name].append(casting.to_array(target, converted))
        if (left := left - len(batch)) <= 0:
            break
    if left == most_rows:
        raise OrtboostError(f"{path} has no rows")
    return {name: np.concatenate(p) for name, p in parts.items()}, sum(s.rows for s in sources)


def _open(file: Path, root: Path, reading: Reading) -> Source:
    if is_csv(root):
        from ortboost._tables.csv_files import open_csv  # DuckDB takes 0.1 s and 40 MB to load.

        return open_csv(file, header=reading.header, decimal_comma=reading.decimal_comma)
    if file == root and file.suffix.lower() not in PARQUET_SUFFIXES:
        raise OrtboostError("is not named .parquet or .csv, and is not a folder")
    return open_parquet(file, root)


@contextmanager
def _suspecting_a_title(source: Source) -> Iterator[None]:
    """Spreadsheets pad a title with separators, which makes it a header with unnamed columns."""
    try:
        yield
    except OrtboostError as error:
        unnamed = sum(field.metadata == matching.BY_NAME_ONLY for field in source.schema)
        if not (unnamed and is_csv(source.path)):
            raise
        raise OrtboostError(
            f"the header leaves {unnamed} of {len(source.schema)} columns unnamed, so remove any "
            f"title above the real one. As it is, {error}"
        ) from error
