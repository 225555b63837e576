"""Finding the files of a table, in the order of its rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from ortboost._columns import listed
from ortboost._errors import OrtboostError

PARQUET_SUFFIXES = (".parquet", ".pq")

_PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)(\.|$)", re.IGNORECASE)
_CSV_NAME = re.compile(r"\.(csv|tsv|txt)(\.gz|\.zst)?$", re.IGNORECASE)
_TEXT_NAME = re.compile(r"\.txt(\.gz|\.zst)?$", re.IGNORECASE)
_PACKED_CSV_NAME = re.compile(r"\.(csv|tsv|txt)\.(\w+)$", re.IGNORECASE)
_NOTE_NAME = re.compile(r"(readme|licen[cs]e)\b.*|.*\.md", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# These formats leave deleted and replaced rows in their files, and say elsewhere which count.
_TABLE_FORMATS = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
    f"base_{'[0-9]' * 7}*/": "a transactional Hive",
    f"delta_{'[0-9]' * 7}_*/": "a transactional Hive",
}


@dataclass(frozen=True)
class TableFiles:
    root: Path
    """The file or the folder that the user named."""
    format: Literal["parquet", "csv"]
    files: list[Path]
    warning: str | None = None

    def folder_values(self, file: Path) -> dict[str, str | None]:
        """Return the columns that a file has from folders such as `day=01` above it."""
        pairs = (folder.partition("=") for folder in file.relative_to(self.root).parts[:-1])
        return {
            unquote(key): None if value == _HIVE_NULL else unquote(value)
            for key, equals, value in pairs
            if equals
        }


def find_files(root: Path) -> TableFiles:
    """Return a single file, or the Parquet files in a folder, or else the CSV files in it."""
    if not root.is_dir():
        root.stat()
        return TableFiles(root, _format_of(root), [root])
    _refuse_part_of_a_table_format(root)
    found = [
        file for file in _walk(root) if not _NOTE_NAME.fullmatch(file.name) or is_parquet(file)
    ]
    parquet = _parquet_parts(found)
    csv = [file for file in found if _CSV_NAME.search(file.name)]
    # Beside real CSV files, a .txt file is more likely a note.
    files = parquet or [file for file in csv if not _TEXT_NAME.search(file.name)] or csv
    chosen = set(files)
    others = listed([str(file.relative_to(root)) for file in found if file not in chosen])
    if not files:
        raise OrtboostError(
            f"{root} holds no Parquet or CSV files{f', only {others}' * bool(found)}"
        )
    warning = None
    if len(files) < len(found):
        warning = f"{root}: left out what is not {'Parquet' if parquet else 'CSV'}: {others}"
    if (root / "_spark_metadata").is_dir():
        warning = f"{root} is a Spark stream's output: rows of its failed batches are scored too"
    return TableFiles(root, "parquet" if parquet else "csv", files, warning)


def _format_of(file: Path) -> Literal["parquet", "csv"]:
    if not file.is_file():
        raise OrtboostError(f"{file} is a pipe or a device, which cannot be read twice")
    if is_parquet(file):
        return "parquet"
    if _CSV_NAME.search(file.name):
        return "csv"
    if packed := _PACKED_CSV_NAME.search(file.name):
        raise OrtboostError(f"{file}: unpack this .{packed[2]} file first; .gz and .zst are read")
    raise OrtboostError(f"{file}: is not Parquet, is not named .csv, and is not a folder")


def is_parquet(file: Path) -> bool:
    with file.open("rb") as opened:
        starts_so = opened.read(4) == b"PAR1"
    # A file that only has the name is damaged, which the reader will say.
    return bool(starts_so or _PARQUET_NAME.search(file.name)) and not _CSV_NAME.search(file.name)


def _parquet_parts(files: list[Path]) -> list[Path]:
    """Hive's parts have no suffix. One that is named like the others is a part even if damaged."""
    patterns = {file: re.sub(r"\d+", "0", file.name) for file in files}
    of_parts = {patterns[file] for file in files if is_parquet(file)}
    return [file for file in files if patterns[file] in of_parts]


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder, without such markers as `_SUCCESS` and `.part-0.crc`."""
    _refuse_table_format(folder)
    _refuse_replaced_files(folder)
    for entry in sorted(folder.iterdir(), key=_by_numbers):
        is_hidden = entry.name.startswith((".", "_"))
        if entry.is_dir():
            if not is_hidden or "=" in entry.name:
                yield from _walk(entry)
        elif not is_hidden:
            if entry.exists() and not entry.is_file():
                raise OrtboostError(f"{entry} is a pipe or a device, which cannot be read twice")
            yield entry


def _refuse_replaced_files(folder: Path) -> None:
    """Databricks lists the files that an overwrite replaced, and deletes them only later."""
    for commit in folder.glob("_committed_*"):
        removed = commit.read_text("utf-8", "replace").partition('"removed"')[2].partition("]")[0]
        if stale := [name for name in re.findall(r'"(.+?)"', removed) if (folder / name).exists()]:
            raise OrtboostError(
                f"{folder} still holds files that Databricks has replaced, as {commit.name} says: "
                f"{listed(stale)}. Run VACUUM on it, or export it anew"
            )


def _by_numbers(path: Path) -> tuple[list[str | int], str]:
    """Sort part-2 before part-10. Texts and numbers alternate, so like is compared with like."""
    pieces = re.split(r"(\d+)", path.name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _refuse_part_of_a_table_format(folder: Path) -> None:
    """A user may name a partition of such a table, or Iceberg's `data` folder."""
    folder = folder.resolve()
    while "=" in folder.name or folder.name == "data":
        _refuse_table_format(folder := folder.parent)


def _refuse_table_format(folder: Path) -> None:
    for marker, name in _TABLE_FORMATS.items():
        if any(folder.glob(marker)):
            raise OrtboostError(
                f"{folder} is {name} table, whose files also hold deleted rows: export it as "
                "Parquet, or read it with its own library and use ortboost.batch.Scorer"
            )
