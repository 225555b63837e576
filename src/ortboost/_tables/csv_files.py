"""Reading CSV files with DuckDB, every cell as text.

DuckDB works out the separator, a title and the header. Left to itself it would also drop rows: as
comments, as a title, or as a header. So a file is checked from end to end before any row is used.
"""

import glob
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra
from ortboost._tables.casting import DECIMAL_COMMA, NUMBER
from ortboost._tables.matching import BY_NAME_ONLY, find_column

with needs_extra("batch"):
    import duckdb

# Only double quotes quote, and nothing is a comment: 'tis and #12 are cells like any other.
_FIXED = "quote = '\"', escape = '\"', comment = ''"
_MOST_REJECTS = 100_000
_NUMBER_AS_WORD = re.compile("true|false|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_NOT_UTF8 = "is not UTF-8 text: save it as 'CSV UTF-8'"
_OPEN_QUOTE = "has a quote that is not closed at the end of its cell"
_FAULTS = {
    "MISSING COLUMNS": "has fewer cells than the first row's {width}",
    "TOO MANY COLUMNS": "has more cells than the first row's {width}",
    "UNQUOTED VALUE": _OPEN_QUOTE,
    "INVALID ENCODING": _NOT_UTF8,
}
# What DuckDB says where it gives up on a whole file.
_FILE_FAULTS = {
    "Invalid unicode": _NOT_UTF8,
    "invalid state": "mixes two kinds of line end: save it with one kind",
    "Maximum line size": f"has a line of over 2 MB, or {_OPEN_QUOTE}",
    "automatically detect": f"is not CSV, or {_OPEN_QUOTE}",
}


@dataclass(frozen=True)
class _Dialect:
    pattern: str
    separator: str
    title_lines: int
    has_header: bool
    width: int

    def table(self, options: str = "") -> str:
        """Return SQL for the readable rows, with the columns c0, c1 and so on."""
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(self.width))
        return f"""read_csv(
            {_literal(self.pattern)}, delim = {_literal(self.separator)}, {_FIXED}, {options}
            skip = {self.title_lines}, header = {self.has_header}, columns = {{{columns}}},
            auto_detect = false, hive_partitioning = false, ignore_errors = true)"""


@dataclass(frozen=True)
class CsvRows:
    """The rows of a file that has passed its check."""

    path: Path
    schema: pa.Schema
    rows: int
    dialect: _Dialect
    first_row: int = 0

    def batches(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        positions = sorted({find_column(self.schema.names, name) for name in names})
        schema = pa.schema([self.schema.field(i) for i in positions])
        sql = f"SELECT {', '.join(f'c{i}' for i in positions)} FROM {self.dialect.table()}"
        left = self.rows
        with _database() as database:
            for batch in database.sql(sql).to_arrow_reader(rows):
                if left > 0:
                    yield pa.record_batch(batch[:left].columns, schema)
                left -= len(batch)

    def warn_of_header(self) -> None:
        """Nothing tells names from a row of text, unless the user or the model knows one."""
        if self.dialect.has_header:
            _warn(
                self.path,
                f"took the line that starts with {self.schema.names[0]!r} as the header: pass "
                "--no-header if it is a row, or --header to confirm",
            )

    def warn_of_spaces(self, name: str) -> None:
        """A model tells ' Oslo' from 'Oslo', and either may be what it was trained on."""
        for batch in self.batches([name], 10_000):
            padded = pc.not_equal(batch[0], pc.utf8_trim_whitespace(batch[0]))
            if (row := pc.index(padded, True).as_py()) >= 0:
                _warn(
                    self.path,
                    f"column {name!r} has spaces around its text, as in "
                    f"{batch[0][row].as_py()!r}, and the model gets them too",
                )
            return


def open_csv(path: Path, *, header: bool | None, decimal_comma: bool) -> CsvRows:
    """Check a file. `header` says whether its first row is names; None lets DuckDB decide."""
    if not path.stat().st_size:
        raise OrtboostError("is empty")
    with _database() as database:
        dialect = _sniff(database, glob.escape(str(path.absolute())), header)
        rows = _check_and_count(database, dialect, path)
        top = database.execute(
            f"FROM {replace(dialect, has_header=False).table()} LIMIT 1"
        ).fetchone()
    if top is None:
        raise OrtboostError("is empty")
    first_row = [(cell or "").strip() for cell in top]
    if header is None:
        _require_clear_header(first_row, dialect)
    if lines := dialect.title_lines:
        _warn(path, f"the header is on line {lines + 1}, and the lines above it are left out")
    numbers = DECIMAL_COMMA if decimal_comma else None
    fields = [
        pa.field(
            (dialect.has_header and cell) or f"column{i + 1}",
            pa.string(),
            metadata=BY_NAME_ONLY if dialect.has_header and not cell else numbers,
        )
        for i, cell in enumerate(first_row)
    ]
    return CsvRows(path, pa.schema(fields), rows, dialect)


@contextmanager
def _database() -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from error
        known = (fault for words, fault in _FILE_FAULTS.items() if words in str(error))
        raise OrtboostError(next(known, str(error).partition("\n")[0])) from error


def _sniff(database: duckdb.DuckDBPyConnection, pattern: str, header: bool | None) -> _Dialect:
    def ask(*, tolerant: bool) -> _Dialect:
        sql = f"""SELECT Delimiter, SkipRows, HasHeader, len(Columns)
            FROM sniff_csv(?, {_FIXED}, strict_mode = false, ignore_errors = {tolerant})"""
        ((separator, skipped, seen, width),) = database.execute(sql, [pattern]).fetchall()
        return _Dialect(pattern, separator, skipped, seen if header is None else header, width)

    # Only the exact mode finds a title. But it explains a ragged row by a single column, or by a
    # title that holds the rows so far; the tolerant mode then leaves that row to the check.
    exact = ask(tolerant=False)
    if exact.width > 1 and (exact.has_header or not exact.title_lines):
        return exact
    return replace(ask(tolerant=True), title_lines=0)


def _check_and_count(database: duckdb.DuckDBPyConnection, dialect: _Dialect, path: Path) -> int:
    """Return the rows up to the last that has a value: spreadsheets leave empty ones below."""
    cells = ", ".join(f"nullif(trim(c{i}), '')" for i in range(dialect.width))
    table = dialect.table(f"store_rejects = true, rejects_limit = {_MOST_REJECTS},")
    sql = f"""SELECT count(*), count(*) FILTER (filled), coalesce(max(number) FILTER (filled), 0)
        FROM (SELECT row_number() OVER () AS number, coalesce({cells}) IS NOT NULL AS filled
              FROM {table})"""
    ((total, filled, rows),) = database.execute(sql).fetchall()
    rejects = database.execute(
        "SELECT line, error_type, error_message, csv_line FROM reject_errors ORDER BY line"
    ).fetchall()
    for line, kind, message, text in rejects:
        if text.strip() or len(rejects) == _MOST_REJECTS:
            fault = _FAULTS[kind].format(width=dialect.width) if kind in _FAULTS else message
            raise OrtboostError(f"line {line:,} {fault}: {text.strip()[:60]!r}")
    if rows > filled:
        _warn(path, f"took {_rows(rows - filled)} of empty cells as missing values")
    if total > rows:
        _warn(path, f"left out {_rows(total - rows)} of empty cells at the end")
    return int(rows)


def _require_clear_header(first_row: list[str], dialect: _Dialect) -> None:
    numbers = [cell for cell in first_row if re.fullmatch(NUMBER, cell)]
    # One of these words among other names is a name.
    if all(_NUMBER_AS_WORD.fullmatch(cell) for cell in first_row if cell):
        numbers = [cell for cell in first_row if cell]
    # That is the header which pandas writes for a bare matrix.
    counts_up = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    if counts_up or (numbers and dialect.has_header):
        raise OrtboostError(
            f"line {dialect.title_lines + 1} could be a header or a row, since it holds the number "
            f"{numbers[0]}: pass --header or --no-header"
        )


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count > 1)}"


def _warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", stacklevel=2)


def _literal(text: str) -> str:
    """A query with parameters would be run to its end before the first batch."""
    return "'" + text.replace("'", "''") + "'"
