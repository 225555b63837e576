"""A scoring job, and the engine that runs it on this machine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._files import is_same_file, replacing, require_writable
from ortboost._tables.sources import PARQUET_SUFFIXES, Selection, Source, naming
from ortboost._tables.writers import csv_writer, parquet_writer
from ortboost.batch import Scorer

Advance = Callable[[int], None]
"""Is told how many more rows are done."""

_WRITERS = {".csv": csv_writer} | dict.fromkeys(PARQUET_SUFFIXES, parquet_writer)


@dataclass(frozen=True)
class Job:
    """All that a worker needs to score any of the sources."""

    selection: Selection
    scorer: Scorer
    schema: pa.Schema
    """Of the results. A kept column has the type that it has in the first file."""

    @classmethod
    def plan(
        cls, model: ModelProto, first: Source, selection: Selection, threads: int, corrections: bool
    ) -> "Job":
        """Try the model on one row, which gives the columns of the results."""
        scorer = Scorer(
            model,
            keep=selection.keep,
            columns=selection.features,
            threads=threads,
            corrections=corrections,
        )
        _, sample = next(selection.batches(first), None) or (0, first.schema.empty_table())
        with naming(first.path):
            return cls(selection, scorer, scorer(sample[:1]).schema)

    def score(self, path: Path, first_row: int, batch: pa.RecordBatch) -> pa.RecordBatch:
        with naming(path, first_row):
            results = self.scorer(batch)
            if results.schema.names != self.schema.names:
                raise OrtboostError("the model gives other columns here than for the first row")
            for found, field in zip(results.schema, self.schema, strict=True):
                if found.type != field.type and not _fits(results[field.name], field.type):
                    raise OrtboostError(
                        f"column {field.name!r} is {found.type}, but {field.type} in the first file"
                    )
            return results.cast(self.schema)

    def write(self, output: Path, results: Iterable[pa.RecordBatch]) -> None:
        """Write a whole file or none."""
        open_writer = _WRITERS[output.suffix.lower()]
        with replacing(output) as scratch, open_writer(scratch, self.schema) as write:
            for batch in results:
                write(batch)


def require_apart(output: Path, *inputs: Path) -> None:
    """Refuse an output that would replace an input, or be read as one by the next job."""
    require_writable(output, inputs)
    for path in inputs:
        if path.is_dir() and any(is_same_file(path, above) for above in output.resolve().parents):
            raise OrtboostError(f"the output {output} is inside the input {path}")


def require_file_name(output: Path) -> None:
    if output.suffix.lower() not in _WRITERS or output.is_dir():
        raise OrtboostError(f"the output {output} must be a file named .parquet or .csv")


def run_here(job: Job, sources: list[Source], output: Path, threads: int, advance: Advance) -> None:
    """Each thread scores whole batches, while this one reads ahead and writes in order."""

    def submitted() -> Iterator[Future[pa.RecordBatch]]:
        ahead: deque[Future[pa.RecordBatch]] = deque()
        for source in sources:
            for first_row, batch in job.selection.batches(source):
                ahead.append(pool.submit(job.score, source.path, first_row, batch))
                if len(ahead) > threads:
                    yield ahead.popleft()
        yield from ahead

    def results() -> Iterator[pa.RecordBatch]:
        for future in submitted():
            yield future.result()
            advance(len(future.result()))

    pa.set_cpu_count(threads)
    with ThreadPoolExecutor(threads) as pool:
        job.write(output, results())


def _fits(column: pa.Array, kind: pa.DataType) -> bool:
    """Whether a cast there and back changes nothing, as it would '007' on its way to an integer."""
    try:
        return bool(
            column.null_count == len(column) or column.cast(kind).cast(column.type).equals(column)
        )
    except pa.ArrowException:
        return False
