"""Writing results as Parquet or CSV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ortboost._errors import OrtboostError
from ortboost._tables.casting import NUMBER, decoded, is_text

Write = Callable[[pa.RecordBatch], None]

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_ROWS_PER_GROUP = 1 << 18


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[Write]:
    pending: list[pa.RecordBatch] = []
    # Scores seldom repeat, and a dictionary of them takes longer to build than all else here.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]

    def flush() -> None:
        writer.write_table(pa.Table.from_batches(pending, schema))
        pending.clear()

    def write(batch: pa.RecordBatch) -> None:
        pending.append(batch)
        if sum(map(len, pending)) >= _ROWS_PER_GROUP // (1 + len(schema) // 32):
            flush()

    with pq.ParquetWriter(
        path, schema, use_dictionary=repeating, write_page_checksum=True
    ) as writer:
        yield write
        if pending:
            flush()


@contextmanager
def csv_writer(path: Path, schema: pa.Schema) -> Iterator[Write]:
    for field in schema:
        if pa.types.is_nested(field.type) or isinstance(field.type, pa.BaseExtensionType):
            raise OrtboostError(f"CSV cannot hold column {field.name!r}, which is {field.type}")
    names = _defused(pa.array(schema.names)).to_pylist()

    def for_spreadsheets(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = []
        for field, column in zip(schema, batch.columns, strict=True):
            try:
                columns.append(_defused(column))
            except pa.ArrowInvalid as error:
                raise OrtboostError(
                    f"CSV cannot hold column {field.name!r}, whose bytes are not UTF-8 text"
                ) from error
        return pa.record_batch(columns, names)

    empty = for_spreadsheets(pa.RecordBatch.from_pylist([], schema))
    # The writer does not close a file that it opened, and Windows renames no open file.
    with pa.OSFile(str(path), "wb") as file, pyarrow.csv.CSVWriter(file, empty.schema) as writer:
        yield lambda batch: writer.write_batch(for_spreadsheets(batch))


def _defused(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run. A number such as -5 is safe."""
    column = decoded(column)
    if not (is_text(column.type) or "binary" in str(column.type)):
        return column
    column = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA_START),
        pc.match_substring_regex(column, f"^ *{NUMBER} *$"),
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
