"""Reading Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ortboost._errors import OrtboostError

# With a buffer and no reading ahead, Arrow holds a page of each column, not a whole row group.
_BUFFER_BYTES = 1 << 16
# Decoding columns on several threads takes twice the processor time.
_CORES_FED_BY_ONE_READER = 4


@dataclass(frozen=True)
class ParquetRows:
    """Consecutive row groups of one file."""

    path: Path
    schema: pa.Schema
    group_rows: dict[int, int]
    """The number of rows in each of these row groups."""
    first_row: int = 0

    @property
    def rows(self) -> int:
        return sum(self.group_rows.values())

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self.schema.field(position).name for position in positions]
        in_parallel = pa.cpu_count() > _CORES_FED_BY_ONE_READER
        with _opened(self.path) as file:
            yield from file.iter_batches(rows, list(self.group_rows), names, in_parallel)

    def split(self, least_rows: int) -> Iterator["ParquetRows"]:
        """Cut between row groups. Only the last piece may have fewer than `least_rows` rows."""
        groups: dict[int, int] = {}
        first_row = end_row = self.first_row
        for group, rows in self.group_rows.items():
            groups[group] = rows
            end_row += rows
            if end_row - first_row >= least_rows:
                yield replace(self, group_rows=groups, first_row=first_row)
                groups, first_row = {}, end_row
        if end_row > first_row:
            yield replace(self, group_rows=groups, first_row=first_row)


def open_parquet(path: Path) -> ParquetRows:
    """Read a file's footer."""
    with _opened(path) as file:
        schema, footer = file.schema_arrow, file.metadata
    group_rows = {i: footer.row_group(i).num_rows for i in range(footer.num_row_groups)}
    return ParquetRows(path, schema, group_rows)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            # Spark's and Hive's times as nanoseconds would wrap 9999-12-31 round to 1816.
            coerce_int96_timestamp_unit="us",
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise OrtboostError(f"cannot be read as Parquet: {' '.join(str(error).split())}") from error
