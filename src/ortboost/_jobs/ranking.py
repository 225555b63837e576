"""`ortboost explain`: each feature's mean absolute SHAP value, over all rows of the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost._convert.explanations import SHAP_VALUES
from ortboost._errors import OrtboostError
from ortboost._forest.exported import open_converted
from ortboost._inputs.table_options import TableOptions
from ortboost._inputs.user_data import read_samples
from ortboost._jobs.job import Job
from ortboost._onnx.converted import add_outputs
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._onnx.runtime import Runner
from ortboost._tables.dataset import open_dataset

_VALUES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Ranking:
    rows: int
    outputs: list[str]
    """The classes, if each has an output. Otherwise the outputs' numbers."""
    expected_values: list[float]
    features: list[str]
    """The strongest comes first."""
    strengths: NDArray[np.float64]
    """The mean absolute values, as `[features, outputs]`."""
    note: str = ""
    """What to tell of how the columns were found."""


@dataclass(frozen=True)
class _Data:
    rows: int
    features: Sequence[str]
    values: Iterator[NDArray[Any]]
    """The SHAP values, batch after batch."""
    note: str = ""


def rank_features(
    source: ModelSource,
    path: Path,
    table: TableOptions | None,
    threads: int,
    show_progress: Callable[[int, int], object],
) -> Ranking:
    """Explain a table, or without `table` a NumPy file. Progress is the rows done, and all."""
    graph = load_model(source)
    add_outputs(graph, [SHAP_VALUES])
    model = open_converted(graph, threads)
    assert model
    shape = model.explained_outputs, model.width + 1
    batch_rows = max(_VALUES_AT_ONCE // (shape[0] * shape[1]), 1)
    if table:
        data = _explain_table(graph, path, table, threads, batch_rows)
    else:
        data = _explain_arrays(graph, path, threads, batch_rows)
    if not data.rows:
        raise OrtboostError(f"{path} has no rows")

    sums, expected_values, done = np.zeros(shape), [], 0
    for batch in filter(len, data.values):
        values = batch.reshape(-1, *shape)
        sums += np.abs(values).sum(axis=0, dtype=np.float64)
        expected_values = values[0, :, -1].tolist()
        done += len(values)
        show_progress(done, data.rows)

    names = model.name_columns(data.features)
    columns = sorted(names, key=lambda column: -sums[:, column].sum())
    classes = model.classes
    if not isinstance(classes, np.ndarray) or len(classes) != shape[0]:
        classes = np.arange(shape[0])
    outputs = list(map(str, classes))
    features = [names[column] for column in columns]
    return Ranking(done, outputs, expected_values, features, sums.T[columns] / done, data.note)


def _explain_arrays(graph: ModelProto, path: Path, threads: int, batch_rows: int) -> _Data:
    samples, runner = read_samples(graph, path), Runner(graph, "the model", threads)
    values = (runner.outputs(feeds)[SHAP_VALUES] for _, feeds in samples.covering(batch_rows))
    return _Data(samples.rows, (), values)


def _explain_table(
    graph: ModelProto, path: Path, table: TableOptions, threads: int, batch_rows: int
) -> _Data:
    """Tables go through the job of `predict`, so both read them in the same way."""
    dataset = open_dataset(graph, path, table)
    rows_per_batch = min(dataset.selection.rows_per_batch, batch_rows)
    dataset = replace(dataset, selection=replace(dataset.selection, rows_per_batch=rows_per_batch))
    job = Job.plan(graph, dataset, replace(table, keep=()), threads, corrections=True)
    names = [name for name in job.schema.names if name.startswith(SHAP_VALUES)]
    batches = (batch for source in dataset.sources for batch in job.score_all(source))
    values = (batch.select(names).to_tensor().to_numpy() for batch in batches)
    note = dataset.describe_features() if dataset.by_position else ""
    return _Data(dataset.rows, dataset.features, values, note)
