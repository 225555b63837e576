"""Scoring a trainer's own model, which reads Arrow's columns where they lie."""

import uuid
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from ortboost import _native
from ortboost._columns import are_made_up
from ortboost._convert.conventions import for_each_column
from ortboost._forest.trained import TrainedModel
from ortboost._tables import casting
from ortboost._tables.feeding import Feeder, Match
from ortboost._tables.vectors import is_vector
from ortboost.batch._explaining import Explanations
from ortboost.batch._latest import latest_or_new


class TrainedPredictor:
    """Gives the outputs of a converted graph, without ONNX Runtime."""

    def __init__(
        self, model: TrainedModel, feeder: Feeder, threads: int, explanations: Explanations
    ) -> None:
        self._explanations = explanations
        self._model: TrainedModel | None = model
        self._state, self._feeder, self._threads = model.state(), feeder, threads
        self._identity = uuid.uuid4()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None}

    def predict(self, match: Match, batch: pa.RecordBatch) -> dict[str, NDArray[Any]]:
        model = self._model = self._model or latest_or_new(
            self._identity, lambda: TrainedModel.of_state(self._state, self._threads)
        )
        rows = self._rows(model, match, batch)
        with casting.counting_rows():
            outputs = model.named_outputs(rows)
        return outputs | self._explanations.of_batch(
            model, lambda part: self._rows(model, match, batch[part]), outputs, match.features
        )

    def _rows(self, model: TrainedModel, match: Match, batch: pa.RecordBatch) -> Any:
        """Return a table of values, or a bare matrix if the columns have no names of their own."""
        first_input, *others = match.feeds
        is_bare = is_vector(batch.schema.field(match.fed[0]).type) or are_made_up(match.features)
        if is_bare and not others and first_input.dtype != object:
            return casting.to_array(first_input, self._feeder.convert(match, batch)[first_input])

        na_values, columns = self._feeder.options.na_values, []
        for column, position in zip(model.fed, for_each_column(model.fed, match.fed), strict=True):
            field = batch.schema.field(position)
            takes_text = model.category_kinds.get(column) in ("text", "hashed")
            cells = casting.to_cells(field, batch[position], na_values, takes_text)
            columns += _native.read_arrow(cells, may_be_table=False)[1]
        return _native.Table(columns)
