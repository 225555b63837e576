"""The scorer that every engine calls."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._forest.exported import open_converted
from ortboost._forest.trained import TrainedModel
from ortboost._inputs.optional_inputs import optional_inputs
from ortboost._inputs.samples import Input
from ortboost._inputs.table_options import TableOptions
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._onnx.runtime import one_line_errors, session_options
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._session.session import InferenceSession
from ortboost._tables import casting, results
from ortboost._tables.feeding import Feeder, Match
from ortboost._tables.sources import named_ranges, with_implied
from ortboost.batch._latest import latest_or_new
from ortboost.batch._trained import TrainedPredictor

# Columns become rows in pieces that stay in the L2 cache, which is 3 times as fast as all at once.
_CELLS_PER_RUN = 200_000
_LEAST_ROWS_PER_RUN = 512

_Columns = Mapping[Input, pa.RecordBatch]


class Scorer:
    """A function from an Arrow batch to the same rows' predictions, for any engine.

    It can be pickled, with the model inside, and called from several threads. Each process opens
    the model once, on first use: an ONNX model as `ortboost.InferenceSession` does, and a trainer's
    own model as `ortboost.Forest` does.

    Args:
        model: Whatever `convert` takes, or an ONNX model as a path, bytes or a `ModelProto`.
        keep: Columns to carry through. They are features only if `columns` or an input names them.
        columns: The features, in the order of the model's inputs. By default they are the names
            that the model stores, or those of its inputs. A single matrix without stored names
            takes all the columns that are not kept.
        na_values: Texts that stand for a missing value in a feature, such as "NA".
        threads: The model's threads, which should be the worker's share of the cores.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        keep: str | Sequence[str] = (),
        columns: Sequence[str] | None = None,
        na_values: str | Sequence[str] = (),
        threads: int = 1,
        corrections: bool = True,
    ) -> None:
        loaded = load_model(source := identify(model))
        self._classes = results.output_classes(loaded)
        drop_zipmaps(loaded)
        self._keep = _as_list(keep)
        features = None if columns is None else list(columns)
        self._feeder = Feeder(loaded, TableOptions(self._keep, features, _as_list(na_values)))
        self._predictor: TrainedPredictor | _SessionPredictor
        if isinstance(source, TrainedSource):
            trained: TrainedModel | None = TrainedModel.of_source(source, threads)
        else:
            trained = open_converted(loaded, threads)
        if trained:
            self._predictor = TrainedPredictor(trained, self._feeder, threads)
        else:
            self._predictor = _SessionPredictor(loaded, self._feeder, threads, corrections)
        self._latest_match: tuple[pa.Schema, Match] | None = None

    def __call__(self, batch: Any) -> pa.RecordBatch | pa.Table:
        """Return the kept columns, then the model's outputs: a batch for a batch, else a table.

        It takes an Arrow batch, or whatever `pyarrow.table` takes, such as a DataFrame.
        """
        if not isinstance(batch, pa.RecordBatch):
            return pa.table(self(_as_one_batch(batch)))
        ranges = named_ranges(batch.schema, len(batch))
        batch = with_implied(
            batch, {n: r for n, r in ranges.items() if n not in batch.schema.names}
        )
        match = self._match(batch.schema)
        columns = {name: batch[p] for name, p in zip(self._keep, match.kept, strict=True)}
        kept = {name.casefold() for name in self._keep}
        outputs = self._predictor.predict(match, batch)
        for output, values in outputs.items():
            for name, column in results.to_columns(output, values, self._classes.get(output, [])):
                while name.casefold() in kept or name in columns:
                    name = f"predicted_{name}"
                columns[name] = column
        return pa.record_batch(columns)

    def _match(self, schema: pa.Schema) -> Match:
        latest = self._latest_match
        if latest and latest[0].equals(schema, check_metadata=True):
            return latest[1]
        match = self._feeder.match(schema)
        for warning in match.warnings:
            warnings.warn(warning, stacklevel=3)
        self._latest_match = schema, match
        return match


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _as_one_batch(data: Any) -> pa.RecordBatch:
    try:
        table = data if isinstance(data, pa.Table) else pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise OrtboostError(
            f"cannot make a table of this {type(data).__name__}: {cause}"
        ) from error
    columns = list(map(_as_one_array, table.columns))
    fields = [field.with_type(c.type) for field, c in zip(table.schema, columns, strict=True)]
    return pa.record_batch(columns, pa.schema(fields, table.schema.metadata))


def _as_one_array(column: pa.ChunkedArray) -> pa.Array:
    try:
        return column.combine_chunks()
    except pa.ArrowInvalid:
        if not pa.types.is_dictionary(column.type):
            raise
    # The chunks together have more categories than their codes can number.
    return column.cast(pa.dictionary(pa.int32(), column.type.value_type)).combine_chunks()


class _SessionPredictor:
    """Runs a model on ONNX Runtime, from the columns that `Feeder.convert` gives."""

    def __init__(self, model: ModelProto, feeder: Feeder, threads: int, corrections: bool) -> None:
        self._model, self._threads, self._corrections = model, threads, corrections
        self._feeder, self._inputs = feeder, feeder.inputs
        self._copies = optional_inputs(model.graph)
        self._fixed_rows = self._inputs[0].fixed_rows
        self._rows_per_run = self._fixed_rows or max(
            _CELLS_PER_RUN // feeder.cells_per_row, _LEAST_ROWS_PER_RUN
        )
        self._identity = uuid.uuid4()
        self._session: InferenceSession | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None}

    def predict(self, match: Match, batch: pa.RecordBatch) -> dict[str, NDArray[Any]]:
        """Return each output by row, except the copies of optional inputs that are absent."""
        columns, rows = self._feeder.convert(match, batch), len(batch)
        if not rows:
            # Some operators refuse no rows, and others, such as encoders, a made-up one.
            with suppress(OrtboostError):
                return self._run(columns, 0, self._fixed_rows or 1)
            return self._run(columns, 0, self._fixed_rows or 0)
        runs = []
        for first in range(0, rows, self._rows_per_run):
            count = min(self._rows_per_run, rows - first)
            part = {
                model_input: batch.slice(first, count) for model_input, batch in columns.items()
            }
            runs.append(self._run(part, count, self._fixed_rows or count))
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    def _run(self, columns: _Columns, rows: int, size: int) -> dict[str, NDArray[Any]]:
        """Run the model on `size` rows: the `rows` that are given, repeated as needed."""
        feeds = {i.name: casting.to_array(i, batch) for i, batch in columns.items()}
        if rows < size:
            feeds = {name: np.resize(x, (size, *x.shape[1:])) for name, x in feeds.items()}
        absent = [i for i in self._inputs if i.name not in feeds]
        feeds |= {i.name: i.placeholder(size) for i in absent}
        session = self._session or self._open()
        left_out = {output for i in absent for output in self._copies[i.name]}
        outputs = [output for output in session.get_outputs() if output.name not in left_out]
        with one_line_errors("the model fails on these rows"):
            values = session.run([output.name for output in outputs], feeds)
        by_output = {}
        for output, value in zip(outputs, values, strict=True):
            targets_first = results.has_targets_first(output.shape, self._fixed_rows)
            by_output[output.name] = results.by_row(output.name, value, size, targets_first)[:rows]
        return by_output

    def _open(self) -> InferenceSession:
        def open_session() -> InferenceSession:
            options, providers = session_options(self._threads), ["CPUExecutionProvider"]
            return InferenceSession(self._model, options, providers, corrections=self._corrections)

        with one_line_errors("cannot open the model"):
            self._session = latest_or_new(self._identity, open_session)
        return self._session
