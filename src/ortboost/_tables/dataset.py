"""The data that a user names, opened and checked against a model before any long work starts."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost._columns import ColumnNames, listed
from ortboost._errors import OrtboostError
from ortboost._inputs.table_options import TableOptions
from ortboost._tables import casting
from ortboost._tables.feeding import BY_NAME_ONLY, Feeder, Match
from ortboost._tables.folders import TableFiles, find_files
from ortboost._tables.parquet_files import open_parquet
from ortboost._tables.sources import Source, naming

if TYPE_CHECKING:
    from ortboost._tables.csv_files import CsvRows

_CELLS_PER_BATCH = 3_000_000
_MOST_ROWS_PER_BATCH = 1 << 16
_MOST_NAMES_SHOWN = 200


@dataclass(frozen=True)
class Selection:
    """The columns to read. The first file decides them, and the others are matched by name."""

    names: list[str]
    rows_per_batch: int

    def batches(self, source: Source) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield each batch after the number of rows that come before it in its file."""
        return source.batches(self.names, self.rows_per_batch)


@dataclass(frozen=True)
class Dataset:
    sources: list[Source]
    selection: Selection
    features: list[str]
    """The columns that feed the model, in its order."""
    by_position: bool
    """Whether they were chosen by their places in the first file, and not by their names."""

    @property
    def rows(self) -> int:
        return sum(source.file.rows for source in self.sources)

    def describe_features(self) -> str:
        count = f"{len(self.features):,} column{'s' * (len(self.features) != 1)}"
        way = "position" if self.by_position else "name"
        return f"Fed {count} by {way}: {listed(self.features, _MOST_NAMES_SHOWN)}."


def open_dataset(model: ModelProto, path: Path, options: TableOptions) -> Dataset:
    """Open every file and check that it has the columns, so that a long job fails early."""
    feeder, table = Feeder(model, options), find_files(path)
    sources = _open_csv(table, feeder) if table.format == "csv" else _open_parquet(table)
    first = sources[0].schema
    with naming(sources[0].file.path):
        match = feeder.match(first)
    names = [first.field(position).name for position in (*match.fed, *match.kept)]
    for source in sources[1:]:
        with naming(source.file.path):
            ColumnNames(source.schema.names).positions(names)
    for warning in filter(None, (table.warning, *match.warnings)):
        warnings.warn(warning, stacklevel=2)
    width = max(len(names), feeder.cells_per_row)
    selection = Selection(names, min(_CELLS_PER_BATCH // width + 1, _MOST_ROWS_PER_BATCH))
    return Dataset(sources, selection, match.features, match.by_position)


def read_arrays(
    model: ModelProto, dataset: Dataset, options: TableOptions, most_rows: int
) -> dict[str, NDArray[Any]]:
    """Return the first rows, as an array for each input that the data has."""
    feeder = Feeder(model, replace(options, columns=dataset.features))
    parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
    left = most_rows
    for source in dataset.sources:
        match = None
        for first_row, batch in dataset.selection.batches(source):
            with naming(source.file.path, first_row):
                match = match or feeder.match(batch.schema)
                for model_input, columns in feeder.convert(match, batch[:left]).items():
                    parts[model_input.name].append(casting.to_array(model_input, columns))
            left -= len(batch)
            if left <= 0:
                return {name: np.concatenate(arrays) for name, arrays in parts.items()}
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _open_parquet(table: TableFiles) -> list[Source]:
    sources = []
    for path in table.files:
        with naming(path):
            sources.append(Source.of(open_parquet(path), table.folder_values(path)))
    return sources


def _open_csv(table: TableFiles, feeder: Feeder) -> list[Source]:
    # DuckDB takes 0.1 s and 40 MB to load.
    from ortboost._tables.csv_files import Fit, is_empty, open_csv

    # Spark writes a file of no bytes for a partition with no rows.
    first_path, *others = [path for path in table.files if not is_empty(path)] or table.files

    def as_source(rows: "CsvRows") -> Source:
        return Source.of(rows, table.folder_values(rows.path))

    def fit(rows: "CsvRows") -> Fit:
        try:
            match = feeder.match(as_source(rows).schema)
        except OrtboostError:
            return Fit.NOT_AT_ALL
        # Any file can be read as one column of text, which proves nothing to a model of numbers.
        if len(rows.schema) == 1 and not _text_columns(match):
            return Fit.NOT_AT_ALL
        return Fit.BY_POSITION if match.by_position else Fit.BY_NAME

    with naming(first_path):
        first = open_csv(first_path, feeder.options, fit)
        with _explaining_columns(first):
            match = feeder.match(as_source(first).schema)
        _warn_of_text(first, match, feeder)
    sources = [as_source(first)]
    for path in others:
        with naming(path):
            sources.append(as_source(open_csv(path, feeder.options, like=first)))
    return sources


def _text_columns(match: Match) -> list[int]:
    return [p for i, positions in match.feeds.items() if i.dtype == object for p in positions]


def _warn_of_text(rows: "CsvRows", match: Match, feeder: Feeder) -> None:
    options = feeder.options
    if texts := [position for position in _text_columns(match) if position < len(rows.schema)]:
        rows.warn_of_spaces(texts)
        if feeder.hashes_categories:
            rows.warn_of_spelling(texts)
        if match.by_position and not options.keep and options.header is None:
            rows.warn_of_header()


@contextmanager
def _explaining_columns(rows: "CsvRows") -> Iterator[None]:
    """Add the likely cause to an error about a CSV file's columns."""
    try:
        yield
    except OrtboostError as error:
        # Spreadsheets pad a title with separators, which makes it a header with unnamed columns.
        if unnamed := sum(field.metadata == BY_NAME_ONLY for field in rows.schema):
            raise OrtboostError(
                f"the header leaves {unnamed} of {len(rows.schema)} columns unnamed, so remove any "
                f"title above the real one. As it is, {error}"
            ) from error
        if len(rows.first_cells) == 1 and len(rows.first_cells[0].split()) > 1:
            raise OrtboostError(
                f"has one column, which starts with {rows.first_cells[0][:40]!r}. Spaces separate "
                "cells only if every line has as many: save the file with commas"
            ) from error
        raise
