"""All that a worker needs to score any part of the data, on either engine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._files import replacing
from ortboost._inputs.table_options import TableOptions
from ortboost._tables import kept_columns
from ortboost._tables.dataset import Dataset, Selection
from ortboost._tables.folders import PARQUET_SUFFIXES
from ortboost._tables.sources import Source, naming
from ortboost._tables.writers import csv_writer, parquet_writer
from ortboost.batch import Scorer

Advance = Callable[[int], None]
"""A function that is told how many more rows are done."""

WRITERS = {".csv": csv_writer} | dict.fromkeys(PARQUET_SUFFIXES, parquet_writer)


@dataclass(frozen=True)
class Job:
    selection: Selection
    scorer: Scorer
    schema: pa.Schema
    """The columns of the results, which are the same for every file."""

    @classmethod
    def plan(
        cls,
        model: ModelProto,
        dataset: Dataset,
        options: TableOptions,
        threads: int,
        corrections: bool,
        explain: int = 0,
    ) -> "Job":
        """Try the model on one row, which gives the columns of the results."""
        keep = list(dict.fromkeys(options.keep))
        scorer = Scorer(
            model,
            keep=keep,
            columns=dataset.features,
            na_values=options.na_values,
            threads=threads,
            corrections=corrections,
            explain=explain,
        )
        first = next((s for s in dataset.sources if s.file.rows), dataset.sources[0])
        _, sample = next(dataset.selection.batches(first), (0, None))
        with naming(first.file.path):
            empty = first.schema.remove_metadata().empty_table
            outputs = list(scorer(empty() if sample is None else sample[:1]).schema)[len(keep) :]
        kept = zip(keep, kept_columns.common_types(dataset.sources, keep), strict=True)
        return cls(dataset.selection, scorer, pa.schema([*kept, *outputs]))

    def score(self, source: Source, first_row: int, batch: pa.RecordBatch) -> pa.RecordBatch:
        with naming(source.file.path, first_row):
            results = self.scorer(batch)
            if results.schema.names != self.schema.names:
                raise OrtboostError("the model gives other columns here than for the first row")
            columns = [
                kept_columns.as_type(field.name, column, field.type)
                for field, column in zip(self.schema, results.columns, strict=True)
            ]
            return pa.record_batch(columns, self.schema)

    def score_all(self, source: Source) -> Iterator[pa.RecordBatch]:
        return (self.score(source, *found) for found in self.selection.batches(source))

    def write(self, output: Path, results: Iterable[pa.RecordBatch]) -> None:
        """Write a whole file or none."""
        open_writer = WRITERS[output.suffix.lower()]
        with replacing(output) as scratch, open_writer(scratch, self.schema) as write:
            for batch in results:
                write(batch)
