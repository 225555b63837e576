"""Reading CSV files with DuckDB, every cell as text.

DuckDB works out the separator, a title and the header. Left to itself it would also drop rows: as
comments, as a title, or as a header. So a file is checked from end to end before any row is used.
"""

import glob
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra
from ortboost._inputs.table_options import TableOptions
from ortboost._tables.casting import DECIMAL_COMMA, NUMBER
from ortboost._tables.feeding import BY_NAME_ONLY

with needs_extra("batch"):
    import duckdb

# Only double quotes quote, and nothing is a comment: 'tis and #12 are cells like any other.
_FIXED = "quote = '\"', escape = '\"', comment = ''"
_MOST_REJECTS = 100_000
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_NUMBER_AS_WORD = re.compile("true|false|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_NOT_UTF8 = "is not UTF-8 text: save it as 'CSV UTF-8'"
_OPEN_QUOTE = "has a quote that is not closed at the end of its cell"
_BACKSLASHES = "A backslash escapes no quote: in Spark, write the file with escape='\"'"
# pandas reads such a column as numbers, and CatBoost then hashes them as 1, 101 and 7.
_RESPELT = r"^(?i:true|false)$|^-?\d+\.0*$|^-?0\d+$"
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


class Fit(IntEnum):
    """How a model finds its columns in a file."""

    NOT_AT_ALL = 0
    BY_POSITION = 1
    BY_NAME = 2


@dataclass(frozen=True)
class _Dialect:
    path: Path
    separator: str
    title_lines: int
    has_header: bool
    width: int

    def table(self, options: str = "") -> str:
        """Return SQL for the readable rows, with the columns c0, c1 and so on."""
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(self.width))
        return f"""read_csv(
            {_file_arguments(self.path)}, delim = {_literal(self.separator)}, {_FIXED}, {options}
            skip = {self.title_lines}, header = {self.has_header}, columns = {{{columns}}},
            auto_detect = false, hive_partitioning = false, ignore_errors = true)"""


@dataclass(frozen=True)
class CsvRows:
    """The rows of a file."""

    dialect: _Dialect
    first_cells: list[str]
    """The header, or else the first row."""
    schema: pa.Schema
    rows: int = 0
    first_row: int = 0

    @property
    def path(self) -> Path:
        return self.dialect.path

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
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

    def warn_of_spaces(self, positions: Sequence[int]) -> None:
        """A model tells ' Oslo' from 'Oslo', and either may be what it was trained on."""
        for name, cell in self._first_matches(positions, r"^[\s\p{Z}]|[\s\p{Z}]$"):
            _warn(
                self.path,
                f"column {name!r} has spaces around its text, as in {cell!r}, and the model gets "
                "them too",
            )

    def warn_of_spelling(self, positions: Sequence[int]) -> None:
        """CatBoost keeps only hashes, which do not tell whether it was given text or numbers."""
        for name, cell in self._first_matches(positions, _RESPELT):
            _warn(
                self.path,
                f"CatBoost gets {cell!r} in column {name!r} as text. If it was trained on numbers "
                "or bools there, write them as plain whole numbers, or use Parquet",
            )

    def _first_matches(self, positions: Sequence[int], pattern: str) -> Iterator[tuple[str, str]]:
        """Yield the name and the first such cell of each column that has one near its top."""
        for batch in islice(self.batches(sorted(set(positions)), 10_000), 1):
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                if (row := pc.index(pc.match_substring_regex(column, pattern), True).as_py()) >= 0:
                    yield name, column[row].as_py()


def open_csv(
    path: Path,
    options: TableOptions,
    fit: Callable[[CsvRows], Fit] = lambda _: Fit.BY_POSITION,
    like: CsvRows | None = None,
) -> CsvRows:
    """Work out how a file is written, and check it from end to end.

    Args:
        fit: How well the columns suit the model, which decides between two ways to read.
        like: The first file of the folder, whose separator and header this one must share.
    """
    if not path.stat().st_size:
        raise OrtboostError("is empty")
    _verify_compression(path)
    with _database() as database:
        reader = _Reader(database, path, options)
        if like:
            found = reader.read_as(like.dialect.separator, like.dialect.has_header)
        else:
            found = reader.choose(fit)
        rows = _check_and_count(database, found.dialect, path)
        _refuse_row_names(database, found)
    if like and not like.dialect.has_header and len(found.schema) != len(like.schema):
        raise OrtboostError(
            f"has {len(found.schema)} columns, but {like.path} has {len(like.schema)}, and no "
            "header tells which is which"
        )
    if options.header is None and not like:
        _require_clear_header(found.first_cells, found.dialect, options.na_values)
    if lines := found.dialect.title_lines:
        _warn(path, f"the header is on line {lines + 1}, and the lines above it are left out")
    return replace(found, rows=rows)


class _Reader:
    """Asks DuckDB how one file is written."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, path: Path, options: TableOptions
    ) -> None:
        self._database, self._path, self._options = database, path, options

    def choose(self, fit: Callable[[CsvRows], Fit]) -> CsvRows:
        """Take DuckDB's guess, unless it drops lines or does not fit, and a plainer way does.

        DuckDB takes `text / a;b / c;d` for a title above two columns, though it is just as well one
        column of text. It never tries spaces, which `np.savetxt` writes. And it overlooks a header
        that starts with an empty name, as R's does, if every other column holds some text.
        """
        header = self._options.header
        guess = self._describe(self._sniff(), header)
        if fit(guess) and not guess.dialect.title_lines:
            return guess
        if header is None and not guess.dialect.has_header and not guess.first_cells[0]:
            guess = self._describe(guess.dialect, header=True)
        with suppress(duckdb.Error):
            plain = self.read_as("," if len(guess.schema) > 1 else " ", header, strict=True)
            if fit(plain) >= max(fit(guess), Fit.BY_POSITION):
                return plain
        return guess

    def read_as(self, separator: str, header: bool | None, strict: bool = False) -> CsvRows:
        settings = f"delim = {_literal(separator)}, skip = 0, ignore_errors = {not strict}"
        return self._describe(replace(self._ask(settings), separator=separator), header)

    def _sniff(self) -> _Dialect:
        # Only the exact mode finds a title. But it explains a ragged row by a single column, or by
        # a title that holds the rows so far; the tolerant mode then leaves that row to the check.
        exact = self._sniff_exactly()
        has_header = exact.has_header if self._options.header is None else self._options.header
        if exact.width > 1 and (has_header or not exact.title_lines):
            return exact
        return replace(self._ask("ignore_errors = true"), title_lines=0)

    def _sniff_exactly(self) -> _Dialect:
        """DuckDB may cut at decimal commas. Below R's quoted names, it then gives up."""
        at_semicolons = "delim = ';', ignore_errors = false"
        try:
            found = self._ask("ignore_errors = false")
        except duckdb.Error as error:
            if "detect the CSV Header" not in str(error):
                raise
            return self._ask(at_semicolons)
        if self._options.decimal_comma and found.separator == ",":
            with suppress(duckdb.Error):
                if (other := self._ask(at_semicolons)).width > 1:
                    return other
        return found

    def _ask(self, settings: str) -> _Dialect:
        nulls = ", ".join(map(_literal, ["", *self._options.na_values]))
        sql = f"""SELECT Delimiter, SkipRows, HasHeader, len(Columns)
            FROM sniff_csv({_file_arguments(self._path)}, {_FIXED}, strict_mode = false,
                           nullstr = [{nulls}], {settings})"""
        (found,) = self._database.execute(sql).fetchall()
        return _Dialect(self._path, *found)

    def _describe(self, dialect: _Dialect, header: bool | None) -> CsvRows:
        dialect = dialect if header is None else replace(dialect, has_header=header)
        everything = replace(dialect, has_header=False).table()
        top = self._database.execute(f"FROM {everything} LIMIT 1").fetchone()
        if top is None:
            _check_and_count(self._database, dialect, self._path)
            raise OrtboostError("is empty")
        cells = [(cell or "").strip() for cell in top]
        names = [f"column{i + 1}" for i in range(len(cells))]
        numbers = DECIMAL_COMMA if self._options.decimal_comma else None
        fields = [pa.field(name, pa.string(), metadata=numbers) for name in names]
        if dialect.has_header:
            fields = [
                field.with_name(cell) if cell else field.with_metadata(BY_NAME_ONLY)
                for field, cell in zip(fields, cells, strict=True)
            ]
        return CsvRows(dialect, cells, pa.schema(fields))


def is_empty(path: Path) -> bool:
    """Whether a file has no bytes, once it is unpacked."""
    compression = _COMPRESSIONS.get(path.suffix.lower())
    if not compression or not path.stat().st_size:
        return not path.stat().st_size
    with suppress(OSError, pa.ArrowException), pa.input_stream(path, compression) as stream:
        return not stream.read(1)
    return False  # It is damaged, which the reader will say.


def _verify_compression(path: Path) -> None:
    """DuckDB ignores a compressed file's checksum, and reads other numbers from a damaged one."""
    if compression := _COMPRESSIONS.get(path.suffix.lower()):
        try:
            with pa.input_stream(path, compression) as stream:
                while stream.read(1 << 20):
                    pass
        except (OSError, pa.ArrowException) as error:
            raise OrtboostError(f"is damaged, or is not {compression}: {error}") from error


def _file_arguments(path: Path) -> str:
    compression = _COMPRESSIONS.get(path.suffix.lower(), "none")
    return f"{_literal(glob.escape(str(path.absolute())))}, compression = '{compression}'"


@contextmanager
def _database() -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            try:
                yield database
            finally:
                database.interrupt()  # Closing would wait for a query that a signal has left.
    except (duckdb.Error, RuntimeError) as error:
        # DuckDB replaces the exception of a signal that arrives during a query.
        if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        known = (fault for words, fault in _FILE_FAULTS.items() if words in str(error))
        raise OrtboostError(next(known, str(error).partition("\n")[0])) from error


def _check_and_count(database: duckdb.DuckDBPyConnection, dialect: _Dialect, path: Path) -> int:
    """Return the rows up to the last that has a value: spreadsheets leave empty ones below."""
    # The first cell settles most rows. For the others `coalesce` would be quicker than `concat`,
    # but DuckDB plans it in quadratic time: 20 s for 3,000 columns.
    cells = ", ".join(f"c{i}" for i in range(dialect.width))
    is_filled = f"CASE WHEN trim(c0) != '' THEN true ELSE trim(concat({cells})) != '' END"
    table = dialect.table(f"store_rejects = true, rejects_limit = {_MOST_REJECTS},")
    sql = f"""SELECT count(*), count(*) FILTER (filled), coalesce(max(number) FILTER (filled), 0)
        FROM (SELECT row_number() OVER () AS number, {is_filled} AS filled
              FROM {table})"""
    ((total, filled, rows),) = database.execute(sql).fetchall()
    rejects = database.execute(
        "SELECT line, error_type, error_message, csv_line FROM reject_errors ORDER BY line"
    ).fetchall()
    for line, kind, message, text in rejects:
        if text.strip() or len(rejects) == _MOST_REJECTS:
            fault = _FAULTS[kind].format(width=dialect.width) if kind in _FAULTS else message
            advice = f". {_BACKSLASHES}" if '\\"' in text else ""
            raise OrtboostError(f"line {line:,} {fault}: {text.strip()[:60]!r}{advice}")
    if rows > filled:
        _warn(path, f"took {_rows(rows - filled)} of empty cells as missing values")
    if total > rows:
        _warn(path, f"left out {_rows(total - rows)} of empty cells at the end")
    return int(rows)


def _refuse_row_names(database: duckdb.DuckDBPyConnection, found: CsvRows) -> None:
    """R's `write.table` has no name above its row names, so its header looks like a title."""
    dialect = found.dialect
    has_numbers = any(re.fullmatch(NUMBER, cell) for cell in found.first_cells)
    if dialect.title_lines == 1 and dialect.width > 2 and has_numbers:
        shorter = replace(dialect, title_lines=0, has_header=False, width=dialect.width - 1)
        if database.execute(f"FROM {shorter.table()} LIMIT 1").fetchone():
            raise OrtboostError(
                "line 1 has one cell fewer than the rows, as R's write.table leaves it: write the "
                "file with row.names = FALSE, or remove that line if it is a title"
            )


def _require_clear_header(first_row: list[str], dialect: _Dialect, gaps: Sequence[str]) -> None:
    words = {cell for cell in first_row if cell and not _NUMBER_AS_WORD.fullmatch(cell)}
    if dialect.has_header and words and words.issubset(gaps):
        raise OrtboostError(
            f"line {dialect.title_lines + 1} could be a header or a row of missing values: "
            "pass --header or --no-header"
        )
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
