"""The rows of one file, with the columns that the file implies but does not store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from ortboost._columns import ColumnNames
from ortboost._errors import OrtboostError
from ortboost._tables.casting import CellError
from ortboost._tables.feeding import BY_NAME_ONLY


class FileRows(Protocol):
    """Consecutive rows of a Parquet or CSV file."""

    @property
    def path(self) -> Path: ...
    @property
    def schema(self) -> pa.Schema: ...
    @property
    def rows(self) -> int: ...
    @property
    def first_row(self) -> int: ...
    def batches(self, positions: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield at least these columns, in batches of at most `rows` rows."""


@dataclass(frozen=True)
class Source:
    """A file's rows, or some of them."""

    file: FileRows
    implied: Mapping[str, str | range | None]
    """The value of each `key=value` folder above the file, and any RangeIndex that has a name."""

    @classmethod
    def of(cls, file: FileRows, folder_values: Mapping[str, str | None]) -> "Source":
        stored = set(file.schema.names)
        implied = {**named_ranges(file.schema, file.rows), **folder_values}
        return cls(file, {name: value for name, value in implied.items() if name not in stored})

    @property
    def schema(self) -> pa.Schema:
        fields = [_implied_field(name, value) for name, value in self.implied.items()]
        return pa.schema([*self.file.schema, *fields], self.file.schema.metadata)

    def batches(self, names: Sequence[str], rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield batches with at least these columns, each after the rows before it in the file."""
        first_row, stored = self.file.first_row, len(self.file.schema)
        with naming(self.file.path):
            positions = set(ColumnNames(self.schema.names).positions(names))
            # A file has to be asked for one column at least, to count out its rows.
            from_file = sorted(position for position in positions if position < stored) or [0]
            for batch in self.file.batches(from_file, rows):
                batch = with_implied(batch, self.implied, first_row)
                yield first_row, batch.replace_schema_metadata()
                first_row += len(batch)
            if first_row != self.file.first_row + self.file.rows:
                raise OrtboostError("changed while it was being read")


def named_ranges(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Return a pandas RangeIndex that has a name. pandas stores only its start, stop and step.

    The description stays on a table that is cut or filtered, so it counts only if its length fits.
    """
    described = (schema.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in described
        if isinstance(index, dict) and index.get("name") is not None
    }
    return {name: values for name, values in ranges.items() if len(values) == rows}


def with_implied(
    batch: pa.RecordBatch, implied: Mapping[str, str | range | None], first_row: int = 0
) -> pa.RecordBatch:
    for name, value in implied.items():
        if isinstance(value, range):
            part = value[first_row : first_row + len(batch)]
            column = pa.arange(part.start, part.stop, part.step)
        else:
            column = pa.repeat(pa.scalar(value, pa.string()), len(batch))
        batch = batch.append_column(_implied_field(name, value), column)
    return batch


def _implied_field(name: str, value: str | range | None) -> pa.Field:
    kind = pa.int64() if isinstance(value, range) else pa.string()
    return pa.field(name, kind, metadata=BY_NAME_ONLY)


@contextmanager
def naming(path: Path, first_row: int = 0) -> Iterator[None]:
    """Put the file's name on errors, and count their rows from the file's start."""
    try:
        yield
    except OrtboostError as error:
        if isinstance(error, ImportError):
            raise
        fault = error.after(first_row) if isinstance(error, CellError) else error
        raise OrtboostError(f"{path}: {fault}") from error
