"""The scorer that every engine calls."""

import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ortboost._errors import OrtboostError
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._onnx.runtime import one_line_errors, session_options
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._session.session import InferenceSession
from ortboost._tables import casting, matching, results

# Columns become rows in pieces that stay in the L2 cache, which is 3 times as fast as all at once.
_CELLS_PER_RUN = 200_000
_LEAST_ROWS_PER_RUN = 512

# Spark and Dask unpickle a scorer for each task, so a process remembers its latest session.
_latest_session: dict[uuid.UUID, InferenceSession] = {}
_opening = threading.Lock()


class Scorer:
    """A function from an Arrow batch to the same rows' predictions, for any engine.

    It can be pickled, with the model inside, and called from several threads. Each process opens
    the model once, as `ortboost.InferenceSession` does, on first use.

    Args:
        model: A path, the bytes of a file, or a `ModelProto`, rewritten or not.
        keep: Columns to carry through. They are features only if `columns` or an input names them.
        columns: The features, in the order of the model's inputs. By default, several inputs take
            the columns of their names, and a single matrix takes all that are not kept.
        threads: ONNX Runtime's threads, which should be the worker's share of the cores.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        keep: str | Sequence[str] = (),
        columns: Sequence[str] | None = None,
        threads: int = 1,
        corrections: bool = True,
    ) -> None:
        self._model = load_model(model)
        self._classes = results.output_classes(self._model)
        drop_zipmaps(self._model)
        self._inputs = matching.row_inputs(self._model)
        self._keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        self._columns, self._threads, self._corrections = columns, threads, corrections
        self._identity = uuid.uuid4()
        self._session: InferenceSession | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None}

    def __call__(self, batch: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
        """Return the kept columns, then the model's outputs: a batch for a batch, else a table."""
        if isinstance(batch, pa.Table):
            whole = pa.record_batch([c.combine_chunks() for c in batch.columns], batch.schema)
            return pa.table(self(whole))
        schema = batch.schema
        columns = {name: batch[matching.find_column(schema.names, name)] for name in self._keep}
        features = matching.feature_names(self._inputs, schema, self._keep, self._columns)
        hands = matching.deal(self._inputs, schema, features)
        tables = [
            casting.convert(target, batch.select(hand))
            for target, hand in zip(self._inputs, hands, strict=True)
        ]
        for output, values in self._predict(tables).items():
            for name, column in results.to_columns(output, values, self._classes.get(output, [])):
                while name.casefold() in map(str.casefold, self._keep) or name in columns:
                    name = f"predicted_{name}"
                columns[name] = column
        return pa.record_batch(columns)

    def _predict(self, tables: list[pa.RecordBatch]) -> dict[str, NDArray[Any]]:
        rows, fixed_rows = tables[0].num_rows, self._inputs[0].fixed_rows
        if not rows:
            # Some operators refuse no rows, and others, such as encoders, a made-up one.
            with suppress(OrtboostError):
                return self._run(tables, fixed_rows or 1)
            return self._run(tables, fixed_rows or 0)
        step = fixed_rows or max(
            _CELLS_PER_RUN // matching.cells_per_row(self._inputs), _LEAST_ROWS_PER_RUN
        )
        runs = [
            self._run(
                [table.slice(first, step) for table in tables],
                fixed_rows or min(step, rows - first),
            )
            for first in range(0, rows, step)
        ]
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    def _run(self, tables: list[pa.RecordBatch], size: int) -> dict[str, NDArray[Any]]:
        """Run the model on `size` rows: those given, repeated as needed."""
        feeds = {i.name: casting.to_array(i, t) for i, t in zip(self._inputs, tables, strict=True)}
        if (rows := tables[0].num_rows) < size:
            feeds = {name: np.resize(x, (size, *x.shape[1:])) for name, x in feeds.items()}
        session = self._session or self._open()
        with one_line_errors("the model fails on these rows"):
            values = session.run(None, feeds)
        by_output = {}
        for output, value in zip(session.get_outputs(), values, strict=True):
            targets_first = results.has_targets_first(output.shape, self._inputs[0].fixed_rows)
            by_output[output.name] = results.by_row(output.name, value, size, targets_first)[:rows]
        return by_output

    def _open(self) -> InferenceSession:
        with _opening, one_line_errors("cannot open the model"):
            if self._identity not in _latest_session:
                _latest_session.clear()
                _latest_session[self._identity] = InferenceSession(
                    self._model,
                    session_options(self._threads),
                    ["CPUExecutionProvider"],
                    corrections=self._corrections,
                )
            self._session = _latest_session[self._identity]
        return self._session
