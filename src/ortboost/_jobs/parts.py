"""The folder that collects a job's finished parts, so that a job that stops can be resumed.

The input is cut into pieces, and each piece is scored into one part. A part is named by a hash of
all that its rows depend on: the model, the options, and the piece's file and rows. So a resumed job
keeps exactly the parts that it would write again, even if the user has mended a file in between.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet as pq

from ortboost._errors import OrtboostError
from ortboost._files import behind_link, move_into_place
from ortboost._tables.parquet_files import ParquetRows
from ortboost._tables.sources import Source

_PIECE_SIZE_FILE = "_least_rows"


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file, and the file that their results go to."""

    source: Source
    part: Path

    @property
    def rows(self) -> int:
        return self.source.file.rows

    def is_done(self) -> bool:
        with suppress(OSError, ValueError):
            return bool(pq.read_metadata(self.part).num_rows == self.rows)
        return False

    def __str__(self) -> str:
        first = self.source.file.first_row
        return f"rows {first + 1:,} to {first + self.rows:,} of {self.source.file.path}"


class PartsFolder:
    """A hidden folder beside the output, which becomes the output when every part is there."""

    def __init__(self, output: Path) -> None:
        self._output = output
        real = behind_link(output).absolute()
        self.path = real.with_name(f".{real.name}.ortboost-unfinished")

    @contextmanager
    def collecting(self, resume: bool) -> Iterator[None]:
        """Create the folder. If the block fails, keep it only if it has parts, and say so."""
        if self.path.exists() and not resume:
            shutil.rmtree(self.path)
        self.path.mkdir(exist_ok=True)
        try:
            yield
        except BaseException as error:
            if not (count := len(list(self.path.glob("*.parquet")))):
                shutil.rmtree(self.path, ignore_errors=True)
            elif isinstance(error, OrtboostError):
                parts = "1 finished part is" if count == 1 else f"{count:,} finished parts are"
                raise OrtboostError(
                    f"{error}. {parts} in {self.path}: add --resume to go on from there"
                ) from error
            raise

    def cut(self, sources: Sequence[Source], least_rows: int, recipe: str) -> list[Piece]:
        """Cut the sources into pieces, at the places where an earlier run in this folder did.

        Args:
            recipe: A text that changes whenever the same rows would get other results.
        """
        size_file = self.path / _PIECE_SIZE_FILE
        with suppress(OSError, ValueError):
            least_rows = int(size_file.read_text(encoding="utf-8"))
        size_file.write_text(str(least_rows), encoding="utf-8")
        pieces = []
        for source in sources:
            assert isinstance(source.file, ParquetRows)
            file = replace(source.file, path=source.file.path.absolute())
            status = file.path.stat()
            version = [recipe, str(file.path), status.st_size, status.st_mtime_ns]
            for rows in file.split(least_rows):
                facts = json.dumps([*version, rows.first_row, rows.rows])
                part = self.path / f"{hashlib.sha256(facts.encode()).hexdigest()}.parquet"
                pieces.append(Piece(replace(source, file=rows), part))
        return pieces

    def finish(self, parts: Sequence[Path]) -> None:
        """Number the parts in the order of their rows, and make them the output."""
        wanted = set(parts)
        # The others are outdated parts, and the scratch folders of workers that died.
        for other in (entry for entry in self.path.iterdir() if entry not in wanted):
            shutil.rmtree(other) if other.is_dir() else other.unlink()
        for number, part in enumerate(parts):
            part.rename(self.path / f"part-{number:06}.parquet")
        move_into_place(self.path, self._output)
