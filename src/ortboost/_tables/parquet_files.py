"""Reading Parquet files and folders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ortboost._errors import OrtboostError
from ortboost._tables.matching import BY_NAME_ONLY, find_column

# With a buffer and no reading ahead, Arrow holds a page of each column, not a whole row group.
_BUFFER_BYTES = 1 << 16
# Decoding columns on several threads takes twice the processor time.
_CORES_FED_BY_ONE_READER = 4
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetRows:
    """Consecutive row groups of one file."""

    path: Path
    schema: pa.Schema
    """The file's columns, then those that its `key=value` folders give."""
    partition: dict[str, str | None]
    group_rows: dict[int, int]
    first_row: int = 0

    @property
    def rows(self) -> int:
        return sum(self.group_rows.values())

    def batches(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        names = list(
            dict.fromkeys(self.schema.names[find_column(self.schema.names, n)] for n in names)
        )
        stored = [name for name in names if name not in self.partition]
        in_parallel = pa.cpu_count() > _CORES_FED_BY_ONE_READER
        with _opened(self.path) as file:
            for batch in file.iter_batches(rows, list(self.group_rows), stored, in_parallel):
                for key, value in self.partition.items():
                    batch = batch.append_column(key, pa.repeat(pa.scalar(value, "str"), len(batch)))
                yield batch

    def split(self, least_rows: int) -> Iterator["ParquetRows"]:
        """Cut between row groups. Only the last piece may have fewer than `least_rows` rows."""
        piece = replace(self, group_rows={})
        for group, rows in self.group_rows.items():
            piece.group_rows[group] = rows
            if piece.rows >= least_rows:
                yield piece
                piece = replace(self, group_rows={}, first_row=piece.first_row + piece.rows)
        if piece.rows:
            yield piece


def parquet_files(path: Path) -> list[Path]:
    """Return a file, or a folder's files by name, without such markers as `_SUCCESS`."""
    if not path.is_dir():
        return [path]
    files = []
    for entry in sorted(path.iterdir()):
        if not entry.name.startswith((".", "_")) or (entry.is_dir() and "=" in entry.name):
            files += parquet_files(entry)
    return files


def open_parquet(path: Path, root: Path) -> ParquetRows:
    """Read the footer of a file, which is `root` or lies below it."""
    with _opened(path) as file:
        schema, footer = file.schema_arrow, file.metadata
    partition = {}
    for key, equals, value in (part.partition("=") for part in path.relative_to(root).parts[:-1]):
        if equals and key not in schema.names:
            partition[key] = None if value == _HIVE_NULL else unquote(value)
            schema = schema.append(pa.field(key, pa.string(), metadata=BY_NAME_ONLY))
    group_rows = {i: footer.row_group(i).num_rows for i in range(footer.num_row_groups)}
    return ParquetRows(path, schema, partition, group_rows)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise OrtboostError(f"cannot be read as Parquet: {' '.join(str(error).split())}") from error
